"""How the hand-written peers read JPEGs and write embeddings, in a folder or on S3."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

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


def open_place(place):
    return Prefix(place) if place.startswith("s3://") else Folder(place)


def read_ahead(keys, read):
    with ThreadPoolExecutor(READERS) as pool:
        reads = deque(pool.submit(read, key) for key in keys[: 2 * READERS])
        for later, key in enumerate(keys, 2 * READERS):
            if later < len(keys):
                reads.append(pool.submit(read, keys[later]))
            yield key, reads.popleft().result()


def as_table(keys, matrix):
    embeddings = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
    return pa.table({"path": keys, "embedding": embeddings})


def write_table(out, number, table):
    pq.write_table(table, file := pa.BufferOutputStream(), use_dictionary=False)
    out.write(f"{number}.parquet", file.getvalue().to_pybytes())
