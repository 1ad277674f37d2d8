"""The stored thumbnails of frames, of which the most recently used are kept in memory."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Sequence

from stillery.frames.tables import PICTURES
from stillery.search.library import Library
from stillery.storage.failures import storage_errors
from stillery.storage.files import Paths, read_thumbnails

# About 100 MB.
_MOST_KEPT = 5000

# By the paths of their day's files, which no other files ever have, and their picture's id.
_kept: OrderedDict[tuple[Paths, str], bytes] = OrderedDict()
_keeping = threading.Lock()


@storage_errors()
def thumbnails(library: Library, frame_ids: Sequence[str]) -> dict[str, bytes]:
    """JPEGs by frame id. Ask for a screenful at once, since neighbours share requests."""
    files = library.tables.files(PICTURES)
    frames = library.take(library.rows_of(frame_ids)).select("day", "picture_id")
    names = [(files[day].paths, picture_id) for day, picture_id in frames.iter_rows()]
    with _keeping:
        found = {name[1]: _kept[name] for name in names if name in _kept}
    missing = defaultdict(list)
    for path, picture_id in names:
        if picture_id not in found:
            missing[path].append(picture_id)
    found |= read_thumbnails(library.tables.location, missing)
    with _keeping:
        for name in names:
            _kept[name] = found[name[1]]
            _kept.move_to_end(name)
        while len(_kept) > _MOST_KEPT:
            _kept.popitem(last=False)
    return {frame_id: found[name[1]] for frame_id, name in zip(frame_ids, names, strict=True)}
