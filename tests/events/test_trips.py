"""Trips: what is one, what it is called, and its pages."""

from datetime import datetime, timedelta

import polars as pl
import pytest
from lxml import html

import stillery
from archives import BLUE, GREEN, HOME, files_in
from stillery.events.trip_titles import trip_title
from stillery.events.trips import trips_in
from stillery.ingest.towns import with_towns

SPOTS = {
    "Dublin": HOME,
    "Galway": (53.27, -9.05),
    "Athlone": (53.42, -7.94),
    "": (None, None),
    "Caen": (49.18, -0.37),
    "Rouen": (49.44, 1.1),
    "Rome": (41.9, 12.5),
    "Munich": (48.14, 11.58),
    "Prague": (50.08, 14.43),
}
NEW_YEAR = datetime(2019, 1, 1)


def at(town, days, hours=(11, 13, 15), camera="phone"):
    return [
        (camera, NEW_YEAR + timedelta(day, hours=h), *SPOTS[town]) for day in days for h in hours
    ]


def titles(*parts):
    rows = [row for part in parts for row in part]
    frames = pl.DataFrame(rows, ["camera", "local_time", "lat", "lon"], orient="row")
    trips = trips_in(with_towns(frames.with_row_index("frame_id")))
    return [(trip_title(trip).replace("\N{EN DASH}", "-"), trip.home_town) for trip in trips]


YEAR = at("Dublin", [*range(0, 180, 10), *range(200, 365, 10)])
ROME = "Rome, 1-5 July 2019"
CASES = {
    "a week": ([YEAR, at("Rome", range(181, 186))], [(ROME, "Dublin")]),
    "few positions": (
        [YEAR, at("Caen", [181], [12]), at("", range(182, 190)), at("Rouen", [190], [12])],
        [("Normandy, 1-10 July 2019", "Dublin")],
    ),
    "two countries": (
        [YEAR, at("Munich", [180, 181]), at("Rome", [182, 183]), at("Prague", [184, 185])],
        [("Germany, Italy and Czechia, 30 June - 5 July 2019", "Dublin")],
    ),
    "two weekends": (
        [YEAR, at("Galway", [185, 186, 192, 193])],
        [("Galway, 5-6 July 2019", "Dublin"), ("Galway, 12-13 July 2019", "Dublin")],
    ),
    "a day out": ([YEAR, at("Galway", [185])], [("Galway, 5 July 2019", "Dublin")]),
    "a stray": ([YEAR, at("Rome", [185], [12]), at("Munich", [10], [12])], []),
    "a stale position": (
        [YEAR, at("Rome", range(181, 186)), at("Dublin", [183], [12])],
        [(ROME, "Dublin")],
    ),
    "from a friend": ([YEAR, at("Rome", range(181, 186), camera="friend's")], []),
    "from a friend, with no camera named": (
        [YEAR, at("Dublin", [185], [9, 18]), at("Rome", [185])],
        [],
    ),
    "one stays at home": (
        [YEAR, at("Rome", range(181, 186)), at("Dublin", range(170, 190), camera="tablet")],
        [(ROME, "Dublin")],
    ),
    "two cameras": (
        [YEAR, at("Rome", [181, 182, 183]), at("Rome", [183, 184, 185], range(9, 19), "compact")],
        [(ROME, "Dublin")],
    ),
    "a commute": ([at("Dublin", range(90), [7, 20]), at("Athlone", range(0, 90, 2))], []),
    "a weekly commute": (
        [at("Dublin", range(5, 120, 7)), *(at("Athlone", range(n, 120, 7)) for n in range(3))],
        [],
    ),
    "a move": (
        [YEAR, at("Galway", range(370, 730, 10)), at("Dublin", [551, 552])],
        [("Dublin, 5-6 July 2020", "Galway")],
    ),
    "a recent move": ([YEAR, at("Galway", range(365, 395))], []),
    "only holidays": (
        [at("Rome", range(181, 186)), at("Caen", range(551, 561))],
        [(ROME, None), ("Caen, 5-14 July 2020", None)],
    ),
    "only one place": ([at("Rome", range(181, 186))], []),
    "only one tour": ([at("Rome", range(181, 186)), at("Munich", range(186, 189))], []),
    "a fortnight": (
        [at("Dublin", [*range(175, 181), 186, 187]), at("Rome", range(181, 186))],
        [(ROME, None)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_a_trip(case):
    parts, expected = CASES[case]
    assert titles(*parts) == expected


def test_a_trip_keeps_its_id_and_has_a_page(archive, store, run, forget):
    def photo(town, day, hour=12, colour=BLUE):
        taken, position = NEW_YEAR + timedelta(day, hours=hour), SPOTS[town] if town else None
        return archive.photo(f"ann/{day}-{hour}.jpg", colour, taken=taken, position=position)

    for day in (0, 40, 182, 400):
        photo("Dublin", day, 7, GREEN)
    keys = [photo("Caen", 182, 18), photo("", 183), photo("Rouen", 184)]
    archive.photo("bob/a.jpg", taken=NEW_YEAR + timedelta(183))
    run(owner_level=1)
    (trip,) = stillery.trips(store)
    assert [trip[name] for name in ("owner", "title", "home", "towns", "days", "frame_count")] == [
        *("ann", "Normandy, 2\N{EN DASH}4 July 2019", "Dublin", ["Caen", "Rouen"], 3, 3)
    ]
    assert stillery.trips(store, owner="bob") == []
    assert [one["key"] for one in stillery.summarize(store, trip=trip["trip_id"])] == keys
    assert [one["key"] for one in stillery.summarize(store, trip="normandy")] == keys

    site, page = store / "site", f"trips/{trip['trip_id']}.html"
    assert {page, "years/2019.html", "months/2020-02.html"} <= {
        *html.parse(site / "index.html").xpath("//@href")
    }
    assert len(html.parse(site / page).xpath("//section")) == 3
    assert html.parse(site / page).xpath("//div[@class='tiles highlights']/a")
    assert html.parse(site / "months/2019-02.html").xpath("//nav[@class='pager']/a/@href") == [
        *("../months/2019-01.html", "../years/2019.html", "../months/2019-07.html")
    ]

    before = files_in(site)
    photo("Caen", 182, 13)
    run()
    assert [(one["trip_id"], one["frame_count"]) for one in stillery.trips(store)] == [
        (trip["trip_id"], 4)
    ]
    changed = {str(path.relative_to(site)) for path, _ in files_in(site).items() - before.items()}
    assert {name for name in changed if name.startswith(("years", "months", "trips"))} == {
        *(page, "years/2019.html", "months/2019-07.html")
    }

    forget(place="Normandy")
    assert stillery.trips(store) == []
    assert not [path for path in files_in(site) if b"Normandy" in path.read_bytes()]
