"""A task is any function of no arguments that can be pickled. Most can run on any worker."""

from functools import partial


class GpuTask[Result](partial[Result]):
    """One that runs a model on the device, so that `device = "cuda"` keeps it to GPU workers."""
