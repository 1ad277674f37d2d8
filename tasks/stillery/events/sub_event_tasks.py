"""The sub-events task: group the frames of some periods that several cameras share."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stillery.engine.store import as_frame
from stillery.events.grouping import Frames, sub_events
from stillery.ingest.towns import in_space
from stillery.storage.files import as_matrix, read_parquet, write_parquet
from stillery.storage.location import Location


def group_periods(
    store: Location, method: str, order: pa.Table, frame_files: Sequence[str], output: str
) -> int:
    """Write each frame that is in a sub-event, with the frame that the sub-event `opens_with`.

    `order` lists the frames by `period` and `clock`.
    """
    wanted = order["frame_id"].combine_chunks()
    files = (
        read_parquet(store, path, ["frame_id", "lat", "lon", "embedding"]) for path in frame_files
    )
    stored = pa.concat_tables(file.filter(pc.is_in(file["frame_id"], wanted)) for file in files)
    stored = stored.take(pc.index_in(wanted, stored["frame_id"].combine_chunks()))
    columns: tuple[NDArray[Any], ...] = (
        pc.rank(order["camera"], tiebreaker="dense").to_numpy().astype(np.intp),
        order["clock"].to_numpy(),
        1000 * in_space(as_frame(stored.select(["lat", "lon"]))),
        as_matrix(stored["embedding"]),
    )
    periods = order["period"].to_numpy()
    edges = [0, *(np.flatnonzero(periods[1:] != periods[:-1]) + 1).tolist(), len(periods)]
    openings = np.full(len(order), -1)
    for first, stop in pairwise(edges):
        for members in sub_events(Frames(*(column[first:stop] for column in columns)), method):
            openings[first + members] = first + members[0]
    rows = np.flatnonzero(openings >= 0)
    found = pa.table({"frame_id": wanted.take(rows), "opens_with": wanted.take(openings[rows])})
    write_parquet(store, output, found)
    return len(order)
