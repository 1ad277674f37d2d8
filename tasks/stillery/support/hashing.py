"""Short hashes of plain values."""

import hashlib
import json

# How many digits at the end of a `pixel_id` outlast a turn.
HELD_DIGITS = 16


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:16]
