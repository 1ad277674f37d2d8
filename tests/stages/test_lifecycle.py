"""Whatever happens to an archive and its runs, the store ends as a fresh build would."""

import json
import logging
import shutil
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatch
from itertools import count

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

import stillery
from archives import (
    BLUE,
    GREEN,
    HOME,
    MORNING,
    RED,
    Archive,
    by_key,
    encode,
    exif,
    picture,
    raw_file,
    table,
)
from stillery.api import STAGES
from videos import joined_shots, write_sound, write_video

OWNERS = st.sampled_from(["ann", "bo"])
# Minutes that make bursts, pauses, an evening past midnight, and further days.
MINUTES = st.sampled_from([0, 1, 2, 20, 60, 61, 955, 965, 1440, 1441, 4320])
COLOURS = st.sampled_from([RED, GREEN, BLUE])
ONE = st.integers(0, 99)
# None stands for a reset.
SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "timezone": st.sampled_from([None, "Asia/Tokyo", "America/Lima"]),
        "event_gap_minutes": st.sampled_from([None, 10, 90]),
        "owner": st.sampled_from([None, "kim"]),
        "exclude": st.sampled_from([None, "*1.jpg", "*3.jpg"]),
    },
)


def outcome(store):
    return {
        "assets": [row | {"token": None, "modified": None} for row in table(store, "assets")],
        "frames": [
            row | {"embedding": None, "embedding_f16": None} for row in table(store, "frames")
        ],
        "events": sorted(event["frame_ids"] for event in table(store, "events")),
        "pictures": sorted((row["day"], row["picture_id"]) for row in table(store, "pictures")),
    }


class Nights(RuleBasedStateMachine):
    def __init__(self, folder, options):
        super().__init__()
        self.archive, self.store = Archive(folder / "archive"), folder / "store"
        self.options = options | {"confirm_removals": True}
        self.numbers, self.files, self.published, self.forgotten = count(), {}, {}, set()
        self.kept = {}

    def put(self, key, data):
        self.files[self.archive.write(key, data)] = data

    def key(self, which):
        return sorted(self.files)[which % len(self.files)]

    def new_key(self, owner):
        return f"{owner}/photo{next(self.numbers)}.jpg"

    def photo(self, minutes, colour):
        number = next(self.numbers)
        taken = MORNING + timedelta(minutes=minutes, seconds=number)
        return encode(picture(number, colour), exif=exif(taken))

    @initialize(
        photos=st.lists(st.tuples(OWNERS, MINUTES, COLOURS), min_size=6, max_size=9),
        mentioned=SETTINGS,
    )
    def start(self, photos, mentioned):
        for photo in photos:
            self.add(*photo)
        self.run(mentioned)

    @rule(owner=OWNERS, minutes=MINUTES, colour=COLOURS)
    def add(self, owner, minutes, colour):
        self.put(self.new_key(owner), self.photo(minutes, colour))

    @rule(which=ONE, minutes=MINUTES, colour=COLOURS)
    def change(self, which, minutes, colour):
        self.put(self.key(which), self.photo(minutes, colour))

    @rule(which=ONE, owner=OWNERS, is_copy=st.booleans())
    def move(self, which, owner, is_copy):
        key = self.key(which)
        self.put(self.new_key(owner), self.files[key])
        if not is_copy:
            self.archive.remove(key)
            del self.files[key]

    @precondition(lambda self: len(self.files) > 3)
    @rule(which=ONE)
    def delete(self, which):
        self.archive.remove(key := self.key(which))
        del self.files[key]

    @precondition(lambda self: len(self.published) > 3)
    @rule(which=ONE)
    def forget(self, which):
        key = sorted(self.published)[which % len(self.published)]
        stillery.forget(self.store, key=key, yes=True, scheduler=self.options["scheduler"])
        self.forgotten |= {key, self.published[key]}
        self.published = self.allowed(self.published)
        self.readers_see_the_last_run()

    @rule(stages=st.integers(1, 4), mentioned=SETTINGS)
    def crash(self, stages, mentioned):
        """The run stops for good after some stages, and its lease lapses. So do its settings."""
        run_id = f"crash-{next(self.numbers)}"
        for stage in STAGES[:stages]:
            stillery.run_stage(
                stage, run_id, self.archive.root, self.store, **self.given(mentioned)
            )
        shutil.rmtree(self.store / "lease")
        self.readers_see_the_last_run()

    @rule(mentioned=SETTINGS)
    def run(self, mentioned):
        stillery.run(self.archive.root, self.store, **self.given(mentioned))
        self.kept |= mentioned
        excluded = self.kept.get("exclude") or ""
        files = {key: data for key, data in self.files.items() if not fnmatch(key, excluded)}
        self.published = self.allowed(files)
        self.readers_see_the_last_run()

    def given(self, mentioned):
        reset = [name for name, value in mentioned.items() if value is None]
        return self.options | mentioned | {"reset": reset}

    def allowed(self, files):
        return {key: data for key, data in files.items() if not {key, data} & self.forgotten}

    def readers_see_the_last_run(self):
        assert stillery.status(self.store)["counts"]["assets"] == len(self.published)

    def teardown(self):
        if not self.files:
            return
        self.run({})
        fresh = Archive(self.store.with_name("fresh"))
        for key, data in self.published.items():
            fresh.write(key, data)
        expected = self.store.with_name("expected")
        stillery.run(fresh.root, expected, **self.given(self.kept))
        assert outcome(self.store) == outcome(expected)
        assert stillery.verify(self.store)["problems"] == []


