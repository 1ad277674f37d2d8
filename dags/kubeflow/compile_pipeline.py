"""Compile the Kubeflow pipeline to YAML."""

from pathlib import Path

import click
from kfp.compiler import Compiler  # type: ignore[import-untyped]

from stillery.orchestration.kubeflow import pipeline


@click.command(help=__doc__)
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--image", default="stillery", help="The repository of the cpu and cuda tags.")
@click.option("--gpus", default=1, type=click.IntRange(min=0), help="GPUs for the extract step.")
def main(output: Path, image: str, gpus: int) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    Compiler().compile(pipeline(f"{image}:cpu", f"{image}:cuda", gpus), str(output))


if __name__ == "__main__":
    main()
