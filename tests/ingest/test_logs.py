"""Context logs, joined to frames by owner and time."""

import json
from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stillery
from archives import MORNING, by_key
from stillery.errors import BadFileError
from stillery.ingest.logs.join import with_context
from stillery.ingest.logs.reader import log_format, read_log
from stillery.ingest.logs.spans import SPANS

NTCIR = """<users><user id="u1"><days><day><date>2015-04-01</date><minutes>
<minute id="480"><location>Work</location><activity>walking</activity>
  <images><image><image-path>/u1/2015-04-01/a.jpg</image-path></image></images></minute>
<minute id="481"/></minutes></day></days></user></users>"""
LSC_2018 = """<root><users><user id="u1"><days><day date="2015-04-01"><minutes><minute id="480">
<location><name>Work</name><latitude>53.35</latitude><longitude>-6.26</longitude></location>
<activity>walking</activity><bodymetrics><heart-rate>80</heart-rate><gsr>0.5</gsr></bodymetrics>
</minute></minutes></day></days></user></users></root>"""
IMAGECLEF_2019 = """minute_ID,utc_time,local_time,time_zone,lat,lon,name,song,activity,steps,\
historic_glucose (mmol/L), scan_glucose (mmol/L),heart_rate,img00_id
u1_20150401_0700,20150401_0700_UTC,20150401_0800,Europe/Dublin,53.35,-6.26,Work,Café,walking,40,5.5,NULL,80,x
""".encode("latin-1")
LSC_2020 = """minute_id,utc_time,local_time,timezone,lat,lon,semantic_name,heart,activity_type,steps
20150401_0700,UTC_2015-04-01_07:00,2015-04-01_08:00,Europe/Dublin,53.35,-6.26,Work,80,walking,40
"""
PLAIN = "start,end,place,activity\n2015-04-01 08:00,2015-04-01 08:01,Work,walking\n"


def gpx(*points):
    body = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><time>2015-04-01T{time}Z</time></trkpt>'
        for time, lat, lon in points
    )
    return f'<gpx xmlns="urn:gpx"><trk><trkseg>{body}</trkseg></trk></gpx>'


def spans(text, date_order=None):
    data = text.encode() if isinstance(text, str) else text
    return read_log(data, log_format(data), date_order).to_dicts()


@pytest.mark.parametrize(
    ("name", "log", "extras"),
    [
        ("ntcir.xml", NTCIR, {}),
        ("lsc.XML", LSC_2018, {"heart_rate": 80, "town": "Dublin", "context": '{"gsr":0.5}'}),
        (
            "minutes/u1.csv",
            IMAGECLEF_2019,
            {"steps": 40, "context": '{"historic_glucose":5.5,"song":"Café"}'},
        ),
        ("lsc2020.csv", LSC_2020, {"heart_rate": 80, "country": "Ireland", "zone_source": "log"}),
        ("diary.csv", PLAIN, {"utc_time": None}),
    ],
)
def test_each_format_fills_the_frames_that_it_covers(archive, store, run, name, log, extras):
    keys = archive.clip(MORNING - timedelta(seconds=30), 4, owner="u1/")
    archive.write(name, log)
    run()
    assert stillery.status(store)["problems"] == []
    frames = [by_key(store)[key] for key in keys]
    assert [frame["place"] for frame in frames] == [None, "Work", "Work", None]
    assert frames[1] == frames[1] | extras | {"activity": "walking"}
    assert stillery.events(store)[0]["place"] == "Work"
    assert "Work" in (store / "site/days/2015-04-01.html").read_text()


@pytest.mark.parametrize(("timezone", "hour"), [(None, "07"), ("UTC", "08")])
def test_a_track_is_interpolated(archive, store, run, timezone, hour):
    early, middle, late = (archive.clip(MORNING + timedelta(minutes=m), 1)[0] for m in (-5, 5, 50))
    own = archive.photo("own.jpg", taken=MORNING, position=(53.5, -6.5))
    archive.write("walk.gpx", gpx((f"{hour}:00:00", 53.0, -6.2), (f"{hour}:10:00", 53.2, -6.4)))
    run(timezone=timezone)
    positions = {key: (frame["lat"], frame["lon"]) for key, frame in by_key(store).items()}
    assert positions[middle] == pytest.approx((53.1, -6.3))
    assert positions[early] == positions[late] == (None, None)
    assert positions[own] == (53.5, -6.5)


