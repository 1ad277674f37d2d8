"""The tables that record what is kept out of a store."""

import pyarrow as pa

from stillery.store.table import (
    COUNT,
    TEXT,
    WALL_CLOCK,
    Table,
)

WITHHELD = Table(
    "withheld",
    "part",
    {
        "file": TEXT,
        "size": COUNT,
        "content_id": TEXT,
        "name": TEXT,
        "shot": TEXT,
        "extension": TEXT,
        "is_zone": pa.bool_(),
    },
)
BLACKOUTS = Table(
    "blackouts",
    "part",
    {
        "owner": TEXT,
        "offset_s": COUNT,
        "is_zone": pa.bool_(),
        "start": WALL_CLOCK,
        "end": WALL_CLOCK,
    },
)
