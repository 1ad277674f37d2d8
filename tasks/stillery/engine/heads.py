"""The newest version of each table, as the lease's holder knows it.

Each log is opened once, and a commit fails if anyone else has made one since. In a bucket, opening
one takes four round trips and a commit takes eight, which is why both can run side by side.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial

from stillery.engine.store import Listings, Store, by_partition, every_file
from stillery.engine.table import Table
from stillery.storage.delta import Log
from stillery.storage.files import DataFile, Partition
from stillery.storage.lease import Lease
from stillery.support.threads import IO_THREADS


class Heads:
    def __init__(self, store: Store, lease: Lease) -> None:
        self._store, self._lease = store.location, lease
        self._upgrade = cache(store.upgrade)
        self._logs: dict[str, Log] = {}
        self.versions: dict[str, int] = {}
        self.listings: Listings = {}
        self._pool: ThreadPoolExecutor | None = None
        self._commits: dict[str, Future[None]] = {}

    def open(self, table: Table, *, creates: bool = True) -> None:
        if table.name in self._logs:
            return
        if log := Log.open(self._store, table.name):
            self._note(log)
        elif creates:
            self._create(table)

    def create(self, table: Table) -> None:
        if table.name not in self._logs:
            self._begin(table.name, partial(self._create, table))

    def _create(self, table: Table) -> None:
        """A log that is there already is only opened."""
        self._note(Log.create(self._store, table.name, table.schema, table.partition))

    def _note(self, log: Log) -> None:
        self.listings[log.name, log.version] = by_partition(log.files())
        self._logs[log.name], self.versions[log.name] = log, log.version

    def files(self, table: Table) -> dict[str, Partition]:
        if table.name not in self.versions:
            self._await(table.name)
            self.open(table)
        return self.listings[table.name, self.versions[table.name]]

    def swap(self, table: Table, added: Sequence[DataFile], emptied: Collection[str]) -> int:
        """In one commit, make the partitions of `added` hold just those, and drop others."""
        name, held = table.name, self.files(table)
        log = self._logs[name]
        if log.differs(table.schema) if table.may_change_columns else log.lacks(table.schema):
            self._upgrade()
            self._await(name)
            self._lease.check()
            (log.redefine if table.may_change_columns else log.widen)(table.schema)
            self.versions[name] = log.version
            self.listings[name, self.versions[name]] = held
        if added or emptied:
            self._upgrade()
            version = self.versions[name] + 1
            kept = {partition: own for partition, own in held.items() if partition not in emptied}
            before, after = set(every_file(held)), set(every_file(kept | by_partition(added)))
            self._begin(name, partial(self._commit, name, after - before, before - after))
            self.listings[name, version] = by_partition(after)
            self.versions[name] = version
        return self.versions[name]

    @contextmanager
    def overlapping(self) -> Iterator[None]:
        """In here, nobody waits for a commit. All are made by the end, or else it raises."""
        try:
            with ThreadPoolExecutor(IO_THREADS) as self._pool:
                yield
        finally:
            commits, self._commits, self._pool = self._commits, {}, None
        for commit in commits.values():
            commit.result()

    def _begin(self, name: str, commit: Callable[[], None]) -> None:
        self._await(name)
        if self._pool:
            self._commits[name] = self._pool.submit(commit)
        else:
            commit()

    def _await(self, name: str) -> None:
        if commit := self._commits.pop(name, None):
            commit.result()

    def _commit(self, name: str, added: set[DataFile], removed: set[DataFile]) -> None:
        self._lease.check()
        self._logs[name].swap(added, removed)
