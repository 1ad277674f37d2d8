"""Apply people's splits, merges and names to the events of one stream.

Events are found afresh whenever their frames change, so an edit is tied to no event or boundary.
It belongs to most of the frames that it was made on. A place is a frame's number in the stream.
"""

import hashlib
from bisect import bisect, bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations, pairwise
from statistics import median
from typing import Literal, NamedTuple

# A boundary that moves a little hands up to this many frames to a neighbour.
_DRIFT = 2


class Edit(NamedTuple):
    action: Literal["split", "merge", "rename"]
    # The frames of the events that it was made on. The first `gone` are no longer in the store.
    frame_ids: tuple[str, ...]
    label: str | None = None
    # Store format 3 saved just the four frames after a split, or four spread over each event.
    is_sample: bool = True
    # Those of the frames that lay before the boundary that was made or removed.
    earlier: tuple[str, ...] = ()
    # A frame from the middle of each neighbour of a merge.
    beside: tuple[str, ...] = ()
    gone: int = 0


class _Name(NamedTuple):
    label: str
    places: frozenset[int]
    # How many frames it was given to, with those that are not in the stream now.
    total: int


def event_id(first_frame_id: str) -> str:
    return hashlib.sha256(f"event {first_frame_id}".encode()).hexdigest()[:16]


def edited(
    frame_ids: Sequence[str], starts: Iterable[int], edits: Iterable[Edit]
) -> dict[int, str | None]:
    """Where each event starts, in order, with the name that it was given, if any."""
    stream = _Stream(frame_ids, starts)
    apply = {"split": stream.split, "merge": stream.merge, "rename": stream.rename}
    for edit in edits:
        if places := stream.places_of(edit.frame_ids):
            stream.release(places)
            apply[edit.action](edit, places)
            stream.keep_names_apart()
    labels = {event.start: names[0].label for event, names in stream.named().items()}
    return {start: labels.get(start) for start in stream.edges[:-1]}


