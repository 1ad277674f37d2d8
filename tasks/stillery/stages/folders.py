"""Settle what the top-level folders are, before any file is given an owner."""

import logging
from functools import partial

import polars as pl

from stillery.config.settings import Settings
from stillery.engine.build import Build
from stillery.frames.listed import Listed
from stillery.ingest import kinds, owners
from stillery.ingest.folder_names import Named, named
from stillery.ingest.folder_samples import sample_folders
from stillery.ingest.folders import are_albums
from stillery.ingest.moved_cameras import CAMERA_SETTINGS
from stillery.ingest.tables import ASSETS
from stillery.privacy.kept_settings import names_owner
from stillery.privacy.remembered import privacy_of
from stillery.privacy.rules import mark

_FOLDER = kinds.KEY.str.extract(r"^([^/]+)/").alias("folder")
_IS_OWNER = ~pl.col("folder").str.contains(f"^{owners.NAMES_NOBODY}$")
NOTES = {
    "people": "The top-level folders are taken to be people, each an owner. If they are one "
    "owner's albums, run again with --folders albums.",
    "albums": "The top-level folders are taken to be one owner's albums. If they are people, "
    "run again with --folders people.",
}

log = logging.getLogger(__name__)


def settle_folders(build: Build, listed: Listed) -> bool:
    """Give the run's settings a value for `folders`, and say whether that has changed them.

    It stays open while no folder could name an owner, as no file's owner depends on it until then.
    """
    settings = build.settings
    if settings.folders or settings.owner or settings.owner_level:
        return False
    is_wanted = kinds.IS_NAMED_AS_MEDIA & ~kinds.IS_LITTER & kinds.in_scope([], settings.exclude)
    files = pl.concat([listed.files.lazy(), listed.unnamed.lazy()]).filter(is_wanted)
    files = files.with_columns(_FOLDER).drop_nulls("folder")
    folders = files.select("folder").unique().collect(engine="streaming")
    candidates = folders.filter(_IS_OWNER)["folder"].to_list()
    if not candidates:
        return False
    is_albums = not _has_owners(build, candidates) and are_albums(
        folders["folder"].to_list(), partial(sample_folders, build.source, files)
    )
    build.settings = settings.model_copy(update={"folders": "albums" if is_albums else "people"})
    return True


def warn_of_newcomers(media: pl.DataFrame, settings: Settings) -> None:
    """A folder whose files are all still to be read is new."""
    if settings.folders == "albums" and not (settings.owner or settings.owner_level):
        folders = media.lazy().group_by(_FOLDER).agg(pl.col("due").all()).drop_nulls()
        for folder in folders.filter("due").collect(engine="streaming")["folder"].sort():
            if named(folder) is Named.PERSON:
                log.warning("The new folder %r may be a person's. %s", folder, NOTES["albums"])


def _has_owners(build: Build, folders: list[str]) -> bool:
    """Whether the store, a privacy rule or a setting goes by owners already."""
    settings, marks = build.settings, {mark("owner", folder) for folder in folders}
    texts = [text for name in CAMERA_SETTINGS for text in getattr(settings, name)]
    if any(names_owner(text, marks) for text in (*texts, *settings.log_owners.values())):
        return True
    privacy, nobody = privacy_of(build), mark("owner", owners.DEFAULT_OWNER)
    ruled = {owner for rule in privacy.rules for owner in rule.owners}
    ruled |= {*privacy.withheld["owner"].drop_nulls(), *privacy.blackouts["owner"].drop_nulls()}
    stored = build.published.read(ASSETS, ["owner"])["owner"]
    return bool(ruled - {nobody}) or (stored != owners.DEFAULT_OWNER).any()
