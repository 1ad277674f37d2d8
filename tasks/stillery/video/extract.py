"""The video task: decode some pieces of videos once, and stage their shots and key frames."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from stillery.errors import BadFileError
from stillery.frames.tables import PICTURES
from stillery.ingest.contents import recording_ids
from stillery.ingest.staging import PIECE, READ_ERRORS, Extraction, Row, read_failure
from stillery.ingest.versions import ChangedError, Version
from stillery.runtime import worker
from stillery.runtime.heartbeat import fetching, watched
from stillery.runtime.isolation import DecodeGuard
from stillery.storage.location import Location

if TYPE_CHECKING:
    from stillery.media.pictures import Picture


def extract_pieces(job: Extraction, pieces: list[Row], tasks: int) -> int:
    """Returns the seconds of video that it has finished. `tasks` is how many the run has."""
    cores = worker.cores(tasks)
    worker.start_torch(cores)
    extractor = job.load_extractor()
    pictures: list[Row] = []

    def keyframes(guard: DecodeGuard) -> Iterator[tuple[Row, "Picture"]]:
        on_gpu = extractor.device.type == "cuda" and not guard.is_isolating
        for piece in pieces:
            piece.update(stretches=[], cues=[], is_damaged=True, retry=False)
            try:
                found, frames = guard.call(
                    _read_piece, job.source, piece, job.least_side(extractor), cores, on_gpu
                )
            except BadFileError as error:
                piece["error"] = str(error)
            except READ_ERRORS as error:
                piece.update(read_failure(error))
            else:
                piece.update(found)
                pictures.extend(row for row, _ in frames)
                yield from frames

    with worker.decoding((piece["content_id"], piece["piece"]) for piece in pieces) as guard:
        job.fill_rows(extractor, keyframes(guard))
    file = job.stage("keyframes", pictures, PICTURES.file_schema)
    job.stage("pieces", [piece | {"pictures_file": file} for piece in pieces], PIECE)
    return sum(piece["seconds"] for piece in pieces)


def _read_piece(
    source: Location, piece: Row, least_side: int, cores: int, on_gpu: bool
) -> tuple[Row, list[tuple[Row, "Picture"]]]:
    """What to add to the piece's row, and its key frames. What precedes damage is kept."""
    from stillery.media.metadata import Metadata
    from stillery.media.pictures import Picture
    from stillery.media.subtitles import track_cues
    from stillery.media.video import Video
    from stillery.video.segments import Piece

    with fetching():
        version = Version(source, piece["key"], piece["token"]).with_current_ctime()
        if version.token != piece["token"] and piece["content_id"] not in recording_ids(version):
            raise ChangedError
    span = piece["start_s"], piece["end_s"]
    outcome: Row = {"stretches": []}
    frames = []
    try:
        with watched(version.reading()) as file, Video(file, cores, on_gpu) as video:
            found = Piece(video, *span, least_side)
            for stretch in found.stretches():
                rows = [
                    {"position_s": at_s, "picture_id": f"{piece['content_id']}@{at_s}"}
                    for at_s in stretch.keyframes
                ]
                outcome["stretches"].append(vars(stretch) | {"keyframes": rows})
                for row, pixels in zip(rows, stretch.keyframes.values(), strict=True):
                    frames.append((row, Picture(pixels, *video.size, Metadata())))
            outcome["cues"] = [cue._asdict() for cue in track_cues(video, *span)]
            outcome["is_damaged"] = found.is_damaged
    except BadFileError as error:
        outcome["error"] = str(error)
    return outcome, frames
