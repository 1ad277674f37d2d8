"""A summary as a short film: photos as stills, and key frames as excerpts with their sound."""

import logging
import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from stillery.errors import BadFileError, UsageError
from stillery.exports.destination import Destination
from stillery.exports.excerpts import Excerpt, Moment, plan_excerpts
from stillery.exports.formats import FILE_NAMES, Result
from stillery.exports.movie import FRAME_RATE, SIZE, Movie, sound_of
from stillery.ingest.originals import Originals
from stillery.privacy.blur import Blur
from stillery.privacy.pictures import Pixels, decoded, outgoing, outgoing_film
from stillery.search.library import Library
from stillery.search.thumbnails import thumbnails
from stillery.support.progress import progress
from stillery.support.threads import usable_cores
from stillery.video.index import VideoIndex

_USUAL_ITEM_S = 3
_MOST_DECODING_THREADS = 4
# Times in the tables are rounded, so a frame is asked for just after it is due.
NUDGE_S = 0.001

log = logging.getLogger(__name__)


def write_skim(
    out: Destination,
    library: Library,
    originals: Originals,
    results: Sequence[Result],
    length_s: float | None,
    blur: Blur,
) -> dict[str, Any]:
    items = sorted({result["frame_id"]: result for result in results}.values(), key=_time_order)
    if not items:
        raise UsageError("Nothing matches, so there is nothing to make a skim of.")
    frames = round((length_s or _USUAL_ITEM_S * len(items)) * FRAME_RATE)
    if frames < len(items):
        raise UsageError(f"{length_s:g} s is too short for {len(items):,} items. Lower `-n`.")
    excerpts = plan_excerpts(_moments(library, items), frames)

    shown = []
    # The index is moved to the front afterwards, which takes a real file.
    with TemporaryDirectory() as folder, progress("export", len(items), "items") as advance:
        with Movie(path := Path(folder, "skim.mp4")) as movie:
            for item, excerpt in zip(items, excerpts, strict=True):
                at = movie.frames
                is_original = _add(movie, library, originals, item, excerpt, blur)
                shown.append(_report(item, excerpt, at, is_original))
                advance(1)
        with path.open("rb") as made, out.writing(FILE_NAMES["skim"]) as file:
            shutil.copyfileobj(made, file)
    file_name, length_s = str(out.folder / FILE_NAMES["skim"]), round(frames / FRAME_RATE, 3)
    return {"file": file_name, "rows": len(items), "length_s": length_s, "items": shown}


def _time_order(item: Result) -> tuple[bool, str, str, float]:
    """Where the time is not known, a video's key frames stay together."""
    time = {"full": item["local_time"], "date": item["day"]}.get(item["time_known"], "")
    return not time, time, item["key"], item["position_s"] or 0


def _moments(library: Library, items: Sequence[Result]) -> list[Moment | None]:
    is_shown = pl.col("frame_id").is_in([item["frame_id"] for item in items])
    footage = VideoIndex.of(library.tables, library.frames.filter(is_shown))
    shots = footage.shots.with_columns(last_s=pl.col("end_s").max().over("key"))
    rows = (
        footage.keyframes.filter(is_shown)
        .join(shots, left_on=["key", "shot"], right_on=["key", "number"])
        .select("frame_id", "key", "position_s", "start_s", "end_s", "last_s")
    )
    moments = {
        frame_id: Moment(key, position_s, (start_s, end_s), last_s)
        for frame_id, key, position_s, start_s, end_s, last_s in rows.iter_rows()
    }
    return [moments.get(item["frame_id"]) for item in items]


def _add(
    movie: Movie, library: Library, originals: Originals, item: Result, excerpt: Excerpt, blur: Blur
) -> bool:
    """Add one item's frames, and say whether they all came from the original."""
    end = movie.frames + excerpt.frames
    try:
        if item["position_s"] is None:
            movie.show(outgoing(originals.photo(item, min(SIZE)), blur, SIZE))
        else:
            play(movie, originals, item, excerpt, blur)
        is_original = True
    except BadFileError as error:
        log.warning("The thumbnail of %r stands in for it: %s", item["key"], error)
        (jpeg,) = thumbnails(library, [item["frame_id"]]).values()
        movie.show(outgoing(decoded(jpeg), blur, SIZE))
        is_original = False
    while movie.frames < end:
        movie.add_frame()
    return is_original


def play(movie: Movie, originals: Originals, item: Result, excerpt: Excerpt, blur: Blur) -> None:
    threads = min(usable_cores(), _MOST_DECODING_THREADS)
    # Sound is read through an opening of its own, since a file may keep it far from its pictures.
    with originals.video(item, threads) as video, originals.video(item) as soundtrack:
        # How often each of the video's frames is shown. Blurring reads a few frames ahead.
        repeats: deque[int] = deque()

        def pictures() -> Iterator[Pixels]:
            times = (excerpt.start_s + at / FRAME_RATE + NUDGE_S for at in range(excerpt.moving))
            for _, same in groupby(map(video.frame_at, times), id):
                frame, *again = same
                repeats.append(1 + len(again))
                yield video.upright(frame, min(SIZE))

        sound = sound_of(soundtrack, excerpt.start_s, excerpt.moving)
        for image in outgoing_film(pictures(), blur, SIZE):
            movie.show(image)
            for samples in islice(sound, repeats.popleft()):
                movie.add_frame(samples)


def _report(item: Result, excerpt: Excerpt, at: int, is_original: bool) -> dict[str, Any]:
    is_video = item["position_s"] is not None
    return {
        "key": item["key"],
        "position_s": item["position_s"],
        "at_s": round(at / FRAME_RATE, 3),
        "length_s": round(excerpt.frames / FRAME_RATE, 3),
        "from_s": round(excerpt.start_s, 3) if is_video else None,
        "is_original": is_original,
    }
