"""Clip classifiers: accuracy on fights and on sounds, and the speed and memory of scoring.

Needs STILLERY_DATA, the folder that holds `surveillance-fight` and `esc10-audio`.
"""

import argparse
import csv
import json
import os
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

import stillery
from measure import timed
from stillery.cli.show import training_lines

LEAST_PRECISION = 0.90
LEAST_SOUND_ACCURACY = 0.70
MOST_BELOW_BEST_PART = 0.02
MOST_LEAK = 0.05
LEAST_SPEED = 5
MOST_GROWTH = 1.2
MINUTES = (2, 12)
RATE, SOUND_RATE = 25, 22_050
# As in docs/classifiers.md.
VIOLENCE = {
    "fight": ["people fighting", "a violent attack", "a person punching or kicking another"],
    "no_fight": [
        "people going about their day",
        "people walking or standing calmly",
        "an ordinary, peaceful scene",
    ],
}
THREE_SOUNDS = {
    "animal": ("dog_bark", "rooster"),
    "machine": ("chainsaw", "helicopter", "clock_tick"),
    "person": ("baby_cry", "person_sneeze"),
}


def labelled(source):
    with (source / "labels.csv").open() as file:
        return list(csv.DictReader(file))


def train(store, name, rows, **options):
    with (labels := store.with_name(f"{name}.csv")).open("w", newline="") as file:
        writer = csv.DictWriter(file, ("path", "label", "group"), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    report = stillery.train(store, name=name, labels=labels, **options)
    print("\n".join(training_lines(report)), end="\n\n", flush=True)
    return report


def chances(store, name, rows, label):
    scores = {entry["key"]: entry["scores"] for entry in stillery.classify(store, name=name)}
    return np.array([scores[row["path"]][label] for row in rows])


def fights(data, scratch):
    source, store = data / "surveillance-fight", scratch / "fights"
    stillery.run(source, store, owner="all")
    rows = labelled(source)
    is_fight = np.array([row["label"] == "fight" for row in rows])
    report = train(store, "violence", rows)
    precision = report["average_precision"]
    best = max(part["average_precision"] for part in report["parts"].values())
    print(f"Average precision by label: {report['fusion']['average_precisions']}")
    yield f"fusion {precision:.3f}", precision >= LEAST_PRECISION
    yield f"best part {best:.3f}", precision >= best - MOST_BELOW_BEST_PART

    stillery.train(store, name="told", describe=VIOLENCE)
    told = chances(store, "told", rows, "fight")
    print(
        f"Zero-shot: average precision {average_precision_score(is_fight, told):.3f} for fights, "
        f"accuracy {np.mean((told > 0.5) == is_fight):.3f}"
    )

    # Silent clips are mostly fights, and those without a track mostly not.
    train(store, "heard", rows, parts="sound")
    mute = np.array([row["audio"] != "sound" for row in rows])
    area = roc_auc_score(is_fight[mute], chances(store, "heard", rows, "fight")[mute])
    yield f"area under the ROC curve by ear, without sound {area:.3f}", abs(area - 0.5) <= MOST_LEAK


def sounds(data, scratch):
    source, store = data / "esc10-audio", scratch / "sounds"
    stillery.run(source, store)
    rows = labelled(source)
    accuracy = train(store, "ten", rows)["parts"]["sound"]["accuracy"]
    yield f"ten sounds {accuracy:.3f}", accuracy >= LEAST_SOUND_ACCURACY
    kinds = {label: kind for kind, labels in THREE_SOUNDS.items() for label in labels}
    rows = [row | {"label": kinds[row["label"]]} for row in rows if row["label"] in kinds]
    accuracy = train(store, "three", rows)["accuracy"]
    yield f"three classes {accuracy:.3f}", accuracy >= LEAST_SOUND_ACCURACY


def write_footage(path, clips, seconds):
    """The clips one after the other at 360p, with noise for sound."""
    rng, count = np.random.default_rng(0), seconds * RATE

    def frames():
        while True:
            for clip in clips:
                with av.open(str(clip)) as container:
                    yield from container.decode(video=0)

    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", RATE, {"preset": "veryfast"})
        video.width, video.height = 640, 360
        sound = container.add_stream("aac", SOUND_RATE, layout="mono")
        for number, frame in zip(range(count), frames(), strict=False):
            pixels = frame.to_ndarray(width=640, height=360, format="rgb24")
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            samples = rng.normal(0, 2000, (1, SOUND_RATE // RATE)).astype(np.int16)
            noise = av.AudioFrame.from_ndarray(samples, "s16", "mono")
            noise.sample_rate, noise.pts = SOUND_RATE, number * samples.size
            container.mux(sound.encode(noise))
        container.mux(video.encode())
        container.mux(sound.encode())


def speed(data, scratch):
    """`classify` from its start, with nothing cached, after a run has embedded the key frames."""
    source, trained, peaks = data / "surveillance-fight", scratch / "fights", []
    if not trained.exists():
        stillery.run(source, trained, owner="all")
        train(trained, "violence", labelled(source))
    (model,) = (one for one in stillery.status(trained)["classifiers"] if one["name"] == "violence")
    yield f"parts {model['parts']}", {"looks", "sound", "motion"} <= set(model["parts"])
    for minutes in MINUTES:
        archive, store = scratch / f"archive{minutes}", scratch / f"store{minutes}"
        archive.mkdir()
        write_footage(archive / "video.mp4", sorted(source.rglob("*.mp4")), 60 * minutes)
        command, options = [sys.executable, "-m", "stillery"], ["--device", "cpu", "--threads", 2]
        run_s, _, _ = timed([*command, "run", archive, "--store", store, *options])
        (copy := store / Path(model["file"]).relative_to(trained)).parent.mkdir()
        copy.write_bytes(Path(model["file"]).read_bytes())
        classify = ["classify", store, "--name", "violence", "--json"]
        seconds, output, peak = timed([*command, *classify, *options])
        peaks.append(peak)
        windows, rate = len(json.loads(output)[0]["segments"]), 60 * minutes / seconds
        whole = 60 * minutes / (run_s + seconds)
        yield (
            f"{minutes} minutes, {windows} windows: {rate:.1f}x real time, {peak} MiB; "
            f"{whole:.1f}x with the run",
            rate >= LEAST_SPEED,
        )
    yield f"memory grows {peaks[-1] / peaks[0]:.2f}x", peaks[-1] <= MOST_GROWTH * peaks[0]


def main():
    checks = {check.__name__: check for check in (fights, sounds, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=checks)
    names, outcomes = parser.parse_args().only or checks, []
    with tempfile.TemporaryDirectory() as scratch:
        for name in (name for name in checks if name in names):
            outcomes += checks[name](Path(os.environ["STILLERY_DATA"]), Path(scratch).resolve())
    for figure, is_met in outcomes:
        print(f"{'ok' if is_met else 'MISS':6}{figure}")
    sys.exit(not all(is_met for _, is_met in outcomes))


if __name__ == "__main__":
    main()