def test_a_log_applies_to_its_owner_alone(archive, store, run, tmp_path):
    keys = {
        owner: archive.clip(MORNING, 1, owner=f"{owner}/")[0]
        for owner in ("u1", "u2", "u10", "ann", "bo")
    }
    archive.write("metadata.xml", NTCIR)
    archive.write("u2/diary.csv", PLAIN.replace("Work", "Home"))
    archive.write("logs/u10_diary.csv", PLAIN.replace("Work", "Gym"))
    archive.write("stray.csv", PLAIN.replace("Work", "Stray"))
    run(include="bo")
    assert by_key(store)[keys["bo"]]["place"] is None

    (outside := tmp_path / "export.txt").write_text(PLAIN.replace("Work", "Park"))
    run(logs=[outside], log_owners={"export.txt": "ann"})
    places = {owner: by_key(store)[key]["place"] for owner, key in keys.items()}
    assert places == {"u1": "Work", "u2": "Home", "u10": "Gym", "ann": "Park", "bo": None}
    (problem,) = stillery.status(store)["problems"]
    assert problem["key"] == "stray.csv"
    assert "no owner" in problem["error"]


def test_another_users_log_is_not_the_only_owners(archive, store, run):
    (key,) = archive.clip(MORNING, 1, owner="u2/")
    archive.write("metadata.xml", NTCIR)
    archive.write("u3/diary.csv", PLAIN)
    archive.write("logs/u4_diary.csv", PLAIN)
    assert run()["problems"] == 3
    assert by_key(store)[key]["place"] is None


def test_a_late_changed_or_broken_log_needs_no_embedding(archive, store, run):
    (key,) = archive.clip(MORNING, 1)
    run()
    for log, place in (
        (PLAIN, "Work"),
        (PLAIN.replace("Work", "Home"), "Home"),
        ("", "Home"),
        (PLAIN + "yesterday,,Gym,\n", "Home"),
    ):
        archive.write("diary.csv", log)
        assert run()["to_read"] == 0
        assert by_key(store)[key]["place"] == place
    assert "line 3: cannot read 'yesterday'" in stillery.status(store)["problems"][0]["error"]
    run(include="*.jpg")
    assert by_key(store)[key]["place"] == "Home"
    run(exclude="*.csv")
    assert by_key(store)[key]["place"] is None
    archive.write("diary.csv", PLAIN)
    run()
    assert by_key(store)[key]["place"] is None
    run(reset=["exclude"])
    assert by_key(store)[key]["place"] == "Work"
    archive.remove("diary.csv")
    run()
    assert by_key(store)[key]["place"] is None


