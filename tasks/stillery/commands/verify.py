"""Check a store's published run: its files, how its tables agree, and what lies beside them."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import polars as pl
from safetensors import SafetensorError

from stillery.classifiers.saved import Model
from stillery.engine.store import Snapshot, Store, as_frame, every_file
from stillery.engine.table import Subject, Table
from stillery.engine.verify_files import (
    READ_ERRORS,
    REBUILD,
    Checked,
    Problem,
    check_file,
    row_groups,
)
from stillery.errors import StilleryError
from stillery.events.tables import EVENTS
from stillery.features.tables import of_pictures, stored_features
from stillery.frames.tables import FRAMES, PICTURES
from stillery.ingest.tables import ASSETS
from stillery.privacy.forgotten import unfinished
from stillery.stages.catalog import CATALOG, catalog_of
from stillery.storage.delta import Log
from stillery.storage.failures import storage_errors
from stillery.storage.location import Location
from stillery.support.threads import ahead

_FILES_AT_ONCE = 4
# Only these columns are held for the whole archive. The rest is read a row group at a time.
_IDS = {
    ASSETS.name: ["key", "state", "kind", "frame_id"],
    FRAMES.name: ["frame_id", "key", "picture_id", "day"],
    PICTURES.name: ["picture_id", "day"],
    EVENTS.name: ["event_id", "frame_ids"],
}
_PARSE_ERRORS = (*READ_ERRORS, SafetensorError, KeyError, TypeError)


@storage_errors()
def verify_store(store: Store) -> dict[str, Any]:
    """Reads everything, and writes nothing."""
    try:
        tables = store.published()
    except (StilleryError, *READ_ERRORS) as error:
        problem = Problem("runs", None, f"cannot be read: {error}", REBUILD)
        return _report(Snapshot(store.location, {}), [problem], {})
    problems: list[Problem] = []
    if unfinished(store.location):
        remedy = "Any other command finishes it, once no run holds the store."
        problems.append(Problem("forgotten", None, "an erasure is unfinished", remedy))
    # A table with a damaged file is left out of the comparisons, which would only repeat that.
    sound: dict[str, list[Checked]] = {}
    for table in catalog_of(stored_features(tables)).versioned:
        try:
            files = every_file(tables.files(table))
        except (StilleryError, *READ_ERRORS) as error:
            problems.append(Problem(table.name, None, f"its log cannot be read: {error}", REBUILD))
            continue
        check = partial(check_file, store.location, table, _compared(table))
        checked = list(ahead(check, files, _FILES_AT_ONCE))
        found = [file.problem for file in checked if file.problem]
        problems += found
        if not found:
            sound[table.name] = checked
    if not tables.run and (store.location / "site").exists("index.html"):
        problems.append(Problem("runs", None, "names no run, but the store has pages", REBUILD))
    problems += [*_disagreements(tables, sound), *_beside_tables(store.location)]
    return _report(tables, problems, sound)


def _compared(table: Table) -> list[str]:
    homes = [subject.column for subject in Subject if subject.home == table.name]
    return list(dict.fromkeys([*_IDS.get(table.name, []), *table.id_columns, *homes]))


def _report(
    tables: Snapshot, problems: list[Problem], sound: Mapping[str, list[Checked]]
) -> dict[str, Any]:
    """The counts are of the tables whose files are all sound."""
    files = [checked.file for table in sound.values() for checked in table]
    return {
        "ok": not problems,
        "run": tables.run["number"] if tables.run else None,
        "problems": [asdict(problem) for problem in problems],
        "files": len(files),
        "bytes": sum(file.size for file in files),
        "rows": {name: sum(one.file.rows for one in table) for name, table in sound.items()},
    }


def _disagreements(tables: Snapshot, sound: Mapping[str, list[Checked]]) -> Iterator[Problem]:
    widths = {width for table in sound.values() for file in table for width in file.widths}
    if len(widths) > 1:
        yield Problem(FRAMES.name, None, f"embeddings differ in width: {sorted(widths)}", REBUILD)
    if not sound.keys() >= _IDS.keys():
        return

    def ids(table: Table) -> pl.DataFrame:
        none = as_frame(table.schema.empty_table().select(_compared(table)))
        return pl.concat([none, *(rows for file in sound[table.name] for rows in file.ids)])

    assets, frames, pictures, events = map(ids, (ASSETS, FRAMES, PICTURES, EVENTS))
    if tables.run and (counted := tables.run["counts"]["frames"]) != frames.height:
        problem = f"has {frames.height:,} rows, but the run counted {counted:,}"
        yield Problem(FRAMES.name, None, problem, REBUILD)
    # A recording of sound alone has no frame.
    seen = assets.filter(pl.col("state") != "failed", pl.col("kind").ne_missing("sound"))
    members = events.select(frame_id="frame_ids").explode("frame_id").drop_nulls()
    checks = [
        (ASSETS, "keys that occur twice", _repeated(assets, "key")),
        (FRAMES, "frame ids that occur twice", _repeated(frames, "frame_id")),
        (PICTURES, "pictures that occur twice", _repeated(pictures, "picture_id", "day")),
        (EVENTS, "event ids that occur twice", _repeated(events, "event_id")),
        (ASSETS, "files without their frame", seen.join(frames, "frame_id", "anti")),
        (FRAMES, "frames without their file", frames.join(assets, "key", "anti")),
        (FRAMES, "frames without a picture", frames.join(pictures, ["picture_id", "day"], "anti")),
        (EVENTS, "frames in no event", frames.join(members, "frame_id", "anti")),
        (EVENTS, "frames in two events", _repeated(members, "frame_id")),
        (EVENTS, "members that are no frame", members.join(frames, "frame_id", "anti")),
    ]
    # Otherwise the other tables would only repeat what is wrong with these.
    if not any(rows.height for _, _, rows in checks):
        features = stored_features(tables)
        whole = [table for table in catalog_of(features).versioned if table.name in sound]
        checks = list(_orphans(whole, ids))
        for table in (table for table in whole if table.name in of_pictures(features)):
            checks.append((table, "pictures that occur twice", _repeated(ids(table), "picture_id")))
    for table, what, rows in checks:
        if rows.height:
            problem = f"{what}: {rows.height:,}, such as {rows.item(0, 0)!r}"
            yield Problem(table.name, None, problem, REBUILD)


def _orphans(
    tables: Sequence[Table], ids: Callable[[Table], pl.DataFrame]
) -> Iterator[tuple[Table, str, pl.DataFrame]]:
    """The rows whose subject is gone. A log may tell of an owner who has no file yet."""
    homes = {table.name: table for table in tables}
    for table in tables:
        if (subject := table.subject) not in (Subject.OWNER, Subject.STORE):
            for column in ids(table).select(table.id_columns):
                named = (column.explode() if column.dtype == pl.List else column).drop_nulls()
                lost = named.filter(
                    ~named.is_in(ids(homes[subject.home])[subject.column].implode())
                )
                yield table, f"rows whose {subject.name.lower()} is gone", lost.to_frame()


def _repeated(rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    return rows.select(columns).filter(pl.struct(columns).is_duplicated()).unique().sort(columns)


def _beside_tables(store: Location) -> Iterator[Problem]:
    def read_rows(path: str) -> None:
        for _ in row_groups(store, path):
            pass

    def read_model(path: str) -> None:
        Model.from_bytes(store.read(path))

    def read_decision(path: str) -> None:
        json.loads(store.read(path))

    for folder, ending, read, remedy in (
        ("classifiers", ".safetensors", read_model, "Remove it, and train the classifier again."),
        ("decisions", ".json", read_decision, "Remove it. That one decision is lost."),
        ("cache", ".parquet", read_rows, "Remove it. It is computed again when it is needed."),
    ):
        paths = [f"{folder}/{name}" for name in (store / folder).names() if name.endswith(ending)]
        yield from _unreadable(None, paths, read, remedy)
    for cache in CATALOG.caches:
        remedy = f"Remove the folder tables/{cache.name}. It is computed again when it is needed."
        try:
            files = log.files() if (log := Log.open(store, cache.name)) else []
        except READ_ERRORS as error:
            yield Problem(cache.name, None, f"its log cannot be read: {error}", remedy)
        else:
            yield from _unreadable(cache.name, [file.path for file in files], read_rows, remedy)


def _unreadable(
    table: str | None, paths: list[str], read: Callable[[str], None], remedy: str
) -> Iterator[Problem]:
    def check(path: str) -> Problem | None:
        try:
            read(path)
        except _PARSE_ERRORS as error:
            return Problem(table, path, f"cannot be read: {error}", remedy)
        return None

    return filter(None, ahead(check, paths, _FILES_AT_ONCE))
