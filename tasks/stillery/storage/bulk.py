"""Download objects outside Python's lock, for a sixth of the CPU time that s3fs takes.

botocore has found the endpoint and the credentials. obstore would look for them in other places.
"""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import obstore
from fsspec.asyn import sync
from obstore.store import S3Store
from s3fs import S3FileSystem

if TYPE_CHECKING:
    from obstore.store import ClientConfig, S3Credential

_AWS = re.compile(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com")
# botocore renews credentials when they have at least this long to live.
_CREDENTIALS_KEPT = timedelta(minutes=10)


class Bucket:
    def __init__(self, fs: S3FileSystem, name: str) -> None:
        self._fs = fs
        client = fs.s3
        self._credentials = client._get_credentials()
        options: dict[str, Any] = {"region": client.meta.region_name or "us-east-1"}
        if _AWS.fullmatch(endpoint := client.meta.endpoint_url):
            options["region"] = region = self._region(name) or options["region"]
            endpoint = f"https://s3.{region}.amazonaws.com"
        http: dict[str, Any] = {"allow_http": endpoint.startswith("http:")}
        if authorities := fs.session.get_config_variable("ca_bundle"):
            http["root_certificate"] = Path(authorities).read_bytes()
        if self._credentials:
            options["credential_provider"] = self._current_credentials
        self._store = S3Store(
            name,
            endpoint=endpoint,
            skip_signature=not self._credentials,
            request_payer=bool(fs.req_kw),
            client_options=cast("ClientConfig", http),
            retry_config={"max_retries": 0},
            **options,
        )

    def download(self, key: str, span: tuple[int, int] | None) -> tuple[bytes, int, str] | None:
        """The bytes, and the object's size and ETag. None leaves a retry or the error to s3fs."""
        if key != key.strip("/"):  # obstore would read the key without those slashes.
            return None
        try:
            answer = obstore.get(self._store, key, options={"range": span} if span else None)
            size, etag = answer.meta["size"], answer.meta["e_tag"] or ""
            return answer.bytes().to_bytes(), size, etag
        except (obstore.exceptions.BaseError, OSError, ValueError):
            return None

    def _region(self, name: str) -> str | None:
        """Even a refusal names it."""
        try:
            answer = sync(self._fs.loop, self._fs._call_s3, "head_bucket", Bucket=name)
        except OSError as error:
            answer = getattr(error.__cause__, "response", {})
        headers: dict[str, str] = answer.get("ResponseMetadata", {}).get("HTTPHeaders", {})
        return headers.get("x-amz-bucket-region")

    def _current_credentials(self) -> "S3Credential":
        now = sync(self._fs.loop, self._credentials.get_frozen_credentials)
        return {
            "access_key_id": now.access_key,
            "secret_access_key": now.secret_key,
            "token": now.token,
            "expires_at": datetime.now(UTC) + _CREDENTIALS_KEPT,
        }
