"""The tables that record what is kept out of a store."""

import pyarrow as pa

from stillery.engine.table import COUNT, TEXT, WALL_CLOCK, Table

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
        "owner": TEXT,
        "hour": WALL_CLOCK,
        "utc_offset_s": COUNT,
        "zone_source": TEXT,
        "former_owner": TEXT,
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
        "place_id": TEXT,
    },
)
