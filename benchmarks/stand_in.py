"""`stillery run` with a stand-in for the GPU's work: decoding, the model and thumbnails.

The workers import this module, so it has to be on their path.
"""

import io
import json
import sys
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from PIL import Image

from photos import distinct_jpegs
from stillery.ingest.staging import Extraction

WIDTH, PLACES, FRAMES_PER_VISIT = 768, 200, 96


class StandInCard:
    """Gives rows of the real sizes, and takes next to no time."""

    decodes_on_gpu, least_side, device = True, 336, SimpleNamespace(type="cuda")

    def __init__(self):
        rng = np.random.default_rng(0)
        self._places = rng.standard_normal((PLACES, WIDTH), np.float32)
        self._noise = 0.35 * rng.standard_normal((1009, WIDTH), np.float32)
        self._colours = rng.dirichlet(np.ones(64), PLACES).astype(np.float32)
        self._thumbnails = [thumbnail_of(jpeg) for jpeg in distinct_jpegs(8)]

    def fill_rows(self, work, *_):
        measures = {"modified_laplacian": 9.0, "laplacian_variance": 300.0, "exposure": 0.9}
        measures |= {"colour_diversity": 0.8, "brightness": 0.5}
        for row, _ in work:
            number = int(row["exif_time"].timestamp()) // 30
            place = hash((number // FRAMES_PER_VISIT,)) % PLACES
            embedding = self._places[place] + self._noise[number % len(self._noise)]
            row.update(
                measures,
                quality=0.3 + number % 7 / 10,
                colour=self._colours[place],
                embedding=embedding / np.sqrt(embedding @ embedding),
                thumbnail=self._thumbnails[number % len(self._thumbnails)],
            )


class StandInExtraction(Extraction):
    def load_extractor(self):
        return _card()


def thumbnail_of(jpeg):
    small = Image.open(io.BytesIO(jpeg)).resize((384, 288), Image.Resampling.BILINEAR)
    small.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


_card = cache(StandInCard)


def main(source, store, scheduler):
    """Prints, for each stage, the time at which it ended."""
    import time

    import stillery
    from stillery.stages import runner

    ended, run_stage = {}, runner._run_stage

    def noted(build, writer, stage):
        run_stage(build, writer, stage)
        ended[stage] = time.time()

    with (
        patch("stillery.stages.extract.Extraction", StandInExtraction),
        patch.object(runner, "_run_stage", noted),
    ):
        report = stillery.run(source, store, scheduler=scheduler)
    print(json.dumps({"ended": ended, "frames": report["frames"]}))


if __name__ == "__main__":
    from stand_in import main  # Workers could not find a class of `__main__`.

    main(*sys.argv[1:])
