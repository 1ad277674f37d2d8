"""Judge whether top-level folders are people's or one owner's albums.

Owners guard privacy, so doubt means people: albums need evidence, and must have none against them.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import combinations, pairwise
from typing import NamedTuple

from stillery.ingest.folder_names import Named, have_codes, named
from stillery.ingest.owners import NAMES_NOBODY

_COUNTER = re.compile(r"(?i)(?:^|/)(?:IMG|DSC|PICT|SAM|GOPR|P1\d\d)[_A-Z]?(\d{4,5})\.\w+$")
_SAME_OCCASION = timedelta(minutes=10)
# What a folder counts for towards albums, unless it is tied to another.
_VOTES = {Named.ALBUM: 1, Named.LIKELY_ALBUM: 1, Named.UNKNOWN: -1, Named.PERSON: -2}


class Device(NamedTuple):
    model: str | None
    serial: str | None


@dataclass(frozen=True)
class Photo:
    key: str
    taken: datetime | None
    device: Device | None
    # The other top-level folders that have a copy.
    also_in: frozenset[str]


Samples = Mapping[str, Sequence[Photo]]


def are_albums(folders: Collection[str], sample: Callable[[list[str]], Samples]) -> bool:
    """`sample` reads some photos of the first of those folders, if names leave the matter open."""
    if have_codes(folders):
        return False
    names = {folder: named(folder) for folder in sorted(folders)}
    if len(names) == 1 or set(names.values()) in ({Named.ALBUM}, {Named.PERSON}):
        return all(_VOTES[name] > 0 for name in names.values())
    photos = sample(sorted(names, key=lambda folder: -names[folder].value))
    own = {folder: [one for one in photos.get(folder, ()) if not one.also_in] for folder in names}
    ties = _ties(photos, own)
    doubted = [folder for folder in photos if names[folder] is not Named.ALBUM]
    devices = {folder: _has_own_device(folder, own) for folder in doubted}
    people = [folder for folder in names if names[folder] is Named.PERSON]
    # An album that is named for someone has photos that other folders' cameras took.
    for folder in people:
        if not ties.get(folder) and (not _main(own[folder]) or devices[folder]):
            return False
    for a, b in combinations(doubted, 2):
        both = {names[a], names[b]}
        if b not in ties[a] and own[a] and own[b]:
            has_two_devices = devices[a] and devices[b] and Named.LIKELY_ALBUM not in both
            if both == {Named.PERSON} or has_two_devices or _overlap(own[a], own[b]):
                return False

    def vote(folder: str) -> int:
        # A couple may share a camera and its photos, so only an album vouches for a person's name.
        is_person = names[folder] is Named.PERSON
        others = {names[other] for other in ties.get(folder, ())} - {Named.PERSON}
        return 1 if (Named.ALBUM in others if is_person else others) else _VOTES[names[folder]]

    # Dates and cameras' folders have no owner anyway, so they say nothing against a person's.
    return sum(vote(one) for one in names if not (people and re.fullmatch(NAMES_NOBODY, one))) > 0


def _ties(photos: Samples, own: Samples) -> dict[str, set[str]]:
    """For each folder, those that it is mostly copies of, or shares one camera with."""
    ties: dict[str, set[str]] = {folder: set() for folder in photos}
    for folder, some in photos.items():
        if 2 * len(own[folder]) <= len(some):
            ties[folder] = {other for photo in some for other in photo.also_in}
    for a, b in combinations(photos, 2):
        if _is_one_camera(own[a], own[b]):
            ties[a].add(b)
            ties[b].add(a)
    return ties


def _is_one_camera(some: Sequence[Photo], others: Sequence[Photo]) -> bool:
    """By its serial number, or by one count of files that passes from folder to folder."""
    if not (main := _main(some)) or main != _main(others):
        return False
    if main.serial:
        return True
    shots = sorted(
        (photo.taken, int(number[1]), side)
        for side, photos in enumerate((some, others))
        for photo in photos
        if photo.taken and photo.device == main and (number := _COUNTER.search(photo.key))
    )
    steps = list(pairwise(shots))
    switches = [later[0] - earlier[0] for earlier, later in steps if earlier[2] != later[2]]
    counts_up = all(earlier[1] < later[1] for earlier, later in steps)
    is_mingled = len(switches) > 2 or min(switches, default=timedelta.max) <= _SAME_OCCASION
    return counts_up and is_mingled and all(switches)


def _main(photos: Sequence[Photo]) -> Device | None:
    devices = [photo.device for photo in photos if photo.device]
    return max(devices, key=devices.count, default=None)


def _has_own_device(folder: str, own: Samples) -> bool:
    """Whether the device that took most of its photos is the main one of no other folder."""
    others = {_main(photos) for other, photos in own.items() if other != folder}
    return _main(own[folder]) not in others | {None}


def _overlap(some: Sequence[Photo], others: Sequence[Photo]) -> bool:
    """Whether both took photos at the same time."""
    times, other_times = ([p.taken for p in side if p.taken] for side in (some, others))
    return any(abs(one - other) <= _SAME_OCCASION for one in times for other in other_times)
