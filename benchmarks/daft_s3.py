"""Daft, kept from reporting its use, and pointed at the S3 server on loopback."""

import os

os.environ.update(DO_NOT_TRACK="1", DAFT_ANALYTICS_ENABLED="0", DAFT_PROGRESS_BAR="0")

import daft

__all__ = ["daft", "use_loopback_s3"]


def use_loopback_s3(connections):
    s3 = daft.io.S3Config(
        endpoint_url=os.environ["AWS_ENDPOINT_URL"],
        region_name=os.environ["AWS_DEFAULT_REGION"],
        key_id=os.environ["AWS_ACCESS_KEY_ID"],
        access_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        use_ssl=False,
        max_connections=connections,
    )
    daft.set_planning_config(default_io_config=daft.io.IOConfig(s3=s3))
