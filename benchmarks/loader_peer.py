"""A peer: a hand-tuned PyTorch DataLoader loop embeds JPEGs and writes Parquet."""

import argparse
import multiprocessing
import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from peer_model import Model, decode

READERS = 8


class Folder:
    def __init__(self, root):
        self.root = Path(root)

    def jpegs(self):
        return sorted(str(path.relative_to(self.root)) for path in self.root.rglob("*.jpg"))

    def read(self, key):
        return (self.root / key).read_bytes()

    def write(self, key, data):
        self.root.mkdir(exist_ok=True)
        (self.root / key).write_bytes(data)


class Prefix:
    def __init__(self, url):
        import botocore.config
        import botocore.session

        self.bucket, _, self.prefix = f"{url.removeprefix('s3://')}/".partition("/")
        config = botocore.config.Config(response_checksum_validation="when_required")
        self.client = botocore.session.get_session().create_client("s3", config=config)

    def jpegs(self):
        lister = self.client.get_paginator("list_objects_v2")
        keys = lister.paginate(Bucket=self.bucket, Prefix=self.prefix).search("Contents[].Key")
        found = [key.removeprefix(self.prefix) for key in keys if key.endswith(".jpg")]
        self.client.close()  # Forked readers must not share a connection.
        return found

    def read(self, key):
        return self.client.get_object(Bucket=self.bucket, Key=self.prefix + key)["Body"].read()

    def write(self, key, data):
        self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=data)


class Pictures(IterableDataset):
    """Each worker decodes its share of the keys, while threads read ahead for it."""

    def __init__(self, keys, read):
        self.keys, self.read = keys, read

    def __iter__(self):
        worker = get_worker_info()
        keys = self.keys[worker.id :: worker.num_workers] if worker else self.keys
        with ThreadPoolExecutor(READERS) as pool:
            reads = deque(pool.submit(self.read, key) for key in keys[: 2 * READERS])
            for later, key in enumerate(keys, 2 * READERS):
                if later < len(keys):
                    reads.append(pool.submit(self.read, keys[later]))
                yield key, decode(reads.popleft().result())


def embed(model, loader):
    keys, batches = [], []
    for names, pixels in loader:
        keys += names
        batches.append(model(pixels))
    # One transfer at the end, so that a GPU is never waited for.
    matrix = torch.cat(batches).cpu().numpy()
    embeddings = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
    return pa.table({"path": keys, "embedding": embeddings})


def replica(number, options, model, pictures, out, threads):
    torch.set_num_threads(threads)
    table = embed(model, DataLoader(pictures, options.batch, num_workers=options.workers))
    pq.write_table(table, file := pa.BufferOutputStream(), use_dictionary=False)
    out.write(f"{number}.parquet", file.getvalue().to_pybytes())


def main():
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("source", "out", "model"):
        parser.add_argument(name)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--replicas", type=int, default=cores, help="processes with a model")
    parser.add_argument("--workers", type=int, default=0, help="DataLoader workers of each")
    options = parser.parse_args()
    source, out = (
        Prefix(place) if place.startswith("s3://") else Folder(place)
        for place in (options.source, options.out)
    )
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
