"""The names that logs give their columns."""

import re
from functools import lru_cache

TIMES = ("date", "start", "end_date", "end", "utc", "minute_id")
DURATIONS = ("duration", "duration_min", "duration_sec")
FACTS = ("place", "activity", "lat", "lon", "heart_rate", "steps")
KNOWN = (*TIMES, *FACTS, "user", "zone", "lat_side", "lon_side", *DURATIONS)

# The likeliest name for each meaning comes first.
_NAMES = {
    "start": "local_time start start_time starttime start_datetime begin timestamp datetime "
    "date_time time from",
    "end": "end end_time endtime end_datetime stop finish until to",
    "date": "date day start_date startdate",
    "end_date": "end_date enddate",
    "utc": "utc_time utc time_utc timestamp_utc",
    "minute_id": "minute_id",
    "zone": "time_zone timezone tz",
    "user": "owner user user_id userid uid username participant participant_id person subject",
    "place": "place semantic_name place_name location_name location",
    "activity": "activity activity_type",
    "lat": "lat latitude",
    "lon": "lon lng long longitude",
    "lat_side": "n_s",
    "lon_side": "e_w",
    "duration": "duration",
    "duration_min": "duration_min duration_mins duration_minutes",
    "duration_sec": "duration_s duration_sec duration_secs duration_seconds",
    "heart_rate": "heart_rate heartrate heart hr bpm",
    "steps": "steps step_count",
}
_PICTURE_LIST = re.compile(r"(?:img|cam)\d+_id|")
# A table with a row per picture describes pictures, and is no log.
_PER_PICTURE = {"path", "file", "filename", "file_name", "image", "image_id", "image_path", "key"}


@lru_cache(maxsize=1024)
def plain_name(heading: str) -> str:
    heading = re.sub(r"\bgmt\b", "utc", heading.casefold())
    keeps_unit = heading.strip().startswith("duration")
    without_unit = heading if keeps_unit else re.sub(r"[(\[](?!utc)[^()\[\]]*[)\]]", "", heading)
    return re.sub(r"[\W_]+", "_", without_unit).strip("_")


def meanings(headings: list[str]) -> dict[str, int]:
    """The position of each column worth keeping, under our name for it or else its own."""
    positions: dict[str, int] = {}
    for position, heading in enumerate(headings):
        positions.setdefault(plain_name(heading), position)
    found = {}
    for meaning, names in _NAMES.items():
        spellings = names.split()
        if meaning in {"start", "end"}:
            spellings += [f"{name}_utc" for name in spellings if f"{name}_utc" not in _NAMES["utc"]]
        # "name" is a place in the per-minute tables, and anything at all elsewhere.
        if meaning == "place" and ("minute_id" in found or positions.keys() & {"lat", "latitude"}):
            spellings.append("name")
        # Beside a column of times, "from" and "to" are the ends of a journey.
        if meaning == "end" and "from" in positions:
            spellings.remove("to")
        if name := next((name for name in spellings if name in positions), None):
            found[meaning] = positions.pop(name)
    others = {name: at for name, at in positions.items() if not _PICTURE_LIST.fullmatch(name)}
    return found | {f"extra:{name}": position for name, position in others.items()}


def is_log_header(headings: list[str]) -> bool:
    found = meanings(headings)
    names = set(map(plain_name, headings))
    has_facts = found.keys() & set(FACTS)
    has_time = found.keys() & {"start", "date", "utc", "minute_id"}
    return bool(has_time and (has_facts or "minute_id" in found)) and not names & _PER_PICTURE
