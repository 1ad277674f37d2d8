"""Tell from two thumbnails whether they show the same view."""

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Keypoints = tuple[Floats, Floats]

_HSV_BINS, _HSV_RANGES = [8, 3, 3], [0, 180, 0, 256, 0, 256]
_MOST_KEYPOINTS = 600
_NEAREST_RATIO = 0.85
_LEAST_MATCHES = 8
_REPROJECTION_PIXELS = 5.0


def colour_strips(jpeg: bytes) -> Floats:
    """The HSV histograms of three horizontal strips, as one unit vector."""
    hsv = cv2.cvtColor(_decoded(jpeg, cv2.IMREAD_REDUCED_COLOR_4), cv2.COLOR_BGR2HSV)
    counts = np.ravel(
        [
            cv2.calcHist([strip], [0, 1, 2], None, _HSV_BINS, _HSV_RANGES)
            for strip in np.array_split(hsv, 3)
        ]
    )
    return np.asarray(np.sqrt(counts / counts.sum()), np.float32)


def keypoints(jpeg: bytes) -> Keypoints:
    """Where the SIFT keypoints are, and their descriptors at unit length (RootSIFT)."""
    sift = cv2.SIFT.create(_MOST_KEYPOINTS)
    points, found = sift.detectAndCompute(_decoded(jpeg, cv2.IMREAD_GRAYSCALE), None)
    descriptors = np.asarray(found if points else np.zeros((0, 128)), np.float32)
    descriptors = np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1))
    return np.array([point.pt for point in points], np.float32), descriptors


def consistent_matches(one: Keypoints, other: Keypoints) -> int:
    """How many mutual, unambiguous matches one homography explains."""
    if min(len(one[0]), len(other[0])) < _LEAST_MATCHES:
        return 0
    products = one[1] @ other[1].T
    partner = products.argmax(1)
    second, first = np.sqrt(np.maximum(2 - 2 * np.partition(products, -2)[:, -2:], 0)).T
    is_mutual = products.argmax(0)[partner] == np.arange(len(partner))
    kept = is_mutual & (first < _NEAREST_RATIO * second)
    if kept.sum() < _LEAST_MATCHES:
        return 0
    _, inliers = cv2.findHomography(
        one[0][kept], other[0][partner[kept]], cv2.USAC_DEFAULT, _REPROJECTION_PIXELS
    )
    return 0 if inliers is None else int(inliers.sum())


def _decoded(jpeg: bytes, mode: int) -> NDArray[np.uint8]:
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), mode), np.uint8)
