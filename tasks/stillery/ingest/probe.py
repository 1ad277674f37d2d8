"""The probe task: identify videos and sounds, and read their headers."""

from functools import partial

from stillery.errors import BadFileError
from stillery.ingest.contents import SAMPLE_BYTES, read_recording
from stillery.ingest.staging import READ_ERRORS, SHARD, Extraction, Row, read_failure
from stillery.ingest.versions import Version
from stillery.runtime import worker
from stillery.runtime.heartbeat import watched
from stillery.runtime.isolation import DecodeGuard
from stillery.storage.location import Location
from stillery.support.threads import ahead

MAX_DURATION_S = 7 * 86400

_FILES_AT_ONCE = 4
HEADER_BLOCK_BYTES = 256 << 10


def probe_shard(job: Extraction, objects: list[Row]) -> int:
    with worker.decoding((one["key"], one["token"]) for one in objects) as guard:
        rows = list(ahead(partial(_probed, guard, job.source), objects, _FILES_AT_ONCE))
    job.stage("files", rows, SHARD)
    return len(rows)


def _probed(guard: DecodeGuard, source: Location, row: Row) -> Row:
    try:
        version = Version(source, row["key"], row["token"]).with_current_ctime()
        ids, head = read_recording(version)
        row = row | {"content_id": ids.checksum}
        if version.size > SAMPLE_BYTES:
            row |= ids._asdict()
        return row | guard.call(_facts, version, head) | {"state": "ok", "retry": False}
    except BadFileError as error:
        return row | {"state": "failed", "error": str(error), "retry": False}
    except READ_ERRORS as error:
        return row | read_failure(error)


def _facts(version: Version, head: bytes) -> Row:
    from stillery.media.container import read_facts
    from stillery.media.sound_ids import sound_id
    from stillery.media.video import Video

    with watched(version.reading(HEADER_BLOCK_BYTES)) as file, Video(file) as video:
        if video.duration_s > MAX_DURATION_S:
            raise BadFileError(f"longer than the limit of {MAX_DURATION_S // 86400} days")
        facts = read_facts(video, head)
    if facts["kind"] == "sound":
        with watched(version.reading()) as file:
            facts["sound_id"] = sound_id(file)
    return facts
