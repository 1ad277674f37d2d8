"""Every declared table hides other owners and is erased. A new one has to be filled here too."""

import json
from datetime import timedelta

import polars as pl

import stillery
from archives import BLUE, GREEN, HOME, MORNING, encode, exif, picture
from colours import BROKEN, REDNESS
from sounds import noisy, scene, write
from stillery.engine.caches import Cache
from stillery.engine.owners import narrowed
from stillery.engine.store import Store
from stillery.engine.table import Subject
from stillery.ingest.tables import ASSETS
from stillery.stages.catalog import CATALOG, catalog_of
from traces import traces
from videos import joined_shots

GONE = "zebedee"
PARIS = 48.86, 2.35
# Records of what is kept out. They hold the hashes of its bytes and pixels, to know its copies by.
RECORDS = ("/forgotten/", "/tables/withheld/")


def fill(archive):
    """Two owners who saw and heard the same, each in files of their own."""
    for seed, owner in enumerate(("ann", GONE)):
        for number, colour in enumerate((GREEN, BLUE, GREEN)):
            taken = MORNING + timedelta(seconds=30 * number + seed)
            data = encode(picture(number, colour), exif=exif(taken), quality=90 + seed)
            archive.write(f"{owner}/{number}.jpg", data)
        film = archive.root / f"{owner}/VID_20150402_120000.mp4"
        write(film, noisy(scene(0, 12), seed), pictures=joined_shots([30, 30], 2 * seed))
        archive.write(f"{owner}/{film.stem}.srt", f"1\n00:00:00,1 --> 00:00:01,0\nHi {owner}\n")
        note = {"photoTakenTime": {}, "description": f"Taken by {owner}"}
        archive.write(f"{owner}/0.jpg.json", json.dumps(note))
        visits = f"2015-04-01,Home of {owner}\n2015-05-01,Clinic\n"
        archive.write(f"{owner}/diary.csv", f"date,place\n{visits}")
        for days, position in enumerate((HOME, HOME, PARIS, PARIS, HOME), 10):
            archive.photo(f"{owner}/{days}.jpg", taken=MORNING + timedelta(days), position=position)
    archive.photo(f"{GONE}/private.jpg", taken=MORNING + timedelta(days=30))


def rows_of(tables, table):
    if table.is_cache:
        return Cache(table).read(tables.location, pl.lit(True))
    return tables.read(table)


def names_any(rows, marks):
    return any(mark in repr(rows.rows()) for mark in marks)


def test_every_table_hides_and_erases_an_owner(archive, store, run, scheduler):
    fill(archive)
    settings = {"private_zones": {"ward": {"place": "Clinic"}}, "clock_offsets": {f"{GONE}/*": 1}}
    settings |= {"features": [REDNESS, BROKEN]}
    run(**settings)
    whole = Store.open(store).published()
    his = narrowed(whole, [GONE])
    ids = {subject: his.ids(subject) for subject in Subject if subject is not Subject.STORE}
    marks = {one for some in ids.values() for one in some}
    hashes = {*ids[Subject.CONTENT], *his.read(ASSETS)["pixel_id"]}
    for table in CATALOG.caches:
        Cache(table).add(
            whole.location, [{table.subject.column: one} for one in ids[table.subject]]
        )
    for cache in CATALOG.file_caches:
        whole.location.write(f"{cache.folder}/{ids[cache.subject][0]}/a.parquet", b"features")
    stillery.train(store, name="colours", describe={"red": "red", "blue": "blue"})
    run(**settings)

    whole = Store.open(store).published()
    own = narrowed(whole, ["ann"])
    tables = catalog_of(whole.run["features"]).tables
    assert {"redness", "feature_failures"} <= {table.name for table in tables}
    # The rows of the feature that always fails are its failures.
    for table in (table for table in tables if table.name != "broken"):
        rows = rows_of(whole, table)
        assert stillery.table(store, table.name).collect().height == rows.height, table.name
        is_nobodys = table.subject is Subject.STORE
        assert rows.height if is_nobodys else names_any(rows, marks), f"{table.name} is not filled"
        if not table.is_cache:
            columns = ["scene_id", "label"] if table.name == "scenes" else None
            shown = own.read(table, columns)
            assert not names_any(shown, marks), table.name
            assert shown.is_empty() or table.owners_view or not is_nobodys, table.name

    stillery.forget(store, owner=GONE, yes=True, scheduler=scheduler)
    assert [path for path in traces(store, marks) if not path.startswith(RECORDS)] == []
    assert traces(store, marks - hashes) == []
    assert stillery.verify(store)["problems"] == []
