"""Forget: record a rule, and run the later stages over what the store holds, without its source."""

import copy
import uuid
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime

import polars as pl

from stillery.config.settings import Settings
from stillery.engine.build import Build
from stillery.engine.cleaning import note_writing
from stillery.engine.store import Store
from stillery.engine.work import State, Work
from stillery.engine.writer import Writer
from stillery.errors import StilleryError
from stillery.ingest.tables import ASSETS, COMPANIONS, CONTEXT
from stillery.ingest.work import LISTED, NEW_CUES, NEW_SPANS, OPENED, OWNERS, REDONE, TO_READ
from stillery.privacy import forgotten
from stillery.privacy.remembered import remembered_settings, remembered_zones
from stillery.privacy.rules import Rule
from stillery.runtime.cluster import Cluster
from stillery.stages.analyze import analyze
from stillery.stages.catalog import BY_STAGE, catalog_of
from stillery.stages.export import export
from stillery.stages.merge import merge
from stillery.stages.publish import clear_scratch, publish
from stillery.storage.failures import storage_errors
from stillery.storage.lease import Lease
from stillery.storage.location import Location


@storage_errors()
def forget_by(rule: Rule, store: Store, settings: Settings) -> None:
    forgotten.add_rule(store.location, rule)
    try:
        finish_forgetting(store, settings)
    except StilleryError as error:
        raise StilleryError(
            "The rule is recorded, but the erasure is not finished. The next command on this "
            f"store will finish it. {error}"
        ) from error


@storage_errors()
def finish_forgetting(store: Store, given: Settings) -> None:
    run_id = f"forget-{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"
    lease = Lease(store.location, run_id)
    with lease.held(starts_run=True, ends_run=True):
        tables = store.published()
        if tables.run is None:  # The first run died while it published. The next will finish.
            return
        source, settings = Location.parse(tables.run["source"]), remembered_settings(tables, given)
        with closing(Cluster(settings, store.location)) as cluster:
            writer = Writer(store, lease)
            work = Work(store.location, run_id, is_in_one_process=True)
            build = Build(source, settings, cluster, work, writer)
            for stage in (_plan_from_tables, merge, analyze, export):
                stage(build)
            publish(build, writer)


def _plan_from_tables(build: Build) -> None:
    """Plan as if the source held just the files that the store knows, none of them changed."""
    tables = build.published
    assert tables.run is not None and tables.recipe is not None
    note_writing(build.store)
    clear_scratch(build.store, tables.run["features"])
    build.restore(catalog_of(tables.run["features"]).versioned)
    before = tables.run["counts"]
    idle = dict.fromkeys(("removed", "to_read", "resumed", "effort"), 0)
    build.state = State(
        started=datetime.now(UTC).isoformat(),
        recipe=asdict(tables.recipe),
        inputs=build.work.run_id,
        changed=True,
        versions=dict(tables.versions),
        # Without the source, a table that has a new version has to wait for the next run.
        revisions=tables.run["revisions"],
        features=copy.deepcopy(tables.run["features"]),
        counts=idle | {"hidden": before["withheld"], "owners": before["owners"]},
        skipped=tables.run["skipped"],
        zones=remembered_zones(tables),
        erasures=forgotten.unfinished(tables.location),
        has_source=False,
    )
    build.update(BY_STAGE["plan"])
    assets = tables.read(ASSETS, ["key", "size", "token", "modified", "state", "owner"])
    media = assets.filter(pl.col("state") != "expired").with_columns(
        cold=pl.col("state") == "archived", is_recording=False, due=False
    )
    everyone = pl.concat([assets.select("owner"), tables.read(CONTEXT, ["owner"])])
    if before["owners"] > 1:  # Whoever is left must not pass for the owner of every log.
        everyone = pl.concat([everyone, pl.DataFrame({"owner": "/"})])
    build.work.save(LISTED, media)
    build.work.save(OWNERS, everyone.drop_nulls().unique())
    build.work.save(OPENED, tables.read(COMPANIONS).with_columns(reread=False))
    for empty in (TO_READ, REDONE, NEW_SPANS, NEW_CUES):
        build.work.save(empty)
