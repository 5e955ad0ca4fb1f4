"""The small tables that H2O's accessors return."""

from typing import Any

import pandas as pd


class H2OTwoDimTable:
    def __init__(self, title: str, cells: Any) -> None:
        self._title, self._table = title, pd.DataFrame(cells)

    @property
    def col_header(self) -> list[str]:
        return self._table.columns.tolist()

    @property
    def cell_values(self) -> list[tuple[Any, ...]]:
        return list(self._table.itertuples(index=False, name=None))

    def as_data_frame(self) -> pd.DataFrame:
        return self._table.copy()

    def __getitem__(self, column: str | int) -> list[Any]:
        return self._table[self.col_header[column] if isinstance(column, int) else column].tolist()

    def show(self) -> None:
        print(self)

    def __repr__(self) -> str:
        return f"{self._title}\n{self._table.to_string(index=False)}"
