"""What frames are filtered and counted by, as small integers that stand for its few values."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stillery.support.arrays import Indices, Mask


@dataclass(frozen=True)
class Coded:
    """A code for each frame, and rows of `values` that say what each `code` stands for."""

    codes: NDArray[np.unsignedinteger]
    values: pl.DataFrame
    size: int

    @classmethod
    def of(cls, columns: pl.DataFrame) -> Self:
        values = columns.unique().with_row_index("code")
        coded = columns.join(values, columns.columns, nulls_equal=True, maintain_order="left")
        codes = coded["code"].to_numpy().astype(np.min_scalar_type(values.height))
        return cls(codes, values.cast({pl.Categorical: pl.String}), values.height)

    @classmethod
    def of_several(cls, ids: pl.Series, rows: pl.DataFrame, columns: list[str]) -> Self:
        """For frames that have any number of `rows`. Each set of values gets a code."""
        kinds = rows.select(columns).unique().with_row_index("kind")
        sets = rows.join(kinds, columns).group_by(ids.name).agg(pl.col("kind").unique().sort())
        sets = ids.to_frame().join(sets, ids.name, "left", maintain_order="left")
        coded = cls.of(sets.select("kind"))
        return cls(coded.codes, coded.values.explode("kind").join(kinds, "kind"), coded.size)

    def where(self, test: pl.Expr) -> Mask:
        """The frames that have a value which passes."""
        passes = np.zeros(self.size, bool)
        passes[self.values.filter(test)["code"].to_numpy()] = True
        return passes.take(self.codes)

    def counts(self, rows: Indices) -> Indices:
        """How many of these frames have each code."""
        return np.bincount(self.codes[rows], minlength=self.size)
