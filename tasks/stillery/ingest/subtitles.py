"""Which video each SRT or VTT file belongs to."""

import polars as pl

from stillery.ingest.kinds import EXTENSION, FILE_NAME, FOLDER, STEM

CUES = pl.Schema({"start_s": pl.Float64, "end_s": pl.Float64, "text": pl.String, "track": pl.Int64})

# A language or a remark: a.en.srt, a.en-GB.forced.vtt, a_en.srt.
_TAG = r"(?:\.[a-z][a-z0-9 ()_-]*|[_-](?:[a-z]{2}|eng|spa|fr[ae]|deu|ger|ita|por|rus|jpn|chi))$"
_MOST_TAGS = 3


def match_subtitles(videos: pl.DataFrame, files: pl.DataFrame) -> pl.DataFrame:
    """Rows of a video's `key` and its `sidecar`. A sidecar goes to the name closest to its own."""
    folder = FOLDER.str.replace(r"(?i)(^|/)sub(?:title)?s/$", "$1")
    left = files.filter(EXTENSION.is_in(["srt", "vtt"])).select(
        sidecar="key", folder=folder, name=STEM.str.normalize().str.to_lowercase()
    )
    videos = videos.clear() if left.is_empty() else videos
    names = pl.concat(
        videos.select("key", folder=folder, name=name.str.normalize().str.to_lowercase())
        for name in (FILE_NAME, STEM)
    )
    matched = []
    for _ in range(_MOST_TAGS + 1):
        matched.append(left.join(names, on=["folder", "name"]).select("key", "sidecar"))
        left = left.join(matched[-1], on="sidecar", how="anti")
        left = left.with_columns(pl.col("name").str.replace(_TAG, ""))
    return pl.concat(matched)
