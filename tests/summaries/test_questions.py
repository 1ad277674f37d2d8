"""Search and summaries, as far as they do not depend on what the model knows."""

import csv
import json
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree, html

import stillery
from archives import BLUE, GREEN, MORNING, RED, cli, encode, picture, table
from stillery import UsageError
from stillery.search import relevance
from stillery.summaries import selection as summaries
from stillery.summaries.summarize import choose
from stillery.summaries.topics import read_topics

DAY = timedelta(days=1)
TOPICS_XML = """<topics>
<topic><id>001</id><uid>ann</uid><title>Red\u200b things</title>
<description>Find the moments when I was painting.</description></topic>
<topic><id>002</id><uid>bo</uid><title>Green things</title><unknown/></topic></topics>"""


@pytest.fixture
def week(archive, run):
    """Ann works each morning from Wednesday to Saturday, and cycles on two evenings."""
    work = [archive.clip(MORNING + n * DAY, 30 if n == 0 else 3, RED, "ann/") for n in range(4)]
    ride = [archive.clip(MORNING.replace(hour=19) + n * DAY, 3, BLUE, "ann/") for n in range(2)]
    other = archive.clip(MORNING, 3, GREEN, "bo/")
    rows = [f"2015-04-0{n},08:00,09:00,Work," for n in range(1, 5)]
    rows += [f"2015-04-0{n},19:00,20:00,=Park,cycling" for n in (1, 2)]
    archive.write("ann/log.csv", "\n".join(["date,start,end,place,activity", *rows]))
    run()
    return {"work": work, "ride": ride, "other": other}


def keys(results):
    return [result["key"] for result in results]


def topic_file(store, text):
    (path := store.parent / "topic.toml").write_text(text)
    return path


def test_search_by_example_matches_an_exact_scan(week, store, tmp_path):
    example = week["ride"][0][0]
    embeddings = {frame["key"]: np.array(frame["embedding"]) for frame in table(store, "frames")}
    found = stillery.search(store, like=example, n=5)
    assert set(keys(found)) == {*week["ride"][0], *week["ride"][1]} - {example}
    exact = [embeddings[key] @ embeddings[example] for key in keys(found)]
    assert [result["score"] for result in found] == pytest.approx(exact, abs=1e-3)
    assert np.all(np.diff([result["score"] for result in found]) <= 0)

    (file := tmp_path / "example.png").write_bytes(encode(picture(0, GREEN), "PNG"))
    assert set(keys(stillery.search(store, like=file, n=3))) == set(week["other"])


def test_filters(week, store):
    def passing(**filters):
        return set(keys(stillery.search(store, "anything", n=1000, **filters)))

    work, ride = week["work"], week["ride"]
    assert passing(day="2015-04-02") == {*work[1], *ride[1]}
    assert passing(since="2015-04-03", until="2015-04-03") == set(work[2])
    assert passing(last_days=1) == passing(weekday="Weekend") == set(work[3])
    assert passing(hours="19:00-08:00") == passing(activity="Cycling") == {*ride[0], *ride[1]}
    assert passing(owner="bo") == passing(camera="bo/unknown") == set(week["other"])
    assert passing(place=["work", "=Park"], weekday="thu") == {*work[1], *ride[1]}
    scene = stillery.events(store, "2015-04-02")[1]["scene_id"]
    assert passing(scene=scene) == {*ride[0], *ride[1]}
    assert passing(day="2020-01-01") == set()
    assert stillery.summarize(store, "anything", day="2020-01-01") == []

    for options, message in (
        ({"place": "Wrok"}, "no place 'Wrok'. Did you mean Work"),
        ({"ownr": "ann"}, "no filter 'ownr'. Did you mean owner"),
        ({"day": "2015-02-30"}, "'2015-02-30' does not exist"),
        ({"weekday": "sundy"}, "Did you mean sunday"),
        ({"hours": "morning"}, "Cannot read the hours 'morning'"),
        ({"like": "ann/2015/04/01/080001.jpg"}, "Did you mean ann/2015/04/01/08"),
        ({"n": 0}, "number of results"),
    ):
        with pytest.raises(UsageError, match=message):
            stillery.search(store, "anything", **options)


def test_a_search_follows_the_next_run(week, archive, store, run):
    assert len(stillery.search(store, "anything", owner="bo")) == 3
    archive.remove(week["other"][0])
    run()
    assert set(keys(stillery.search(store, "anything", owner="bo"))) == set(week["other"][1:])


