"""The feature `text` beside RapidOCR with its defaults on every frame. Needs STILLERY_DATA.

Both read the same decoded frames in turn, on one thread, and their CPU time is compared. A word is
found if the same frame has it, spelled the same. Where a set has labels, those are looked for too.
"""

import argparse
import csv
import os
import re
import sys
import time
from collections import Counter
from pathlib import Path

import cv2

from stillery.models import ocr

MOST_TIME, LEAST_FOUND = 0.5, 0.9


def words_of(text):
    return Counter((text or "").split())


def folded(text):
    return set(re.findall(r"\w+", (text or "").lower()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="edub-seg-day", help="or egoshots, or scene-text")
    parser.add_argument("--step", type=int, default=1, help="take every Nth picture")
    parser.add_argument("--least-sign", type=float, default=ocr.LEAST_SIGN, help="try another gate")
    arguments = parser.parse_args()
    ocr.LEAST_SIGN = arguments.least_sign
    folder = Path(os.environ["STILLERY_DATA"], arguments.set)
    with (folder / "labels.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["path"])[:: arguments.step]

    cv2.setNumThreads(1)
    reader = ocr.TextReader()
    peer = ocr.rapidocr.RapidOCR(
        params={"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": 1}
    )
    peer(cv2.imread(folder / rows[0]["path"]))
    sums = Counter()
    for row in rows:
        bgr = cv2.imread(folder / row["path"])
        started = time.process_time()
        theirs = " ".join(getattr(peer(bgr), "txts", None) or ())
        between = time.process_time()
        ours, _ = reader.read(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))
        sums.update(peer_s=between - started, own_s=time.process_time() - between)
        for word, count in words_of(theirs).items():
            found, is_long = min(count, words_of(ours)[word]), len(re.sub(r"\W", "", word)) >= 3
            sums.update(words=count, found=found, long=count * is_long, long_found=found * is_long)
        if arguments.set == "scene-text":
            labels = folded(row["label"])
            sums.update(labels=len(labels), peer=len(labels & folded(theirs)))
            sums.update(own=len(labels & folded(ours)))

    ratio = sums["own_s"] / sums["peer_s"]
    print(f"{len(rows)} pictures: {sums['own_s']:.1f} s, {ratio:.2f} of RapidOCR's CPU time")
    print(f"Of its {sums['words']} words, {sums['found']} are found")
    print(f"Of its {sums['long']} with three letters or more, {sums['long_found']} are found")
    if sums["labels"]:
        print(f"Of {sums['labels']} labelled words: {sums['own']}, and RapidOCR {sums['peer']}")
    if arguments.set == "edub-seg-day":
        sys.exit(ratio > MOST_TIME or sums["found"] < LEAST_FOUND * sums["words"])


if __name__ == "__main__":
    main()
