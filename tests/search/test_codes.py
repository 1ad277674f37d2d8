"""Large stores are searched by binary codes, and answer as small ones do."""

from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import stillery
from archives import BLUE, GREEN, MORNING, RED
from stillery.config.filters import Filters
from stillery.engine.store import Store
from stillery.frames.hashing import encode
from stillery.search import library, vectors
from stillery.search.explore import explore
from stillery.storage.files import read_with_end, write_parquet
from stillery.storage.location import Location


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


def test_the_best_are_exact_though_texts_lie_far_from_pictures(tmp_path):
    rng, width, count = np.random.default_rng(0), 200, 20_000
    pictures, texts = unit(rng.standard_normal((2, width)))
    events = unit(rng.standard_normal((count // 50, width))).repeat(50, 0)
    frames = unit(pictures + 0.7 * events + 0.5 * unit(rng.standard_normal((count, width))))
    store, files = Location.parse(tmp_path), []
    for number, own in enumerate(np.split(frames, 10)):
        codes, origins = encode(own, texts)
        halves = [row.tobytes() for row in own.astype("<f2")]
        rows = pa.table({"halves": halves, "code": codes, "code_origin": origins})
        write_parquet(store, path := f"{number}.parquet", rows, is_plain=True)
        read = read_with_end(store, path, ["code", "code_origin"], "halves")
        files.append(vectors.FileCodes.of(path, *read, np.arange(len(own))))
    coded = vectors.CodedVectors(store, files, count)

    some = rng.integers(count, size=9000)
    assert (coded.halves(some) == frames[some].astype(np.float16)).all()
    queries = np.vstack([unit(texts + 0.5 * events[::2000]), frames[::2000]])
    for rows in (None, np.arange(0, count, 2)):
        exact = queries @ frames[slice(None) if rows is None else rows].T
        found = coded.similarities(queries, rows, 100)
        best, truth = (np.argsort(-scores)[:, :100] for scores in (found, exact))
        assert np.mean([np.isin(*pair) for pair in zip(best, truth, strict=True)]) >= 0.98
        assert np.take_along_axis(abs(found - exact), best, 1).max() < 1e-3

    (tmp_path / "0.parquet").write_bytes(b"")
    with pytest.raises(OSError, match="cut short"):
        coded.halves(np.array([5]))


def test_a_large_store_answers_as_a_small_one(archive, store, run, forget, bucket, monkeypatch):
    red = archive.clip(MORNING, 4, RED, "ann/")
    green = archive.clip(MORNING + timedelta(minutes=1), 3, GREEN, "bo/")
    archive.clip(MORNING + timedelta(days=1), 3, BLUE, "ann/")
    run()

    def answers(place, is_exact):
        found = []
        for options in ({}, {"owner": "ann"}, {"day": "2015-04-02"}):
            monkeypatch.setattr(library, "_last", {})
            # The second question of a library finds its columns in memory.
            found += [stillery.search(place, like=red[0], n=5, **options) for _ in range(2)]
        tables = Store.open(place).published()
        own = library.open_library(tables, ["bo"])
        assert own.is_exact == is_exact
        assert own.row_of(red[0]) is None
        assert own.take(np.arange(own.size))["key"].to_list() == green
        bos = own.embeddings(np.arange(own.size))
        models = SimpleNamespace(texts=lambda *_: bos[:1], rivals=lambda: -bos[1:])
        everyone = library.Library(tables)
        return [*found, bos.tolist(), explore(everyone, models, Filters(), text="xyzzy")]

    expected = answers(store, is_exact=True)
    for name in ("MOST_EXACT", "MOST_EXACT_REMOTE"):
        monkeypatch.setattr(library, name, 0)
    monkeypatch.setattr(vectors, "_FEW", 2)
    assert answers(store, is_exact=False) == expected
    remote, local = Location.parse(f"{bucket}/store"), Location.parse(store)
    for name in local.names():
        remote.write(name, local.read(name))
    assert answers(str(remote), is_exact=False) == expected

    before = stillery.search(store, like=red[0], n=20)
    forget(key=red[1])
    assert stillery.search(store, like=red[0], n=20) == [
        one for one in before if one["key"] != red[1]
    ]
