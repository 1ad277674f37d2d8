"""Stillery's Airflow DAGs: a nightly one and a maintenance one for each archive.

Archives are named in the file that STILLERY_ARCHIVES points to, or else in stillery.toml here.
"""

from pathlib import Path

from stillery.orchestration.airflow import archive_dags

globals().update(
    {dag.dag_id: dag for dag in archive_dags(Path(__file__).with_name("stillery.toml"))}
)
