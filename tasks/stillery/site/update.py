"""Keep the static site in step with the tables."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath

import polars as pl

from stillery.clocks.page import ClockPages
from stillery.engine.decisions import journals_mark
from stillery.engine.fingerprints import fingerprints
from stillery.engine.folders import Folder
from stillery.engine.store import Snapshot
from stillery.events.scenes import recurring_scenes
from stillery.events.tables import EVENTS, TIME_USE
from stillery.events.time_use import RECORDED_S
from stillery.frames.tables import PICTURES
from stillery.ingest.timeline import IS_DATED, UNDATED
from stillery.pages.render import design, render
from stillery.privacy.blur import Blur
from stillery.runtime.cluster import Cluster
from stillery.site.charts import time_use_page
from stillery.site.days import MOST_INLINE, write_day_pages
from stillery.site.periods import PeriodPages, with_trips
from stillery.site.scenes import MOST_SCENES, scenes_page
from stillery.site.themes import themes_page
from stillery.site.together import sub_events_on_pages
from stillery.site.videos import VideoPages
from stillery.support.hashing import digest
from stillery.support.threads import ahead
from stillery.words.captioning import stored_captions

_FOLDERS = ("clocks/", "days/", "months/", "stills/", "trips/", "videos/", "years/")
_EVENTS_PER_PAGE = 120
_PAGES_PER_TASK = 8
_SHOWN = (
    *("event_id", "owner", "day", "start", "end", "start_s", "duration_s", "time_known"),
    *("label", "place_label", "scene_id", "frame_count", "stills", "cover", "place", "town"),
    *("event_type", "event_type_confidence"),
)
_OF_PERIODS = ("merit", "month", "inputs")


def update_site(
    tables: Snapshot,
    cluster: Cluster,
    run_inputs: str,
    flags: Sequence[str],
    blur: Blur,
    topics_page: Callable[[], bytes],
) -> None:
    site = tables.location / "site"
    folder = Folder(site)
    event_files = [month.paths for month in tables.files(EVENTS).values()]
    inputs = digest(
        design(), run_inputs, tables.versions, event_files, journals_mark(tables.location)
    )
    if folder.is_current(inputs):
        return
    if blur:
        list(cluster.run([blur.check]))

    scenes = recurring_scenes(tables).sort("days", "visits", "scene_id", descending=True)
    scenes = scenes.head(MOST_SCENES)
    # A caption can quote a sign or describe the person who is blurred.
    captions = stored_captions(tables).filter(not blur.hides_words)
    videos, clocks = VideoPages.of(tables, flags, captions, blur), ClockPages.of(tables)
    events = _on_pages(videos.marked(tables.read(EVENTS, _SHOWN + _OF_PERIODS)), scenes)
    events = with_trips(tables, events).with_columns(recorded_s=RECORDED_S)
    periods = PeriodPages(tables, events)
    # Day pages do not show these.
    events = events.drop(_OF_PERIODS)
    cover = pl.col("stills").list.get(pl.col("cover")).struct["picture_id"]
    events = events.with_columns(
        caption=cover.replace_strict(*captions, default=None, return_dtype=pl.String)
    )
    shared = sub_events_on_pages(tables, events)
    overviews = dict(videos.index_pages()) | {
        "index.html": periods.index(),
        "scenes.html": scenes_page(events, scenes),
        "style.css": render(
            "style.css",
            has_videos=not videos.footage.videos.is_empty(),
            has_clocks=clocks.has_several,
        ),
        "themes.html": themes_page(tables, events),
        "time.html": time_use_page(tables.read(TIME_USE)),
        "topics.html": topics_page(),
    }
    wanted = {name: digest(page.decode()) for name, page in overviews.items()}
    shared_marks = fingerprints(shared, "page")
    for page, own in fingerprints(events, "page").items():
        mark = digest(own, shared_marks.get(page))
        wanted |= {f"days/{page}.html": mark, f"days/{page}.jpg": mark}
    wanted |= videos.fingerprints() | clocks.fingerprints() | periods.fingerprints()
    made_with = design(), blur.face_model, blur.people_model, blur.hides_words
    wanted = {name: digest(mark, made_with) for name, mark in wanted.items()}
    stills_folder = f"stills/{digest(made_with)}/"
    stills = _linked_stills(events, stills_folder)
    with folder.updating(inputs, wanted, _FOLDERS, stills["name"].to_list()) as stale:
        missing = stills.filter(pl.col("name").is_in(list(stale)))
        days = {PurePosixPath(name).stem for name in stale if name.startswith("days/")}
        due = events.filter(pl.col("page").is_in([*days, *missing["page"].unique()]))
        _write_days(tables, cluster, due, shared, blur, stills_folder, missing)
        periods.write(stale)
        clocks.write(stale, cluster, blur)
        videos.write(stale, cluster, blur)
        list(ahead(lambda name: site.write(name, overviews[name]), stale & overviews.keys()))


def _on_pages(events: pl.DataFrame, scenes: pl.DataFrame) -> pl.DataFrame:
    """Give each event its page, its tile on that page's sheet, and the page's neighbours."""
    name = pl.when(IS_DATED).then("day").otherwise(pl.lit(UNDATED))
    events = events.with_columns(name=name, is_dated=IS_DATED).sort(
        "name", pl.col("time_known") != "full", "day", "start_s", "event_id"
    )
    days = events.group_by("name", maintain_order=True).agg("event_id")["event_id"].to_list()
    places = [
        (part, tile)
        for ids in days
        for part, count in enumerate(_page_sizes(ids), 1)
        for tile in range(count)
    ]
    events = events.hstack(pl.DataFrame(places, {"part": pl.Int64, "tile": pl.Int64}, orient="row"))
    part = pl.col("part")
    events = events.with_columns(
        page=pl.when(part == 1).then("name").otherwise(pl.format("{}_{}", "name", part)),
        recurs=pl.col("scene_id").is_in(scenes["scene_id"].implode()),
        names_owner=pl.col("owner").n_unique() > 1,
    ).drop("part")
    pages = events.select(pl.col("page").unique(maintain_order=True)).with_columns(
        previous=pl.col("page").shift(1), next=pl.col("page").shift(-1)
    )
    return events.join(pages, on="page", maintain_order="left")


def _page_sizes(ids: list[str]) -> list[int]:
    """The events' ids decide where a long day is cut, so a new one seldom moves another page."""
    if len(ids) <= _EVENTS_PER_PAGE:
        return [len(ids)]
    cut = ids.index(min(ids[len(ids) // 4 : -len(ids) // 4]))
    return _page_sizes(ids[:cut]) + _page_sizes(ids[cut:])


def _linked_stills(events: pl.DataFrame, folder: str) -> pl.DataFrame:
    """The `name` of each key frame that its `page` does not hold itself."""
    stills = events.select("page", "stills").explode("stills")
    stills = stills.filter(pl.int_range(pl.len()).over("page") >= MOST_INLINE)
    return stills.select("page", name=folder + pl.col("stills").struct["picture_id"] + ".jpg")


def _write_days(
    tables: Snapshot,
    cluster: Cluster,
    events: pl.DataFrame,
    shared: pl.DataFrame,
    blur: Blur,
    stills_folder: str,
    missing: pl.DataFrame,
) -> None:
    pages = events.partition_by("page")
    shared_on = shared.partition_by("page", as_dict=True)
    files = tables.files(PICTURES)

    def tasks() -> Iterator[Callable[[], int]]:
        for first in range(0, len(pages), _PAGES_PER_TASK):
            group = [page.to_dicts() for page in pages[first : first + _PAGES_PER_TASK]]
            days = {still["day"] for page in group for event in page for still in event["stills"]}
            paths = {day: files[day].paths for day in days}
            sub_events = [
                shared_on.get((page[0]["page"],), shared.clear()).to_dicts() for page in group
            ]
            own = missing.filter(pl.col("page").is_in([page[0]["page"] for page in group]))
            work = (group, sub_events, paths, blur, stills_folder, set(own["name"]))
            yield partial(write_day_pages, tables.location, *work)

    cluster.finish(tasks(), "export", len(pages), "pages")
