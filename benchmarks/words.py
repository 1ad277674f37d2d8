"""Search by looks and words together, beside looks alone.

`signs`: each word of five letters or more that only one photo of `scene-text` has. `sentences`:
the captions that people wrote for `flickr8k`. Both need STILLERY_DATA. `names`: what the text index
adds to a cold question, for made-up files and cues.
"""

import argparse
import csv
import os
import re
import tempfile
import time
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean

import numpy as np
import polars as pl

import stillery
from stillery.commands.query import querying
from stillery.engine.store import Store, as_frame
from stillery.engine.writer import Writer
from stillery.ingest.tables import ASSETS
from stillery.search.hits import Words
from stillery.storage.lease import Lease
from stillery.storage.location import Location
from stillery.video.tables import SUBTITLES
from stillery.words.saved import save_segments

FILES_PER_ALBUM, ALBUMS_PER_MONTH, VOCABULARY, WORDS_PER_CUE = 200, 40, 30_000, 8


def labelled(name, file):
    with Path(os.environ["STILLERY_DATA"], name, file).open() as lines:
        return list(csv.DictReader(lines))


def report(store, questions, count):
    """How often the photo is among the first `count`. `questions` are texts with their photo."""
    by_looks, fused = [], []
    for text, path in questions:
        with querying(store, count, None, {}, has_text=True) as ask:
            rows = np.arange(ask.library.frames.height)
            cosines = ask.library.embeddings(rows) @ ask.models.texts([text])[0]
            nearest = ask.library.frames["key"].gather(np.argsort(-cosines)[:count])
        found = [one["key"] for one in stillery.search(store, text)[:count]]
        for tally, keys in ((by_looks, nearest), (fused, found)):
            tally.append(Path(path).name in {Path(key).name for key in keys})
    won, lost = (sum(np.subtract(fused, by_looks, dtype=int) == step) for step in (1, -1))
    print(
        f"{len(questions)} questions, in the first {count}: {mean(by_looks):.3f} by looks, "
        f"{mean(fused):.3f} with words ({won} won, {lost} lost)"
    )


def signs(store):
    photos = defaultdict(set)
    for row in labelled("scene-text", "words.csv"):
        if row["ignore"] == "0":
            for word in re.findall("[a-z]{5,}", row["text"].lower()):
                photos[word].add(row["path"])
    questions = [(word, *paths) for word, paths in photos.items() if len(paths) == 1]
    for part in ("icdar2003", "icdar2015", ""):
        print(f"{part or 'all':10}", end="")
        report(store, [one for one in questions if one[1].startswith(part)], 3)


def sentences(store, numbers):
    written = defaultdict(list)
    for row in labelled("flickr8k", "captions.csv"):
        written[row["path"]].append(row["caption"])
    report(store, [(own[at - 1], path) for path, own in written.items() for at in numbers], 1)


def names(folder, count):
    """Albums and cues draw their words by Zipf's law. There is a cue for every four files."""
    rng = np.random.default_rng(0)
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (VOCABULARY, 7))
    words = pl.Series(["".join(word) for word in letters])

    def texts(count, length):
        drawn = (words.gather(rng.zipf(1.1, count) % VOCABULARY) for _ in range(length))
        return pl.select(pl.concat_str(map(pl.lit, drawn), separator=" ")).to_series()

    number = pl.int_range(count, eager=True)
    albums = texts(count // FILES_PER_ALBUM + 1, 3).gather(number // FILES_PER_ALBUM)
    month = number // (FILES_PER_ALBUM * ALBUMS_PER_MONTH)
    files = pl.select(
        key=pl.format("Photos/{}/IMG_{}.jpg", albums, number + 1000),
        frame_id=number.hash().cast(pl.String),
        month=pl.format("{}-{}", 2010 + month // 12, (month % 12 + 1).cast(pl.String).str.zfill(2)),
        kind=pl.lit("picture"),
    )
    cues = files.gather_every(4).select("key", "month", start_s=0.0, end_s=1.0)
    cues = cues.with_columns(text=texts(cues.height, WORDS_PER_CUE))
    store = Store.open_or_create(Location.parse(folder))
    with (lease := Lease(store.location, "benchmark")).held(starts_run=True, ends_run=True):
        writer, versions = Writer(store, lease), {}
        for table, rows in ((ASSETS, files), (SUBTITLES, cues)):
            rows = pl.concat([as_frame(table.schema.empty_table()), rows], how="diagonal")
            versions[table.name] = writer.replace(table, rows)
        run = {"versions": versions, "finished": datetime.now(UTC)}
        writer.publish(run | {"counts": {}, "skipped": {}, "seconds": {}})

    def timed(what, work):
        started, result = time.process_time(), work()
        print(f"{what:45}{time.process_time() - started:6.2f} s of CPU")
        return result

    frames = files.select("frame_id", picture_id="frame_id", row=number)

    def with_rows(rows, column):
        return rows.join(frames.select(column, "row"), column)

    timed("Index everything, as a first run does", lambda: save_segments(store.published()))
    size = sum(file.stat().st_size for file in Path(folder, "cache/words").iterdir())
    print(f"{count:,} files and {cues.height:,} cues: {size / 1e6:.0f} MB")
    index = timed("Open it", lambda: Words(store.published(), count, with_rows))
    for what, text in (
        ("Ask for words that are not there", "a dog on the beach"),
        ("Ask for a rare word", words[-1]),
        ("Ask for the commonest word", words[1]),
    ):
        timed(what, lambda text=text: index.hits(text))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=["signs", "sentences", "names"])
    parser.add_argument("--store", type=Path, help="a store of the data set, in place of a new one")
    parser.add_argument("--captions", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--files", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store = options.store or Path(scratch, "store")
        if options.test == "names":
            return names(Path(scratch, "store"), options.files)
        is_signs = options.test == "signs"
        if not options.store:
            source = Path(os.environ["STILLERY_DATA"], "scene-text" if is_signs else "flickr8k")
            stillery.run(source, store, features=["text"] if is_signs else ["text", "captions"])
        return signs(store) if is_signs else sentences(store, options.captions)


if __name__ == "__main__":
    main()
