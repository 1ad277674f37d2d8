"""What is known of how well frames fit a topic, before any weight is applied."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from stillery.ingest.timeline import HAS_CLOCK
from stillery.ingest.towns import PLACES
from stillery.recognition.models import Models
from stillery.recognition.zero_shot import ODDS_PER_COSINE
from stillery.search.filters import is_named, passing_rows
from stillery.search.library import Library
from stillery.search.matches import Fit
from stillery.summaries.topics import Topic
from stillery.support.arrays import Floats, Indices, thinned

SURE_DETECTION = 0.9
_SAMPLE = 500
_BARE_MATCH = 0.1

# A frame without a time of day has no neighbours, so it is a stream of its own.
_APART = pl.when(~HAS_CLOCK).then("row")
_FOLDER = pl.when(time_known="time_of_day").then("day")
_STREAM = pl.struct("camera", _APART, _FOLDER).hash().reinterpret(signed=True)
PERSON = pl.struct("owner", _APART, _FOLDER).hash().reinterpret(signed=True)
SECONDS = pl.col("local_time").dt.epoch("s")


@dataclass(frozen=True)
class Evidence:
    """Frames in the order of each camera's stream. Other arrays here follow that order."""

    library: Library
    models: Models
    topic: Topic
    frames: pl.DataFrame

    @classmethod
    def gather(cls, library: Library, models: Models, topic: Topic) -> "Evidence":
        frames = library.frames

        def named(columns: tuple[str, ...], names: list[str], kind: str) -> pl.Expr:
            return is_named(library, columns, names, kind) if names else pl.lit(False)

        frames = frames.with_row_index("row").with_columns(
            location=named(PLACES, topic.locations, "place"),
            does=named(("activity",), topic.activities, "activity"),
            forbidden=named(PLACES, topic.forbidden_locations, "place")
            | named(("activity",), topic.forbidden_activities, "activity"),
        )
        if (rows := passing_rows(topic.filters, library)) is not None:
            frames = frames[rows]
        frames = frames.with_columns(stream=_STREAM, person=PERSON, seconds=SECONDS)
        return cls(library, models, topic, frames.sort("stream", "seconds", "row"))

    @cached_property
    def rows(self) -> Indices:
        return self.frames["row"].to_numpy().astype(np.intp)

    @cached_property
    def events(self) -> Indices:
        """A number for each frame's event."""
        return self.library.events["event"].gather(self.rows).to_numpy().astype(np.intp)

    @cached_property
    def parts(self) -> dict[str, Floats]:
        """The parts of relevance that cost little enough to have for every frame."""
        topic = self.topic
        # Where only the detector can tell, the names of its objects find the candidates.
        wanted = topic.wanted or [*topic.objects, *(["people"] if topic.min_people else [])]
        parts: dict[str, Floats] = {}
        if wanted:
            fits = [Fit.of(self.library, self.models, text, self.rows) for text in wanted]
            parts["visual"] = np.stack([fit.leads() for fit in fits]).max(0)
            if (words := self._words(parts["visual"])).any():
                parts["words"] = words
            if topic.avoided:
                unwanted = self.library.similarities(self.models.texts(topic.avoided), self.rows)
                ahead = np.max([fit.cosines for fit in fits], axis=0) - unwanted.max(0)
                # Something unwanted counts only where it fits about as well as what is wanted.
                parts["avoid"] = np.minimum(ODDS_PER_COSINE * ahead - 1, 0)
        if topic.locations:
            parts["location"] = self.frames["location"].to_numpy().astype(np.float32)
        if topic.activities:
            parts["activity"] = self.frames["does"].to_numpy().astype(np.float32)
        return parts

    def _words(self, visual: Floats) -> Floats:
        """Words add to a frame that looks right. All of them make a weak match of any other."""
        part, looks_right = np.zeros(len(visual)), visual >= 0
        for text in self.topic.wanted:
            hits = self.library.words.hits(text)
            bonus = ODDS_PER_COSINE * hits.bonuses(self.rows)
            has_all = np.isin(self.rows, hits.matching(any_by_looks=bool(looks_right.any())))
            lift = np.maximum(bonus, _BARE_MATCH - visual)
            part = np.maximum(part, np.where(has_all, lift, bonus * looks_right))
        return part

    def looks(self, positions: Indices) -> Floats:
        """Unit vectors for what sets these frames apart from the others."""
        usual = self.library.embeddings(thinned(self.rows, _SAMPLE)).mean(0)
        apart = self.library.embeddings(self.rows[positions]) - usual
        return np.asarray(apart / (np.linalg.norm(apart, axis=1, keepdims=True) + 1e-6))

    def detected_parts(self, positions: Indices) -> dict[str, Floats]:
        topic = self.topic
        if not topic.needs_detector:
            return {}
        objects = self.models.object_names(topic.objects)
        found = self.models.detections(self.frames[positions]).select("labels", "scores").rows()
        pairs = [list(zip(*frame, strict=True)) for frame in found]
        parts: dict[str, Floats] = {}
        if objects:
            best = [
                max((s for label, s in frame if label in objects), default=0) for frame in pairs
            ]
            parts["objects"] = np.array(best, float)
        if topic.min_people:
            counts = np.array([count_people(*frame) for frame in found])
            parts["people"] = (counts >= topic.min_people).astype(float)
        return parts


def count_people(labels: list[str], scores: list[float]) -> int:
    pairs = zip(labels, scores, strict=True)
    return sum(label == "person" and score >= SURE_DETECTION for label, score in pairs)
