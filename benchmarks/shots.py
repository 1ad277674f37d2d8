"""Precision, recall and F1 of the transitions in `shots`, beside PySceneDetect's AdaptiveDetector.

Detections and labels are matched one to one. A detection must lie within two frames of a cut or of
a gradual transition's span. Needs STILLERY_DATA.
"""

import csv
import math
import os
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from stillery.media.video import Video
from stillery.video.scan import scan

TOLERANCE, TARGET = 2, 0.88


def labelled_spans(folder):
    spans = defaultdict(list)
    with (folder / "labels.csv").open() as file:
        for row in csv.DictReader(file):
            spans[folder / row["path"]].append((int(row["start_frame"]), int(row["end_frame"])))
    return spans


def ours(path):
    with path.open("rb") as file:
        found = scan(Video(file), 0, math.inf)
    return found.frame_times.searchsorted([transition.at_s for transition in found.transitions])


def adaptive(path):
    from scenedetect import AdaptiveDetector, detect

    return [start.frame_num for start, _ in detect(str(path), AdaptiveDetector())[1:]]


def tally(frames, spans):
    """The numbers of matches, detections and labels. Earliest end first gives the most matches."""
    free = sorted(frames)
    for first, last in sorted(spans, key=lambda span: span[1]):
        if near := [frame for frame in free if first - TOLERANCE <= frame <= last + TOLERANCE]:
            free.remove(near[0])
    return np.array([len(frames) - len(free), len(frames), len(spans)])


def scores(matches, detections, labels):
    return matches / max(detections, 1), matches / labels, 2 * matches / (detections + labels)


def main():
    videos = labelled_spans(Path(os.environ["STILLERY_DATA"]) / "shots")
    overall = {}
    for name, find in {"Stillery": ours, "PySceneDetect": adaptive}.items():
        tallies = {path.name: tally(find(path), spans) for path, spans in videos.items()}
        overall[name] = tallies["overall"] = sum(tallies.values())
        print(f"{name:<26} precision    recall        F1")
        for video, counts in tallies.items():
            print(f"  {video:<24}", *(f"{score:>9.3f}" for score in scores(*counts)))
    sys.exit(0 if scores(*overall["Stillery"])[2] >= TARGET else f"F1 is under {TARGET}.")


if __name__ == "__main__":
    main()
