"""Clock offsets and sub-events in a simulation, through whole runs with default settings.

Needs STILLERY_DATA. The paper's spanning tree and its triplet refinement are measured beside our
joint fit. They are given only the true links, so what is compared is how they combine them.
"""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

import stillery
from galleries import read_views, simulate, write_archive
from stillery.clocks.tables import CAMERAS, CORRECTIONS, LINKS
from stillery.engine.store import Store
from stillery.frames.tables import FRAMES

LEAST = {"precision": 0.95, "accuracy": 0.97, "f1": 0.85}
TRUE_LINK_S = 600


def scores(store, galleries, labels):
    """Lone cameras have no offset to find, and are in no sub-event."""
    offsets, clusters = store.with_name("offsets.csv"), store.with_name("clusters.csv")
    linked = [(one.name, one.offset_s) for one in galleries if one.is_linked]
    pl.DataFrame(linked, ["gallery", "offset_s"], orient="row", strict=False).write_csv(offsets)
    items = pl.DataFrame(list(labels.items()), ["item", "cluster"], orient="row")
    is_shared = pl.col("item").str.extract("^([^/]*)").n_unique().over("cluster") > 1
    items.with_columns(cluster=pl.when(is_shared).then("cluster").otherwise("item")).write_csv(
        clusters
    )
    found = stillery.evaluate(store, offsets) | {"f1": stillery.evaluate(store, clusters)["f1"]}
    tables = Store.open(store).published()
    moved = tables.read(CORRECTIONS).join(tables.read(FRAMES, ["frame_id", "owner"]), on="frame_id")
    right = {one.name for one in galleries if not one.offset_s}
    return found | {"moved": len(right & set(moved["owner"]))}


def errors_by_method(store, galleries):
    tables, party = Store.open(store).published(), [one for one in galleries if one.is_linked]
    truth = np.array([one.offset_s for one in party], float)
    numbers = {one.name: number for number, one in enumerate(party)}
    frames = tables.read(FRAMES, ["frame_id", "owner", "local_time"])
    ends = {id: (numbers.get(owner), time) for id, owner, time in frames.iter_rows()}
    deltas, weights = defaultdict(list), np.zeros((len(party),) * 2)
    for one, other, similarity in tables.read(LINKS, ["frame_id", "other_id", "similarity"]).rows():
        for (a, time), (b, other_time) in ((ends[one], ends[other]), (ends[other], ends[one])):
            delta = (other_time - time).total_seconds()
            if None not in (a, b) and a != b and abs(delta - truth[a] + truth[b]) < TRUE_LINK_S:
                deltas[a, b].append(delta)
                weights[a, b] += similarity
    edges = {pair: np.median(values) for pair, values in deltas.items()}
    order, parents = breadth_first_order(minimum_spanning_tree(-weights), 0, directed=False)
    tree, triplets = np.zeros((2, len(party)))
    for a in order[1:]:
        b = parents[a]
        thirds = np.flatnonzero(weights[a] * weights[b])
        detours = [(edges[a, b] + edges[a, c] + edges[c, b]) / 2 for c in thirds]
        tree[a] = tree[b] + edges[a, b]
        triplets[a] = triplets[b] + np.mean(detours or edges[a, b])
    cameras = tables.read(CAMERAS).drop_nulls("offset_s").sort("frames")
    ours = dict(cameras.select("owner", "offset_s").iter_rows())
    joint = np.array([ours.get(one.name, np.nan) for one in party])
    found = {"tree": tree, "triplets": triplets, "joint fit": joint}
    return {name: np.abs(offsets - truth)[truth != 0] for name, offsets in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, nargs="+", default=[3, 5, 10, 30])
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101])
    options = parser.parse_args()
    data, missed, errors = Path(os.environ["STILLERY_DATA"]), False, defaultdict(list)
    for seed in options.seeds:
        for cameras in options.cameras:
            galleries = simulate(read_views(data), cameras, seed)
            with tempfile.TemporaryDirectory() as scratch:
                source, store = Path(scratch, "archive"), Path(scratch, "store")
                labels = write_archive(galleries, data, source, seed)
                stillery.run(source, store)
                found = scores(store, galleries, labels)
                for name, some in errors_by_method(store, galleries).items():
                    errors[name].extend(some)
                stillery.run(source, store, sub_events="affinity")
                other = scores(store, galleries, labels)["f1"]
            print(
                f"seed {seed}, {cameras} cameras, {len(labels)} photos: precision "
                f"{found['precision']:.3f}, accuracy {found['accuracy']:.3f}, {found['moved']} "
                f"right clocks moved, sub-event F1 {found['f1']:.3f} ({other:.3f} by affinity)",
                flush=True,
            )
            missed |= found["moved"] > 0 or any(found[name] < LEAST[name] for name in LEAST)
    for name, some in errors.items():
        print(f"{name}: mean error {np.nanmean(some):.1f} s over {len(some)} wrong clocks")
    sys.exit("A target was missed." if missed else 0)


if __name__ == "__main__":
    main()
