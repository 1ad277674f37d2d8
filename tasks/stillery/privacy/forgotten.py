"""The record of what `forget` was told, and of the erasures that have yet to be finished.

A rule is `forgotten/ID.json`. It is unfinished until an empty `ID.done` lies beside it.
"""

from collections.abc import Sequence

from pydantic import ValidationError

from stillery.errors import StilleryError
from stillery.privacy.rules import Rule
from stillery.storage.location import Location
from stillery.support.threads import ahead

_FOLDER, _RULE, _DONE = "forgotten", ".json", ".done"
# Old table versions still hold what a run has erased.
_HISTORY = "history"


def add_rule(store: Location, rule: Rule) -> None:
    (store / _FOLDER).write(rule.id + _RULE, rule.model_dump_json(exclude_defaults=True).encode())
    (store / _FOLDER).remove(rule.id + _DONE)


def rule_ids(store: Location) -> list[str]:
    names = (store / _FOLDER).names()
    return [name.removesuffix(_RULE) for name in names if name.endswith(_RULE)]


def read_rules(store: Location) -> list[Rule]:
    folder = store / _FOLDER

    def read(name: str) -> Rule:
        try:
            return Rule.model_validate_json(folder.read(name))
        except ValidationError as error:
            raise StilleryError(
                f"The rule in {folder / name} is damaged. Restore it, or remove it and repeat "
                "that `stillery forget`."
            ) from error

    return list(ahead(read, [rule + _RULE for rule in rule_ids(store)]))


def begin_erasing_history(store: Location) -> str:
    (store / _FOLDER).write(_HISTORY, b"")
    return _HISTORY


def unfinished(store: Location) -> list[str]:
    names = set((store / _FOLDER).names())
    rules = (name.removesuffix(_RULE) for name in names if name.endswith(_RULE))
    return sorted({rule for rule in rules if rule + _DONE not in names} | (names & {_HISTORY}))


def finish(store: Location, erasures: Sequence[str]) -> None:
    for name in erasures:
        if name == _HISTORY:
            (store / _FOLDER).remove(name)
        else:
            (store / _FOLDER).write(name + _DONE, b"")
