"""A store keeps its settings, and `exclude` is a standing rule."""

import json
import shutil
from datetime import timedelta

import pytest

import stillery
from archives import BLUE, GREEN, MORNING, by_key, cli, comparable, counts, files_in, table
from stillery import StilleryError, UsageError
from traces import marks_of, traces

DAY = timedelta(days=1)
DIARY = "start,end,place\n2015-04-01 08:00,2015-04-01 12:00,Office\n"


@pytest.fixture
def bare(archive, store, scheduler):
    """A run that mentions no setting that a store keeps, not even the model."""
    return lambda **given: stillery.run(archive.root, store, scheduler=scheduler, **given)


def test_a_run_that_mentions_nothing_changes_nothing(
    archive, store, run, bare, tmp_path, monkeypatch
):
    kept = archive.clip(MORNING, 2, owner="home/ann/")
    expired = archive.clip(MORNING + DAY, 1, BLUE, "home/ann/")
    archive.clip(MORNING, 2, GREEN, "Private/")
    (tmp_path / "diary.csv").write_text(DIARY)
    monkeypatch.chdir(tmp_path)
    settings = {"exclude": "Private", "owner_level": 2, "timezone": "Asia/Tokyo", "keyframes": 1}
    settings |= {"logs": "diary.csv", "log_owners": {"diary.csv": "ann"}, "keep_expired": True}
    report = run(**settings, clock_offsets={"ann/*": 3600})
    assert set(report["changed_settings"]) == {*settings, "clock_offsets", "model"}
    archive.remove(*expired)
    run(**settings)
    before = comparable(store)
    monkeypatch.chdir(store)

    assert bare()["changed_settings"] == []
    assert comparable(store) == before

    kept += archive.clip(MORNING + timedelta(minutes=5), 1, owner="home/ann/")
    assert bare(dry_run=True)["to_read"] == 1
    bare()
    frames = by_key(store)
    assert frames.keys() == {*kept, *expired}
    new = frames[kept[-1]]
    assert (new["owner"], new["place"], f"{new['utc_time']:%H:%M}") == ("ann", "Office", "23:05")
    assert stillery.events(store)[0]["start"] == "2015-04-01T09:00:00"


def test_settings_are_shown_changed_and_reset(archive, store, run, scheduler, model):
    (key,) = archive.clip(MORNING, 1)
    run(timezone="Asia/Tokyo", keep_days=30, include="2015", budget_minutes=9, retry_failed=True)
    shown = json.loads(cli("settings", store, "--json").stdout)
    assert (shown["timezone"], shown["keep_days"], shown["model"]) == ("Asia/Tokyo", 30, model)
    assert not shown.keys() & {"scheduler", "include", "budget_minutes", "retry_failed"}
    assert 'timezone = "Asia/Tokyo"' in cli("settings", store).stdout

    flags = ("--scheduler", scheduler, "--reset", "timezone", "--keyframes", 2)
    lines = cli("run", archive.root, "--store", store, *flags).stdout
    assert "Settings changed: timezone, keyframes." in lines
    assert by_key(store)[key]["utc_time"] is None
    assert stillery.settings(store) == shown | {"timezone": None, "keyframes": 2}
    assert stillery.clean(store)["oldest_run"] == 1
    assert run(keep_days=1e-9)["changed_settings"] == ["keep_days"]
    assert stillery.clean(store)["oldest_run"] == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reset": "timezon"}, "Did you mean timezone"),
        ({"reset": "scheduler"}, "keeps no setting"),
        ({"reset": "exclude", "exclude": "a"}, "both given and reset"),
    ],
)
def test_a_wrong_reset_is_refused(run, settings, message):
    with pytest.raises(UsageError, match=message):
        run(**settings)


def test_a_forgotten_owner_stays_out_by_the_stores_owner_level(archive, store, run, bare, options):
    kept = archive.clip(MORNING, 1, GREEN, "home/bo/")
    archive.clip(MORNING, 1, owner="home/annika/")
    run(owner_level=2, clock_offsets={"annika/*": 60})
    stillery.forget(store, owner="annika", yes=True, scheduler=options["scheduler"])
    archive.clip(MORNING + DAY, 1, owner="home/annika/")
    bare()
    assert (by_key(store).keys(), traces(store, ["annika"])) == (set(kept), [])


