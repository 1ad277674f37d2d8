"""The extract task: read one shard's objects once, and stage their rows."""

import threading
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import cache, cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING

from stillery.errors import BadFileError
from stillery.ingest.contents import picture_content_id
from stillery.ingest.known import Known
from stillery.ingest.staging import READ_ERRORS, Extraction, Row, read_failure
from stillery.ingest.versions import Version
from stillery.runtime import worker
from stillery.runtime.isolation import DecodeGuard
from stillery.support.threads import IO_THREADS, ahead

if TYPE_CHECKING:
    from stillery.media.pictures import Picture
    from stillery.models.extractor import Extractor

MAX_FILE_BYTES = 1 << 30


# Files above this size are read one at a time, which bounds a worker's memory.
_LARGE_BYTES = 48 << 20
_BYTES_AHEAD = 96 << 20
_large_file = threading.Lock()


def extract_shard(job: Extraction, objects: list[Row]) -> int:
    with worker.decoding((one["key"], one["token"]) for one in objects) as guard:
        rows = _Shard(job, objects, guard).extract()
    job.stage_files(rows)
    return len(rows)


class _Shard:
    def __init__(self, job: Extraction, rows: list[Row], guard: DecodeGuard) -> None:
        self._guard = guard
        self._job = job
        self._rows = rows
        self._cores = worker.cores()
        self._decoders = threading.Semaphore(self._cores)
        self._first_copies: dict[str, Row] = {}
        self._known = Known(job, rows)

    def extract(self) -> list[Row]:
        work = self._new_pictures()
        # A shard of moved or unreadable files needs no model.
        if first := next(work, None):
            worker.start_torch(self._cores)
            self._job.fill_rows(self._extractor, chain([first], work))
        for row in self._rows:
            first_copy = self._first_copies.get(row.get("content_id", ""), row)
            row.update(error=first_copy.get("error"), retry=first_copy.get("retry", False))
            row["kind"] = "picture" if "pixel_id" in row and not row["error"] else None
            row.setdefault("state", "failed" if row["error"] else "ok")
        return self._rows

    @cached_property
    def _extractor(self) -> "Extractor":
        worker.start_torch(self._cores)
        return self._job.load_extractor()

    def _new_pictures(self) -> Iterator[tuple[Row, "Picture"]]:
        largest = max(min(row["size"], _LARGE_BYTES) for row in self._rows)
        fetchers = min(IO_THREADS, _BYTES_AHEAD // max(largest, 1))
        threads = max(self._cores, 2 if self._job.source.is_local else fetchers)
        pictures = ahead(self._picture, self._rows, threads, window=4 * threads)
        seen = set()
        for row, picture in zip(self._rows, pictures, strict=True):
            if picture and row["picture_id"] not in seen:
                seen.add(row["picture_id"])
                yield row, picture

    def _picture(self, row: Row) -> "Picture | None":
        """The decoded picture, unless it is unusable or it has been seen before."""
        if row["size"] > MAX_FILE_BYTES:
            row["error"] = f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB"
            return None
        with _large_file if row["size"] > _LARGE_BYTES else nullcontext():
            if (data := self._read(row)) is None:
                return None
            content = row["content_id"] = picture_content_id(data)
            if (
                content in self._known.contents
                or self._first_copies.setdefault(content, row) is not row
            ):
                return None
            try:
                picture = self._decode(data, row["key"], self._job.least_side(self._extractor))
                return picture if self._is_new(row, picture, data) else None
            except BadFileError as error:
                row["error"] = str(error)
            except ChildProcessError as error:
                row.update(read_failure(error))
        return None

    def _is_new(self, row: Row, picture: "Picture", data: bytes) -> bool:
        """Put its facts and ids in its row, and say whether it needs features too."""
        row.update(vars(picture.metadata), width=picture.width, height=picture.height)
        row["pixel_id"] = picture.pixel_id
        thumbnail = cache(partial(self._thumbnail, data, row["key"]))
        row["picture_id"] = self._known.picture_id(row, thumbnail)
        return not any(self._known.holds(row[name]) for name in ("picture_id", "content_id"))

    def _thumbnail(self, data: bytes, key: str) -> bytes | None:
        """As format 3 made it: from a decode at the model's size, whatever features ask for."""
        from stillery.media.batches import GpuDecodeError, same_size_batches
        from stillery.models.measures import measure

        device, side = self._extractor.device, self._extractor.least_side
        picture = self._decode(data, key, side)
        with self._decoders, suppress(GpuDecodeError):
            ((_, pixels),) = same_size_batches([picture.pixels], device, side)
            return bytes(measure(pixels)["thumbnail"][0])
        return None

    def _decode(self, data: bytes, key: str, side: int) -> "Picture":
        from stillery.media.pictures import decode, left_for_gpu

        extractor, guard = self._extractor, self._guard
        # No decoder runs for that, and the guard's thread would cost as much as the work.
        for_gpu = extractor.decodes_on_gpu and not guard.is_isolating
        if for_gpu and (picture := left_for_gpu(data, key)):
            return picture
        with self._decoders:
            return guard.call(decode, data, key, side)

    def _read(self, row: Row) -> bytes | None:
        try:
            return Version(self._job.source, row["key"], row["token"]).with_current_ctime().read()
        except READ_ERRORS as error:
            row.update(read_failure(error))
            return None
