"""The social network around the posts. Every table is optional."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from geocnn.data.places import rows_of
from geocnn.errors import InputError
from geocnn.io.network import empty_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Network:
    """The tables by name, with `landmark`, a row of the list, in place of landmark_id."""

    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.tables.get(
            name, empty_table(name).with_columns(landmark=pl.lit(0, pl.Int64)).drop("landmark_id", strict=False)
        )

    def replacing(self, **tables: pl.DataFrame) -> "Network":
        """With these tables in place of its own."""
        return Network({**self.tables, **tables})

    @staticmethod
    def of(tables: Mapping[str, pl.DataFrame], landmarks: pl.DataFrame) -> "Network":
        """From tables with a `landmark_id`. Rows at landmarks that are not in the list are dropped, and counted."""
        listed = dict(tables)
        for name, table in tables.items():
            if "landmark_id" in table:
                table = table.with_columns(landmark=rows_of(table["landmark_id"], landmarks))
                listed[name] = table.drop("landmark_id").drop_nulls("landmark")
            if table.height and not listed[name].height:
                raise InputError(
                    f"--{name}: no landmark_id is in the list of landmarks; the first is {table['landmark_id'][0]!r}"
                )
            unlisted = table.height - listed[name].height
            log.info(
                f"{listed[name].height:>9,} {name}"
                + f" ({unlisted:,} more at landmarks that are not in the list)" * bool(unlisted)
            )
        return Network(listed)
