"""The video task: decode some pieces of videos once, and stage their shots and key frames."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from stillery.errors import BadFileError
from stillery.jobs import worker
from stillery.jobs.staging import READ_ERRORS, Extraction, Row, read_failure
from stillery.store.schemas import PICTURES, PIECE

if TYPE_CHECKING:
    from stillery.features.extractor import Extractor
    from stillery.media.pictures import Picture


def extract_pieces(job: Extraction, pieces: list[Row], tasks: int) -> int:
    """Returns the seconds of video that it has finished. `tasks` is how many the run has."""
    cores = worker.cores(tasks)
    worker.start_torch(cores)
    extractor = worker.load_extractor(job.recipe, job.device, job.precision)
    pictures: list[Row] = []

    def keyframes() -> Iterator[tuple[Row, "Picture"]]:
        for piece in pieces:
            piece.update(stretches=[], cues=[], is_damaged=True, retry=False)
            try:
                for row, picture in _read_piece(job, piece, extractor, cores):
                    pictures.append(row)
                    yield row, picture
            except BadFileError as error:
                piece["error"] = str(error)
            except READ_ERRORS as error:
                piece.update(read_failure(error))

    extractor.fill_rows(keyframes())
    file = job.stage("keyframes", pictures, PICTURES.file_schema)
    job.stage("pieces", [piece | {"pictures_file": file} for piece in pieces], PIECE)
    return sum(piece["seconds"] for piece in pieces)


def _read_piece(
    job: Extraction, piece: Row, extractor: "Extractor", cores: int
) -> Iterator[tuple[Row, "Picture"]]:
    """Yield the key frames, and fill in the piece's row."""
    from stillery.features.pieces import Piece
    from stillery.media.metadata import Metadata
    from stillery.media.pictures import Picture
    from stillery.media.subtitles import track_cues
    from stillery.media.video import Video

    span, on_gpu = (piece["start_s"], piece["end_s"]), extractor.device.type == "cuda"
    with job.source.reading(piece["key"]) as file, Video(file, cores, on_gpu) as video:
        found = Piece(video, *span, extractor.least_side)
        for stretch in found.stretches():
            rows = [
                {"position_s": at_s, "picture_id": f"{piece['content_id']}@{at_s}"}
                for at_s in stretch.keyframes
            ]
            piece["stretches"].append(vars(stretch) | {"keyframes": rows})
            for row, pixels in zip(rows, stretch.keyframes.values(), strict=True):
                yield row, Picture(pixels, *video.size, Metadata())
        piece["cues"] = [cue._asdict() for cue in track_cues(video, *span)]
        piece["is_damaged"] = found.is_damaged
