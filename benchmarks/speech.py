"""Word errors and CPU time of `speech`, against transformers' float32 Whisper of the same size.

python benchmarks/speech.py [--model NAME] [--every N] [--without en] [--cache FOLDER] [SYSTEM ...]

The systems are `stillery`, `transformers`, and `noise`, which counts the clips of `esc10-audio`
that Stillery finds words in. Each gets one thread. Loading models and decoding files is not timed.
"""

import argparse
import csv
import json
import os
import time
from pathlib import Path
from tempfile import mkdtemp

import jiwer
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.models.whisper.english_normalizer import (
    BasicTextNormalizer,
    EnglishTextNormalizer,
)

from stillery.config.settings import Settings
from stillery.media.sound import mono
from stillery.media.video import Video
from stillery.models.recipe import WHISPER, read_config, resolve
from stillery.models.voice import RATE
from stillery.models.whisper import Whisper


def stillery(folder):
    model = Whisper(folder, torch.device("cpu"), threads=1)
    return lambda samples: " ".join(one.text for one in model.transcribe(samples))


def transformers(folder):
    """With its defaults: it detects the language, and takes the likeliest token."""
    processor = WhisperProcessor.from_pretrained(folder)
    model = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32).eval()

    def transcribe(samples):
        features = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features
        tokens = model.generate(features, task="transcribe")
        return processor.batch_decode(tokens, skip_special_tokens=True)[0]

    return transcribe


def results(load, folder, data, clips, cache):
    """Each clip's `text` and `cpu_s`. What the cache holds is not done again."""
    lines = cache.read_text().splitlines() if cache.exists() else []
    done = {row["path"]: row for row in map(json.loads, lines)}
    due = [clip for clip in clips if clip["path"] not in done]
    transcribe = load(folder) if due else None
    for clip in due:
        with (data / clip["path"]).open("rb") as file, Video(file) as video:
            samples = mono(video, RATE, 0, float(clip.get("seconds", 5)))
        started = time.process_time()
        row = {"path": clip["path"], "text": transcribe(samples)}
        done[clip["path"]] = row = row | {"cpu_s": time.process_time() - started}
        with cache.open("a") as file:
            print(json.dumps(row), file=file)
    return [done[clip["path"]] for clip in clips]


def error_rate(pairs, folder):
    """Both sides are spelled alike first, by Whisper's own rules."""
    english = EnglishTextNormalizer(read_config(folder, "normalizer.json"))
    said, heard = [], []
    for clip, row in pairs:
        plain = english if clip["language"] == "en" else BasicTextNormalizer()
        said.append(plain(clip["label"]))
        heard.append(plain(row["text"]))
    return jiwer.wer(said, heard)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", default=["stillery", "transformers", "noise"])
    parser.add_argument("--model", default=Settings().speech_model)
    parser.add_argument("--every", type=int, default=1, help="use every Nth clip")
    parser.add_argument("--without", default="", help="leave out this language")
    parser.add_argument("--cache", type=Path)
    given = parser.parse_args()
    torch.set_num_threads(1)
    folder, caches = resolve(given.model, None, None, WHISPER).folder(), given.cache or mkdtemp()
    for system in given.systems:
        data = Path(os.environ["STILLERY_DATA"], "esc10-audio" if system == "noise" else "speech")
        clips = csv.DictReader((data / "labels.csv").read_text().splitlines())
        clips = [clip for clip in clips if clip.get("language") != given.without][:: given.every]
        load = transformers if system == "transformers" else stillery
        cache = Path(caches, f"{Path(given.model).name}-{system}.jsonl")
        rows = results(load, folder, data, clips, cache)
        if system == "noise":
            worded = {row["path"]: row["text"] for row in rows if row["text"]}
            print(f"noise: words in {len(worded)} of {len(rows)} clips", worded or "")
            continue
        pairs = list(zip(clips, rows, strict=True))
        speed = sum(float(clip["seconds"]) for clip in clips) / sum(row["cpu_s"] for row in rows)
        print(f"{system}: {error_rate(pairs, folder):.1%} word errors, {speed:.1f}x real time")
        for language in sorted({clip["language"] for clip in clips}):
            own = [pair for pair in pairs if pair[0]["language"] == language]
            print(f"  {language}: {error_rate(own, folder):.1%} on {len(own)} clips")


if __name__ == "__main__":
    main()
