"""Extract: one Dask task per shard."""

from collections.abc import Callable, Iterator
from functools import partial

from stillery.jobs.extract import Extraction, extract_shard
from stillery.progress import progress
from stillery.stages.run import Run
from stillery.stages.staged import read_staged


def extract(run: Run) -> None:
    if not run.state.counts["to_read"]:
        return
    settings = run.settings
    job = Extraction(
        run.source,
        run.store.location,
        run.recipe,
        settings.device,
        settings.precision,
        known_contents=run.path("contents.parquet"),
    )
    # A repeated stage leaves out what its last attempt finished.
    finished = read_staged(run, ["state"]).filter(state="ok")
    work = run.load("shards").join(finished, on=["key", "token"], how="anti", maintain_order="left")

    def tasks() -> Iterator[Callable[[], int]]:
        shards = work.partition_by("shard")
        for number, shard in enumerate(shards):
            # Midway, the vocabulary neither adds to the peak of loading nor leaves cores idle.
            if number == len(shards) // 2:
                yield from run.prompt_tasks()
            yield partial(extract_shard, job, shard.drop("shard").to_dicts())

    with progress("extract", work.height, "pictures") as advance:
        for count in run.cluster.run(tasks()):
            advance(count)
