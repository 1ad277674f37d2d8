"""From a file's bytes to a row of features."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from stillery.errors import BadFileError, StilleryError
from stillery.media.batches import GpuDecodeError, same_size_batches
from stillery.media.pictures import Jpeg, Picture, decode
from stillery.models.encoder import ImageEncoder
from stillery.models.measures import THUMBNAIL_SIDE, measure
from stillery.support.threads import ahead

Row = dict[str, Any]
Work = Sequence[tuple[Row, Picture]]
# Is given each batch's picture ids, and their upright pixels.
Watcher = Callable[[list[str], list[NDArray[np.uint8]]], None]

_BATCH_SIZES = {"cpu": 4, "cuda": 128}
_GPU_BATCHES_IN_FLIGHT = 2

log = logging.getLogger(__name__)


class Extractor:
    """One loaded model, which several threads may use at once."""

    def __init__(self, folder: Path, device: torch.device, precision: str = "auto") -> None:
        self.encoder = ImageEncoder(folder, device, precision)
        self.device = device
        self.batch_size = _BATCH_SIZES[device.type]
        self.decodes_on_gpu = device.type == "cuda"
        # With less headroom than this, a reduced decode visibly changes the model's input.
        self.least_side = max(self.encoder.preprocessing.side * 3 // 2, THUMBNAIL_SIDE * 3 // 4)

    def decode(self, data: bytes, key: str) -> Picture:
        return decode(data, key, self.least_side, for_gpu=self.decodes_on_gpu)

    def fill_rows(
        self, work: Iterable[tuple[Row, Picture]], watcher: Watcher | None = None, side: int = 0
    ) -> None:
        """Add each picture's facts and features to its row, or else an `error`.

        A picture that is decoded here keeps at least `side` pixels a side, for the `watcher`.
        """
        fill = partial(self._fill, watcher=watcher, side=max(side, self.least_side))
        batches = self._batches(iter(work))
        if self.device.type == "cpu":
            for batch in batches:
                fill(batch)
        else:
            list(ahead(partial(self._on_own_stream, fill), batches, _GPU_BATCHES_IN_FLIGHT))

    def _batches(self, work: Iterator[tuple[Row, Picture]]) -> Iterator[Work]:
        while batch := list(islice(work, self.batch_size)):
            yield batch

    def _on_own_stream(self, fill: Callable[[Work], None], batch: Work) -> None:
        """One batch's transfers and decoding then overlap another's arithmetic."""
        with torch.cuda.stream(torch.cuda.Stream()):
            fill(batch)

    def _fill(self, batch: Work, watcher: Watcher | None, side: int) -> None:
        try:
            rows, pixels = self._compute(batch, side, keeps_pixels=bool(watcher))
        except GpuDecodeError:
            batch = list(self._decoded_on_cpu(batch, side))
        except torch.OutOfMemoryError as error:
            if len(batch) == 1:
                raise StilleryError(
                    "The GPU has too little free memory for one picture."
                ) from error
            self.batch_size = min(self.batch_size, len(batch) // 2)
            log.warning("Out of GPU memory; going on with batches of %d.", self.batch_size)
        else:
            if watcher:
                watcher([row["picture_id"] for row in rows], pixels)
            return
        # Only out here has the traceback let go of the failed attempt's tensors.
        torch.cuda.empty_cache()
        for smaller in self._batches(iter(batch)):
            self._fill(smaller, watcher, side)

    @torch.inference_mode()
    def _compute(
        self, batch: Work, side: int, keeps_pixels: bool
    ) -> tuple[list[Row], list[NDArray[np.uint8]]]:
        rows, inputs, kept = [], [], []
        pictures = [picture.pixels for _, picture in batch]
        for positions, pixels in same_size_batches(pictures, self.device, side):
            if keeps_pixels:
                kept += list(pixels.permute(0, 2, 3, 1).contiguous().cpu().numpy())
            inputs.append(self.encoder.preprocessing.resize(pixels))
            measures = measure(pixels)
            for position, *values in zip(positions, *measures.values(), strict=True):
                row, picture = batch[position]
                row.update(zip(measures, values, strict=True))
                row.update(vars(picture.metadata), width=picture.width, height=picture.height)
                rows.append(row)
        embeddings = self.encoder.embed(torch.cat(inputs)).cpu().numpy()
        for row, embedding in zip(rows, embeddings, strict=True):
            row["embedding"] = embedding
        return rows, kept

    def _decoded_on_cpu(self, batch: Work, side: int) -> Iterator[tuple[Row, Picture]]:
        for row, picture in batch:
            try:
                if isinstance(picture.pixels, Jpeg):
                    yield row, decode(picture.pixels.data, "", side)
                else:
                    yield row, picture
            except BadFileError as error:
                row.pop("thumbnail", None)
                row["error"] = str(error)