CLEAN = "start,end,place,lat,lon,steps\n2015-04-13 14:05,2015-04-13 15:00,Café,53.35,-6.26,1200\n"


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", " | "),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        "My diary, April\n\n" + CLEAN.replace("\n", "\n\n,,,,,\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("start,end,place,lat", "Start Time,END,Location,Latitude (deg)"),
        CLEAN.replace("2015-04-13", "13/04/2015"),
        CLEAN.replace("2015-04-13 14:05", "4/13/15 2:05 PM"),
        CLEAN.replace("2015-04-13 ", "13.4.2015 "),
        CLEAN.replace("2015-04-13 ", "2015-04-13T"),
        CLEAN.replace("2015-04-13 14:05", '"Mon, April 13, 2015 14:05:00"'),
        CLEAN.replace("2015-04-13", "13-Apr-15"),
        CLEAN.replace("2015-04-13 14:05", "42107.586805556"),
        CLEAN.replace("2015-04-13 15:00", "3pm"),
        CLEAN.replace("start", "date,start")
        .replace("2015-04-13 14", "2015-04-13,14")
        .replace("2015-04-13 15", "15"),
        "start,duration (min),place,lat,lon,steps\n2015-04-13 14:05,55,Café,53.35,-6.26,1200",
        "day,start,duration,place,lat,N/S,lon,E/W,steps\n"
        "Monday,2015-04-13 14:05,0:55,Café,53.35,N,6.26,W,1200",
        CLEAN.replace("1200", '"1,200"').replace("-6.26", "6.26° W"),
    ],
)
def test_a_csv_as_people_save_it_reads_like_the_clean_one(variant):
    (clean,) = spans(CLEAN)
    assert (clean["local_start"], clean["duration_s"]) == (datetime(2015, 4, 13, 14, 5), 3300)
    assert (clean["place"], clean["lat"], clean["lon"], clean["steps"]) == (
        "Café",
        53.35,
        -6.26,
        1200,
    )
    assert spans(variant) == [clean]


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        (CLEAN.replace("2015-04-13", "04/05/2015"), "line 2: the date '04/05/2015' is ambiguous"),
        (CLEAN.replace("2015-04-13 14", "14"), "line 2: no date"),
        (CLEAN.replace("2015-04-13 14", "April 2015 14"), "line 2: cannot read 'April 2015'"),
        (CLEAN.replace("15:00", "13:00"), "line 2: it ends before it starts"),
        (CLEAN.replace("53.35", "53,35"), "line 2: 7 cells under 6 headings"),
        (CLEAN.replace("53.35", "5335"), "line 2: '5335' is not a valid lat"),
        (CLEAN.replace("Café", '"Café') + CLEAN, "line 2: a quotation mark is never closed"),
        ("date,start,end,place\n2015-04-13,11:30,1:00,Café", "line 2: it may end at night"),
        ("start,duration,place\n2015-04-13 11:30,90,Café", "line 2: an unclear duration"),
        (NTCIR[:-10], "not well-formed XML"),
        (gpx(), "no point with a time"),
    ],
)
def test_what_cannot_be_read_for_sure_is_named(variant, message):
    with pytest.raises(BadFileError, match=message):
        spans(variant)


def test_the_date_order_can_be_set_and_times_may_have_offsets():
    log = "date,from,to,place,mood\n04/05/2015,23:30+02:00,00:30,Bar,good\n"
    (span,) = spans(log, "mdy")
    assert (span["utc_start"], span["duration_s"]) == (datetime(2015, 4, 5, 21, 30), 3600)
    assert json.loads(span["context"]) == {"mood": "good"}
    assert spans(log, "dmy")[0]["local_start"] == datetime(2015, 5, 4, 23, 30)


@given(st.lists(st.tuples(st.integers(0, 100), st.integers(1, 60)), max_size=12))
def test_a_frame_gets_one_of_the_shortest_spans_that_cover_it(intervals):
    rows = [
        {
            "local_start": MORNING + timedelta(minutes=start),
            "duration_s": 60.0 * length,
            "steps": length,
        }
        for start, length in intervals
    ]
    frames = pl.DataFrame({"local_time": [MORNING + timedelta(minutes=m) for m in range(160)]})
    frames = frames.with_columns(
        owner=pl.lit("me"),
        time_known=pl.lit("full"),
        utc_time=pl.lit(None, pl.Datetime("us", "UTC")),
        lat=None,
        lon=None,
    )
    found = with_context(frames, pl.DataFrame(rows, SPANS).with_columns(owner=pl.lit("me")))
    for minute, length in enumerate(found["steps"]):
        covering = [length for start, length in intervals if start <= minute < start + length]
        assert length in covering and length < 2 * min(covering) if covering else length is None


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (
            "start,end,place,tz\n2015-10-24 22:00,2015-10-25 08:00,Bed,Europe/Dublin",
            {"duration_s": 11 * 3600},
        ),
        (
            "Time (UTC),End (UTC),place\n2015-04-01 08:00,2015-04-01 09:00,a",
            {"duration_s": 3600, "local_start": None},
        ),
        ("Start (GMT),place\n2015-04-01 08:00,a", {"utc_start": MORNING, "local_start": None}),
        (
            "start,place\n2015-04-01 08:00+00:00,a\n2015-07-01 08:00+01:00,b",
            {"local_start": MORNING},
        ),
        ("start,place\n2015-04-01 08:00,Café\xa0Léon\0", {"place": "Café Léon"}),
        ("place,start\n#1 Pizza,2015-04-01 08:00\n# a comment", {"place": "#1 Pizza"}),
        (
            "name,person,start,activity\nAnn Lee,ann,2015-04-01 08:00,a",
            {"place": None, "user": "ann"},
        ),
        (
            "date,time,from,to,activity\n2015-04-01,08:00,Home,Work,a",
            {"local_start": MORNING, "duration_s": 60},
        ),
        (
            gpx(("08:00:00", 53, -6)).replace(
                "<trk>", '<wpt lat="1" lon="2"><time>2015-04-01T07:00:00Z</time></wpt><trk>'
            ),
            {"lat": 53},
        ),
    ],
)
def test_columns_mean_what_their_writers_meant(log, expected):
    first = spans(log)[0]
    assert {name: first[name] for name in expected} == expected


