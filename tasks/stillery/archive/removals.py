"""Tell a clean-up from an archive that is half mounted or half uploaded."""

import polars as pl

from stillery.errors import StilleryError

_FEW = 5


def check_removals(known: pl.DataFrame, missing: pl.DataFrame, arrived: pl.DataFrame) -> None:
    """Refuse to lose all of an owner's pictures, or most of them."""
    # A missing file is taken to have moved if a new one has its size, one for one.
    nth = pl.int_range(pl.len()).over("size").alias("nth")
    lost = missing.with_columns(nth).join(arrived.with_columns(nth), on=["size", "nth"], how="anti")
    owners = known.group_by("owner").agg(had=pl.len())
    owners = owners.join(lost.group_by("owner").agg(lost=pl.len()), on="owner").sort("owner")
    shrunken = [
        f"{lost:,} of {had:,} of the owner {owner!r}"
        for owner, had, lost in owners.iter_rows()
        if lost == had or (lost > had / 2 and lost >= _FEW)
    ]
    if shrunken:
        raise StilleryError(
            f"Many pictures are missing from the archive: {'; '.join(shrunken[:5])}. Nothing was "
            "changed. Check that this is the right archive and that all of it is reachable, or "
            "pass --confirm-removals if they were deleted on purpose."
        )
