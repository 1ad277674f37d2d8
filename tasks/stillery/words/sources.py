"""The tables that hold words, and the mentions that their rows make."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from stillery.engine.store import Snapshot
from stillery.engine.table import COUNT, PRECISE, TEXT, Subject, Table
from stillery.storage.files import Partition

MENTION = pl.Schema(
    {
        **dict.fromkeys(("source", "text", "key", "picture_id", "next_text"), pl.String()),
        "start_s": pl.Float64(),
    }
)
FILE_NAME = pl.col("key").str.extract(r"([^/]*)$")
_LONGEST_PAUSE_S = 2
_TYPES = {"start_s": PRECISE, "end_s": PRECISE, "track": COUNT}
# What cameras and programs call files: suffixes, hashes, counters, times, and these prefixes.
_NOT_CHOSEN = (
    r"(?i)\.[a-z0-9]{1,5}$|[0-9a-f]{4,}(-[0-9a-f]{4,}){3,}|[0-9a-f]{16,}"
    r"|(img|dsc[nf]?|pxl|vid|mvi|dji|gopr|frame)?[-_]?\d{3,}"
)
# A folder such as DCIM/Camera or Ann's phone tells where its files came from, not what they show.
_DEVICE = r"(?i)(\b|_)(camera([ _-](roll|uploads))?|phone|tablet|laptop|computer|desktop)/"


@dataclass(frozen=True)
class Source:
    name: str
    columns: tuple[str, ...]
    # Gives the columns of `MENTION` that apply, and `indexed` where that is not the `text`.
    mentions: Callable[[pl.DataFrame], pl.DataFrame]

    @cached_property
    def table(self) -> Table:
        """Known by name, as some exist only in stores that asked for them."""
        columns = {name: (_TYPES.get(name, TEXT), "") for name in self.columns}
        return Table(self.name, "", columns, subject=Subject.STORE, partition="part")

    def read(self, tables: Snapshot, partition: Partition) -> pl.DataFrame:
        """Everyone's mentions. Equal texts have one `id`, which is the same on every reading."""
        rows = pl.DataFrame(self.table.read(tables.location, partition.paths, self.columns))
        found = self.mentions(rows)
        found = found if "indexed" in found else found.with_columns(indexed="text")
        return found.filter(pl.col("indexed") != "").with_columns(
            id=pl.col("indexed").rank("dense").cast(pl.Int64)
        )


def _names(assets: pl.DataFrame) -> pl.DataFrame:
    names = assets.select("key", text=FILE_NAME)
    folder = pl.col("key").str.strip_suffix(pl.col("text"))
    folders = names.select(
        "key",
        text=folder.str.strip_suffix("/"),
        source=pl.lit("folder"),
        indexed=folder.str.replace_all(_DEVICE, "/").str.strip_chars("/"),
    )
    chosen = pl.col("text").str.replace_all(_NOT_CHOSEN, " ").str.strip_chars(" _-")
    both = pl.concat([folders, names.with_columns(source=pl.lit("file"), indexed=chosen)])
    # The parts of EmmaBirthday2015 count as well as the whole.
    texts = both.select(pl.col("indexed").unique())
    apart = pl.col("indexed").str.replace_all(r"(\p{Ll})(\p{Lu})", "$1 $2")
    apart = apart.str.replace_all(r"(\pL{3})(\d)", "$1 $2")
    texts = texts.with_columns(apart=apart).filter(pl.col("apart") != pl.col("indexed"))
    both = both.join(texts, "indexed", "left")
    return both.with_columns(
        indexed=pl.concat_str("indexed", "apart", separator=" ", ignore_nulls=True)
    ).drop("apart")


def _cues(source: str) -> Callable[[pl.DataFrame], pl.DataFrame]:
    def mentions(cues: pl.DataFrame) -> pl.DataFrame:
        runs_on = pl.col("start_s").shift(-1) - pl.col("end_s") < _LONGEST_PAUSE_S
        following = pl.when(runs_on).then(pl.col("text").shift(-1))
        track = [name for name in ("key", "sidecar", "track") if name in cues]
        cues = cues.drop_nulls("key").sort("start_s", "text")
        return cues.select(
            "key", "start_s", "text", next_text=following.over(track), source=pl.lit(source)
        )

    return mentions


def _labelled(source: str) -> Callable[[pl.DataFrame], pl.DataFrame]:
    return lambda rows: rows.with_columns(source=pl.lit(source))


_CUE = ("key", "start_s", "end_s", "text")
NAMES = Source("assets", ("key",), _names)
CUES = (
    Source("speech", _CUE, _cues("speech")),
    Source("subtitles", (*_CUE, "sidecar", "track"), _cues("subtitles")),
)
RECOGNISED = Source("text", ("picture_id", "text"), _labelled("text"))
SOURCES = (
    *CUES,
    RECOGNISED,
    Source("tags", ("key", "field", "text"), lambda rows: rows.rename({"field": "source"})),
    Source("captions", ("picture_id", "text"), _labelled("caption")),
    NAMES,
)
