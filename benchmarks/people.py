"""People counts against the labels of `coco-val`. Needs STILLERY_DATA."""

import csv
import os
import tempfile
from pathlib import Path

import stillery
from stillery.config.settings import Settings
from stillery.engine.store import Store
from stillery.frames.tables import FRAMES
from stillery.recognition.models import read_detections
from stillery.summaries.evidence import count_people

source = Path(os.environ["STILLERY_DATA"], "coco-val")
with tempfile.TemporaryDirectory() as scratch, (source / "labels.csv").open() as file:
    report = stillery.run(source, scratch, detect_all=True)
    tables = Store.open(scratch).published()
    detections = read_detections(tables.location, Settings().detector)
    found = tables.read(FRAMES, ["key", "picture_id"]).join(detections, on="picture_id")
    counts = {key: count_people(*rest) for key, *rest in found["key", "labels", "scores"].rows()}
    errors = [abs(counts[row["path"]] - int(row["persons"])) for row in csv.DictReader(file)]
exact, near = (sum(error <= most for error in errors) / len(errors) for most in (0, 1))
print(f"{len(errors)} photos: {exact:.1%} exact, {near:.1%} within one; {report['seconds']}")
