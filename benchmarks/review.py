"""What the review app's questions cost at 720,000 frames, and its first screen from S3.

The stores are those of search.py, with frames that gather around the built-in descriptions so
that texts have matches. S3 is moto on loopback, and thumbnails are noise of a real one's size.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import stillery
from search import FRAMES_PER_DAY, QUERIES, WIDTH, build, key_of
from stillery.commands.query import querying
from stillery.config.filters import Filters
from stillery.config.settings import Settings
from stillery.engine.store import Store
from stillery.frames.tables import PICTURES
from stillery.models.recipe import resolve
from stillery.recognition.models import text_encoder
from stillery.recognition.vocabulary import Vocabulary
from stillery.search.explore import explore, frame_details
from stillery.search.library import Library
from stillery.search.thumbnails import thumbnails
from stillery.storage.location import Location
from stillery.summaries.corrected import corrected_summary, decide, undo

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import services

TEXT, THEN, SCREEN, THUMBNAIL_BYTES = "a kitchen", "a street", 60, 19_000
NARROW = {
    "since": "2025-02-01",
    "hours": "08-18",
    "weekday": "weekdays",
    "owner": ["u0", "u1"],
    "place": ["Country 0", "Country 1", "Country 2"],
    "event_type": ["none", "hiking"],
}


def described_places(recipe):
    prompts = Vocabulary.of([], [], Settings().event_types).label_prompts
    places = text_encoder(recipe).embed(prompts)
    places = places - places.mean(axis=0)
    return places * WIDTH**0.5 / np.linalg.norm(places, axis=1, keepdims=True)


def medians(work, prepare=lambda _: None):
    """Milliseconds of wall-clock and of CPU time, after a first call that is not counted."""
    times, result = [], work()
    for _ in range(QUERIES):
        prepare(result)
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return [1e3 * statistics.median(column) for column in zip(*times, strict=True)]


def time_questions(store):
    search = partial(stillery.search, store, TEXT, n=SCREEN)
    base = medians(search)

    def report(name, work, *prepare):
        wall, cpu = medians(work, *prepare)
        print(f"{name:28} {wall:5.0f} ms ({wall / base[0]:.2f}x), CPU {cpu:5.0f} ms", end=" ")
        print(f"({cpu / base[1]:.2f}x)", flush=True)

    def asked(work):
        """Like the API, each question first looks for a newer run."""
        with querying(store, SCREEN, None, {}, has_text=True) as ask:
            return work(ask)

    def explored(filters, **query):
        return asked(lambda ask: explore(ask.library, ask.models, Filters(**filters), **query))

    def drop(summary):
        frame_id = summary["frames"][0]["frame_id"]
        asked(lambda ask: decide(ask, topic, "drop", frame_id))

    report("API search", search)
    started = time.process_time()
    explored({})
    print(f"The first facets take {time.process_time() - started:.1f} s of CPU time.")
    for name, filters in (("", {}), (", six filters", NARROW)):
        report(f"browse{name}", partial(explored, filters))
        report(f"text{name}", partial(explored, filters, text=TEXT))
        report(f"example{name}", partial(explored, filters, like=key_of(1234)))
        report(f"this, then that{name}", partial(explored, filters, text=TEXT, then=THEN))
    report("a frame's details", partial(asked, lambda ask: frame_details(ask.library, key_of(9))))
    (topic,) = asked(lambda ask: ask.topics(TEXT, None, None))
    refill = partial(asked, lambda ask: corrected_summary(ask, topic, 10))
    report("refill after a drop", refill, drop)
    while asked(lambda ask: undo(ask, topic)):
        pass


def count_requests(scratch, recipe, days):
    build(local := scratch / "month", days, recipe, thumbnail_bytes=THUMBNAIL_BYTES)
    (port,) = services.free_ports(1)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(services.s3_environment(port))
    choose = partial(np.random.default_rng(0).choice, size=SCREEN, replace=False)
    with services.moto(scratch, port):
        s3 = Location.parse("s3://benchmark").fs
        s3.mkdir("benchmark")
        for name in Location.parse(local).names():
            s3.put_file(str(local / name), f"benchmark/store/{name}")
        library = Library(Store.open("s3://benchmark/store").published())
        # Once per run, and not per screen: the table's log.
        library.tables.files(PICTURES)
        screens = {
            "browsing": range(SCREEN),
            "browsing, the next screen": range(SCREEN, 2 * SCREEN),
            "scattered over a day": FRAMES_PER_DAY + choose(FRAMES_PER_DAY),
            f"scattered over {days} days": choose(days * FRAMES_PER_DAY),
            "another such screen": choose(days * FRAMES_PER_DAY),
        }
        for name, rows in screens.items():
            with services.s3_requests() as sizes:
                thumbnails(library, [key_of(int(row)) for row in rows])
            print(f"{name:28} {len(sizes):3} requests, {sum(sizes) / 1e6:5.1f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=360, help="0 leaves out the timings")
    parser.add_argument("--s3-days", type=int, default=30, help="0 leaves out S3")
    parser.add_argument("--store", type=Path, help="keep the large store here, and reuse it")
    options, recipe = parser.parse_args(), resolve(Settings().model, None, None)
    with tempfile.TemporaryDirectory() as scratch:
        if options.days:
            if not Store.is_at(store := options.store or Path(scratch, "store")):
                build(store, options.days, recipe, places=described_places(recipe))
            time_questions(store)
        if options.s3_days:
            count_requests(Path(scratch), recipe, options.s3_days)


if __name__ == "__main__":
    main()
