"""Whatever happens to an archive and its runs, the store ends as a fresh build would."""

import shutil
from datetime import timedelta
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
from archives import BLUE, GREEN, MORNING, RED, Archive, encode, exif, picture, table
from stillery.api import STAGES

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
