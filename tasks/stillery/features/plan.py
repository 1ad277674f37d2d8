"""Which features a run has: those that it names, and those that the store holds."""

from typing import Any

from stillery.config.settings import Settings
from stillery.config.types import BUILT_IN_FEATURES
from stillery.engine.build import Build
from stillery.engine.runs import RUNS
from stillery.engine.table import Catalog
from stillery.errors import UsageError
from stillery.features.built_in import CAPTIONS, OF_PIXELS, check_extras
from stillery.features.compute import Features, Named
from stillery.features.loading import Code
from stillery.features.tables import FAILURES, stored_features


def named_features(settings: Settings) -> tuple[Named, ...]:
    """Those that are functions of pixels."""
    check_extras(settings)
    codes = []
    for item in dict.fromkeys(settings.features):
        if item in OF_PIXELS:
            module, setting = OF_PIXELS[item]
            model = getattr(settings, setting)
            codes.append(Code(f"{module}:{item}", None, is_built_in=True, model=model))
        elif item not in BUILT_IN_FEATURES:
            codes.append(Code.named(item))
    return tuple(map(Named.of, codes))


def planned_features(build: Build, after_analyze: bool = False) -> Features | None:
    """Those that this stage is given, which have to be the ones that the plan stage saw."""
    named = named_features(build.settings)
    for one in named:
        if not all(
            build.state.features.get(one.name, {}).get(k) == v for k, v in one.record.items()
        ):
            raise UsageError(
                f"The run was planned without the feature {one.name}, or with another version. "
                "Give every stage the same `features`, and start again from plan."
            )
    named = tuple(one for one in named if (one.name == CAPTIONS) == after_analyze)
    return Features(named, build.store, build.settings.device) if named else None


def plan_features(build: Build, built_in: Catalog) -> tuple[dict[str, Any], bool]:
    """The run's record of each feature, and whether one that it names has work to do."""
    stored, is_due = stored_features(build.published), False
    records = {name: dict(record) for name, record in stored.items()}
    taken = {*BUILT_IN_FEATURES, *(table.name for table in (*built_in.tables, RUNS, FAILURES))}
    given: set[str] = set()
    for one in named_features(build.settings):
        name = one.name.lower()  # Some file systems tell no cases apart.
        if name in taken and not one.code.is_built_in:
            raise UsageError(f"The feature {one.name} has a built-in name. Rename its function.")
        if name in given or name in {other.lower() for other in stored if other != one.name}:
            raise UsageError(f"Two features have the name {one.name}. Rename one's function.")
        given.add(name)
        before = stored.get(one.name)
        if not before or before["version"] != one.record["version"]:
            records[one.name], is_due = one.record | {"behind": 0, "failed": 0}, True
        elif before["columns"] != one.record["columns"]:
            raise UsageError(
                f"The feature {one.name} has other columns than its table, and the same version. "
                "Raise its `version` to have the table made again."
            )
        else:
            is_due |= bool(before["behind"] or (before["failed"] and build.settings.retry_failed))
    return records, is_due
