"""The kinds of value that settings take: time zones, choices, clock pins and private zones."""

import enum
import os
import zoneinfo
from datetime import date
from functools import cache
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NaiveDatetime,
    model_validator,
)
from pydantic_settings import NoDecode

from stillery.config.validation import Text, Texts, as_list
from stillery.support.wording import near_matches

_LARGEST_OFFSET_S = 200 * 365 * 86400


class Keeping(enum.Enum):
    """How a store keeps a setting. One without such a mark is kept whole."""

    ONCE = "not at all: it holds for one command"
    PRIVATE = "without secrets and forgotten names, and then it has to be given on every run"
    OF_CAMERAS = "without the cameras of forgotten owners, which no run meets again"


Value = TypeVar("Value")
Once = Annotated[Value, Keeping.ONCE]
Private = Annotated[Value, Keeping.PRIVATE]
OfCameras = Annotated[Value, Keeping.OF_CAMERAS]


def _absolute(place: str) -> str:
    """A worker, or the next command, may have another working directory."""
    return place if "://" in place else os.path.abspath(os.path.expanduser(place))


def _folder_or_name(model: str) -> str:
    return folder if os.path.isdir(folder := _absolute(model)) else model


File = Annotated[Text, AfterValidator(_absolute)]
Files = Annotated[list[File], NoDecode, BeforeValidator(as_list)]
ModelName = Annotated[Text, AfterValidator(_folder_or_name)]

BUILT_IN_FEATURES = ("text", "speech", "captions")


def _feature_item(item: str) -> str:
    place, _, name = item.rpartition(":")
    if item not in BUILT_IN_FEATURES and not (place and name.isidentifier()):
        raise ValueError(
            f"a feature is {', '.join(BUILT_IN_FEATURES)}, FILE.py:NAME or MODULE:NAME"
        )
    return item


FeatureItems = Annotated[
    list[Annotated[Text, AfterValidator(_feature_item)]], NoDecode, BeforeValidator(as_list)
]


@cache
def _zone_names() -> dict[str, str]:
    placeholders = {"localtime", "Factory"}
    return {zone.casefold(): zone for zone in zoneinfo.available_timezones() - placeholders}


def zone_name(name: str) -> str:
    zones = _zone_names()
    if (zone := zones.get(name.strip().casefold())) is None:
        hint = near_matches(name, zones.values())
        raise ValueError(f"{name!r} is not a time zone name such as Europe/Dublin.{hint}")
    return zone


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Zone = Annotated[str, AfterValidator(zone_name)]
_ANY_CASE = BeforeValidator(_lower)
VideoClock = Annotated[Literal["local", "utc"], _ANY_CASE]
DateOrder = Annotated[Literal["dmy", "mdy"], _ANY_CASE]
Blurred = Annotated[
    list[Annotated[Literal["faces", "people"], _ANY_CASE]], NoDecode, BeforeValidator(as_list)
]


class Pin(BaseModel):
    """An offset for all of a camera's frames, or for those recorded in a range."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    offset_s: float = Field(ge=-_LARGEST_OFFSET_S, le=_LARGEST_OFFSET_S)
    since: NaiveDatetime | None = None
    before: NaiveDatetime | None = None


def _as_pins(value: Any) -> Any:
    pins = value if isinstance(value, list | tuple) else [value]
    return [pin if isinstance(pin, dict | Pin) else {"offset_s": pin} for pin in pins]


Pins = Annotated[list[Pin], BeforeValidator(_as_pins)]


def _as_written(value: Any) -> Any:
    return value.isoformat() if isinstance(value, date) else value


When = Annotated[Text, BeforeValidator(_as_written)]


class PrivateZone(BaseModel):
    """A frame is inside if it meets every condition, and any one value of a list."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    owner: Texts = []
    """An owner."""
    place: Texts = []
    """A place from a log, a town, a region or a country."""
    since: When | None = None
    """The first local day or time, such as 2015-04-01 or 2015-04-01T08:30."""
    until: When | None = None
    """The last local day or time, which is included."""
    hours: Text | None = None
    """A time of day, such as 08:00-12:30 or 22-06."""
    weekday: Texts = []
    """A day of the week, `weekend` or `weekdays`."""
    lat: float | None = Field(None, ge=-90, le=90)
    lon: float | None = Field(None, ge=-180, le=180)
    radius_m: float | None = Field(None, gt=0, le=1e6)
    allow_unmatched: bool = False
    """Accept a place that no log or position has matched yet."""

    @property
    def area(self) -> tuple[float, float, float] | None:
        if self.lat is None or self.lon is None or self.radius_m is None:
            return None
        return self.lat, self.lon, self.radius_m

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.model_dump(exclude_defaults=True, exclude={"allow_unmatched"}).keys()
        if not given:
            raise ValueError("give it a place, an area, a time or an owner")
        if not self.area and given & {"lat", "lon", "radius_m"}:
            raise ValueError("an area needs all of lat, lon and radius_m")
        return self
