"""A peer: a hand-tuned PyTorch DataLoader loop embeds JPEGs and writes Parquet."""

import argparse
import multiprocessing
import os

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from peer_files import as_table, open_place, read_ahead, write_table
from peer_model import Model, decode


class Pictures(IterableDataset):
    """Each worker decodes its share of the keys, while threads read ahead for it."""

    def __init__(self, keys, read):
        self.keys, self.read = keys, read

    def __iter__(self):
        worker = get_worker_info()
        keys = self.keys[worker.id :: worker.num_workers] if worker else self.keys
        for key, jpeg in read_ahead(keys, self.read):
            yield key, decode(jpeg)


def embed(model, loader):
    keys, batches = [], []
    for names, pixels in loader:
        keys += names
        batches.append(model(pixels))
    # One transfer at the end, so that a GPU is never waited for.
    return as_table(keys, torch.cat(batches).cpu().numpy())


def replica(number, options, model, pictures, out, threads):
    torch.set_num_threads(threads)
    table = embed(model, DataLoader(pictures, options.batch, num_workers=options.workers))
    write_table(out, number, table)


def main():
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("source", "out", "model"):
        parser.add_argument(name)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--replicas", type=int, default=cores, help="processes with a model")
    parser.add_argument("--workers", type=int, default=0, help="DataLoader workers of each")
    options = parser.parse_args()
    source, out = open_place(options.source), open_place(options.out)
    # Replicas share one loaded model by forking, which OpenMP survives only before it has threads.
    torch.set_num_threads(1)
    model, keys = Model(options.model), source.jpegs()
    replicas = []
    for number in range(count := min(options.replicas, len(keys))):
        pictures = Pictures(keys[number::count], source.read)
        arguments = (number, options, model, pictures, out, max(1, cores // count))
        replicas.append(multiprocessing.get_context("fork").Process(target=replica, args=arguments))
        replicas[-1].start()
    for process in replicas:
        process.join()
    os._exit(any(process.exitcode for process in replicas))  # Spares torch's slow teardown.


if __name__ == "__main__":
    main()