def test_every_occasion_comes_before_any_repeat(week, store):
    found = stillery.summarize(store, topic=topic_file(store, "locations = ['Work']"), n=4)
    assert sorted(result["day"] for result in found) == [f"2015-04-0{n}" for n in range(1, 5)]
    assert all(result["place"] == "Work" and result["parts"]["location"] == 2 for result in found)


@pytest.mark.parametrize("method", ["occasions", "kmeans", "tree"])
def test_forbidden_places_never_appear_and_scores_add_up(week, store, method):
    text = "things = 'bike'\navoid_things = 'car'\nforbidden_locations = 'Work'\ntolerance = 999"
    found = stillery.summarize(
        store, topic=topic_file(store, text), method=method, n=3, owner="ann"
    )
    assert found
    for result in found:
        assert result["activity"] == "cycling"
        assert sum(result["parts"].values()) == pytest.approx(result["score"], abs=0.01)


def test_an_overview_takes_photos_before_screenshots():
    frames = pl.DataFrame({"kind": ["screenshot", "photo", "photo"], "seconds": [0, 1, 2]})
    scores = dict.fromkeys(["quality", "interest", "looks", "brightness"], 0.5)
    evidence = SimpleNamespace(
        frames=frames.with_columns(**scores, forbidden=False),
        parts={},
        rows=np.arange(3),
        events=np.array([0, 1, 1]),
        library=SimpleNamespace(embeddings=np.eye(3).__getitem__),
    )
    topic = SimpleNamespace(quality_percentile=None)
    assert choose(evidence, topic, 2, "occasions").positions.tolist() == [1, 2]
    assert choose(evidence, topic, 3, "occasions").positions.tolist() == [0, 1, 2]


def test_filters_alone_show_each_event_in_time_order(week, store):
    found = stillery.summarize(store, owner="ann", n=6)
    assert [result["local_time"][8:13] for result in found] == [
        *("01T08", "01T19", "02T08", "02T19", "03T08", "04T08")
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("thing = ['x']", "no topic field 'thing'. Did you mean things"),
        ("[weights]\nlocaton = 1", "Did you mean location"),
        ("locations = ['Wrk']", "Did you mean Work"),
        ("objects = ['labtop']", "Did you mean laptop"),
        ("min_people = 'two'", "min_people"),
        ("filters.hours = '8am'", "topic.toml: Cannot read the hours"),
        ("avoid_things = 'car'", "none that are wanted"),
    ],
)
def test_a_wrong_topic_is_named(archive, store, run, text, message):
    archive.clip(MORNING, 1)
    archive.write("log.csv", "date,place\n2015-04-01,Work")
    run()
    with pytest.raises(UsageError, match=message):
        stillery.summarize(store, topic=topic_file(store, text))


def test_exports(week, store, tmp_path):
    topic = topic_file(store, "title = '<b>Rides'\nactivities = ['cycling']")
    found = stillery.summarize(store, topic=topic, n=2)

    def exported(format, **options):
        report = stillery.export(store, format=format, out=tmp_path / "out", n=2, **options)
        with open(report["file"], encoding="utf-8-sig") as file:
            return file.read()

    assert json.loads(exported("json", topic=topic)) == found
    rows = list(csv.DictReader(exported("csv", topic=topic).splitlines()))
    assert (keys(rows), rows[0]["place"]) == (keys(found), "'=Park")
    sheet = html.fromstring(exported("sheet", topic=topic))
    assert (sheet.xpath("//h2/text()"), sheet.xpath("//img/@alt")) == (["<b>Rides"], keys(found))

    (topics := tmp_path / "topics.xml").write_text(TOPICS_XML)
    (ids := tmp_path / "concepts.csv").write_text(
        "image_id,image_path\n" + "".join(f"bo_i{n},{key}\n" for n, key in enumerate(week["other"]))
    )
    run = exported("imageclef", topic=topics, topic_id=2, method="tree", ids=ids)
    assert [(line[:6], line[7:]) for line in run.splitlines()] == [
        ("2,bo_i", ",1.000000"),
        ("2,bo_i", ",0.500000"),
    ]
    assert {r["topic"] for r in stillery.summarize(store, topic=topics, method="tree")} == {
        "001",
        "002",
    }
    minutes = csv.DictReader(exported("time-use", owner="ann", day="2015-04-01").splitlines())
    assert {row["wear_minutes"] for row in minutes} == {"16.5"}


