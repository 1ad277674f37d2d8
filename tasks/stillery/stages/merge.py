"""Merge: fold what was read into the tables of files, pictures and frames."""

from stillery.engine.build import Build
from stillery.features.tables import feature_tables
from stillery.stages.catalog import BY_STAGE


def merge(build: Build) -> None:
    state = build.state
    if state.changed:
        build.update([*BY_STAGE["merge"], *feature_tables(state.features)])
    else:
        _carry_counts_on(build)
    state.counts["behind"] = sum(record["behind"] for record in state.features.values())


def _carry_counts_on(build: Build) -> None:
    state = build.state
    assert build.published.run is not None
    before = build.published.run["counts"]
    unchanged = before["extracted"] + before["unchanged"]
    idle = dict.fromkeys(
        ("extracted", "embedded", "effort", "backlog", "backlog_bytes", "erased"), 0
    )
    idle |= {"unchanged": unchanged, "withheld": state.counts["hidden"]}
    idle["held_back"] = before.get("held_back", 0)
    state.counts = before | state.counts | idle
