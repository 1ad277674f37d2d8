"""Find words in subtitles."""

import polars as pl

from stillery.engine.store import Snapshot
from stillery.video.tables import CUE, KEYFRAMES, SHOTS, SUBTITLES

# These scripts put no space between words, so each character counts as one.
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"
_LONGEST_PAUSE_S = 2


def read_cues(tables: Snapshot, frames: pl.DataFrame) -> pl.DataFrame:
    """Every cue, with the `row` in `frames` of the nearest key frame of its shot."""
    cues = tables.read(SUBTITLES, ["key", "sidecar", *CUE]).drop_nulls("key")
    needed: list[str] | None = None if cues.height else []
    shots = tables.read(SHOTS, ["key", "start_s", "end_s", "number"], needed)
    shots = shots.rename({"number": "shot", "end_s": "shot_end_s"})
    keyframes = tables.read(KEYFRAMES, ["key", "shot", "position_s", "frame_id"], needed)
    keyframes = keyframes.join(frames.select("frame_id").with_row_index("row"), on="frame_id")
    words, track = pl.col("words"), ("key", "sidecar", "track")
    runs_on = pl.col("start_s").shift(-1) - pl.col("end_s") < _LONGEST_PAUSE_S
    return (
        cues.with_columns(words=_words(pl.col("text")))
        .sort("start_s", "text")
        .with_columns(next_words=pl.when(runs_on).then(words.shift(-1)).over(track))
        .join_asof(shots.sort("start_s"), on="start_s", by="key", check_sortedness=False)
        .join_asof(
            keyframes.sort("position_s"),
            left_on="start_s",
            right_on="position_s",
            by=["key", "shot"],
            strategy="nearest",
            check_sortedness=False,
        )
        .filter(pl.col("row").is_not_null(), pl.col("start_s") < pl.col("shot_end_s"))
        .select("row", "start_s", "text", "words", "next_words")
    )


def saying(cues: pl.DataFrame, text: str) -> pl.DataFrame:
    """The cues that have every word of `text`, or in which it begins; exact phrases first."""
    parts = pl.DataFrame({"part": [text, *text.split()]}).select(_words(pl.col("part")))
    phrase, *wanted = (part for part in parts.to_series() if part.strip() or part == parts[0, 0])
    if not phrase.strip():
        return cues.clear().with_columns(is_phrase=False)

    def has(words: pl.Expr, part: str) -> pl.Expr:
        return words.str.contains(part, literal=True).fill_null(False)

    own, following = pl.col("words"), pl.col("next_words")
    runs_over = has(own + following.str.slice(1), phrase) & ~has(following, phrase)
    return (
        cues.filter(has(own, wanted[0]))
        .with_columns(is_phrase=has(own, phrase) | runs_over)
        .filter(pl.col("is_phrase") | pl.all_horizontal(has(own, part) for part in wanted))
        .sort("is_phrase", descending=True, maintain_order=True)
    )


def _words(text: pl.Expr) -> pl.Expr:
    """Words without case, accents or punctuation, with one space on each side of each."""
    plain = text.str.normalize("NFKD").str.to_lowercase()
    plain = plain.str.replace_all("[\u0300-\u036f'\u2019]", "").str.replace_all("ß", "ss")
    spaced = pl.format(" {} ", plain.str.replace_all(_UNSPACED, " $1 "))
    return spaced.str.replace_all(r"\W+", " ")
