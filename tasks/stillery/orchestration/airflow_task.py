"""What surrounds the work of every Airflow task: credentials, cancellation and retries."""

import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.log import mask_secret

from stillery.errors import UsageError


@contextmanager
def working(connection: str | None = None) -> Iterator[None]:
    """Credentials go in the environment, where s3fs, Delta and embedded workers all look."""
    with ExitStack() as stack:
        # Airflow's own handler lets the task run on. Unwinding cancels the work on Dask.
        handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        stack.callback(signal.signal, signal.SIGTERM, handler)
        try:
            if connection:
                variables = _aws_variables(Connection.get(connection))
                stack.callback(_set_environment, {name: os.getenv(name) for name in variables})
                _set_environment(variables)
            yield
        except UsageError as error:
            raise AirflowFailException(str(error)) from error  # A retry would not help.


def _aws_variables(connection: Connection) -> dict[str, str | None]:
    """Reads the fields of the Amazon provider's connections, without needing that provider."""
    extra = connection.extra_dejson
    if extra.get("role_arn"):
        raise UsageError(
            f"The connection {connection.conn_id} names a role, which Stillery does not assume. "
            "Give it keys, or give the role to the machine or service account."
        )
    variables: dict[str, str | None] = {}
    if key := connection.login or extra.get("aws_access_key_id"):
        secret = connection.password or extra.get("aws_secret_access_key")
        token = extra.get("aws_session_token")
        for hidden in filter(None, (secret, token)):
            mask_secret(hidden)
        variables |= {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_SESSION_TOKEN": token,
        }
    if region := extra.get("region_name"):
        variables |= {"AWS_REGION": region, "AWS_DEFAULT_REGION": region}
    if endpoint := extra.get("endpoint_url"):
        variables |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": None}
    return variables


def _set_environment(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
