"""Find what trained classifiers have given a label. One is named `label` or `classifier=label`."""

from collections.abc import Sequence

import polars as pl

from stillery.classifiers.saved import read_models
from stillery.classifiers.tables import SCORES
from stillery.engine.store import Snapshot
from stillery.errors import UsageError
from stillery.support.wording import near_matches
from stillery.video.tables import KEYFRAMES, SHOTS

_COLUMNS = ("frame_id", "key", "start_s", "end_s", "classifier", "label")


def read_verdicts(tables: Snapshot) -> pl.DataFrame:
    """Each frame's or window's label, with the frame that is `nearest` to it in its shot."""
    verdicts = tables.read(SCORES, _COLUMNS)
    windows = verdicts.filter(pl.col("frame_id").is_null()).sort("start_s")
    needed: list[str] | None = None if windows.height else []
    shots = tables.read(SHOTS, ["key", "start_s", "number"], needed).rename({"number": "shot"})
    keyframes = tables.read(KEYFRAMES, ["key", "shot", "position_s", "frame_id"], needed)
    windows = windows.join_asof(
        shots.sort("start_s"), on="start_s", by="key", check_sortedness=False
    ).join_asof(
        keyframes.rename({"frame_id": "nearest"}).sort("position_s"),
        left_on="start_s",
        right_on="position_s",
        by=["key", "shot"],
        strategy="nearest",
        check_sortedness=False,
    )
    frames = verdicts.drop_nulls("frame_id").with_columns(nearest="frame_id")
    return pl.concat([frames, windows.select(frames.columns)])


def has_label(names: Sequence[str]) -> pl.Expr:
    wanted = ["=".join(part.strip() for part in name.lower().split("=", 1)) for name in names]
    label = pl.col("label").str.to_lowercase()
    full = pl.format("{}={}", pl.col("classifier").str.to_lowercase(), label)
    return label.is_in(wanted) | full.is_in(wanted)


def check_labels(tables: Snapshot, names: Sequence[str]) -> None:
    """A label that nothing has is fine. One that nothing could have been given is not."""
    models = read_models(tables.location)
    rows = [(model.name, label) for model in models for label in model.classifier.labels]
    known = pl.DataFrame(rows, {"classifier": pl.String, "label": pl.String}, orient="row")
    applied = tables.read(SCORES, ["classifier", "labels"], sorted(tables.files(SCORES))[:1])
    applied = applied.unique().explode("labels").rename({"labels": "label"})
    for name in names:
        owners = known.filter(has_label([name]))["classifier"].to_list()
        if not owners:
            choices = ["=".join(row) for row in rows]
            some = f" There are: {', '.join(choices[:10])}." if rows else " There is no classifier."
            raise UsageError(f"There is no label {name!r}.{near_matches(name, choices) or some}")
        if len(owners) > 1:
            raise UsageError(f"Several classifiers have {name!r}. Write it as {owners[0]}={name}.")
        if applied.filter(has_label([name]), classifier=owners[0]).is_empty():
            raise UsageError(f"The classifier {owners[0]!r} is applied by the next `stillery run`.")
