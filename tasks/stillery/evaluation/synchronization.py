"""Score clock offsets and sub-events against ground truth, as MediaEval's SEM task does."""

import math
from collections.abc import Hashable, Sequence
from itertools import chain, islice
from typing import Any

from stillery.clocks.tables import CAMERAS
from stillery.engine.store import Snapshot, Store
from stillery.errors import UsageError
from stillery.evaluation.benchmark_files import ImageNames
from stillery.events.tables import SUB_EVENTS
from stillery.ingest.logs.delimited import split_rows, text_lines
from stillery.ingest.records import SEPARATORS, File, find_columns, read_file, read_records
from stillery.ingest.tables import ASSETS
from stillery.support.metrics import clustering_scores, synchronization_scores

_OFFSETS = (("gallery", "offset_s"), ("camera", "offset_s"))
_CLUSTERS = ("item", "cluster")
_LINES_ABOVE_HEADER = 20


def score_synchronization(run: File, truth: File) -> dict[str, Any] | None:
    """Score a store or a run file. None if the header of `truth` is that of another task."""
    if not (header := _header(truth, [*_OFFSETS, _CLUSTERS])):
        return None
    tables = Store.open(run).published() if Store.is_at(run) else None
    if header == _CLUSTERS:
        found = _stored_clusters(tables) if tables else _read_pairs(run, [_CLUSTERS])
        return _score_clusters(dict(found), _read_pairs(truth, [_CLUSTERS]), run)
    offsets = _stored_offsets(tables) if tables else _read_offsets(run)
    return _score_offsets(offsets, _read_offsets(truth), run)


def _score_offsets(found: dict[str, float], truth: dict[str, float], run: File) -> dict[str, Any]:
    if len(truth) < 2:
        raise UsageError("The ground truth needs the reference gallery and at least one other.")
    found = {name.casefold(): offset_s for name, offset_s in found.items()}
    reference, *others = truth
    if reference.casefold() not in found:
        raise UsageError(f"{run} has no camera or owner {reference!r}, which is the reference.")
    shift_s = found[reference.casefold()] - truth[reference]
    errors = {
        name: abs(found[name.casefold()] - shift_s - truth[name])
        if name.casefold() in found
        else None
        for name in others
    }
    return {**synchronization_scores(list(errors.values())), "errors_s": errors}


def _score_clusters(found: dict[str, Hashable], truth: dict[str, str], run: File) -> dict[str, Any]:
    names = ImageNames(found)
    keys = [names.find(item, in_any_folder=True) for item in truth]
    if not any(keys):
        raise UsageError(f"None of the ground truth's items is in {run}.")
    # An item that the run lacks is a cluster of its own.
    labels = [found[key] if key else number for number, key in enumerate(keys)]
    counts = {"items": len(keys), "missing": keys.count(None)}
    return {**clustering_scores(labels, list(truth.values())), **counts}


def _stored_offsets(tables: Snapshot) -> dict[str, float]:
    """By camera, by owner and by device. Of several clocks, the one with most frames counts."""
    cameras = tables.read(CAMERAS, ["camera", "owner", "offset_s", "frames"])
    rows = cameras.sort("frames", "camera").rows()
    # Where an offset is unknown, times stay as recorded.
    return (
        {camera.partition("/")[2]: offset_s or 0.0 for camera, _, offset_s, _ in rows}
        | {owner: offset_s or 0.0 for _, owner, offset_s, _ in rows}
        | {camera: offset_s or 0.0 for camera, _, offset_s, _ in rows}
    )


def _stored_clusters(tables: Snapshot) -> dict[str, str]:
    """A file that is in no sub-event is a cluster of its own, with its copies."""
    sub_events = tables.read(SUB_EVENTS, ["sub_event_id", "frame_ids", "keys"]).rows()
    of_frame = {frame: own for own, frames, _ in sub_events for frame in frames}
    of_key = {key: own for own, _, keys in sub_events for key in keys}
    assets = tables.read(ASSETS, ["key", "frame_id"]).drop_nulls()
    return {key: of_frame.get(frame, frame) for key, frame in assets.iter_rows()} | of_key


def _read_offsets(file: File) -> dict[str, float]:
    offsets = {}
    for name, text in _read_pairs(file, _OFFSETS).items():
        try:
            offsets[name] = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            offsets[name] = math.nan
        if not math.isfinite(offsets[name]):
            raise UsageError(f"{file}: the offset of {name!r} is {text!r}, not seconds.")
    return offsets


def _read_pairs(file: File, headers: Sequence[tuple[str, str]]) -> dict[str, str]:
    if not (header := _header(file, headers)):
        raise UsageError(f"{file} needs the header {','.join(headers[0])}, like the ground truth.")
    pairs: dict[str, str] = {}
    for name, value in read_records(file, header, least=2):
        if pairs.setdefault(name, value) != value:
            raise UsageError(f"{file} gives {name!r} both {pairs[name]!r} and {value!r}.")
    return pairs


def _header(file: File, headers: Sequence[tuple[str, str]]) -> tuple[str, str] | None:
    for line in islice(text_lines(read_file(file) or b"\n"), _LINES_ABOVE_HEADER):
        for _, cells in chain.from_iterable(split_rows([line], mark) for mark in SEPARATORS):
            for header in headers:
                if find_columns(cells, header):
                    return header
    return None
