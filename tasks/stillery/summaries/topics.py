"""Topics: what a summary is about. They come from a sentence, a TOML file or ImageCLEF's XML."""

import re
import unicodedata
from os import PathLike
from pathlib import Path

import tomli_w
from pydantic import BaseModel, ConfigDict, Field

from stillery.config.filters import Filters, hour_spans, weekday_numbers
from stillery.config.validation import Texts, read_toml, validated
from stillery.errors import BadFileError, UsageError
from stillery.media import xml
from stillery.support.hashing import digest

_REQUEST = re.compile(
    r"^\s*(?:find|summari[sz]e) (?:all )?(?:the )?(?:moment|example|time|image)(?:s|\(s\))? "
    r"(?:(?:when|where|in which|of) )?"
    r"(?:(?:i|(?:the )?(?:user|lifelogger)(?: u\d+)?|u\d+) (?:(?:am|is|was|were) )?)?",
    re.IGNORECASE,
)
_CONDITIONS = {
    *("locations", "forbidden_locations", "activities", "forbidden_activities"),
    *("objects", "min_people"),
}
_STRICT = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Weights(BaseModel):
    """One unit of relevance is about a cosine of 0.01 between picture and text."""

    model_config = _STRICT

    visual: float = 1
    words: float = 1
    avoid: float = 1
    location: float = 2
    activity: float = 2
    objects: float = 3
    people: float = 3


class Topic(BaseModel):
    model_config = _STRICT

    id: str = "1"
    title: str = ""
    text: Texts = []
    things: Texts = []
    places: Texts = []
    avoid_things: Texts = []
    avoid_places: Texts = []
    locations: Texts = []
    forbidden_locations: Texts = []
    activities: Texts = []
    forbidden_activities: Texts = []
    objects: Texts = []
    min_people: int = Field(0, ge=0, le=1000)
    filters: Filters = Filters()

    weights: Weights = Weights()
    window: int = Field(7, ge=1, le=21)
    quality_percentile: float | None = Field(None, ge=0, lt=100)
    tolerance: float = 0
    candidates: int = Field(400, ge=1, le=10_000)
    cluster_weights: tuple[float, float, float, float] = (1, 0.3, 0.3, 1)

    @property
    def wanted(self) -> list[str]:
        return [*self.text, *self.things, *self.places]

    @property
    def avoided(self) -> list[str]:
        return [*self.avoid_things, *self.avoid_places]

    @property
    def needs_detector(self) -> bool:
        return bool(self.objects or self.min_people)

    @property
    def summary_id(self) -> str:
        """The same for every spelling of one question, whatever its title, id and tuning."""
        filters = self.filters
        fields = self.model_dump(include=_CONDITIONS) | filters.model_dump()
        fields |= {
            "wanted": self.wanted,
            "avoided": self.avoided,
            "weekday": [str(day) for name in filters.weekday for day in weekday_numbers(name)],
            "hours": filters.hours and _hours(filters.hours),
        }
        for name, value in fields.items():
            if isinstance(value, list):
                fields[name] = sorted({_normalised(text) for text in value})
        return digest(sorted((name, value) for name, value in fields.items() if value))


def _hours(text: str) -> tuple[object, ...]:
    spans = hour_spans(text)
    ends = tuple(end for span in spans for end in (span.start, span.end))
    return ends + ("+1",) * any(span.is_overnight for span in spans)


def _normalised(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_all_topics(files: list[str]) -> list[Topic]:
    return [topic for file in files for topic in read_topics(file)]


def read_topics(file: str | PathLike[str]) -> list[Topic]:
    path = Path(file).expanduser()
    try:
        if path.suffix.lower() == ".xml":
            return _read_xml(path.read_bytes())
    except (OSError, BadFileError) as error:
        raise UsageError(f"Cannot read the topics in {file}: {error}") from error
    values = read_toml(path)
    try:
        topic = validated(Topic, {"id": path.stem} | values, "topic field")
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from error
    described = topic.wanted or topic.locations or topic.activities or topic.needs_detector
    if topic.title and not described:
        topic = topic.model_copy(update={"text": [topic.title]})
    if topic.avoided and not topic.wanted:
        raise UsageError(f"{file} has things or places to avoid, but none that are wanted.")
    return [topic]


def as_toml(topic: Topic) -> bytes:
    tuned = topic.model_dump(include={"weights", "window", "tolerance"})
    return tomli_w.dumps(
        topic.model_dump(exclude_defaults=True) | {"id": topic.id} | tuned
    ).encode()


def _read_xml(data: bytes) -> list[Topic]:
    topics = []
    for event, tag, element in xml.walk(data):
        if event == "end" and tag == "topic":
            fields = {xml.local_name(name): value for name, value in element.items()}
            for child in xml.children(element):
                fields[xml.local_name(child.tag)] = " ".join(
                    "".join(child.itertext()).replace("\u200b", "").split()
                )
            title, request = (
                fields.get("title", ""),
                _REQUEST.sub("", fields.get("description", "")),
            )
            if not fields.get("id") or not (title or request):
                raise BadFileError(f"line {element.sourceline}: a topic needs an id and a title")
            topics.append(
                Topic(
                    id=fields["id"],
                    title=title,
                    text=[text for text in (title, request.rstrip(".")) if text],
                    filters=Filters(owner=[fields["uid"]] if fields.get("uid") else []),
                )
            )
    if not topics:
        raise BadFileError("it has no <topic>")
    return topics
