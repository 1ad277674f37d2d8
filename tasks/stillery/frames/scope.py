"""The files that a night can affect. Merge derives only those, and keeps the others' rows.

Files are linked if the rows of one can depend on the other: they share a picture, a name or a day.
A scope starts with what has changed, and takes in all that is linked to it.
"""

from collections.abc import Iterator
from functools import partial

import polars as pl

from stillery.engine.build import Build
from stillery.engine.table import Table
from stillery.frames.tables import TIMELINE
from stillery.frames.timeline import IS_TIMED_FILE, lent_zones
from stillery.ingest import kinds
from stillery.ingest.kinds import FOLDER, KEY
from stillery.ingest.logs.join import LOG_MONTH, NEAR_DAYS, longest_days
from stillery.ingest.moments import PARTNERS_NAME
from stillery.ingest.names import MAY_BE_COUNTER
from stillery.ingest.neighbours import nearest_offsets
from stillery.ingest.offsets import Offsets, shift
from stillery.ingest.sidecars import match_sidecars
from stillery.ingest.tables import ASSETS, COMPANIONS, CONTEXT, TAGS
from stillery.ingest.work import LISTED, OPENED
from stillery.media.formats import RAW_EXTENSIONS
from stillery.privacy.remembered import privacy_of

# Hashes stand for files and for links. If two collide, the scope is only wider.
_FILE = KEY.hash().alias("file")
_IDS = ("content_id", "pixel_id", "picture_id")
_SAID = ("key", "kind", "time", "offset_s", "lat", "lon", "tags")
_NEEDED = {
    ASSETS: (
        *("key", "size", "token", "modified", "state", "error", "retry"),
        *("owner", "kind", "month", *_IDS),
    ),
    TAGS: ("key", "month"),
    TIMELINE: (
        *("key", "owner", "camera", "local_time", "utc_time", "time_known", "zone_source"),
        *("position_s", "is_readable", "offset_s", "lent_s", "day", "month"),
    ),
}
# A scope may be derived more than once as it grows, so beyond this share it saves nothing.
_MOST_SHARE = 0.5


class Scope:
    """The `add` methods return whether it has grown."""

    def __init__(self, build: Build, staged: pl.DataFrame) -> None:
        self._build = build
        self._stored: dict[Table, pl.DataFrame] = {}
        self._whole: dict[tuple[Table, str], pl.DataFrame] = {}
        self._files = pl.Series("file", dtype=pl.UInt64)
        # The months in which the logs have changed, if that is known.
        self.log_months: set[str] | None = None
        is_like_last = build.state.has_same_rules and TIMELINE.name in build.published.versions
        # A privacy rule can withhold a file for what any other shows, so it has to see them all.
        self.is_everything = not (is_like_last and privacy_of(build).is_open)
        if not self.is_everything:
            listed, assets = build.work.load(LISTED), self.stored(ASSETS)
            days = _day_links(self.stored(TIMELINE))
            self._links = pl.concat([*_file_links(assets, staged), *days])
            self._add(pl.concat([staged.select("key"), *_changed(build, assets, listed)]))

    @property
    def has_key(self) -> pl.Expr:
        return pl.lit(True) if self.is_everything else _FILE.is_in(self._files.implode())

    @property
    def days(self) -> set[str] | None:
        """Those that its files were in. No other file has a frame in them."""
        return None if self.is_everything else set(self.inside(TIMELINE)["day"])

    def stored(self, table: Table) -> pl.DataFrame:
        """All published rows, with the columns that are needed of files outside the scope."""
        read = partial(self._build.published.read, table, _NEEDED.get(table))
        if self.is_everything:
            return read()
        if table not in self._stored:
            self._stored[table] = read()
        return self._stored[table]

    def outside(self, table: Table) -> pl.LazyFrame:
        if self.is_everything:
            return self._build.published.read(table, _NEEDED.get(table), []).lazy()
        return self.stored(table).lazy().filter(~self.has_key)

    def inside(self, table: Table) -> pl.DataFrame:
        if self.is_everything:
            return self._build.published.read(table)
        return self._read(table, self._months(table)).filter(self.has_key)

    def put(self, table: Table, rows: pl.DataFrame) -> None:
        """Replace its files' rows."""
        if self.is_everything:
            return self._build.put(table, rows)
        months = self._months(table) | {*rows["month"].unique()}
        others = self._read(table, months).filter(~self.has_key)
        rows = pl.concat([others, rows.select(others.columns)], how="vertical_relaxed")
        return self._build.put(table, rows.sort(table.order, maintain_order=True), months)

    def owners(self, assets: pl.DataFrame) -> set[str]:
        """The store's, once these replace its files."""
        others = self.outside(ASSETS).select(pl.col("owner").unique()).collect()
        return {*others["owner"], *assets["owner"].unique()}

    def add_owners(self, assets: pl.DataFrame) -> bool:
        """An owner who comes or goes may be another under a new name. Only all files show that."""
        if self.is_everything or self.owners(assets) == {*self.stored(ASSETS)["owner"].unique()}:
            return False
        return self._add_everything()

    def add_context(self, spans: pl.DataFrame, offsets: Offsets) -> bool:
        """Add the days on which the logs have changed, and the files with another clock offset."""
        if self.is_everything:
            return False
        files, before = self.stored(TIMELINE).filter(IS_TIMED_FILE), self.stored(CONTEXT)
        changed = _differing(*map(_with_turns, (before.select(spans.columns), spans)))
        self.log_months = set(changed.select(LOG_MONTH.unique()).to_series())
        # A row can also hide a longer one that began before it.
        reach = max(longest_days(before), longest_days(spans))
        days = _days_around(pl.concat([changed["local_start"], changed["utc_start"]]), reach)
        moved = files.filter(offsets.of(files, self._build.settings) != pl.col("offset_s"))
        return self._add(moved, days)

    def add_neighbours(self, derived: pl.DataFrame) -> bool:
        """Add the days in which its files turn out to be, and the files that borrow their zones."""
        if self.is_everything:
            return False
        self._links = pl.concat([self._links, *_day_links(derived)])
        stored, others = self.stored(TIMELINE), lent_zones(self.outside(TIMELINE))
        before, after = (
            pl.concat([others, lent_zones(rows.lazy())]).unique()
            for rows in (self.inside(TIMELINE), derived)
        )
        has_no_zone = pl.col("zone_source").fill_null("neighbour") == "neighbour"
        far = stored.filter(has_no_zone, IS_TIMED_FILE, pl.col("utc_time").is_not_null())
        far = far.filter(nearest_offsets(far, before).ne_missing(nearest_offsets(far, after)))
        return self._add(far, _days_around(_differing(before, after)["hour"]))

    def _months(self, table: Table) -> set[str]:
        return {*self.stored(table).select("key", "month").filter(self.has_key)["month"].unique()}

    def _read(self, table: Table, months: set[str]) -> pl.DataFrame:
        read = partial(self._build.published.read, table, table.schema.names)
        for month in months:
            if (table, month) not in self._whole:
                self._whole[table, month] = read([month])
        return pl.concat([read([]), *(self._whole[table, month] for month in sorted(months))])

    def _add(self, files: pl.DataFrame, days: pl.Series | None = None) -> bool:
        size, own = len(self._files), files.select(_FILE)["file"]
        found = pl.concat([self._files, own]).unique()
        near = pl.Series(dtype=pl.UInt64) if days is None else days.hash()
        most = _MOST_SHARE * self.stored(ASSETS).height
        while len(found) <= most:
            links = self._links.filter(pl.col("file").is_in(found.implode()))["link"]
            linked = self._links.filter(pl.col("link").is_in(pl.concat([links, near]).implode()))
            self._files, found = found, pl.concat([found, linked["file"]]).unique()
            if len(found) == len(self._files):
                return len(found) > size
        return self._add_everything()

    def _add_everything(self) -> bool:
        self.is_everything, self._stored, self._whole = True, {}, {}
        del self._links
        return True


