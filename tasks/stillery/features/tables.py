"""The tables of a store's features, which are made from what its runs record of them."""

from collections.abc import Mapping
from typing import Any

from stillery.engine.store import Snapshot
from stillery.engine.table import TEXT, Subject, Table
from stillery.features.columns import as_type

# By name: a feature's `version` and `columns`, and how many pictures are `behind` and `failed`.
Records = Mapping[str, Mapping[str, Any]]

# It holds a picture's first day, under a name that leaves `day` to the user.
PART = "part"
PICTURE_ID = {"picture_id": (TEXT, "its row in `pictures`")}
_MERGE = "stillery.features.merge:merge_features"

FAILURES = Table(
    "feature_failures",
    "One row per picture on which a [feature of your own](extending.md) failed.",
    {**PICTURE_ID, "feature": (TEXT, "its name"), "error": (TEXT, "the reason")},
    subject=Subject.PICTURE,
    partition=PART,
    function=_MERGE,
)


def table_of(name: str, record: Mapping[str, Any]) -> Table:
    own = {column: (as_type(kind), "as computed") for column, kind in record["columns"].items()}
    return Table(
        name,
        "One row per picture, from a feature of your own.",
        PICTURE_ID | own,
        subject=Subject.PICTURE,
        partition=PART,
        function=_MERGE,
        version=record["version"],
        wants_gpu=True,
        may_change_columns=True,
    )


def of_pictures(records: Records) -> Records:
    """The features with a row for each picture. `speech` declares its own tables."""
    return {name: record for name, record in records.items() if "columns" in record}


def feature_tables(records: Records) -> tuple[Table, ...]:
    """A store without features has no table of their failures either."""
    records = of_pictures(records)
    return (*(table_of(*item) for item in records.items()), FAILURES) if records else ()


def stored_features(tables: Snapshot) -> Records:
    return tables.run["features"] if tables.run else tables.features
