"""See from the numbers in file names where a camera's clock was put back."""

import polars as pl

from stillery.config.settings import Settings
from stillery.ingest.kinds import KEY, STEM, matches

_PUT_BACK_S, _YEAR_S = 600, 365 * 86400
# More steps back than this mean that the numbers do not follow the order of shooting.
_MOST_RESETS, _SHORTEST_RUN = 2, 3


def with_epochs(moments: pl.DataFrame) -> pl.DataFrame:
    """Add `epoch`, which rises by one after each such reset of the `camera`."""
    series = ("camera", "series")
    start = KEY.str.replace(r"\d*\.[^./]*$|\d+$", "")
    files = moments.select("camera", "key", "seconds", series=start.hash())
    files = files.filter(pl.col("series").is_duplicated())
    counter = STEM.str.extract(r"(?:^|\D)(\d{1,5})$").cast(pl.Int64)
    files = files.with_columns(counter=counter).drop_nulls("counter")
    files = files.group_by(*series, "key").agg(pl.col("seconds", "counter").min())
    # Where names hold a time, each file is a series of its own. Those are too short for a reset.
    files = files.filter(pl.len().over(series) >= 2 * _SHORTEST_RUN).sort(*series, "counter")
    went_back = (pl.col("seconds").diff() < -_PUT_BACK_S).fill_null(False)
    files = files.with_columns(run=went_back.cum_sum().over(series))
    files = files.with_columns(length=pl.len().over(*series, "run"))
    is_orderly = (pl.col("run").max() <= _MOST_RESETS) & (pl.col("length").min() >= _SHORTEST_RUN)
    files = files.filter((is_orderly & (pl.col("run").max() > 0)).over(series))
    epochs = files.select("camera", "key", epoch=pl.col("run").cast(pl.Int64))
    # The camera's other files, in other folders or with other names, go by their time.
    since = files.filter(pl.col("run") == pl.col("run").max().over("camera"))
    since = since.group_by("camera").agg(since=pl.col("seconds").min(), last=pl.col("run").max())
    is_later = (pl.col("seconds") - pl.col("since")).is_between(0, _YEAR_S)
    return (
        moments.join(epochs, on=["camera", "key"], how="left", maintain_order="left")
        .join(since, on="camera", how="left", maintain_order="left")
        .with_columns(epoch=pl.coalesce("epoch", pl.when(is_later).then("last"), 0))
        .drop("since", "last")
    )


def pinned_offset(settings: Settings) -> pl.Expr:
    offsets, time = [], pl.col("local_time")
    for pattern, pins in settings.clock_offsets.items():
        for pin in pins:
            applies = [matches(pl.col("camera"), [pattern])]
            applies += [time >= pin.since] if pin.since else []
            applies += [time < pin.before] if pin.before else []
            offsets.append(pl.when(applies).then(pin.offset_s))
    return pl.coalesce(*offsets, pl.lit(None, pl.Float64))
