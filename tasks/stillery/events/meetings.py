"""Believe that cameras met only on near positions, a common sound or a verified common view."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from stillery.clocks.evidence import LEAST_INLIERS
from stillery.events.grouping import Frames, in_company
from stillery.support.arrays import Indices, thinned

_VIEWS_TRIED = 6
_MOST_COMPARED = 400


@dataclass(frozen=True)
class Witness:
    frames: Frames
    # Each frame's `content_id`, `picture_id`, and the recordings that its own `sounds_like`.
    ids: pl.DataFrame
    thumbnail: Callable[[int], bytes]

    def vouched(self, members: Indices) -> Iterator[Indices]:
        """What is left of a sub-event without the cameras that only saw something similar."""
        from stillery.clocks.matching import consistent_matches, keypoints

        details = cache(lambda frame: keypoints(self.thumbnail(frame)))
        cameras = self.frames.cameras
        present = self._placed(members) | self._overheard(members)
        for camera in np.unique(cameras[members]):
            for pair in () if camera in present else self._likeliest_views(members, camera):
                if consistent_matches(*map(details, pair)) >= LEAST_INLIERS:
                    present.update(cameras[pair])
                    break
        if present:
            yield from in_company(self.frames, members[np.isin(cameras[members], [*present])])

    def _placed(self, members: Indices) -> set[int]:
        """Frames that are far apart are never grouped, so two cameras with positions were near."""
        placed = set(self.frames.cameras[members[np.isfinite(self.frames.points[members, 0])]])
        return placed if len(placed) > 1 else set()

    def _overheard(self, members: Indices) -> set[int]:
        if not self.ids["sounds_like"].gather(members).count():
            return set()
        present = self.ids[members].with_columns(camera=self.frames.cameras[members])
        present = present.unique(["content_id", "camera"])
        pairs = present.explode("sounds_like").join(
            present, left_on="sounds_like", right_on="content_id"
        )
        pairs = pairs.filter(pl.col("camera") != pl.col("camera_right"))
        return {*pairs["camera"], *pairs["camera_right"]}

    def _likeliest_views(self, members: Indices, camera: int) -> list[list[int]]:
        is_own = self.frames.cameras[members] == camera
        if is_own.all():
            return []
        own, others = (thinned(members[side], _MOST_COMPARED) for side in (is_own, ~is_own))
        similarity = self.frames.embeddings[own] @ self.frames.embeddings[others].T
        best = np.argsort(-similarity, axis=None)[:_VIEWS_TRIED]
        pairs = np.c_[own[best // len(others)], others[best % len(others)]].tolist()
        # A copy of someone's photo shows nothing about where its keeper was.
        return [pair for pair in pairs if self.ids["picture_id"].gather(pair).n_unique() > 1]
