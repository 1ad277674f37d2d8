"""The settings file that names a deployment's archives."""

import os
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from stillery.config.settings import ENV_PREFIX, Settings
from stillery.config.validation import Text, Texts, read_toml, validated
from stillery.errors import UsageError

NIGHTLY = "0 2 * * *"


class Archive(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(pattern=r"^[A-Za-z0-9_-]+$")
    source: Text
    store: Text
    schedule: str | None = None
    assets: Texts = []
    connection: Text | None = None
    cluster: Text | None = None
    settings: dict[str, Any] = {}

    @classmethod
    def of(cls, name: str, values: Mapping[str, Any]) -> Self:
        """From one table that mixes the fields above with settings."""
        fields = {key: value for key, value in values.items() if key in cls.model_fields}
        settings = {key: value for key, value in values.items() if key not in fields}
        try:
            validated(Settings, settings, "setting")
            return validated(cls, fields | {"name": name, "settings": settings}, "setting")
        except UsageError as error:
            raise UsageError(f"Archive {name}: {error}") from error

    @property
    def cron(self) -> str:
        """Nightly, unless the archive names a schedule or assets. Empty means never."""
        default = "" if self.assets else NIGHTLY
        return default if self.schedule is None else self.schedule

    def arguments(self) -> dict[str, Any]:
        """The settings to run with. As with any settings file, the environment wins."""
        return {
            name: value
            for name, value in self.settings.items()
            if not os.environ.get(ENV_PREFIX + name.upper())
        }


def read_archives(default: str | PathLike[str]) -> dict[str, Archive]:
    """The archives in the file that STILLERY_ARCHIVES names, or else in `default` if it exists."""
    named = os.environ.get("STILLERY_ARCHIVES")
    file = Path(named or default).expanduser()
    shared = read_toml(file) if named or file.exists() else {}
    tables = shared.pop("archives", {})
    if not isinstance(tables, dict) or not all(isinstance(one, dict) for one in tables.values()):
        raise UsageError(f"Each archive in {file} must be a table, such as [archives.photos].")
    archives = {}
    for name, table in tables.items():
        values = shared | table
        if missing := {"source", "store"} - values.keys():
            raise UsageError(f"Archive {name} needs a {' and a '.join(sorted(missing))}.")
        if cluster := values.get("cluster"):
            values["cluster"] = file.parent / Path(str(cluster)).expanduser()
        archives[name] = Archive.of(name, values)
    if len({archive.store.rstrip("/") for archive in archives.values()}) < len(archives):
        raise UsageError(f"Two archives in {file} have the same store. Each needs its own.")
    return archives
