"""Search every object of a store, as bytes and as decoded Parquet, for what must be gone."""

import io

import fsspec
import numpy as np
import pyarrow.parquet as pq

from archives import table


def marks_of(store, keys):
    """The files' keys, and each of their frames' thumbnail and embedding in both precisions."""
    pictures = {row["picture_id"]: row for row in table(store, "pictures")}
    marks = {key.encode() for key in keys}
    for frame in table(store, "frames"):
        if frame["key"] in keys:
            vector = np.array(frame["embedding"], "<f4")
            thumbnail = pictures[frame["picture_id"]]["thumbnail"]
            marks |= {vector.tobytes()[:32], vector.astype("<f2").tobytes()[:32], thumbnail[-200:]}
    return marks


def traces(store, marks):
    """The objects that hold any of these byte strings or texts."""
    marks = [mark.encode() if isinstance(mark, str) else mark for mark in marks]
    filesystem, root = fsspec.url_to_fs(str(store))
    filesystem.invalidate_cache()
    found = []
    for path in filesystem.find(root):
        data = filesystem.cat_file(path)
        parts = [path.removeprefix(root).encode(), data]
        if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
            columns = pq.read_table(io.BytesIO(data)).columns
            chunks = (chunk for column in columns for chunk in column.chunks)
            parts += [bytes(buffer) for chunk in chunks for buffer in chunk.buffers() if buffer]
        if any(mark in part for part in parts for mark in marks):
            found.append(path.removeprefix(root))
    return found
