"""Check how time and memory grow with the archive.

growth    each stage of a first night, at 42,000 and at 420,000 frames
commands  the other API calls, on those two stores
night     one more day in a year's store against an empty one, one more picture, and nothing new
million   the largest process of a first night with a million frames
keys      the largest process when ten million keys are planned, new and known
photos    one more day, with its 1,920 photos really extracted; not run unless named

Runs are `stillery run` itself, on one wearer's lifelog. Stood in for:
- extraction and thumbnails (see lifelog.py), but for the one picture and the day of `photos`;
- the bucket of `keys` (see many_keys.py).

Embeddings and thumbnails have their real sizes, so all parts together need 45 GB of disk.
"""

import json
import os
import resource
import shutil
import sys
import tempfile
import time
from functools import cached_property, partial
from pathlib import Path

import stillery
from lifelog import FIRST_DAY, Lifelog, keys_of
from many_keys import KEYS_PER_DAY
from measure import timed, watched
from results import begin, finish, new_parser, save
from stand_in import WIDTH
from stillery.config.settings import Settings
from stillery.support.threads import ahead

MONTH, TEN_MONTHS, YEAR, MILLION = 22, 220, 365, 521
KEY_DAYS = 348
MOST_MB_FOR_A_PICTURE = 5
MOST_GROWTH, MOST_FOR_A_DAY, MOST_LISTINGS, MOST_MIB = 12, 1.5, 2, 4e9 / 2**20
# Below this, a call's time says more of the machine's mood than of its growth, so a
# smaller time counts as this much.
LEAST_CALL_S = 0.25
REPEATS = 3


