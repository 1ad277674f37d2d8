"""From a file's bytes to a row of features."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from stillery.errors import BadFileError, StilleryError
from stillery.media.batches import GpuDecodeError, same_size_batches
from stillery.media.pictures import Jpeg, Picture, decode, left_for_gpu
from stillery.models.encoder import ImageEncoder
from stillery.models.measures import THUMBNAIL_SIDE, Columns, measure
from stillery.support.threads import ahead

Row = dict[str, Any]
Work = Sequence[tuple[Row, Picture]]
# Is given each batch's picture ids, and their upright pixels.
Watcher = Callable[[list[str], list[NDArray[np.uint8]]], None]

_BATCH_SIZE, _BULK_BATCH_SIZE = 8, 128
# One batch's decoding overlaps another's arithmetic. Each stream caches a batch's worth of memory.
_STREAMS = 2

log = logging.getLogger(__name__)


class Extractor:
    """One loaded model, which several threads may use at once.

    On a GPU it works in bulk: large batches of JPEGs are decoded and encoded on the device, several
    at a time. `in_bulk` has a CPU do the same, which is slower but runs that code without a card.
    """

    def __init__(
        self, folder: Path, device: torch.device, precision: str = "auto", *, in_bulk: bool = False
    ) -> None:
        self.encoder = ImageEncoder(folder, device, precision)
        self.device = device
        self.decodes_on_gpu = in_bulk or device.type == "cuda"
        self.batch_size = _BULK_BATCH_SIZE if self.decodes_on_gpu else _BATCH_SIZE
        self._idle_streams = SimpleQueue[Any]()
        for _ in range(_STREAMS):
            self._idle_streams.put(torch.get_device_module(device).Stream())
        # With less headroom than this, a reduced decode visibly changes the model's input.
        self.least_side = max(self.encoder.preprocessing.side * 3 // 2, THUMBNAIL_SIDE * 3 // 4)

    def decode(self, data: bytes, key: str) -> Picture:
        left = left_for_gpu(data, key) if self.decodes_on_gpu else None
        return left or decode(data, key, self.least_side)

    def fill_rows(
        self, work: Iterable[tuple[Row, Picture]], watcher: Watcher | None = None, side: int = 0
    ) -> None:
        """Add each picture's facts and features to its row, or else an `error`.

        A picture that is decoded here keeps at least `side` pixels a side, for the `watcher`.
        """
        fill = partial(self._fill, watcher=watcher, side=max(side, self.least_side))
        batches = self._batches(iter(work))
        list(ahead(fill, batches, _STREAMS) if self.decodes_on_gpu else map(fill, batches))

    def _batches(self, work: Iterator[tuple[Row, Picture]]) -> Iterator[Work]:
        while batch := list(islice(work, self.batch_size)):
            yield batch

    @contextmanager
    def _on_a_stream(self) -> Iterator[None]:
        if not self.decodes_on_gpu:
            yield
            return
        stream = self._idle_streams.get()
        try:
            with torch.get_device_module(self.device).stream(stream):
                yield
        finally:
            self._idle_streams.put(stream)

    def _fill(self, batch: Work, watcher: Watcher | None, side: int) -> None:
        pictures = [picture.pixels for _, picture in batch]
        try:
            with self._on_a_stream():
                groups, pixels = self._compute(pictures, side, keeps_pixels=bool(watcher))
        except GpuDecodeError as error:
            log.warning("The GPU could not decode a batch of JPEGs, so the CPU does: %s", error)
            batch = list(self._decoded_on_cpu(batch, side))
        except torch.OutOfMemoryError as error:
            if len(batch) == 1:
                raise StilleryError(
                    "The GPU has too little free memory for one picture."
                ) from error
            self.batch_size = min(self.batch_size, len(batch) // 2)
            log.warning("Out of GPU memory; going on with batches of %d.", self.batch_size)
        else:
            for positions, columns in groups:
                _spread(columns, [batch[position] for position in positions])
            if watcher:
                rows = (batch[position][0] for positions, _ in groups for position in positions)
                watcher([row["picture_id"] for row in rows], pixels)
            return
        # Only out here has the traceback let go of the failed attempt's tensors.
        torch.cuda.empty_cache()
        for smaller in self._batches(iter(batch)):
            self._fill(smaller, watcher, side)

    @torch.inference_mode()
    def _compute(
        self, pictures: Sequence[NDArray[np.uint8] | Jpeg], side: int, keeps_pixels: bool
    ) -> tuple[list[tuple[list[int], Columns]], list[NDArray[np.uint8]]]:
        """For each size of picture, their positions and features; and the pixels in that order."""
        groups, inputs, kept = [], [], []
        for positions, pixels in same_size_batches(pictures, self.device, side):
            if keeps_pixels:
                kept += list(pixels.permute(0, 2, 3, 1).contiguous().cpu().numpy())
            inputs.append(self.encoder.preprocessing.resize(pixels))
            groups.append((positions, measure(pixels, self.decodes_on_gpu)))
        embeddings = self.encoder.embed(torch.cat(inputs)).cpu().split(list(map(len, inputs)))
        for (_, columns), some in zip(groups, embeddings, strict=True):
            columns["embedding"] = some.numpy()
        return groups, kept

    def _decoded_on_cpu(self, batch: Work, side: int) -> Iterator[tuple[Row, Picture]]:
        for row, picture in batch:
            try:
                if isinstance(picture.pixels, Jpeg):
                    yield row, decode(picture.pixels.data, "", side)
                else:
                    yield row, picture
            except BadFileError as error:
                row["error"] = str(error)


def _spread(columns: Columns, work: Work) -> None:
    """A row's vectors are views of the columns, and its numbers are Python's own."""
    cells = (
        column.tolist() if isinstance(column, np.ndarray) and column.ndim == 1 else column
        for column in columns.values()
    )
    for (row, picture), values in zip(work, zip(*cells, strict=True), strict=True):
        row.update(vars(picture.metadata), width=picture.width, height=picture.height)
        row.update(zip(columns, values, strict=True))
