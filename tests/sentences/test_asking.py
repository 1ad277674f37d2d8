"""Sentences, filters alone and occasions, through the commands."""

import json
from datetime import datetime, timedelta

import pytest

import stillery
from archives import BLUE, GREEN, HOME, MORNING, RED, Archive, cli, table
from stillery.commands import query
from stillery.recognition import models

LATE = datetime(2015, 4, 3, 23, 55)


@pytest.fixture(scope="module")
def week(tmp_path_factory, model, scheduler):
    """Ann and Bo are out on Wednesday. Ann is up late on Friday, and Cy takes few photos."""
    folder = tmp_path_factory.mktemp("sentences")
    archive = Archive(folder / "archive")
    keys = {
        "morning": archive.clip(MORNING, 12, RED, "ann/"),
        "bo": archive.clip(MORNING + timedelta(minutes=1), 4, GREEN, "bo/"),
        "thursday night": archive.clip(LATE.replace(hour=0), 2, BLUE, "ann/"),
        "friday night": archive.clip(LATE, 20, BLUE, "ann/"),
        "cy": [
            archive.photo(
                f"cy/{n}.jpg",
                taken=datetime(2023, 7, 9, 10) + n * timedelta(minutes=25),
                position=HOME,
            )
            for n in range(3)
        ],
        "rome": [archive.photo("cy/Rome 2019/scan.jpg", GREEN)],
    }
    stillery.run(archive.root, folder / "store", model=model, scheduler=scheduler, folders="people")
    return folder / "store", keys


def found(store, *text, **options):
    return sorted(one["key"] for one in stillery.search(store, *text, n=100, **options))


def test_filters_alone_need_no_model(week, monkeypatch):
    store, keys = week
    for module in (query, models):
        monkeypatch.setattr(module, "text_encoder", None)
    assert found(store, "July 2023") == found(store, dates="07") == keys["cy"]
    assert found(store, "Friday night") == keys["friday night"]
    assert found(store, "bo's photos on Wednesday morning") == keys["bo"]
    assert found(store, "photos from Dublin") == keys["cy"]
    assert found(store, "photos from Rome") == keys["rome"]
    assert found(store, "June 2023") == []
    with pytest.raises(stillery.UsageError, match="or a filter"):
        stillery.search(store)
    with pytest.raises(stillery.UsageError, match="something to follow"):
        stillery.search(store, "July 2023", then="a cake")


def test_a_sentence_filters_unless_it_is_literal(week):
    store, keys = week
    assert found(store, "red on Wednesday", owner="ann") == keys["morning"]
    everything = sorted(key for some in keys.values() for key in some)
    assert found(store, "red on Wednesday", literal=True) == everything
    assert found(store, 'red "on Wednesday"') == everything
    assert (
        stillery.summarize(store, "July 2023") == stillery.summarize(store, dates="2023-07") != []
    )
    assert stillery.understand(store, "red in Paris")["notes"] == [
        "The store knows of no frames taken in Paris."
    ]


def test_occasions_agree_with_time_use(week):
    store, keys = week
    occasions = stillery.occasions(store)
    assert [(one["owner"], one["frame_count"], one["minutes"]) for one in occasions] == [
        *(("ann", 12, 6), ("bo", 4, 2), ("ann", 2, 1), ("ann", 20, 10)),
        *(("cy", 3, 51), ("cy", 1, 0)),
    ]
    night = occasions[3]
    assert (night["start"], night["end"]) == ("2015-04-03T23:55:00", "2015-04-04T00:04:30")
    assert night["key"] in keys["friday night"]
    assert sum(row["minutes"] for row in table(store, "time_use")) == 70
    assert stillery.occasions(store, "in 1999") == []


def test_the_command_says_what_it_understood(week):
    done = cli("occasions", week[0], "Wednesday morning")
    assert done.stdout.splitlines()[-1] == "Total: 2 occasions on 1 day, 8 min."
    assert "'Wednesday' as Wednesday; 'morning' as 05:00-12:00" in done.stderr
    assert len(json.loads(cli("search", week[0], "--dates", "2023", "--json").stdout)) == 3
