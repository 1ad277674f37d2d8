"""Decide whose each log is."""

import re
from collections.abc import Collection
from string import digits

import polars as pl

from stillery.config.settings import Settings
from stillery.ingest import owners
from stillery.ingest.kinds import IS_OUTSIDE, KEY, matches

_PARTICIPANT_CODE = re.compile(r"[a-z]+[-_]?\d+", re.IGNORECASE)


def with_owners(spans: pl.DataFrame, everyone: Collection[str], settings: Settings) -> pl.DataFrame:
    """Add each span's `owner`, which is null where it belongs to nobody in the archive."""
    assigned = [
        pl.when(matches(KEY, [pattern])).then(pl.lit(owner))
        for pattern, owner in settings.log_owners.items()
    ]
    logs = spans.select("key", "user").unique()
    logs = logs.with_columns(
        assigned=pl.coalesce(*assigned, pl.lit(None, pl.String)),
        folder=pl.when(~IS_OUTSIDE).then(owners.owner(settings)),
    )
    one_user = logs["user"].drop_nulls().n_unique() <= 1
    by_name = {owner.casefold(): owner for owner in everyone} | {owner: owner for owner in everyone}

    def owner_of(
        key: str, user: str | None, assigned: str | None, folder: str | None
    ) -> str | None:
        if stated := assigned or user:
            if owner := by_name.get(stated) or by_name.get(stated.casefold()):
                return owner
            if assigned or not one_user:
                return None
        in_folder = folder if folder in everyone else None
        named = _named_in(key, everyone)
        sole = next(iter(everyone)) if len(everyone) == 1 else None
        owner = (named or in_folder) if folder == owners.DEFAULT_OWNER else (in_folder or named)
        # The log of a participant who has no pictures yet is not the only other one's.
        if sole and possible_owners(key, None, [sole]):
            owner = owner or sole
        return None if owner and user and _is_someone_else(user, owner, settings) else owner

    found = pl.Series([owner_of(*log) for log in logs.iter_rows()], dtype=pl.String)
    logs = logs.select("key", "user", owner=found)
    return spans.join(logs, on=["key", "user"], nulls_equal=True, maintain_order="left")


def possible_owners(key: str, user: str | None, everyone: Collection[str]) -> list[str]:
    """Whose a log may be that nothing assigns: anyone's, except that `u2`'s is not `u1`'s."""
    words = [user] if user else re.split(r"[/. ]|[-_](?!\d)", key)
    codes = list(filter(_PARTICIPANT_CODE.fullmatch, words))
    return [
        owner
        for owner in everyone
        if owner.casefold() in map(str.casefold, codes)
        or not any(_is_same_series(code, owner) for code in codes)
    ]


def _named_in(key: str, everyone: Collection[str]) -> str | None:
    """The one owner whose name is a word of the log's file name or folder, as in `logs/u1.csv`."""
    path = "/".join(key.casefold().split("/")[-2:])
    named = [
        owner
        for owner in everyone
        if re.search(rf"(?<![^\W_]){re.escape(owner.casefold())}(?![^\W_])", path)
    ]
    return named[0] if len(named) == 1 else None


def _is_same_series(code: str, owner: str) -> bool:
    is_code = _PARTICIPANT_CODE.fullmatch(owner) is not None
    return is_code and code.casefold().rstrip(digits) == owner.casefold().rstrip(digits)


def _is_someone_else(user: str, owner: str, settings: Settings) -> bool:
    """A log of `u2` is not `u1`'s, nor is `bob`'s log `alice`'s. But `u1` may well be `photos`."""
    if owner in {owners.DEFAULT_OWNER, settings.owner}:
        return False
    return bool(_PARTICIPANT_CODE.fullmatch(owner) or not _PARTICIPANT_CODE.fullmatch(user))
