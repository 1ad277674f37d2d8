"""Forget: record a rule, and run the later stages over what the store holds, without its source."""

import uuid
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime

import polars as pl

from stillery.config.settings import Settings
from stillery.engine.store import Store, storage_errors
from stillery.engine.writer import Writer
from stillery.errors import StilleryError
from stillery.events.update import analyze
from stillery.frames.merge import merge
from stillery.ingest.logs.spans import SPANS
from stillery.ingest.subtitles import CUES
from stillery.ingest.tables import ASSETS, COMPANIONS, CONTEXT, TABLES
from stillery.privacy import forgotten
from stillery.privacy.kept_settings import KeptSettings
from stillery.privacy.remembered import remembered_settings, remembered_zones
from stillery.privacy.rules import Rule
from stillery.runtime.cluster import Cluster
from stillery.stages.export import export
from stillery.stages.publish import clear_scratch, publish
from stillery.stages.run import Run, State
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
            run = Run(run_id, source, store, settings, Writer(store, lease), cluster)
            for stage in (_plan_from_tables, merge, analyze, export):
                stage(run)
            publish(run, lease)


def _plan_from_tables(run: Run) -> None:
    """Plan as if the source held just the files that the store knows, none of them changed."""
    tables = run.published
    assert tables.run is not None and tables.recipe is not None
    clear_scratch(run)
    run.writer.restore(TABLES, tables)
    before = tables.run["counts"]
    idle = dict.fromkeys(("removed", "to_read", "resumed", "effort"), 0)
    run.state = State(
        started=datetime.now(UTC).isoformat(),
        recipe=asdict(tables.recipe),
        inputs=run.id,
        changed=True,
        versions=dict(tables.versions),
        counts=idle | {"hidden": before["withheld"], "owners": before["owners"]},
        skipped=tables.run["skipped"],
        zones=remembered_zones(tables),
        erasures=forgotten.unfinished(tables.location),
    )
    run.state.versions |= KeptSettings.read(tables).without(run.privacy.rules).write(run.writer)
    assets = tables.read(ASSETS, ["key", "size", "token", "modified", "state", "owner"])
    media = assets.filter(pl.col("state") != "expired").with_columns(
        cold=pl.col("state") == "archived", is_recording=False, due=False
    )
    everyone = pl.concat([assets.select("owner"), tables.read(CONTEXT, ["owner"])])
    if before["owners"] > 1:  # Whoever is left must not pass for the owner of every log.
        everyone = pl.concat([everyone, pl.DataFrame({"owner": "/"})])
    for name, rows in {
        "media": media.drop("state", "owner"),
        "work": media.clear(),
        "redone": tables.read(ASSETS, ["content_id"], []),
        "owners": everyone.drop_nulls().unique(),
        "companions": tables.read(COMPANIONS).with_columns(reread=False),
        "spans": pl.DataFrame(schema={**SPANS, "key": pl.String}),
        "cues": pl.DataFrame(schema={**CUES, "key": pl.String}),
    }.items():
        run.save(name, rows)