def test_time_use_is_shared_out_at_midnight(archive, store, run):
    archive.clip(MORNING.replace(hour=23, minute=50), 30)
    run()
    rows = sorted(
        (row["day"], row["minutes"], row["wear_minutes"]) for row in table(store, "time_use")
    )
    assert rows == [("2015-04-01", 10, 10), ("2015-04-02", 5, 5)]
    assert "10 min" in (store / "site/time.html").read_text()


def test_standing_topics_appear_on_the_site(week, store, run):
    topic = topic_file(store, "title = 'Rides'\nactivities = ['cycling']")
    run(topics=[topic])
    page = html.parse(store / "site/topics.html")
    assert set(page.xpath("//main//a/@href")) == {"days/2015-04-01.html", "days/2015-04-02.html"}
    run(topics=[topic], topic_days=1)
    assert "Nothing matches" in (store / "site/topics.html").read_text()
    run(topics=[topic_file(store, "forbidden_locations = 'Wrok'")])
    page = html.parse(store / "site/topics.html")
    assert "Did you mean Work" in page.xpath("//h2/text()")[0]
    assert not page.xpath("//img")
    run(topics=[topic_file(store, "title = 'Anything'\ntolerance = 999")])
    assert html.parse(store / "site/topics.html").xpath("//img")


@pytest.mark.parametrize(
    "truth",
    [
        "1,a,1\n1,b,1\n1,c,2\n1,d,3\n1,e,3\n1,f,3\n1,g,4\n2,z,1",
        "My labels\n\nImage_ID;topic_id;topic_cluster_id\r\n"
        + "".join(
            f"u1/{image}.JPG;001;{n}\r\n" for image, n in zip("abcdefg", "1123334", strict=True)
        )
        + "z;002;1",
    ],
)
def test_evaluate_a_run(tmp_path, truth):
    (tmp_path / "truth.csv").write_text(truth)
    (tmp_path / "run.csv").write_text("".join(f"1, {image}, 0.5\n" for image in "abcdefwxya"))
    plot = tmp_path / "plot.svg"
    scores = stillery.evaluate(tmp_path / "run.csv", tmp_path / "truth.csv", plot=plot)
    first = scores["topics"]["1"]
    assert (first["P@10"], first["CR@10"], first["F1@10"]) == pytest.approx((0.6, 0.75, 2 / 3))
    assert scores["mean"]["F1@10"] == pytest.approx(1 / 3)
    assert len(etree.parse(plot).findall("{*}polyline")) == 5


def test_tune_learns_to_trust_a_log_and_reports_held_out_days(archive, store, run, tmp_path):
    truth, log = [], ["start,end,place"]
    for number in range(6):
        start = MORNING + number * DAY
        for hour, place in enumerate(("Lab", "Home", "Shop")):
            begin = start + timedelta(hours=hour, minutes=2 * number)
            clip = archive.clip(begin, 4, RED)
            log.append(f"{begin},{begin + timedelta(minutes=5)},{place}")
            truth += [f"7,{key},{number}" for key in clip if place == "Lab"]
    archive.write("log.csv", "\n".join(log))
    run()
    (tmp_path / "truth.csv").write_text("\n".join(truth))
    topic = topic_file(
        store, "things = 'x'\nlocations = 'Lab'\ntolerance = 999\nweights.location = -8"
    )
    report = stillery.tune(
        store, topic=topic, topic_id="7", truth=tmp_path / "truth.csv", out=tmp_path / "t.toml", n=2
    )
    assert read_topics(report["file"])[0].id == "7"
    assert report["held_out_days"] == ["2015-04-02", "2015-04-05"]
    assert not set(report["held_out_days"]) & set(report["training_days"])
    assert report["held_out"]["after"] > report["held_out"]["before"]
    assert {r["place"] for r in stillery.summarize(store, topic=report["file"], n=2)} == {"Lab"}


def test_the_commands(week, store, tmp_path):
    found = json.loads(cli("search", store, "--like", week["other"][0], "-n", 2, "--json").stdout)
    assert set(keys(found)) == set(week["other"][1:])
    topic = topic_file(store, "activities = 'cycling'")
    assert "activity +2.00" in cli("summarize", store, "--topic", topic, "--explain").stdout
    assert cli("summarize", store, "--day", "2020-01-01").stdout == "Nothing matches.\n"
    wrong = cli("summarize", store, "--place", "Wrok")
    assert (wrong.returncode, "Did you mean Work" in wrong.stderr) == (2, True)
    assert "run.csv" in cli("export", store, "--format", "imageclef", "--out", tmp_path).stdout
    (tmp_path / "truth.csv").write_text(f"1,{week['ride'][0][0]},1")
    assert (
        "CR@50" in cli("evaluate", tmp_path / "run.csv", "--truth", tmp_path / "truth.csv").stdout
    )


