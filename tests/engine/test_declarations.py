"""What the engine does for every table that is declared."""

from contextlib import contextmanager
from datetime import timedelta
from pkgutil import resolve_name

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stillery
from archives import BLUE, GREEN, MORNING, comparable
from stillery.config.settings import Settings
from stillery.engine.fingerprints import fingerprints
from stillery.engine.store import Store
from stillery.stages.catalog import CATALOG
from videos import joined_shots, write_video

TABLES = {table.name: table for table in CATALOG.tables}


@pytest.mark.parametrize("table", CATALOG.tables, ids=TABLES)
def test_a_declaration_is_whole(table):
    assert callable(resolve_name(table.function))
    assert table.about and all(meaning for _, meaning in table.columns.values())
    assert set(table.settings) <= Settings.model_fields.keys()
    assert set(table.id_columns) <= table.columns.keys()
    assert table.ancestors <= set(CATALOG.tables)


@contextmanager
def raised(name):
    vars(TABLES[name])["version"] += 1
    try:
        yield
    finally:
        vars(TABLES[name])["version"] -= 1


def files_of(store):
    tables = Store.open(store).published()
    return {table.name: tables.files(table) for table in CATALOG.versioned}


def rewritten(store, before):
    return {name for name, files in files_of(store).items() if files != before[name]}


@pytest.fixture
def built(archive, store, run):
    archive.look(MORNING, range(3), "ann/")
    archive.look(MORNING, range(3, 6), "bo/")
    archive.clip(MORNING + timedelta(days=1), 2, BLUE, "bo/")
    archive.write("ann/diary.csv", "start,end,place\n2015-04-01 07:00,2015-04-01 09:00,Office\n")
    tags = {"creation_time": "2015-04-03T12:00:00Z"}
    write_video(archive.root / "bo/film.mp4", joined_shots([20, 20]), metadata=tags, sound=True)
    run()
    stillery.train(store, name="colours", describe={"red": "red", "blue": "blue"})
    run()
    return files_of(store)


def test_a_new_version_redoes_its_table_and_those_made_from_it(built, store, run):
    content = comparable(store)
    embedded = {"pictures": 10, "shots": 2}
    for name in ("time_use", "events", "links", "soundprints", "context", "shots", "pictures"):
        before = files_of(store)
        following = {one.name for one in CATALOG.versioned if TABLES[name] in one.ancestors}
        with raised(name):
            assert run()["embedded"] == embedded.get(name, 0), name
            assert rewritten(store, before) == {one for one in following if before[one]}, name
            before = files_of(store)
            assert (run()["embedded"], rewritten(store, before)) == (0, set()), name
        run()
    assert comparable(store)["assets"] == content["assets"]
    assert stillery.verify(store)["problems"] == []


def test_forget_leaves_a_new_version_to_the_next_run(built, archive, store, run, scheduler):
    with raised("pictures"):
        stillery.forget(store, key="ann/2015/04/01/080000.jpg", yes=True, scheduler=scheduler)
        assert stillery.status(store)["counts"]["frames"] == 9
        assert run()["embedded"] == 9


def test_a_new_release_of_stillery_or_polars_redoes_nothing(built, store, run, monkeypatch):
    pages = {path: path.stat().st_mtime_ns for path in (store / "site").rglob("*.html")}
    of_rows, of_values = pl.DataFrame.hash_rows, pl.Expr.hash
    monkeypatch.setattr(pl.DataFrame, "hash_rows", lambda rows: of_rows(rows, 7))
    monkeypatch.setattr(pl.Expr, "hash", lambda values, seed=0: of_values(values, seed + 7))
    monkeypatch.setattr("stillery.stages.publish.__version__", "99")
    assert run()["to_read"] == 0
    assert rewritten(store, built) == set()
    assert {path: path.stat().st_mtime_ns for path in pages} == pages


def test_a_setting_redoes_only_the_tables_that_read_it(built, archive, store, run):
    run(sub_events="affinity")
    assert rewritten(store, built) == {"settings", "sub_events"}
    before = files_of(store)
    archive.clip(MORNING + timedelta(days=40), 1, GREEN, "ann/")
    run()
    now = files_of(store)
    assert all(now[name].items() >= before[name].items() for name in ("frames", "events", "scores"))


CELLS = st.tuples(
    st.sampled_from("ab"),
    st.none() | st.text("xy", max_size=2),
    st.none() | st.integers(0, 2),
    st.none() | st.lists(st.text("x", max_size=2), max_size=2),
)


@given(st.lists(CELLS, max_size=5, unique_by=lambda row: row[:3]), st.lists(CELLS, max_size=2))
def test_fingerprints_differ_just_when_a_groups_rows_do(rows, others):
    def marks(some):
        schema = {"group": pl.String, "text": pl.String, "n": pl.Int32, "list": pl.List(pl.String)}
        return fingerprints(pl.DataFrame(some, schema, orient="row"), "group")

    assert marks(rows) == marks(rows[::-1])
    for group in "ab":
        one, other = ([row for row in some if row[0] == group] for some in (rows, others))
        is_same = sorted(map(repr, one)) == sorted(map(repr, other))
        assert (marks(rows).get(group) == marks(others).get(group)) == is_same


def test_a_fingerprint_is_the_same_everywhere():
    rows = pl.DataFrame({"day": ["a"], "key": ["x.jpg"], "size": [3], "shares": [[0.5, None]]})
    assert fingerprints(rows, "day") == {"a": "d95041f7774f0de3"}
