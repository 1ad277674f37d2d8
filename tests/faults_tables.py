"""Read all of a store's tables, and say how two sets of them differ."""

import math

import numpy as np
import polars.selectors as cs

from stillery.engine.store import Store
from stillery.stages.catalog import CATALOG
from stillery.support.threads import ahead

# A picture that is embedded in another batch is rounded differently.
_ROUNDING = 1e-5
_HALF_ROUNDING = 1e-3


def tables(store):
    """Every published table's rows, sorted. Less the times of the archive's last upload."""
    published = Store.open(str(store)).published()
    ignored = [] if store.is_local else ["modified"]
    rows = ahead(
        lambda table: published.read(table).drop(ignored, strict=False), CATALOG.versioned, 4
    )
    token = cs.by_name("token", require_all=False).str.replace(r"\+\d{19}", "")
    return {
        table.name: sorted(frame.with_columns(token).to_dicts(), key=repr)
        for table, frame in zip(CATALOG.versioned, rows, strict=True)
    }


def without_history(found):
    """Less what depends on which night a picture arrived.

    `links` remembers each picture's nearest at that time, and the clocks fitted to it are still
    compared. A scene or a theme keeps its first id, so here it is named by an event.
    """
    found = {name: rows for name, rows in found.items() if name != "links"}
    for column, own in (("scene_id", "scenes"), ("theme_id", "themes")):
        names = {event[column]: event["event_id"] for event in found["events"]}
        for table in ("events", own):
            rows = (row | {column: names.get(row[column])} for row in found[table])
            found[table] = sorted(rows, key=repr)
    return found


def difference(found, expected, where=""):
    """The first place where they differ, or None."""
    if isinstance(found, dict) and isinstance(expected, dict) and found.keys() == expected.keys():
        parts = ((found[name], expected[name], f"{where}/{name}") for name in expected)
    elif isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        parts = ((*pair, where) for pair in zip(found, expected, strict=True))
    elif repr(found) == repr(expected) or _is_rounding(found, expected, where):
        return None
    else:
        return f"{where} is {found!r:.200}, not {expected!r:.200}"
    return next(filter(None, (difference(*part) for part in parts)), None)


def _is_rounding(found, expected, where):
    if where.endswith("_f16"):
        halves = (np.frombuffer(data, np.float16) for data in (found, expected))
        return np.allclose(*halves, rtol=0, atol=_HALF_ROUNDING)
    are_floats = isinstance(found, float) and isinstance(expected, float)
    return are_floats and math.isclose(found, expected, rel_tol=0, abs_tol=_ROUNDING)