@given(
    st.lists(st.tuples(st.floats(-9, 9), st.booleans()), min_size=1), st.sampled_from([1, 3, 11])
)
def test_smoothing_stays_within_each_run(frames, window):
    scores, breaks = map(np.array, zip(*frames, strict=True))
    runs = breaks.cumsum()
    smoothed = relevance.smooth(scores, runs, window)
    for run in set(runs):
        alone = relevance.smooth(scores[runs == run], runs[runs == run], window)
        assert smoothed[runs == run] == pytest.approx(alone)


def test_the_window_is_triangular():
    smoothed = relevance.smooth(9 * np.eye(9)[4], np.zeros(9, int), 5)
    assert smoothed.tolist() == [0, 0, 1, 2, 3, 2, 1, 0, 0]


def test_occasions_go_by_their_mean_and_show_their_better_picture():
    # One lucky frame; a steady occasion whose best match is a ceiling; a doubtful one.
    occasions, leads = np.array([0, 0, 0, 1, 1, 2, 2]), np.array([6, 1, 1, 4.3, 4, 0.5, 0.4])
    interest = np.array([1, 1, 1, 0.1, 1, 1, 1])
    frames = pl.DataFrame({"interest": interest, "quality": 0.8, "looks": 0.8, "brightness": 0.5})
    assert summaries.by_occasions(occasions, leads, frames).tolist() == [4, 0, 5, 3]
    assert len(summaries.by_occasions(occasions, leads, frames, keeps_weak=True)) == 7


def test_a_dark_occasion_stays_and_blurred_frames_go():
    occasions = np.array([0, 0, 1, 1, 2])
    quality, brightness = (
        np.array([0.8, 0.2, 0.06, 0.01, 0.06]),
        np.array([0.5, 0.5, 0.07, 0.07, 0.5]),
    )
    assert summaries.usable(occasions, quality, brightness).tolist() == [0, 2]


def test_images_that_share_a_file_name_are_kept_apart(week, store, tmp_path):
    topic = topic_file(store, "activities = 'cycling'")
    found = keys(stillery.summarize(store, topic=topic, n=2))
    every = [frame["key"] for frame in table(store, "frames")]
    (ids := tmp_path / "ids.csv").write_text("".join(f"id{every.index(k)},{k}\n" for k in every))

    def images(**options):
        stillery.export(store, topic=topic, n=2, format="imageclef", out=tmp_path, **options)
        return [line.split(",")[1] for line in (tmp_path / "run.csv").read_text().splitlines()]

    assert images(ids=ids) == [f"id{every.index(key)}" for key in found]
    assert images(topic_id=1) == found
    (truth := tmp_path / "truth.csv").write_text(f"1,{found[0]},1\n1,ann/2016/{found[1][9:]},2")
    assert stillery.evaluate(tmp_path / "run.csv", truth)["mean"]["CR@5"] == 0.5


@pytest.mark.parametrize(
    ("run", "truth", "precision"),
    [
        ("1,a,1\n1,b,1", "query,filename,group\n1,a,1", 0.2),
        ("1 Q0 a 1 0.9 x\n1 Q0 b 2 0.8 x", "1 0 a 1\n1 0 b -1", 0.2),
        ("1,a\n1,b", "1 a L1\n1 b L0", 0.2),
        ("", "1,a,1", 0),
    ],
)
def test_other_spellings_of_runs_and_truth(tmp_path, run, truth, precision):
    (tmp_path / "run").write_text(run)
    (tmp_path / "truth").write_text(truth)
    assert stillery.evaluate(tmp_path / "run", tmp_path / "truth")["mean"]["P@5"] == precision


def test_a_topics_description_loses_only_its_opening(tmp_path):
    text = TOPICS_XML.replace("when I was painting", "u1 was drinking a cup of tea")
    (tmp_path / "topics.xml").write_text(text)
    assert read_topics(tmp_path / "topics.xml")[0].text == ["Red things", "drinking a cup of tea"]


def test_a_leading_article_changes_nothing(archive, store, run):
    archive.clip(MORNING, 3)
    run()
    plain, *others = (stillery.search(store, text) for text in ("cafe", "a cafe", "The  cafe"))
    assert plain and others == [plain, plain]
