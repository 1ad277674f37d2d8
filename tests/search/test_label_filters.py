"""Classifiers' labels as filters, and as marks on the site."""

import numpy as np
import pytest

import stillery
from archives import BLUE, MORNING, RED, cli, table
from stillery import UsageError
from stillery.classifiers.fusion import Fusion, likeliest
from videos import shot_frames, write_video


def test_labels_narrow_questions_and_mark_storyboards(archive, store, run, options, tmp_path):
    red = archive.clip(MORNING, 5, RED, "a/red/")
    blue = archive.clip(MORNING.replace(hour=12), 5, BLUE, "a/blue/")
    write_video(archive.root / "a/film.mp4", shot_frames(1, 30, BLUE) + shot_frames(2, 30, RED))
    run()
    (labels := tmp_path / "labels.csv").write_text("path,label\na/red,hot\na/blue,<i>cold")
    stillery.train(store, name="Heat", labels=labels, scheduler=options["scheduler"])
    with pytest.raises(UsageError, match="applied by the next"):
        stillery.search(store, "x", label="hot")
    run(flags="heat=hot")

    def keys(**filters):
        found = stillery.search(store, "x", n=20, **filters)
        return {one["key"] for one in found if one["position_s"] is None}

    assert keys(label="HOT") == keys(without="heat = <i>cold") == set(red)
    assert keys(without="hot") == set(blue)
    with pytest.raises(UsageError, match="Did you mean Heat=hot"):
        keys(label="heat=hott")
    hot = [
        row for row in table(store, "scores") if (row["key"], row["label"]) == ("a/film.mp4", "hot")
    ]
    assert [row["start_s"] for row in hot] == [1.2]
    (board,) = (page.read_text() for page in store.glob("site/videos/[0-9a-f]*.html"))
    assert board.count("<mark>") == 1 and "<mark>Heat: hot, 0:01</mark>" in board

    cold = {"warm": "a fire", "icy": "snow"}
    stillery.train(store, name="Heat", describe=cold, scheduler=options["scheduler"])
    assert "(descriptions alone)" in cli("status", store).stdout
    with pytest.raises(UsageError, match="applied by the next"):
        keys(without="warm")

    kind = stillery.events(store)[0]["event_type"]
    assert keys(event_type=kind.upper()) >= set(red[:1])


def test_silenced_parts_still_answer_alone_and_no_answer_is_no_label():
    fusion = Fusion(np.ones(3), np.array([[0, 0], [0, 0], [1, 1]]))
    nothing = [np.nan, np.nan]
    scores = np.array([[[0, 2], nothing], [[0, 1], nothing], [nothing, nothing]])
    assert likeliest(fusion.fused(scores), ["a", "b"]) == ["b", None]
