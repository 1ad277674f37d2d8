"""Tell a clean-up from an archive that is half mounted or half uploaded."""

import polars as pl

from stillery.errors import StilleryError, UsageError

_FEW = 5


def check_reachable(unreachable: pl.DataFrame, missing: pl.DataFrame) -> None:
    """Refuse to go on without a closed folder, or with a dead link that once led to pictures."""
    for key, error, is_link, in_scope in unreachable.iter_rows():
        is_below = (pl.col("key") + "/").str.starts_with(f"{key}/")
        if (in_scope and not is_link) or not missing.filter(is_below).is_empty():
            raise StilleryError(
                f"Could not list {key!r}, so nothing was changed: {error}. Mend that, pass it over "
                "with `include`, or take it as gone: add it to `exclude`, or pass "
                "--confirm-removals."
            )


def check_removals(known: pl.DataFrame, missing: pl.DataFrame, arrived: pl.DataFrame) -> None:
    """Refuse to lose all of an owner's pictures, or most of them."""
    if expired := missing.filter(state="expired", is_excluded=False).height:
        raise StilleryError(
            f"The store keeps the features of {expired:,} expired originals, and this run would "
            "lose them for good. Nothing was changed. Keep `keep_expired` on and the model as it "
            "was, or pass --confirm-removals."
        )
    # A missing file is taken to have moved if a new one has its size, one for one.
    nth = pl.int_range(pl.len()).over("size").alias("nth")
    moves = arrived.select("size", nth, is_excluded=False)
    lost = missing.sort("is_excluded").with_columns(nth).join(moves, on=moves.columns, how="anti")
    owners = known.group_by("owner").agg(had=pl.len())
    owners = owners.join(lost.group_by("owner").agg(lost=pl.len()), on="owner").sort("owner")
    shrunken = [
        f"{count:,} of {had:,} of the owner {owner!r}"
        for owner, had, count in owners.iter_rows()
        if count == had or (count > had / 2 and count >= _FEW)
    ]
    if shrunken and lost["is_excluded"].all():
        raise StilleryError(
            f"`exclude` would take many pictures out of the store: {'; '.join(shrunken[:5])}. "
            "Nothing was changed. Pass --confirm-removals if they are to go, or narrow this one "
            "run with `include`."
        )
    if shrunken:
        raise StilleryError(
            f"Many pictures are missing from the archive: {'; '.join(shrunken[:5])}. Nothing was "
            "changed. Check that this is the right archive and that all of it is reachable, or "
            "pass --confirm-removals if they were deleted on purpose."
        )


def check_source(before: str, now: str, known: pl.DataFrame, listed: pl.DataFrame) -> None:
    """At another address, it is the same archive only if it has every file that the store knows."""
    if known.is_empty():
        return
    expected = known.filter(pl.col("state") != "expired")
    absent = expected.join(listed, on=["key", "size"], how="anti").height
    if absent or expected.is_empty():
        raise UsageError(
            f"This store was built from {before}, and {now} lacks {absent or known.height:,} of "
            f"its {known.height:,} files. Nothing was changed. Use a store of its own for "
            "another archive, or pass --confirm-source if this one has taken its place."
        )
