"""Quick looks at storage, which the driver and the workers can both take."""

import asyncio
from collections.abc import Mapping

from stillery.storage.location import Location


async def unreadable(files: Mapping[str, Location]) -> list[str]:
    """What this worker cannot read, and why. A thread keeps its event loop free meanwhile."""
    problems = []
    for what, file in files.items():
        try:
            await asyncio.to_thread(_read_a_byte, file)
        except Exception as error:  # Each storage library has errors of its own.
            problems.append(f"the {what} ({type(error).__name__})")
    return problems


def _read_a_byte(file: Location) -> None:
    file.fs.cat_file(file.root, start=0, end=1)
