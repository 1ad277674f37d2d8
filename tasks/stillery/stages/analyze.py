"""Analyze: set the clocks, redo the events whose inputs changed, and update what follows."""

from stillery.engine.build import Build
from stillery.errors import StilleryError
from stillery.features.covers import fill_in_captions
from stillery.frames.offsets import has_new_offsets, was_merged_again
from stillery.stages.catalog import BY_STAGE
from stillery.stages.merge import merge

# A merge is repeated for new offsets, and again only if it withheld or freed their evidence.
_MOST_MERGES = 8


def analyze(build: Build) -> None:
    if not build.state.changed:
        return
    build.state.may_erase_evidence = bool(build.state.counts["erased"])
    if was_merged_again(build):
        merge(build)
    for _ in range(_MOST_MERGES):
        build.update(BY_STAGE["analyze"])
        if not has_new_offsets(build):
            fill_in_captions(build)
            return
        merge(build)
    raise StilleryError(
        "The cameras' offsets change with each file that they put in a private time or place, so "
        "nothing was published. Pin them with `clock_offsets`."
    )
