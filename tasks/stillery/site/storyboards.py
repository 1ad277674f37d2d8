"""The export task: write videos' storyboards, each with a cover and a mean-colour bar."""

import io
from bisect import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from PIL import Image

from stillery.pages.render import page_name, render
from stillery.privacy.blur import Blur
from stillery.privacy.pictures import as_base64, outgoing_thumbnails
from stillery.storage.files import Paths
from stillery.storage.location import Location
from stillery.support.hashing import digest
from stillery.video.index import Row

CARDS_PER_PAGE = 120

_BAR_WIDTH = 1000
_MOST_LETTERS = 200


@dataclass(frozen=True)
class Storyboard:
    video: Row
    picture_files: Mapping[str, Paths]
    shots: pa.Table
    keyframes: pa.Table
    cues: pa.Table
    flags: pa.Table


def write_storyboards(store: Location, boards: Sequence[Storyboard], blur: Blur) -> int:
    for board in boards:
        _write(store, board, blur)
    return len(boards)


def _write(store: Location, board: Storyboard, blur: Blur) -> None:
    stem, shots = digest(board.video["key"]), board.shots.to_pylist()
    cards = _cards(shots, board.keyframes.to_pylist(), board.cues.to_pylist())
    _flag(cards, board.flags.to_pylist())
    parts = [cards[at : at + CARDS_PER_PAGE] for at in range(0, len(cards), CARDS_PER_PAGE)]
    shared = {
        "video": board.video | {"id": stem, "shots": len(shots)},
        "end_s": shots[-1]["end_s"],
        "pages": [page_name(stem, part) for part in range(len(parts))],
        "spans": [(part[0]["from_s"], part[-1]["to_s"]) for part in parts],
    }
    # The longest stretch stands for the video, as the first is often a title or black.
    cover = max(cards, key=lambda card: card["to_s"] - card["from_s"])
    for part, some in enumerate(parts):
        wanted = defaultdict(list)
        for card in some:
            wanted[board.picture_files[card["day"]]].append(card["picture_id"])
        jpegs = outgoing_thumbnails(store, wanted, blur)
        if cover["picture_id"] in jpegs:
            store.write(f"site/videos/{stem}.jpg", jpegs[cover["picture_id"]])
        page = render("storyboard.html", cards=some, data=as_base64(jpegs), part=part, **shared)
        store.write(f"site/videos/{page_name(stem, part)}", page)
    store.write(f"site/videos/{stem}.png", _colour_bar(shots))


def _cards(shots: Sequence[Row], keyframes: Sequence[Row], cues: Sequence[Row]) -> list[Row]:
    """A card per key frame, with the stretch of its shot that is nearest to it and its words."""
    by_number = {shot["number"]: shot for shot in shots}
    cards: list[Row] = []
    for number, keyframe in enumerate(keyframes):
        shot = by_number[keyframe["shot"]]
        card: Row = keyframe | {"number": number, "shot": shot, "opens": True, "words": []}
        card.update(from_s=shot["start_s"], to_s=shot["end_s"], flags={})
        if cards and cards[-1]["shot"] is shot:
            cards[-1]["to_s"] = halfway = (cards[-1]["position_s"] + card["position_s"]) / 2
            card.update(from_s=halfway, opens=False)
        cards.append(card)
    edges = np.array([card["from_s"] for card in cards[1:]])
    for cue in cues:
        middle = (cue["start_s"] + cue["end_s"]) / 2
        cards[np.searchsorted(edges, middle, "right")]["words"].append(cue["text"])
    for card in cards:
        words = " ".join(" ".join(dict.fromkeys(card["words"])).split())
        card["words"] = words if len(words) <= _MOST_LETTERS else f"{words[:_MOST_LETTERS]}…"
    return cards


def _flag(cards: Sequence[Row], windows: Sequence[Row]) -> None:
    """Give each card the first time at which each flagged label occurs in its stretch."""
    edges = [card["from_s"] for card in cards[1:]]
    for window in windows:
        card = cards[bisect(edges, (window["start_s"] + window["end_s"]) / 2)]
        card["flags"].setdefault(f"{window['classifier']}: {window['label']}", window["start_s"])


def _colour_bar(shots: Sequence[Row]) -> bytes:
    """One row of pixels, each the mean colour of its share of the video."""
    colours = [np.frombuffer(shot["colours"], np.uint8).reshape(-1, 3) for shot in shots]
    starts = (
        np.linspace(shot["start_s"], shot["end_s"], len(own), endpoint=False)
        for shot, own in zip(shots, colours, strict=True)
    )
    edges = np.concatenate([*starts, [shots[-1]["end_s"]]])
    sums = np.cumsum(np.vstack([[0, 0, 0], np.vstack(colours) * np.diff(edges)[:, None]]), axis=0)
    columns, step = np.linspace(edges[0], edges[-1], _BAR_WIDTH + 1, retstep=True)
    means = [np.diff(np.interp(columns, edges, channel)) / step for channel in sums.T]
    Image.fromarray(np.dstack(means).round().astype(np.uint8)).save(png := io.BytesIO(), "PNG")
    return png.getvalue()
