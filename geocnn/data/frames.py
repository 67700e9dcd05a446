"""Answers as a pandas DataFrame, put together directly, since `to_pandas` takes longer than ranking one post."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

TEXT = pd.StringDtype("pyarrow", np.nan)


def as_pandas(tables: Iterable[pl.DataFrame]) -> pd.DataFrame:
    """Join tables of the same columns. Each is converted as it comes, while the next are being worked out."""
    columns: dict[str, Any] = {}
    for table in tables:
        for cells in table.get_columns():
            if cells.dtype == pl.String:
                columns.setdefault(cells.name, []).append(cells.to_arrow())
            else:  # a bytearray grows in place, where joining parts would take their memory twice
                columns.setdefault(cells.name, bytearray()).extend(cells.to_numpy().data)
    arrays = [
        pd.arrays.ArrowStringArray(pa.chunked_array(parts), dtype=TEXT)
        if isinstance(parts, list)
        else np.frombuffer(parts, cells.to_numpy().dtype)[None]
        for parts, cells in zip(columns.values(), table.get_columns(), strict=True)
    ]
    blocks = [(array, np.array([place])) for place, array in enumerate(arrays)]
    return create_dataframe_from_blocks(blocks, pd.RangeIndex(arrays[0].shape[-1]), _index(*columns).view())


@lru_cache(maxsize=16)
def _index(*names: str) -> pd.Index:
    return pd.Index(names)
