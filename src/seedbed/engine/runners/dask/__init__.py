"""The runner for Dask arrays and data frames."""
