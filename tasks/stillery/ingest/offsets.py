"""How far each file's shown time is from its recorded one."""

from dataclasses import dataclass, field
from datetime import timedelta

import polars as pl

from stillery.config.settings import Settings
from stillery.ingest.epochs import pinned_offset

# As long as a measured offset holds beyond its evidence.
_REACH = timedelta(days=30)
_FILES = pl.Schema({"key": pl.String, "offset_s": pl.Float64})


@dataclass(frozen=True)
class Offsets:
    """What was measured: the `offset_s` of some files by `key`, and the `cameras` table."""

    files: pl.DataFrame = field(default_factory=_FILES.to_frame)
    cameras: pl.DataFrame | None = None

    def following(self, moved: pl.DataFrame) -> "Offsets":
        """With the new keys and cameras of these `moved_files`."""
        assert self.cameras is not None

        def with_new(rows: pl.DataFrame, name: str) -> pl.DataFrame:
            new = rows.join(moved.select(name, f"{name}_new").drop_nulls().unique(), on=name)
            return pl.concat(
                [rows, new.with_columns(pl.col(f"{name}_new").alias(name))[rows.columns]]
            )

        files = with_new(self.files, "key").unique("key", keep="last")
        return Offsets(files, with_new(self.cameras, "camera"))

    def of(self, files: pl.DataFrame, settings: Settings) -> pl.Series:
        """A pin, or else the file's measured offset, or else its camera's nearest in time."""
        rows = files.select("key", "camera", "local_time")
        rows = rows.join(self.files, on="key", how="left", maintain_order="left")
        measured = pl.col("offset_s")
        if self.cameras is not None:
            ends = self.cameras.select(
                "camera",
                local_time=pl.concat_list("first", "last"),
                period=pl.struct("first", "last"),
                usual="offset_s",
                was_pinned=pl.col("source") == "pinned",
            ).explode("local_time")
            rows = rows.with_row_index().sort("local_time")
            rows = rows.join_asof(
                ends.sort("local_time"),
                on="local_time",
                by="camera",
                strategy="nearest",
                check_sortedness=False,
            ).sort("index")
            first, last = (pl.col("period").struct[end] for end in ("first", "last"))
            is_near = pl.col("local_time").is_between(first - _REACH, last + _REACH)
            measured = pl.coalesce(measured, pl.when(is_near).then("usual"))
            # A pin that is no longer in the settings has ended.
            measured = pl.when("was_pinned").then(0.0).otherwise(measured)
        return rows.select(offset_s=pl.coalesce(pinned_offset(settings), measured, 0.0)).to_series()


def shift() -> pl.Expr:
    """Each row's `offset_s` as a duration."""
    return pl.duration(microseconds=(pl.col("offset_s").fill_null(0) * 1e6).round())