@pytest.mark.parametrize(
    ("setting", "value", "rule"),
    [
        ("log_owners", {"diary.csv": "annika"}, {"owner": "annika"}),
        ("exclude", ["annika/*.png", "Private"], {"owner": "annika"}),
        ("exclude", ["annika/2015/x.jpg"], {"key": "annika/2015"}),
    ],
)
def test_what_the_store_may_not_hold_has_to_be_given(
    archive, store, run, bare, scheduler, setting, value, rule
):
    archive.clip(MORNING, 1, GREEN, "bo/")
    archive.clip(MORNING, 1, owner="annika/")
    run(**{setting: value})
    stillery.forget(store, yes=True, scheduler=scheduler, **rule)
    for _ in range(2):
        before = files_in(store / "tables")
        with pytest.raises(UsageError, match=f"--reset {setting}"):
            bare()
        assert files_in(store / "tables") == before
        assert "not stored" in stillery.settings(store)[setting]
        bare(**{setting: value})
        assert traces(store, ["annika"]) == []
    assert bare(reset=setting)["changed_settings"] == [setting]
    assert bare()["frames"] == 1


def test_later_stages_and_a_second_try_have_the_first_plans_settings(archive, store, options, bare):
    kept = archive.clip(MORNING, 1)
    archive.clip(MORNING, 1, GREEN, "Private/")
    places = archive.root, store
    stillery.run_stage("plan", "one", *places, exclude="Private", timezone="UTC", **options)
    for stage in ("extract", "merge"):
        stillery.run_stage(stage, "one", *places, scheduler=options["scheduler"])
    assert [frame["zone_source"] for frame in table(store, "frames")] == ["setting"]
    shutil.rmtree(store / "lease")
    bare()
    assert by_key(store).keys() == set(kept)


def test_no_stage_runs_without_the_private_zones(archive, store, options):
    archive.clip(MORNING, 1)
    zones = {"mornings": {"hours": "07-09"}}
    stillery.run_stage("plan", "one", archive.root, store, private_zones=zones, **options)
    with pytest.raises(UsageError, match="private zones"):
        stillery.run_stage("extract", "one", archive.root, store, **options)


@pytest.mark.parametrize("keep_expired", [False, True])
def test_what_exclude_comes_to_match_leaves(archive, store, run, bare, keep_expired):
    kept = archive.clip(MORNING, 3)
    gone = [archive.photo(f"2015/Private/{n}.jpg", BLUE, taken=MORNING + DAY) for n in "ab"]
    archive.write("2015/Private/diary.csv", DIARY)
    run(keep_expired=keep_expired)
    marks = marks_of(store, gone)
    assert bare(exclude="private", dry_run=True)["removed"] == 2
    assert counts(bare(exclude="private", include="2015/04", keep_days=0)) == (0, 3, 2, 0)
    assert {key: row["place"] for key, row in by_key(store).items()} == dict.fromkeys(kept)
    assert traces(store, [*marks, "Office"]) == traces(store / "site", ["2015-04-02"]) == []
    assert counts(bare()) == (0, 3, 0, 0)
    assert counts(bare(reset="exclude")) == (2, 3, 0, 0)


def test_an_excluded_photo_takes_its_sidecar_along(archive, store, run):
    said = '{"geoData": {"latitude": 53.35, "longitude": -6.26}}'
    kept, _ = (archive.write(f"{archive.photo(key)}.json", said) for key in ("a.jpg", "b.jpg"))
    run()
    run(exclude="b.jpg")
    assert by_key(store, "companions").keys() == {kept}
    run(reset="exclude")
    assert by_key(store)["b.jpg"]["lat"] == 53.35


@pytest.mark.parametrize("keep_expired", [False, True])
def test_excluding_an_owner_needs_confirming(archive, store, run, keep_expired):
    kept = archive.clip(MORNING, 2, owner="ann/")
    archive.clip(MORNING, 2, GREEN, "bo/")
    run(keep_expired=keep_expired)
    with pytest.raises(StilleryError, match=r"`exclude` would take .* 2 of 2 of the owner 'bo'"):
        run(exclude="bo")
    assert (len(by_key(store)), stillery.settings(store)["exclude"]) == (4, [])
    run(exclude="bo", confirm_removals=True)
    assert by_key(store).keys() == set(kept)


def test_a_failed_run_has_still_said_what_to_keep_out(archive, store, run, bare):
    kept = archive.clip(MORNING, 1)
    run(exclude="*.gif")
    archive.clip(MORNING, 1, GREEN, "Private/")
    with pytest.raises(UsageError, match="No camera"):
        bare(exclude="Private", clock_offsets={"nobody/*": 60})
    assert bare()["changed_settings"] == ["exclude"]
    assert (by_key(store).keys(), stillery.settings(store)["exclude"]) == (
        set(kept),
        ["*.gif", "Private"],
    )


def test_renaming_a_folder_does_not_end_what_is_excluded_in_it(archive, store, run, bare):
    archive.clip(MORNING, 2, owner="kim/")
    archive.photo("kim/Secret/a.jpg")
    run(exclude="kim/secret")
    archive.move("kim", "home/Kim P")
    with pytest.raises(UsageError, match="moved to 'home/Kim P/secret'"):
        bare()
    assert counts(bare(exclude="home/Kim P/Secret")) == (2, 0, 2, 0)