class Scale:
    """The parts share one growing archive, so they run in the order of their sizes."""

    def __init__(self, scratch, options, results):
        self._scratch, self._options, self._results = scratch, options, results
        self._stores = {}

    def growth(self):
        small, large = (self._first_night(days)[1]["stages"] for days in (MONTH, TEN_MONTHS))
        for stage in ("plan", "merge", "analyze", "export"):
            detail = f"{small[stage]:.1f} s, then {large[stage]:.1f} s"
            self._judge(
                f"{stage}, 10x the frames", large[stage] / small[stage], MOST_GROWTH, detail
            )

    def commands(self):
        stores = [self._first_night(days)[0] for days in (MONTH, TEN_MONTHS)]
        for name, call in _calls(self._scratch).items():
            # The first call pays for imports. Taking turns keeps frames from staying in memory.
            _, large, small = (_seconds(partial(call, stores[size])) for size in (0, 1, 0))
            ratio, detail = large / max(small, LEAST_CALL_S), f"{small:.2f} s, then {large:.2f} s"
            self._judge(f"{name}, 10x the frames", ratio, MOST_GROWTH, detail)

    def night(self):
        lifelog, store = self._lifelog, self._first_night(TEN_MONTHS)[0]
        self._night(lifelog, store, lifelog.grow(YEAR), "the rest of a year")
        listing = min(_seconds(partial(_list_bare, lifelog.source)) for _ in range(REPEATS))
        alone = self._one_more_day("without extraction", store, listing, has_photos=False)
        self._one_more_picture(store)
        idle, start_up = (
            min(self._night(*pair, [], "nothing new")["seconds"] for _ in range(REPEATS))
            for pair in ((lifelog, store), alone)
        )
        detail = f"{idle:.1f} s, of which start-up {start_up:.1f} s; a listing {listing:.1f} s"
        self._judge("nothing new, in listings", (idle - start_up) / listing, MOST_LISTINGS, detail)

    def million(self):
        night = self._first_night(MILLION)[1]
        self._judge("a million frames, MiB", night["mib"], MOST_MIB, f"{night['seconds']:.0f} s")

    def keys(self):
        script, model = Path(__file__).with_name("many_keys.py"), Settings().model

        def call(action, store, days):
            return timed([sys.executable, script, action, store, days, model, self._options.seed])

        def plan(due_days):
            store = self._scratch / f"keys-{due_days}"
            if due_days < KEY_DAYS:
                call("remember", store, KEY_DAYS - due_days)
            seconds, output, peak = call("plan", store, KEY_DAYS)
            assert json.loads(output)["to_read"] == due_days * KEYS_PER_DAY
            shutil.rmtree(store)
            return seconds, peak

        # Only memory is judged, so the two can share the machine.
        for kind, (seconds, peak) in zip(("new", "known"), ahead(plan, (KEY_DAYS, 1)), strict=True):
            self._judge(f"ten million {kind} keys, MiB", peak, MOST_MIB, f"{seconds:.0f} s")

    def photos(self):
        self._lifelog.grow(YEAR)
        self._night(
            self._lifelog, store := self._scratch / "store", self._lifelog.days, "first night"
        )
        self._one_more_day("with its photos", store, 0, has_photos=True)

    @cached_property
    def _lifelog(self):
        return Lifelog(self._scratch, Settings().model, WIDTH, self._options.seed)

    def _first_night(self, days):
        if days not in self._stores:
            self._lifelog.grow(days)
            store = self._scratch / f"store-{days}"
            night = self._night(self._lifelog, store, self._lifelog.days, "first night")
            self._stores[days] = store, night
        return self._stores[days]

    def _one_more_day(self, how, store, listing, has_photos):
        """Returns the archive and the store that have only that day."""
        folder, lifelog = self._scratch / how, self._lifelog
        alone = lifelog.continued_in(folder), folder / "store"
        seconds = []
        for archive, target in (alone, (lifelog, store)):
            day = archive.grow(len(archive.days) + 1, has_photos=has_photos)
            seconds.append(self._night(archive, target, [] if has_photos else day, how)["seconds"])
        detail = "{:.1f} s in an empty store, {:.1f} s in a year's".format(*seconds)
        ratio = (seconds[1] - listing) / seconds[0]
        self._judge(
            f"one more day, {how}", ratio, MOST_FOR_A_DAY, f"{detail}, less {listing:.1f} s"
        )
        return alone

    def _one_more_picture(self, store):
        """By the kernel's count of the bytes written, so that temporary files count too."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock
        self._lifelog.add_one()
        self._night(self._lifelog, store, [], "one more picture")
        blocks = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock - before
        self._judge(
            "one more picture, MB", blocks * 512 / 1e6, MOST_MB_FOR_A_PICTURE, "in a year's store"
        )

    def _night(self, lifelog, store, staged_days, name):
        lifelog.stage(store, staged_days)
        command = [sys.executable, "-m", "stillery", "run", lifelog.source, "--store", store]
        usage = watched([*command, "--model", lifelog.model, "--json"])
        frames, stages = (json.loads(usage.output)[field] for field in ("frames", "seconds"))
        assert frames == lifelog.frames
        cost = f"{usage.seconds:6.1f} s {usage.cpu_seconds:6.1f} CPU s {usage.peak_mib:5} MiB"
        print(f"  {frames:9,} frames, {name:18} {cost} {stages}", flush=True)
        night = {"night": name, "frames": frames, "seconds": usage.seconds, "stages": stages}
        night |= {"cpu_seconds": usage.cpu_seconds, "mib": usage.peak_mib}
        self._results["nights"].append(night)
        return night

    def _judge(self, target, figure, most, detail):
        is_met, line = figure <= most, f"{target}: {figure:,.4g} (at most {most:,.4g}); {detail}"
        print("met   " if is_met else "MISSED", line, flush=True)
        self._results["targets"].append(
            {"target": target, "figure": figure, "most": most, "met": is_met, "detail": detail}
        )
        self._results["missed"] += [] if is_met else [line]
        save(self._results, self._options)


def _calls(scratch):
    day, key = FIRST_DAY.date(), keys_of(0)[1]
    rows = (f"{key},{'ab'[n // 96 % 2]}\n" for n, key in enumerate(keys_of(0)[:384]))
    (labels := scratch / "labels.csv").write_text("path,label\n" + "".join(rows))

    def export(format):
        return lambda store: stillery.export(
            store, format=format, out=tempfile.mkdtemp(dir=scratch)
        )

    def classify(store):
        stillery.train(store, name="letter", labels=labels)
        stillery.classify(store, name="letter")
        # Later nights would apply it.
        shutil.rmtree(store / "classifiers")

    return {
        "status": stillery.status,
        "events": stillery.events,
        "events of a day": partial(stillery.events, day=day),
        "search": partial(stillery.search, text="a kitchen"),
        "summarize": partial(stillery.summarize, text="a kitchen"),
        "summarize a day": partial(stillery.summarize, day=day),
        **{f"export {one}": export(one) for one in ("csv", "sheet", "time-use", "v3c")},
        "train and classify": classify,
        "verify": stillery.verify,
        "forget's preview": partial(stillery.forget, key=key),
        "clean": stillery.clean,
    }


def _list_bare(folder):
    """Names, sizes and times, of which nothing is kept."""
    with os.scandir(folder) as entries:
        for entry in entries:
            _list_bare(entry.path) if entry.is_dir() else entry.stat()


def _seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def main():
    usual = ["growth", "commands", "night", "million", "keys"]
    parser = new_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=[*usual, "photos"], default=usual)
    options = parser.parse_args()
    results = begin(options) | {"targets": [], "nights": []}
    with tempfile.TemporaryDirectory() as scratch:
        scale = Scale(Path(scratch), options, results)
        for part in (*usual, "photos"):
            if part in options.parts:
                getattr(scale, part)()
    finish(results, options)


if __name__ == "__main__":
    main()
