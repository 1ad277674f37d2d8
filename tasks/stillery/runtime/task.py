"""A task is any function of no arguments that can be pickled. Most can run on any worker."""

from functools import partial

from stillery.errors import StilleryError


class GpuTask[Result](partial[Result]):
    """One that runs a model on the device, so that `device = "cuda"` keeps it to GPU workers."""


def kept_dying() -> StilleryError:
    return StilleryError(
        "Workers kept dying on one task, most likely for lack of memory. Finished shards are "
        "kept, so running again resumes."
    )
