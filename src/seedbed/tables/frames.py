"""Tables from pandas, polars and Arrow, as pandas and back."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from seedbed.core.errors import InputError


def is_text(dtype: Any) -> bool:
    return dtype in (pa.string(), pa.large_string())


def to_series(cells: Any, as_category: bool = False) -> pd.Series:
    """An Arrow column in the dtype that pandas users expect of it."""
    kinds, dtype = pa.types, cells.type
    if kinds.is_dictionary(dtype):
        indexed = pa.dictionary(pa.int32(), dtype.value_type, dtype.ordered)
        if kinds.is_string_view(dtype.value_type):
            indexed = pa.dictionary(pa.int32(), pa.large_string(), dtype.ordered)
        return cells.cast(indexed).to_pandas()
    if kinds.is_string_view(dtype):
        cells = cells.cast(pa.large_string())
    elif kinds.is_decimal(dtype) or kinds.is_null(dtype):
        cells = cells.cast(pa.float64())
    if as_category:
        return cells.dictionary_encode().to_pandas()
    if kinds.is_boolean(dtype) and cells.null_count:
        return cells.to_pandas().astype("boolean")
    return cells.to_pandas(date_as_object=False)


def as_frame(table: Any) -> pd.DataFrame:
    """A pandas frame as it is, or another library's table converted."""
    if not isinstance(table, pd.DataFrame):
        arrow = pa.table(table)
        frame = pd.DataFrame(dict(enumerate(map(to_series, arrow.columns))), copy=False)
        table = frame.set_axis(arrow.column_names, axis=1)
    if not table.columns.is_unique:
        repeated = table.columns[table.columns.duplicated()][0]
        raise InputError(f"the table has more than one column named {repeated!r}")
    return table


def like(frame: pd.DataFrame, table: Any) -> Any:
    """A pandas frame as a table of the library that `table` came from."""
    if isinstance(table, pd.DataFrame):
        return frame
    import narwhals

    arrow = pa.Table.from_pandas(frame, preserve_index=False)
    library = narwhals.get_native_namespace(narwhals.from_native(table))
    return narwhals.from_arrow(arrow, backend=library).to_native()


def as_text(series: pd.Series) -> Any:
    """Any column as an Arrow array of text, with nulls for its gaps."""
    if isinstance(series.dtype, pd.PeriodDtype):  # Arrow would give each period's serial number
        series = series.dt.to_timestamp().dt.as_unit("us")
    if series.dtype == object and pd.api.types.infer_dtype(series) != "string":
        series = series.map(label_of, na_action="ignore").astype(object)
    return pa.array(series, from_pandas=True).cast(pa.large_string())


def label_of(value: Any) -> str:
    """A level as text. A gap turns a column of 7s into 7.0s, so those are the same."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value)