def _changed(build: Build, assets: pl.DataFrame, listed: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The keys of the files that are new, changed or missing, or whose sidecars are."""
    yield listed.filter("due").select("key")
    state, version = pl.col("state"), ("key", "size", "token", "modified")
    now = listed.select(*version, "cold", has_expired=False).hash_rows()
    before = assets.select(*version, cold=state == "archived", has_expired=state == "expired")
    others = assets.filter(~before.hash_rows().is_in(now.implode()))
    is_passed_over = kinds.is_passed_over(build.settings.include, build.settings.exclude)
    yield others.filter(state != "expired", ~is_passed_over).select("key")
    yield listed.select("key").filter(KEY.is_in(others["key"].implode()))
    sidecars = (
        rows.select(_SAID) for rows in (build.published.read(COMPANIONS), build.work.load(OPENED))
    )
    yield match_sidecars(assets, _differing(*sidecars)).select("key")


def _file_links(assets: pl.DataFrame, staged: pl.DataFrame) -> Iterator[pl.DataFrame]:
    files = pl.concat(rows.select("key", "kind", *_IDS) for rows in (assets, staged))
    for name in _IDS:
        yield _links(files, pl.col(name))
    yield _links(files.filter(MAY_BE_COUNTER), FOLDER)
    is_video = pl.col("content_id").is_in(files.filter(kind="video")["content_id"].implode())
    if (partners := files.filter(is_video | kinds.has_extension(RAW_EXTENSIONS))).height:
        names = _links(partners, PARTNERS_NAME)["link"].implode()
        yield _links(files, PARTNERS_NAME).filter(pl.col("link").is_in(names))


def _day_links(timeline: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """A day is written whole. Logs and zones also go by the day that is shown."""
    yield _links(timeline, pl.col("day"))
    shown = (pl.col("local_time") + shift()).dt.date().cast(pl.String)
    yield _links(timeline.filter(pl.col("offset_s") != 0), shown)


def _links(files: pl.DataFrame, shared: pl.Expr) -> pl.DataFrame:
    return files.select(_FILE, link=shared).drop_nulls().with_columns(pl.col("link").hash())


def _days_around(times: pl.Series, later: int = 0) -> pl.Series:
    first = pl.lit(times.drop_nulls().dt.date().unique().sort()) - pl.duration(days=NEAR_DAYS)
    last = pl.min_horizontal(first + pl.duration(days=2 * NEAR_DAYS + later), first.shift(-1))
    days = pl.date_ranges(first, last)
    return pl.select(days.explode().unique().cast(pl.String)).to_series()


def _with_turns(spans: pl.DataFrame) -> pl.DataFrame:
    """Of a log's rows that start together, the last wins, so their order counts too."""
    start, row = pl.col("key", "local_start", "utc_start"), pl.int_range(pl.len())
    is_first = pl.any_horizontal(start.ne_missing(start.shift()))
    return spans.with_columns(turn=row - pl.when(is_first).then(row).forward_fill())


def _differing(before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    """The rows that the two do not hold equally often."""
    rows = pl.concat([before, after])
    counted = pl.DataFrame({"hash": rows.hash_rows()}).with_row_index()
    is_before = pl.col("index") < before.height
    return rows.filter(counted.select((2 * is_before.sum() != pl.len()).over("hash")).to_series())