def test_any_history_agrees_with_a_fresh_build(tmp_path_factory, options):
    few = settings(max_examples=4, stateful_step_count=14, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(lambda: Nights(tmp_path_factory.mktemp("n"), options), settings=few)


# Around the ends of two months, far from all else, and in the hour that Dublin has twice.
TIMES = st.builds(
    lambda start, minutes: start + timedelta(minutes=minutes),
    st.sampled_from(
        [
            datetime(2015, *day)
            for day in ((1, 31, 23, 59, 55), (4, 30, 20), (7, 9, 12), (10, 25, 1))
        ]
    ),
    st.sampled_from([0, 0, 0, 5, 50, 300, 700, 1500, -1500, 9000]),
)
FOLDERS = st.sampled_from(["ann", "ann", "ann/trip", "bo"])
# Partners and sidecars go by names, and six digits may be a count or a time of day.
NAMES = st.sampled_from(["IMG_1", "IMG_1", "IMG_2", "000001", "000002", "000300"])
STEMS = st.builds("{}/{}".format, FOLDERS, NAMES)
ZONES = st.sampled_from([None, None, "+09:00", "-05:00"])
CHANGES = st.one_of(
    st.tuples(st.sampled_from(["photo", "raw", "clip", "sound", "sidecar"]), STEMS, TIMES, ZONES),
    st.tuples(st.sampled_from(["named_photo", "log"]), FOLDERS, TIMES, ZONES),
    st.tuples(st.sampled_from(["copy", "tag"]), STEMS, TIMES, ONE),
    st.tuples(st.just("delete"), ONE),
)
KEPT = st.fixed_dictionaries(
    {},
    optional={
        "timezone": st.just("Europe/Dublin"),
        "clock_offsets": st.just({"bo/*": 9000 * 60}),
    },
)


class Months(RuleBasedStateMachine):
    """A year's archive with steady settings, so that most nights have a narrow scope."""

    def __init__(self, folder, options):
        super().__init__()
        self.archive, self.store = Archive(folder / "archive"), folder / "store"
        self.options = options | {"confirm_removals": True}
        self.numbers, self.keys, self.seeds = count(), set(), {}

    def put(self, key, data):
        self.keys.add(self.archive.write(key, data))

    def one(self, which):
        return sorted(self.keys)[which % len(self.keys)]

    def photo(self, stem, time, zone, seed=None):
        self.seeds[stem] = next(self.numbers) if seed is None else seed
        tags = exif(None if stem.endswith("00") else time, zone)
        self.put(f"{stem}.jpg", encode(picture(self.seeds[stem]), exif=tags))

    def tag(self, stem, time, which):
        """The same pixels with another time."""
        seeds = sorted(self.seeds.values()) or [None]
        self.photo(stem, time, None, seeds[which % len(seeds)])

    def named_photo(self, folder, time, zone):
        """Its name gives the instant alone, or it has a time of day or a count."""
        number = next(self.numbers)
        name = f"{time:%Y-%m-%d}/{number % 7:06}" if zone else f"PXL_{time:%Y%m%d_%H%M%S}000"
        self.put(f"{folder}/{name}.jpg", encode(picture(number)))

    def raw(self, stem, time, zone):
        self.put(f"{stem}.dng", raw_file(picture(next(self.numbers)), exif(time, zone)))

    def clip(self, stem, time, zone):
        """Of a Live Photo, if there is a still. With a zone, it is too long for that."""
        frames = joined_shots([10, 10] if zone else [10], next(self.numbers))
        tags = {"creation_time": f"{time:%Y-%m-%dT%H:%M:%S}Z"}
        path = write_video(self.scratch(".mp4"), frames, rate=1 if zone else 25, metadata=tags)
        self.put(f"{stem}.mp4", path.read_bytes())

    def sound(self, stem, time, zone):
        tags = {"creation_time": f"{time:%Y-%m-%dT%H:%M:%S}Z"}
        self.put(f"{stem}.m4a", write_sound(self.scratch(".m4a"), 1, metadata=tags).read_bytes())

    def scratch(self, suffix):
        return self.store.with_name(f"scratch{suffix}")

    def sidecar(self, stem, time, zone):
        said = {"photoTakenTime": {"timestamp": time.replace(tzinfo=UTC).timestamp()}}
        said |= {"geoData": {"latitude": HOME[0], "longitude": HOME[1]}} if zone else {}
        self.put(f"{stem}.jpg.json", json.dumps(said))

    def log(self, folder, time, zone):
        """One more row."""
        path, end = self.archive.root / folder / "log.csv", time + timedelta(days=8 if zone else 1)
        rows = path.read_text() if path.exists() else "start,end,place\n"
        start, end = (f"{one:%Y-%m-%dT%H:%M:%S}{zone or ''}" for one in (time, end))
        self.put(f"{folder}/log.csv", f"{rows}{start},{end},Place {next(self.numbers)}\n")

    def copy(self, stem, time, which):
        if self.keys:
            path = self.archive.root / self.one(which)
            self.put(stem + "".join(path.suffixes), path.read_bytes())

    def delete(self, which):
        if self.keys:
            self.archive.remove(key := self.one(which))
            self.keys.remove(key)

    @initialize(changes=st.lists(CHANGES, min_size=8, max_size=12), kept=KEPT)
    def start(self, changes, kept):
        self.options |= kept
        for week in range(48):
            taken = datetime(2015, 1, 2, 9) + timedelta(weeks=week)
            self.archive.photo(f"{('ann', 'bo')[week % 2]}/week{week}.jpg", taken=taken)
        self.night(changes, 0)

    @rule(changes=st.lists(CHANGES, min_size=1, max_size=3), crash=st.sampled_from([0, 0, 0, 3]))
    def night(self, changes, crash):
        for name, *arguments in changes:
            getattr(self, name)(*arguments)
        for stage in STAGES[:crash]:
            run_id = f"crash-{len(self.keys)}"
            stillery.run_stage(stage, run_id, self.archive.root, self.store, **self.options)
        if crash:
            shutil.rmtree(self.store / "lease")
        else:
            self.report = stillery.run(self.archive.root, self.store, **self.options)

    def teardown(self):
        if not self.store.exists():
            return
        self.night([], 0)
        expected = self.store.with_name("expected")
        report = stillery.run(self.archive.root, expected, **self.options)
        assert outcome(self.store) == outcome(expected)
        for name in ("timeline", "context", "keyframes", "shots", "cameras"):
            ours, theirs = (sorted(table(one, name), key=str) for one in (self.store, expected))
            assert ours == theirs
        for counts in (self.report, report):
            counts["usable"] = counts["extracted"] + counts["unchanged"]
        assert all(self.report[name] == report[name] for name in ("frames", "usable", "failed"))
        assert stillery.verify(self.store)["problems"] == []


def test_nights_with_a_narrow_scope_agree_with_a_fresh_build(tmp_path_factory, options, caplog):
    caplog.set_level(logging.INFO, "stillery")
    few = settings(max_examples=2, stateful_step_count=3, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(lambda: Months(tmp_path_factory.mktemp("m"), options), settings=few)
    narrow = caplog.text.count("merge: the changes reach")
    assert narrow >= caplog.text.count("merge: started") / 3


def test_a_log_whose_rows_change_places_is_joined_again(archive, store, run):
    (key,) = archive.clip(MORNING, 1)
    archive.clip(MORNING + timedelta(days=30), 3)
    for places in ("AB", "BA"):
        rows = "".join(f"2015-04-01 08:00,2015-04-01 09:00,{place}\n" for place in places)
        archive.write("diary.csv", f"start,end,place\n{rows}")
        run()
        assert by_key(store)[key]["place"] == places[-1]
