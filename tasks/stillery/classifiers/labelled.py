"""From the rows of a labels file to the windows that they mean."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import polars as pl

from stillery.errors import UsageError
from stillery.evaluation.benchmark_files import ImageNames, folded
from stillery.support.wording import near_matches

_UNKNOWN_SHOWN = 5
_MOST_COMPARED = 20_000
_SCHEMA = dict.fromkeys(("key", "label", "collection"), pl.String)


def labelled_windows(
    rows: Sequence[tuple[str, str, str]], keys: Collection[str], windows: pl.DataFrame
) -> tuple[pl.DataFrame, int]:
    """`windows` with a `label` and `collection`, without copies, and how many files have none."""
    labelled = pl.DataFrame(list(_labelled_keys(rows, _Paths(keys))), _SCHEMA, orient="row")
    without_windows = labelled.join(windows, on="key", how="anti")["key"].n_unique()
    # A row that names a collection says more than one that does not.
    labelled = labelled.join(windows, on="key").sort(
        pl.col("collection").is_null(), "key", "collection", "window_id"
    )
    for identity in ("window_id", "picture_id"):
        _check_conflicts(labelled, identity)
        labelled = labelled.filter(pl.col("key") == pl.col("key").first().over(identity))
    labelled = labelled.unique("window_id", keep="first", maintain_order=True)
    return labelled.with_columns(collection=pl.coalesce("collection", "event_id")), without_windows


class _Paths:
    def __init__(self, keys: Collection[str]) -> None:
        self._keys = set(keys)
        self._longest = max(map(len, keys), default=0)
        self.below: dict[str, list[str]] = defaultdict(list)
        for key in sorted(keys):
            names = key.split("/")
            for depth in range(1, len(names)):
                self.below["/".join(names[:depth]) + "/"].append(key)
        self._loose_keys, self._loose_folders = ImageNames(keys), ImageNames(self.below)

    def find(self, path: str) -> str | None:
        """A key, or a folder with its closing slash."""
        if path in self._keys:
            return path
        path = path.replace("\\", "/").rstrip("/")
        # Of several that a long path ends in, the longest is meant.
        for start in (0, *(at + 1 for at, char in enumerate(path) if char == "/")):
            if len(path) - start > self._longest:
                continue
            if (ending := path[start:]) in self._keys:
                return ending
            if f"{ending}/" in self.below:
                return f"{ending}/"
        return self._loose_keys.find(path) or self._loose_folders.find(f"{path}/")

    def hint(self, path: str) -> str:
        folder = path.replace("\\", "/").rstrip("/").rpartition("/")[0]
        neighbours = self.below.get(f"{folder}/") or sorted(self._keys)
        return near_matches(path, [*self.below, *neighbours][:_MOST_COMPARED])


def _labelled_keys(
    rows: Iterable[tuple[str, str, str]], paths: _Paths
) -> Iterator[tuple[str, str, str | None]]:
    spellings: dict[str, str] = {}
    unknown = []
    for path, label, group in rows:
        label = spellings.setdefault(folded(label), label)
        collection = f"group {folded(group)}" if group else None
        if (found := paths.find(path)) is None:
            unknown.append(path)
        elif found.endswith("/"):
            yield from ((key, label, collection or f"path {found}") for key in paths.below[found])
        else:
            yield found, label, collection
    if unknown:
        lines = [f"  {path!r}.{paths.hint(path)}" for path in unknown[:_UNKNOWN_SHOWN]]
        raise UsageError(
            f"The store has no file or folder for {len(unknown):,} of the labelled paths. If they "
            "are new, `stillery run` adds them.\n" + "\n".join(lines)
        )


def _check_conflicts(labelled: pl.DataFrame, identity: str) -> None:
    disputed = labelled.filter(pl.col("label").n_unique().over(identity) > 1)
    if disputed.is_empty():
        return
    claims = disputed.filter(pl.col(identity) == pl.col(identity).first())
    one, other = claims.unique("label", keep="first", maintain_order=True).head(2).to_dicts()
    copy = "" if one["key"] == other["key"] else f"its copy {other['key']!r} is "
    raise UsageError(
        f"Labels conflict: {one['key']!r} is labelled {one['label']!r}, and {copy}also "
        f"{other['label']!r}. A file can have one label, and a folder's covers all below it."
    )