def test_a_logs_zone_holds_for_the_whole_of_a_long_span(archive, store, run):
    key = archive.photo("a.jpg", taken=datetime(2015, 4, 20, 22))
    archive.write("trips.csv", "start,end,place,tz\n2015-04-13,2015-04-20,Trip,Asia/Tokyo")
    run(timezone="Europe/Dublin")
    assert (by_key(store)[key]["utc_time"].hour, by_key(store)[key]["place"]) == (13, "Trip")


DAYS = [
    "date,start,end,place,lat,lon,steps,mood",
    "2015-04-01,08:00,09:00,Total,53.35,-6.26,100,average",
    "2015-04-02,08:00,09:00,Clinic,53.36,-6.27,200,good",
]


@pytest.mark.parametrize(
    "row",
    [
        "Total,,,,,,300,",
        "TOTAL:,,2:00,,,,1,300,,x",
        "Grand Total",
        "2015-04-01 Total,,,,,,100,",
        "Total for 01/04/2015,,,Clinic,,,100,",
        "2015-04-01,subtotal,,,,,100,",
        "2015-04-01,,,Daily total,,,100,",
        ",,,Clinic Total,,,200,",
        ",,,,,Sum,300,",
        ",,,,,,300,Total steps",
        "Average,,,,53.355,-6.265,#DIV/0!,",
        *(f"{word},,,,,,300," for word in ("Zwischensumme", "Total général", "Итого", "合計")),
        "Exported on 2015-04-03 10:00 by Diary",
        "2 rows",
    ],
)
def test_totals_and_footers_are_no_data(row):
    clean = spans("\n".join(DAYS))
    assert [span["place"] for span in clean] == ["Total", "Clinic"]
    assert spans("\n".join([*DAYS[:2], row, DAYS[2], "", row, ",,,,,,300,"])) == clean


@pytest.mark.parametrize(
    "row",
    [
        "2015-04-31,08:00,09:00,Total,,,100,",
        "2015-04-01,8 o'clock,,Total,,,100,",
        "2015-04-01,30 min after lunch,,Clinic,,,,",
        "yesterday,,,Clinic,,,100,average",
        "2015-04-0",
        "2015-04-01,Total,2015-04-01 09:00,Clinic,,,,",
        "note: lost,,,Clinic,,,,",
        ",,,Total Fitness,,,100,",
        ",,,Clinic,,,100,average",
        ",,,Total,53.35,-6.26,100,",
        ",,,,53.35,-6.26,,",
    ],
)
def test_data_with_a_bad_time_is_no_total(row):
    for after in ([], DAYS[2:]):
        with pytest.raises(BadFileError, match="line 3: "):
            spans("\n".join([*DAYS[:2], row, *after]))


def test_amounts_without_a_time_are_a_sum_only_at_the_end():
    with pytest.raises(BadFileError, match="line 3: no date"):
        spans("\n".join([*DAYS[:2], ",,,,,,100,", DAYS[2]]))


def test_a_zone_holds_by_a_log_with_a_total(archive, store, run):
    archive.clip(MORNING, 1)
    kept = archive.clip(MORNING + timedelta(hours=1), 1)
    archive.write("diary.csv", PLAIN + "Total,0:01,,\n")
    run(private_zones={"work": {"place": "Work"}})
    assert (list(by_key(store)), stillery.status(store)["problems"]) == (kept, [])