class _Stream:
    """Its events are ranges of places."""

    def __init__(self, frame_ids: Sequence[str], starts: Iterable[int]) -> None:
        self._places = {frame_id: place for place, frame_id in enumerate(frame_ids)}
        self.edges = sorted({*starts, len(frame_ids)})
        self._names: list[_Name] = []

    def places_of(self, frame_ids: Iterable[str]) -> set[int]:
        return {self._places[one] for one in frame_ids if one in self._places}

    def release(self, places: set[int]) -> None:
        """An edit takes its frames from the names that show elsewhere, so that it draws none."""
        homes = {names[0]: event for event, names in self.named().items()}
        covered = self._names_on(places, self._counts(places))
        left = (
            name._replace(places=name.places - places.difference(homes.get(name, ())))
            for name in self._names
            if name in homes or name not in covered
        )
        self._names = [name for name in left if name.places]

    def split(self, edit: Edit, places: set[int]) -> None:
        before = self.places_of(edit.earlier)
        if not (places - before and (before or edit.is_sample)):
            return
        seam = _seam(before, places - before)
        event = self._event_at(seam)
        parts = range(event.start, seam), range(seam, event.stop)
        for name in self.named().get(event, []):
            first, second = map(name.places.intersection, parts)
            # Format 3 left the name on the first part, and later edits count on that.
            kept = (first or second) if edit.is_sample else max(first, second, key=len)
            self._names[self._names.index(name)] = _Name(name.label, kept, len(kept))
        self._cut(seam)

    def rename(self, edit: Edit, places: set[int]) -> None:
        # Some of its frames may be in another day's stream by now.
        lead = 2 * len(places) - (len(edit.frame_ids) - edit.gone)
        if lead < 0 or (lead == 0 and edit.frame_ids[-1] not in self._places):
            return
        places = _filled(places, self.edges[-1]) if edit.is_sample else places
        total = len(places if edit.is_sample else edit.frame_ids)
        replaced = self._names_on(places, [self._home(places)])
        self._names = [name for name in self._names if name not in replaced]
        if edit.label:
            self._names.append(_Name(edit.label, frozenset(places), total))

    def merge(self, edit: Edit, places: set[int]) -> None:
        beside = self.places_of(edit.beside)
        if edit.is_sample:
            grown = {event for event in self._counts(places) if _is_sampled(event, places)}
            places = set(range(min(places), max(places) + 1))
        else:
            # Late photos may outnumber an event's own. Only a neighbour's frames rule it out.
            before = self.places_of(edit.earlier)
            homes = (self._home(side) for side in (before, places - before) if side)
            grown = {event for event in homes if beside.isdisjoint(event)}
        own = {event for event, count in self._counts(places).items() if 2 * count > len(event)}
        groups: list[list[range]] = []
        for event in sorted(own | grown, key=lambda event: event.start):
            # Photos that arrived between the two go with them, unless they are the greater part.
            gap = range(groups[-1][-1].stop if groups else 0, event.start)
            if groups and len(gap) <= len(places) and beside.isdisjoint(gap):
                groups[-1].append(event)
            else:
                groups.append([event])
        for group in groups:
            self._join(group, places)

    def keep_names_apart(self) -> None:
        """Two events with a name each stay two, unless their frames are mingled."""
        for event, names in self.named().items():
            sides = sorted((name.places.intersection(event) for name in names), key=median)
            for before, after in combinations(sides, 2):
                seam = _seam(before, after)
                if median(before) < seam <= median(after):
                    self._cut(seam)
                    return self.keep_names_apart()
        return None

    def named(self) -> dict[range, list[_Name]]:
        """The names of each event, the one on most of its frames first."""
        found = defaultdict(list)
        for name in self._names:
            event = self._home(name.places)
            count = len(name.places.intersection(event))
            # The last few frames of an event do not name the neighbour that took them in.
            if 2 * count > name.total or 2 * count >= len(event):
                found[event].append((count, name))
        return {
            event: [name for _, name in sorted(names, key=lambda pair: -pair[0])]
            for event, names in found.items()
        }

    def _join(self, events: Sequence[range], places: set[int]) -> None:
        whole = range(events[0].start, events[-1].stop)
        names = self._names_on(places, events)
        shown = [name for event in events for name in self.named().get(event, []) if name in names]
        self.edges = [edge for edge in self.edges if edge not in whole[1:]]
        if shown:
            kept = frozenset(places.intersection(whole))
            self._names = [name for name in self._names if name not in shown]
            self._names.append(_Name(shown[0].label, kept, len(kept)))

    def _names_on(self, places: set[int], events: Collection[range]) -> list[_Name]:
        """The names that were given to these frames, and not to others of the same events."""

        def is_on(name: _Name) -> bool:
            home = self._home(name.places)
            shown_on = name.places.intersection(home) if home in events else name.places
            return any(2 * len(some & places) > len(some) for some in (shown_on, name.places))

        return list(filter(is_on, self._names))

    def _event_at(self, place: int) -> range:
        number = bisect(self.edges, place)
        return range(self.edges[number - 1], self.edges[number])

    def _counts(self, places: Iterable[int]) -> Counter[range]:
        return Counter(map(self._event_at, places))

    def _home(self, places: Iterable[int]) -> range:
        """The event with most of these frames, and of equals the one with fewest others."""
        counts = self._counts(places)
        return min(counts, key=lambda event: (-counts[event], len(event), event.start))

    def _cut(self, place: int) -> None:
        if place not in self.edges:
            insort(self.edges, place)


def _seam(before: Collection[int], after: Collection[int]) -> int:
    """The frame of `after` to cut at, so that fewest frames are on the wrong side."""
    earlier, later = sorted(before), sorted(after)
    return later[min(range(len(later)), key=lambda at: at - bisect_left(earlier, later[at]))]


def _is_sampled(event: range, sample: set[int]) -> bool:
    """Whether it has more of a merge's sample than a moved boundary would hand it."""
    inside = sample.intersection(event)
    # The sample starts with an event's very first frame.
    later = inside - {min(sample)}
    return 2 * len(inside) >= len(sample) or (bool(later) and max(later) - min(later) >= _DRIFT)


def _filled(sample: Collection[int], length: int) -> set[int]:
    """The frames that an event's even sample stands for. Its last may stand for three fewer."""
    *others, last = places = sorted(sample)
    step = min((b - a for a, b in pairwise(places)), default=1)
    # Two that are left may be several steps apart.
    stop = min(last + step - 3, length) if len(others) > 1 else last
    return {last}.union(range(last, stop), *(range(place, place + step) for place in others))
