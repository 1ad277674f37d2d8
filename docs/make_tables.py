"""Write the table reference from the declarations: `python docs/make_tables.py`."""

from pathlib import Path

import pyarrow as pa

from stillery.engine.runs import RUNS
from stillery.engine.table import Table
from stillery.features.tables import FAILURES
from stillery.stages.catalog import CATALOG
from stillery.words.speech.tables import SPEECH_TABLES

OPENING = """\
<!-- Written by `python docs/make_tables.py`. Edit that file or the declarations. -->
# Tables

Every table is a Delta Lake table at `STORE/tables/NAME`. To look at your sharpest photos:

```python
import polars as pl

frames = pl.scan_delta("store/tables/frames")
print(frames.select("key", "local_time", "quality").top_k(10, by="quality").collect())
```

That reads the table's newest version, which may belong to an unfinished run. A program should read
the last published run, as [Downstream](downstream.md) shows. The reader must support
`timestampNtz`. Do not write to, optimize or vacuum the tables with other tools.

Most people need only `frames`, `events` and `assets`. Names that end in `_s` are in seconds.
Each [feature of your own](extending.md) adds a table with its name, `picture_id` and its columns.
"""
_TYPES = {"float": "float32", "double": "float64", "timestamp[us]": "timestamp"}


def page() -> str:
    tables = sorted([*CATALOG.tables, *SPEECH_TABLES, FAILURES, RUNS], key=lambda table: table.name)
    contents = ", ".join(f"[{table.name}](#{table.name})" for table in tables)
    return "\n".join([OPENING, f"The tables are {contents}.\n", *map(_section, tables)])


def _section(table: Table) -> str:
    about = table.about
    if table.partition not in ("", "part"):
        about += f" Partitioned by `{table.partition}`."
    if table.is_cache:
        about += " It is a cache, and not part of a run's versions."
    rows = "".join(
        f"| `{name}` | {_type(kind)} | {meaning} |\n"
        for name, (kind, meaning) in table.columns.items()
    )
    return f"## {table.name}\n\n{about}\n\n| Column | Type | Meaning |\n|---|---|---|\n{rows}"


def _type(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return f"list of {_type(kind.value_type)}"
    if pa.types.is_struct(kind):
        return f"struct ({', '.join(f'`{field.name}`' for field in kind)})"
    if pa.types.is_timestamp(kind) and kind.tz:
        return f"timestamp ({kind.tz})"
    return _TYPES.get(str(kind), str(kind))


if __name__ == "__main__":
    Path(__file__).with_name("tables.md").write_text(page())
