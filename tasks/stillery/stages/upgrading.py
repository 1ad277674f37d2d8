"""What the first run on a store of format 3 has to make sure of."""

import os

import polars as pl

from stillery.engine.build import Build
from stillery.errors import UsageError
from stillery.frames.changes import Changes
from stillery.privacy.kept_settings import KeptSettings


def check_exclude(build: Build, changes: Changes) -> None:
    """Format 3 did not record `exclude`. Files that its last run left out may show it."""
    last, source = build.published.run, build.source
    if not last or "exclude" in build.settings.mentioned or last["source"] != str(source):
        return
    if not KeptSettings.read(build.published).is_of_format_3 or last["counts"]["backlog"]:
        return
    new = changes.due.join(changes.unsettled, "key", "anti").join(changes.missing, "size", "anti")
    # A bucket's times are in whole seconds.
    started = last["started"] if source.is_local else last["started"].replace(microsecond=0)
    for key in new.filter(pl.col("modified") < started)["key"]:
        # A copy may keep its modification time, but not its change time.
        if not source.is_local or os.stat(source.path(key)).st_ctime < started.timestamp():
            raise UsageError(
                f"The last run left out {key!r}, and did not record why. Nothing was changed. "
                "Pass the usual --config or --exclude, which the store will keep from now on, or "
                "--reset exclude to take in every file."
            )
