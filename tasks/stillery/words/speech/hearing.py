"""The task that transcribes pieces of recordings, and stages the words for the driver."""

import logging
import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import pyarrow as pa

from stillery.engine.table import schema_of
from stillery.errors import BadFileError
from stillery.ingest.staging import READ_ERRORS, Row
from stillery.models.recipe import Recipe
from stillery.models.voice import RATE, Samples, Voice
from stillery.runtime import worker
from stillery.runtime.isolation import DecodeGuard
from stillery.storage.files import write_parquet
from stillery.storage.location import Location
from stillery.words.speech.tables import SPEECH_PIECES, UTTERANCE

if TYPE_CHECKING:
    from stillery.ingest.originals import Originals
    from stillery.models.whisper import Whisper

HEARD = pa.schema(
    [*SPEECH_PIECES.file_schema, ("utterances", pa.list_(pa.struct(schema_of(UTTERANCE))))]
)
# Two pieces meet at a pause, which is at most this far from where they would.
_LEEWAY_S = 10
_wanting_model = threading.Lock()

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hearing:
    originals: "Originals"
    staging: Location
    method: str
    recipe: Recipe
    device: str

    def hear(self, pieces: Sequence[Row]) -> int:
        """Returns their length in seconds. What storage will not give is left to a later run."""
        worker.start_torch(cores := worker.cores())
        with _wanting_model:
            model = _model(self.recipe, self.device, cores)
        rows = []
        for piece in pieces:
            row = {name: piece[name] for name in ("content_id", "piece")} | {"method": self.method}
            try:
                with worker.decoding([("speech", *row.values())]) as guard:
                    zero_s, samples = self._sound(guard, piece)
            except (BadFileError, *READ_ERRORS) as error:
                if isinstance(error, READ_ERRORS) or isinstance(error.__cause__, READ_ERRORS):
                    log.warning("A recording is left to the next run's speech: %s", error)
                else:
                    rows.append(row | {"error": str(error)})
                continue
            utterances = [
                (round(zero_s + start_s, 2), round(zero_s + end_s, 2), *words)
                for start_s, end_s, *words in model.transcribe(samples)
            ]
            rows.append(row | {"utterances": utterances})
        name = f"{uuid.uuid4().hex}.parquet"
        write_parquet(self.staging, name, pa.Table.from_pylist(rows, HEARD))
        return round(sum(piece["end_s"] - piece["start_s"] for piece in pieces))

    def _sound(self, guard: DecodeGuard, piece: Row) -> tuple[float, Samples]:
        def pause_near(at_s: float) -> float:
            """Both neighbours decode just these samples, so they agree on it."""
            around = guard.call(_decoded, self.originals, piece, at_s - _LEEWAY_S, at_s + _LEEWAY_S)
            return at_s - _LEEWAY_S + Voice(around).best_pause_s()

        start_s = pause_near(piece["start_s"]) if piece["piece"] else 0
        end_s = piece["end_s"] if piece["is_last"] else pause_near(piece["end_s"])
        return start_s, guard.call(_decoded, self.originals, piece, start_s, end_s)


def _decoded(originals: "Originals", piece: Row, start_s: float, end_s: float) -> Samples:
    from stillery.media.sound import mono

    with originals.video(piece) as video:
        return mono(video, RATE, start_s, end_s)


@lru_cache(maxsize=1)
def _model(recipe: Recipe, device: str, threads: int) -> "Whisper":
    from stillery.models.hardware import choose_device
    from stillery.models.whisper import Whisper

    with worker.loading:
        return Whisper(recipe.folder(), choose_device(device), threads)
