"""A DaskCluster that exists for one run. It needs the `kubernetes` extra and the Dask operator."""
# mypy: disable-error-code="import-not-found, import-untyped"

import asyncio
import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import kr8s
import yaml
from dask_kubernetes.operator.networking import wait_for_scheduler
from kr8s.objects import new_class

from stillery.errors import StilleryError, UsageError

_START_TIMEOUT_S = 900
# The operator adds suffixes to a cluster's name, and the result must fit a DNS label.
_LONGEST_STEM = 24
_DaskCluster: Any = new_class("DaskCluster", "kubernetes.dask.org/v1", asyncio=False)


def create_cluster(file: str, run: str) -> str:
    """Start the run's cluster unless it exists, and return its scheduler's address."""
    manifest = _manifest(file, run)
    cluster = _DaskCluster(manifest)
    try:
        if not cluster.exists():
            cluster.create()
        ready = wait_for_scheduler(cluster.name, cluster.namespace)
        asyncio.run(asyncio.wait_for(ready, _START_TIMEOUT_S))
    except BaseException as error:
        remove_cluster(file, run)  # Airflow skips the teardown of a setup that failed.
        if isinstance(error, TimeoutError):
            raise StilleryError(
                f"The scheduler of {cluster.name} did not start in {_START_TIMEOUT_S} s. "
                "Is the Dask operator running?"
            ) from error
        raise
    protocol = "tls" if "tls://" in json.dumps(manifest) else "tcp"
    ports = manifest["spec"]["scheduler"]["service"].get("ports", [])
    port = next((one["port"] for one in ports if one.get("name") == "tcp-comm"), 8786)
    return f"{protocol}://{cluster.name}-scheduler.{cluster.namespace}:{port}"


def remove_cluster(file: str, run: str) -> None:
    with suppress(kr8s.NotFoundError):
        _DaskCluster(_manifest(file, run)).delete()


def _manifest(file: str, run: str) -> Any:
    """Named after the run, so that no run uses or removes a cluster that is not its own."""
    try:
        given = yaml.safe_load(Path(file).read_bytes())
        stem = given["metadata"]["name"]
        name = f"{stem[:_LONGEST_STEM]}-{hashlib.sha256(run.encode()).hexdigest()[:8]}"
        text = json.dumps(given).replace(f"://{stem}-scheduler", f"://{name}-scheduler")
        manifest = json.loads(text)
        manifest["metadata"]["name"] = name
        manifest["spec"]["scheduler"]["service"]["selector"]["dask.org/cluster-name"] = name
    except (OSError, yaml.YAMLError, KeyError, TypeError) as error:
        raise UsageError(f"Cannot read {file} as one DaskCluster manifest: {error!r}") from error
    return manifest
