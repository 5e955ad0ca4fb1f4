"""Canopy clustering and its second stages, written against `rows.Rows`."""
