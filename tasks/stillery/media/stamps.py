"""Timestamps and positions as picture metadata spells them."""

import math
import re
from datetime import datetime, timedelta
from typing import NamedTuple

_STAMP = re.compile(
    r"\s*(\d{4})[-:/.]?(\d\d)[-:/.]?(\d\d)[T :_]+(\d\d?)[:.]?(\d\d)"
    r"(?:[:.]?(\d\d)(?:[.,](\d+))?)?\s*(.*)",
    re.ASCII | re.DOTALL,
)
_OFFSET = re.compile(r"\s*(?:(Z)(?![A-Za-z])|([+-])(\d\d?):?(\d\d)?)", re.ASCII)
LARGEST_OFFSET_S = 14 * 3600


class Stamp(NamedTuple):
    wall_clock: datetime | None = None
    offset_s: int | None = None


NO_STAMP = Stamp()


def parse_stamp(text: object) -> Stamp:
    """Read an EXIF or ISO 8601 time. Blank, zeroed and impossible ones give an empty stamp."""
    if not (match := _STAMP.match(as_text(text) or "")):
        return NO_STAMP
    *parts, fraction, rest = match.groups()
    year, month, day, hour, minute, second = (int(part or 0) for part in parts)
    try:
        # Some phones write the hour after midnight as 24.
        minute_start = datetime(year, month, day, hour % 24 if hour == 24 else hour, minute)
        wall_clock = minute_start + timedelta(seconds=float(f"{second}.{fraction or 0}"))
    except (ValueError, OverflowError):
        return NO_STAMP
    return Stamp(wall_clock, parse_offset(rest))


def parse_offset(text: object) -> int | None:
    if not (match := _OFFSET.match(as_text(text) or "")):
        return None
    _, sign, hours, minutes = match.groups()
    seconds = int(hours or 0) * 3600 + int(minutes or 0) * 60
    if seconds > LARGEST_OFFSET_S:
        return None
    return -seconds if sign == "-" else seconds


def as_utc(stamp: Stamp) -> datetime | None:
    if stamp.wall_clock is None or not 1 < stamp.wall_clock.year < 9999:
        return None
    return stamp.wall_clock - timedelta(seconds=stamp.offset_s or 0)


def as_text(value: object) -> str | None:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return (value.partition("\0")[0].strip() or None) if isinstance(value, str) else None


def as_number(value: object) -> float | None:
    if isinstance(value, tuple):
        value = value[0] if value else None
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, ArithmeticError):
        return None
    return number if math.isfinite(number) else None


def sexagesimal(parts: object) -> float | None:
    """Degrees (or hours), minutes and seconds as one number."""
    total = 0.0
    for place, part in enumerate(parts[:3] if isinstance(parts, tuple | list) else [parts]):
        if (number := as_number(part)) is not None:
            total += number / 60**place
        elif place == 0:
            return None
    return total


def position(lat: float | None, lon: float | None) -> tuple[float, float] | tuple[None, None]:
    """A position on Earth, or nothing. Devices without a fix write 0, 0."""
    if lat is None or lon is None or abs(lat) > 90 or abs(lon) > 180 or lat == lon == 0:
        return None, None
    return lat, lon
