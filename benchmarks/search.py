"""Search a million frames, warm beside faiss and cold beside a bare text encoder.

The store holds seeded unit vectors, clustered or varied from real ones, and is written
by the merge stage's own task.
"""

import argparse
import statistics
import sys
import tempfile
import time
import tomllib
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain
from pathlib import Path

import faiss
import numpy as np
import polars as pl
import pyarrow as pa

import stillery
from measure import timed
from stillery.commands.query import querying
from stillery.config.settings import Settings
from stillery.engine.store import Store
from stillery.engine.table import VECTOR, schema_of
from stillery.engine.writer import Writer
from stillery.events.tables import EVENTS, SCENES
from stillery.frames.rebuild import Day, rebuild_days
from stillery.frames.tables import FRAME_METADATA, FRAMES, PICTURES
from stillery.models.recipe import resolve
from stillery.recognition.prompts import embed_prompts
from stillery.recognition.vocabulary import Vocabulary
from stillery.storage.files import as_matrix, write_parquet
from stillery.storage.lease import Lease
from stillery.storage.location import Location

FRAMES_PER_DAY, FRAMES_PER_EVENT, WIDTH, PLACES, QUERIES = 2000, 100, 768, 300, 20
EVENT_TYPES = ("none", "none", "birthday", "concert", "hiking")
ENCODE_ONLY = """
import sys, torch, transformers
tower = transformers.SiglipTextModel.from_pretrained(sys.argv[1])
tokens = transformers.AutoTokenizer.from_pretrained(sys.argv[1])(
    "a kitchen", padding="max_length", max_length=64, return_tensors="pt")
with torch.inference_mode():
    tower(input_ids=tokens["input_ids"])
"""


def columns_of(schema, count, **given):
    return pa.table({name: given.get(name, pa.nulls(count)) for name in schema.names}).cast(schema)


def key_of(row):
    return f"{datetime(2025, 1, 1) + timedelta(row // FRAMES_PER_DAY):%Y-%m-%d}/{row:07}.jpg"


def day_of(number, visits):
    """The frames and events of a day, on which one of three owners visits these places."""
    keys = [key_of(number * FRAMES_PER_DAY + n) for n in range(FRAMES_PER_DAY)]
    start, owner = datetime(2025, 1, 1, 6) + timedelta(number), f"u{number % 3}"
    places = visits.repeat(FRAMES_PER_EVENT)
    frames = columns_of(
        schema_of(FRAME_METADATA),
        len(keys),
        **dict.fromkeys(("frame_id", "key", "picture_id", "content_id"), keys),
        local_time=[start + timedelta(seconds=30 * n) for n in range(len(keys))],
        time_known=["full"] * len(keys),
        owner=[owner] * len(keys),
        camera=[f"{owner}/camera {place % 2}" for place in places],
        place=[f"Place {place}" for place in places],
        town=[f"Town {place % 40}" for place in places],
        country=[f"Country {place % 5}" for place in places],
        activity=[f"activity {place % 7}" for place in places],
    )
    events = columns_of(
        EVENTS.schema,
        len(visits),
        event_id=keys[::FRAMES_PER_EVENT],
        frame_ids=np.reshape(keys, (len(visits), -1)).tolist(),
        scene_id=[f"s{place}" for place in visits],
        label=[f"Scene {place}" for place in visits],
        event_type=[EVENT_TYPES[place % len(EVENT_TYPES)] for place in visits],
        day=[f"{start:%Y-%m-%d}"] * len(visits),
        month=[f"{start:%Y-%m}"] * len(visits),
    )
    return frames, events


def clustered(rng, places):
    """Like real embeddings: a shared direction, recurring places, and noise."""
    shared = 1.5 * rng.standard_normal(WIDTH, np.float32)
    if places is None:
        places = rng.standard_normal((PLACES, WIDTH), np.float32)

    def vary(visits):
        vectors = shared + places[visits.repeat(FRAMES_PER_EVENT)]
        return vectors + 0.7 * rng.standard_normal(vectors.shape, np.float32)

    return len(places), vary


def varied(rng, real):
    """An event strays from a real frame, and its frames from that, as real frames differ."""
    values, axes = np.linalg.eigh(np.cov(real.T))
    spread = (axes * np.sqrt(values.clip(0))).T.astype(np.float32)
    strays = rng.standard_normal((20_000, WIDTH), np.float32) @ spread

    def vary(visits):
        events = real[visits] + 0.45 * rng.choice(strays, len(visits))
        own = rng.choice(strays, FRAMES_PER_DAY) + rng.choice(strays, FRAMES_PER_DAY)
        return events.repeat(FRAMES_PER_EVENT, 0) + 0.3 * own

    return len(real), vary


