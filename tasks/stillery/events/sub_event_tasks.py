"""The sub-events task: group the frames of some periods that several cameras share."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stillery.engine.store import as_frame
from stillery.events.grouping import Frames, sub_events
from stillery.events.meetings import Witness
from stillery.ingest.towns import in_space
from stillery.storage.files import Paths, as_matrix, read_parquet, read_thumbnails, write_parquet
from stillery.storage.location import Location

_STORED = ["frame_id", "content_id", "picture_id", "lat", "lon", "embedding"]


def group_periods(
    store: Location,
    method: str,
    order: pa.Table,
    files: Mapping[str, tuple[Paths, Paths]],
    output: str,
) -> int:
    """Write each frame that is in a sub-event, with the frame that the sub-event `opens_with`.

    `order` lists the frames by `period` and `clock`. `files` has each day's frames and pictures.
    """
    wanted = order["frame_id"].combine_chunks()
    parts = (read_parquet(store, path, _STORED) for paths, _ in files.values() for path in paths)
    stored = pa.concat_tables(part.filter(pc.is_in(part["frame_id"], wanted)) for part in parts)
    stored = stored.take(pc.index_in(wanted, stored["frame_id"].combine_chunks()))
    columns: tuple[NDArray[Any], ...] = (
        pc.rank(order["camera"], tiebreaker="dense").to_numpy().astype(np.intp),
        order["clock"].to_numpy(),
        1000 * in_space(as_frame(stored.select(["lat", "lon"]))),
        as_matrix(stored["embedding"]),
    )
    ids = as_frame(stored.select(["content_id", "picture_id"]))
    ids = ids.hstack(as_frame(order.select(["sounds_like"])))

    def thumbnail(row: int) -> bytes:
        picture, (_, paths) = ids["picture_id"][row], files[order["day"][row].as_py()]
        return read_thumbnails(store, {paths: [picture]})[picture]

    witness = Witness(Frames(*columns), ids, thumbnail)
    periods = order["period"].to_numpy()
    edges = [0, *(np.flatnonzero(periods[1:] != periods[:-1]) + 1).tolist(), len(periods)]
    openings = np.full(len(order), -1)
    for first, stop in pairwise(edges):
        for alike in sub_events(Frames(*(column[first:stop] for column in columns)), method):
            for members in witness.vouched(first + alike):
                openings[members] = members[0]
    rows = np.flatnonzero(openings >= 0)
    found = pa.table({"frame_id": wanted.take(rows), "opens_with": wanted.take(openings[rows])})
    write_parquet(store, output, found)
    return len(order)
