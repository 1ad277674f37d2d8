"""The layout of the V3C collection: boundaries, key frames, thumbnails and facts by video id."""

import json
import logging
import re
from typing import Any

import polars as pl

from stillery.errors import BadFileError, StilleryError, UsageError
from stillery.exports.destination import Destination
from stillery.exports.shot_lists import as_msb
from stillery.ingest.originals import Originals
from stillery.privacy.blur import Blur
from stillery.privacy.pictures import encoded, outgoing
from stillery.support.progress import progress
from stillery.support.threads import ahead, usable_cores
from stillery.video.index import Row, VideoIndex

_FOLDERS = ("info", "msb", "keyframes", "thumbnails")
_OWN_NAME = re.compile(r"\d{5,}(\.json|\.tsv|/shot\d+_\d+(_RKF)?\.png)")
# Tells an earlier export, which may be replaced, from a copy of the collection itself.
_MARKER = "stillery-v3c.json"
_THUMBNAIL_WIDTH = 200
_MOST_DECODERS = 8

log = logging.getLogger(__name__)


def write_v3c(
    out: Destination, footage: VideoIndex, originals: Originals, blur: Blur
) -> dict[str, Any]:
    """Videos are numbered in order of key. Those whose original cannot be had are `skipped`."""
    if not out.folder.exists(_MARKER):
        if _layout_files(out):
            raise UsageError(
                f"{out.folder} holds V3C files that Stillery did not write. "
                "Export to another folder."
            )
        out.write(_MARKER, b"{}")
    keys = {f"{number:05}": key for number, key in enumerate(footage.videos["key"], 1)}
    skipped: dict[str, str] = {}

    def write(numbered: tuple[str, tuple[Row, pl.DataFrame, pl.DataFrame]]) -> list[str]:
        video_id, (video, shots, keyframes) = numbered
        try:
            return _write_video(out, originals, blur, video_id, video, shots, keyframes)
        except BadFileError as error:
            log.warning("%r is not exported: %s", video["key"], error)
            skipped[video["key"]] = str(error)
            return []

    written: set[str] = set()
    threads = min(usable_cores(), _MOST_DECODERS)
    with progress("export", len(keys), "videos") as advance:
        for names in ahead(write, zip(keys, footage, strict=True), threads, window=16 * threads):
            written.update(names)
            advance(1)
    if skipped and not written:
        raise StilleryError(
            f"No video could be read from {originals.source}. If the archive has moved, say where "
            "it is with `--source`."
        )
    list(ahead(out.remove, _layout_files(out) - written))
    keys = {video_id: key for video_id, key in keys.items() if key not in skipped}
    out.write(_MARKER, json.dumps(keys, indent=1).encode())
    shots = footage.shots.filter(~pl.col("key").is_in(list(skipped)))
    return {"videos": len(keys), "rows": len(shots), "skipped": skipped}


def _layout_files(out: Destination) -> set[str]:
    return {
        f"{folder}/{name}"
        for folder in _FOLDERS
        for name in (out.folder / folder).names()
        if _OWN_NAME.fullmatch(name)
    }


def _write_video(
    out: Destination,
    originals: Originals,
    blur: Blur,
    video_id: str,
    facts: Row,
    shots: pl.DataFrame,
    keyframes: pl.DataFrame,
) -> list[str]:
    names = []

    def write(name: str, data: bytes) -> None:
        out.write(name, data)
        names.append(name)

    # V3C has one key frame per shot, so a long shot gives the one nearest its middle.
    off_centre = (2 * pl.col("position_s") - pl.col("start_s") - pl.col("end_s")).abs()
    positions = (
        keyframes.join(shots, left_on="shot", right_on="number")
        .sort("shot", off_centre, "position_s")
        .unique("shot", keep="first", maintain_order=True)
    )
    with originals.video(facts) as video:
        for shot, position_s in positions.select("shot", "position_s").iter_rows():
            image = outgoing(video.upright(video.frame_at(position_s)), blur)
            name = f"{video_id}/shot{video_id}_{shot}"
            write(f"keyframes/{name}_RKF.png", encoded(image, "PNG"))
            height = max(1, round(image.height * _THUMBNAIL_WIDTH / image.width))
            write(
                f"thumbnails/{name}.png", encoded(image.resize((_THUMBNAIL_WIDTH, height)), "PNG")
            )
    write(f"msb/{video_id}.tsv", as_msb(shots.to_dicts()))
    info = {"v3cId": video_id, **facts, "keyframes_s": positions["position_s"].to_list()}
    info["start"] = facts["start"] and facts["start"].isoformat(timespec="seconds")
    write(f"info/{video_id}.json", json.dumps(info, indent=1).encode())
    return names