def build(folder, days, recipe, places=None, thumbnail_bytes=0, real=None):
    """Frames gather around `real` embeddings, or the directions in `places`, or random ones."""
    store = Store.open_or_create(Location.parse(folder))
    rng = np.random.default_rng(0)
    count, vary = clustered(rng, places) if real is None else varied(rng, real)
    files, events, words = [], [], Vocabulary.of([], [])
    embed_prompts(store.location, recipe, words.prompts)
    for number in range(days):
        vectors = vary(visits := rng.integers(count, size=FRAMES_PER_DAY // FRAMES_PER_EVENT))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        frames, own_events = day_of(number, visits)
        keys, date = frames["key"].to_pylist(), own_events["day"][0].as_py()
        shard = columns_of(
            PICTURES.file_schema,
            len(keys),
            picture_id=keys,
            embedding=pa.FixedSizeListArray.from_arrays(vectors.ravel(), WIDTH).cast(VECTOR),
            quality=np.linspace(0.3, 0.9, 7)[np.arange(len(keys)) % 7],
            brightness=np.full(len(keys), 0.5),
            thumbnail=[rng.bytes(thumbnail_bytes) if thumbnail_bytes else None for _ in keys],
        )
        write_parquet(store.location, "staging/day.parquet", shard)
        pictures = PICTURES.new_file(date, "0") if thumbnail_bytes else None
        sources = pl.DataFrame({"picture_id": keys}).with_columns(
            source=pl.lit("staging/day.parquet"), is_staged=True, is_loose=bool(pictures)
        )
        day = Day(date, frames, sources.to_arrow(), FRAMES.new_file(date, "0"), pictures)
        files += rebuild_days(store.location, [day], recipe, words)
        events.append(own_events)
    scenes = columns_of(
        SCENES.schema,
        count,
        scene_id=[f"s{place}" for place in range(count)],
        label=[f"Scene {place}" for place in range(count)],
        part=["0"] * count,
    )
    lease = Lease(store.location, "benchmark")
    with lease.held(starts_run=True, ends_run=True):
        writer = Writer(store, lease)
        versions = {
            table.name: writer.swap(table, [one for one in files if one.table == table.name], [])
            for table in (FRAMES, PICTURES)
        }
        for table, rows in ((EVENTS, pa.concat_tables(events)), (SCENES, scenes)):
            versions[table.name] = writer.replace(table, pl.DataFrame(rows))
        run = {"versions": versions, "finished": datetime.now(UTC)}
        writer.publish(run | vars(recipe) | {"counts": {}, "skipped": {}, "seconds": {}})


def embeddings_in(store):
    tables = Store.open(store).published()
    for day in tables.files(FRAMES).values():
        yield as_matrix(FRAMES.read(tables.location, day.paths, ["embedding"])["embedding"])


def compare(name, index, questions, clock):
    """Each question is a vector, the row of an example or None, and the same for Stillery."""
    ours, theirs, recalls = [], [], []
    for vector, example, ask in questions:
        started = clock()
        _, (expected,) = index.search(vector[None], 100 + (example is not None))
        middle = clock()
        found = ask(n=100)
        theirs.append(middle - started)
        ours.append(clock() - middle)
        recalls.append(len({int(result["key"][-11:-4]) for result in found} & set(expected)) / 100)
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    print(
        f"By {name}: {ours * 1e3:.0f} ms, faiss {theirs * 1e3:.0f} ms, {theirs / ours:.1f}x; "
        f"recall@100 {statistics.mean(recalls):.4f}, at least {min(recalls):.2f}"
    )


def warm(store, clock):
    index = faiss.IndexFlatIP(WIDTH)
    for vectors in embeddings_in(store):
        index.add(vectors)
    search = partial(stillery.search, store)
    print(f"{index.ntotal:,} frames")
    for _ in range(2):
        search(like=key_of(0))
    rows = np.random.default_rng(1).integers(index.ntotal, size=QUERIES).tolist()
    examples = [(index.reconstruct(row), row, partial(search, like=key_of(row))) for row in rows]
    compare("example", index, examples, clock)

    sets = tomllib.loads(Path(__file__).with_name("matches.toml").read_text())
    texts = sorted({text for name in sets.keys() - {"absent"} for text in sets[name]["present"]})
    texts = texts[1 :: len(texts) // QUERIES][:QUERIES]
    with querying(store, 1, None, {}, has_text=True) as query:
        # Both are timed without the text encoder, whose last results are kept.
        for text in texts:
            search(text)
        asked = [(query.models.texts([text])[0], None, partial(search, text)) for text in texts]
    compare("text", index, asked, clock)


def cold(store, recipe):
    search = [sys.executable, "-m", "stillery", "search", store]
    commands = [*search, "a kitchen"], [sys.executable, "-c", ENCODE_ONLY, recipe.folder()]
    ours, floor = (min(timed(command) for _ in range(3)) for command in commands)
    print(f"Cold: {ours[0]:.1f} s, {floor[0]:.1f} s to encode alone: {ours[0] / floor[0]:.2f}x")
    like = timed([*search, "--like", key_of(0)])
    print(f"Peak: {ours[2]} MiB by text, {like[2]} MiB by example")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=500)
    parser.add_argument("--real", type=Path, nargs="+", help="vary the frames of these stores")
    parser.add_argument("--keep", type=Path, help="build the store here, or reuse it")
    parser.add_argument("--only", choices=["warm", "cold"])
    parser.add_argument("--cpu", action="store_true", help="compare CPU time, on a busy machine")
    options, recipe = parser.parse_args(), resolve(Settings().model, None, None)
    with tempfile.TemporaryDirectory() as scratch:
        if not (store := options.keep or Path(scratch, "store")).exists():
            real = options.real and np.vstack([*chain(*map(embeddings_in, options.real))])
            build(store, options.days, recipe, real=real)
        if options.only != "warm":
            cold(store, recipe)
        if options.only != "cold":
            warm(store, time.process_time if options.cpu else time.perf_counter)


if __name__ == "__main__":
    main()
