"""The probe task: identify videos and sounds, and read their headers."""

from functools import partial

from stillery.archive.contents import fixed_ranges, video_content_id
from stillery.errors import BadFileError
from stillery.jobs.staging import READ_ERRORS, Extraction, Row, read_failure
from stillery.location import Location
from stillery.store.schemas import SHARD
from stillery.threads import ahead

MAX_DURATION_S = 7 * 86400

_FILES_AT_ONCE = 4
_HEADER_BLOCK_BYTES = 256 << 10


def probe_shard(job: Extraction, objects: list[Row]) -> int:
    rows = list(ahead(partial(_probed, job.source), objects, _FILES_AT_ONCE))
    job.stage("files", rows, SHARD)
    return len(rows)


def _probed(source: Location, row: Row) -> Row:
    from stillery.media.container import read_facts
    from stillery.media.video import Video

    try:
        ranges = fixed_ranges(source, row["key"], row["size"])
        row = row | {"content_id": video_content_id(row["size"], ranges)}
        with source.reading(row["key"], _HEADER_BLOCK_BYTES) as file, Video(file) as video:
            if video.duration_s > MAX_DURATION_S:
                raise BadFileError(f"longer than the limit of {MAX_DURATION_S // 86400} days")
            return row | read_facts(video, ranges[0]) | {"state": "ok", "retry": False}
    except BadFileError as error:
        return row | {"state": "failed", "error": str(error), "retry": False}
    except READ_ERRORS as error:
        return row | read_failure(error)
