"""The tasks behind links: describe each day's anchors, and check pairs of pictures by SIFT."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stillery.clocks.codes import encode
from stillery.clocks.tables import ANCHORS
from stillery.engine.partitions import write_file
from stillery.frames.tables import FRAMES
from stillery.storage.files import (
    DataFile,
    Paths,
    as_matrix,
    read_thumbnails,
)
from stillery.storage.location import Location
from stillery.support.arrays import thinned

_PER_CAMERA_AND_DAY = 512
_LOOK_BITS, _STRIP_BITS = 1024, 256
_COPIED = ["frame_id", "content_id", "picture_id", "lat", "lon"]


def write_anchors(store: Location, days: Sequence[tuple[DataFile, Paths, Paths]]) -> list[DataFile]:
    """Each day is its new file, and the paths of its frames and its pictures."""
    from stillery.clocks.matching import colour_strips

    written = []
    for file, frames_paths, pictures_paths in days:
        frames = FRAMES.read(store, frames_paths, [*_COPIED, "camera", "time_known", "embedding"])
        frames = _thinned(frames.filter(pc.equal(frames["time_known"], "full")))
        anchors = ANCHORS.file_schema.empty_table()
        if pictures := frames["picture_id"].to_pylist():
            jpegs = read_thumbnails(store, {pictures_paths: pictures})
            strips = np.array([colour_strips(jpegs[picture]) for picture in pictures])
            codes = encode(as_matrix(frames["embedding"]), _LOOK_BITS), encode(strips, _STRIP_BITS)
            columns = [*frames.select(_COPIED).columns, *([*map(bytes, rows)] for rows in codes)]
            anchors = pa.table(columns, schema=ANCHORS.file_schema)
        written.append(write_file(store, file, anchors))
    return written


def _thinned(frames: pa.Table) -> pa.Table:
    cameras = frames["camera"].to_numpy()
    kept = np.zeros(len(cameras), bool)
    for camera in set(cameras):
        rows = np.flatnonzero(cameras == camera)
        kept[thinned(rows, _PER_CAMERA_AND_DAY)] = True
    return frames.filter(kept)


def count_inliers(
    store: Location, pairs: Sequence[tuple[int, str, str]], wanted: Mapping[Paths, Sequence[str]]
) -> list[tuple[int, int]]:
    """For each numbered pair of pictures, its geometrically consistent SIFT matches."""
    import cv2

    from stillery.clocks.matching import consistent_matches, keypoints

    cv2.setNumThreads(1)
    found = {picture: keypoints(jpeg) for picture, jpeg in read_thumbnails(store, wanted).items()}
    return [(number, consistent_matches(found[one], found[other])) for number, one, other in pairs]
