"""Stop a run that would take in what `exclude` was meant to keep out."""

import os
from dataclasses import replace
from datetime import datetime

import polars as pl

from stillery.engine.build import Build
from stillery.engine.store import Store
from stillery.errors import UsageError
from stillery.frames.changes import Changes
from stillery.ingest.kinds import FILE_NAME, KEY, matches
from stillery.ingest.listing import without_ctime
from stillery.privacy.kept_settings import KeptSettings
from stillery.privacy.remembered import privacy_of
from stillery.privacy.tables import WITHHELD


def check_exclude(build: Build, changes: Changes) -> None:
    if not build.published.run or changes.due.is_empty():
        return
    new = changes.due.join(changes.unsettled, "key", "anti")
    for pattern in build.settings.exclude:
        _check_moved(pattern, changes.missing, new)
    is_unknown = "exclude" not in build.settings.mentioned
    if is_unknown and KeptSettings.read(build.published).is_of_format_3:
        _check_left_out(build, changes, new.join(changes.missing, "size", "anti"))


def _not_withheld(build: Build, new: pl.DataFrame) -> pl.DataFrame:
    """What was withheld is read once more. Its mark is of a token without a ctime."""
    privacy = replace(privacy_of(build), withheld=build.published.read(WITHHELD))
    as_marked = new.with_columns(without_ctime(pl.col("token")))
    return privacy.split(as_marked, new.clear(), build.settings)[0]


def _check_moved(pattern: str, missing: pl.DataFrame, new: pl.DataFrame) -> None:
    """A pattern such as `kim/Secret` ends when `kim` is renamed."""
    parts = pattern.removeprefix("./").strip("/").split("/")
    lower, name = KEY.str.to_lowercase(), FILE_NAME.alias("name")
    for depth in range(1, len(parts)):
        left = missing.filter(matches(KEY, ["./" + "/".join(parts[:depth])]))
        below = lower.str.extract(rf"(?s)^(?:[^/]*/){{{depth}}}(.*)")
        moved = new.with_columns(name).join(
            left.select("size", name, below=below), ["size", "name"]
        )
        moved = moved.filter(lower.str.ends_with("/" + pl.col("below")))
        folders = moved.select(KEY.str.head(-pl.col("below").str.len_chars().cast(int)).unique())
        for folder in folders.to_series():
            renamed = folder + "/".join(parts[depth:])
            if new.select(matches(KEY, [renamed]).any()).item():
                raise UsageError(
                    f"`exclude` names {pattern!r}, and that seems to have moved to {renamed!r}. "
                    "Nothing was changed. Give `exclude` with the new name in place of the old, or "
                    "with neither to take those files in."
                )


def _check_left_out(build: Build, changes: Changes, new: pl.DataFrame) -> None:
    """Format 3 did not record `exclude`. Files that its last run left out show that it had one."""
    runs = Store(build.store).runs().select(["run_id", "started"]).to_pylist()
    started = [run["started"] for run in runs if not run["run_id"].startswith("forget-")][-1]
    # A bucket's times are in whole seconds.
    since = started if build.source.is_local else started.replace(microsecond=0)
    old = _not_withheld(build, new.filter(pl.col("modified") < since))["key"].to_list()
    known = changes.media.join(new, "key", "anti")["key"].head(1)
    # A late copy may keep its modification time, but not its change time. That tells nothing
    # once the whole archive has been restored or given other permissions.
    if build.source.is_local and not any(_is_changed(build, key, since) for key in known):
        old = [key for key in old if not _is_changed(build, key, since)]
    assert build.published.run
    if len(old) > build.published.run["counts"]["backlog"]:
        raise UsageError(
            f"The last run left out {old[0]!r}, and did not record why. Nothing was changed. "
            "Pass the usual --config or --exclude, which the store will keep from now on, or "
            "--reset exclude to take in every file."
        )


def _is_changed(build: Build, key: str, since: datetime) -> bool:
    return os.stat(build.source.path(key)).st_ctime >= since.timestamp()
