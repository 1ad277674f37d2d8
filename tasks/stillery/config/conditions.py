"""The grammar of the filter `where`: a column, a comparison and a value."""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from stillery.errors import UsageError

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(
    rf"""(?:(\w+)\.)?(\w+)\s*({"|".join(COMPARISONS)})\s*(?:"([^"]*)"|'([^']*)'|([^"'<>=!]+))"""
)


class Condition(NamedTuple):
    # Empty for a column of `frames`.
    feature: str
    column: str
    comparison: str
    # The column's type says whether this is a number, a flag or a text.
    value: str


def parse_condition(text: str) -> Condition:
    if not (match := _CONDITION.fullmatch(text.strip())):
        raise UsageError(
            f"Cannot read the condition {text!r}. Write COLUMN or FEATURE.COLUMN, one of "
            '= != < <= > >=, and a value, as in "looks > 0.5". For several conditions, '
            "repeat `where`."
        )
    feature, *rest = match.groups()
    return Condition(feature or "", *(part for part in rest if part is not None))
