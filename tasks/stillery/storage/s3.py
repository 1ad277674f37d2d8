"""S3 through s3fs, with literal keys, and with every failure a plain OSError.

botocore and s3fs repeat a request that fails or is throttled. Repeated here is one whose answer
breaks off.
"""

import asyncio
import errno
import uuid
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from aiohttp import ClientError
from botocore.exceptions import BotoCoreError
from botocore.parsers import ResponseParserError
from botocore.utils import parse_timestamp
from fsspec.asyn import sync
from s3fs import S3FileSystem

from stillery.errors import without_secrets
from stillery.storage.bulk import Bucket

_FAILURES = (BotoCoreError, ClientError, ResponseParserError)
_PAUSES_S = (0.1, 0.4, 1.6, 6.4)
_WRITER = "writer"


@dataclass(frozen=True)
class _Received:
    data: bytes

    async def read(self) -> bytes:
        return self.data

    def close(self) -> None:
        pass


class S3(S3FileSystem):  # type: ignore[misc]
    def split_path(self, path: str) -> tuple[str, str, None]:
        """s3fs would cut a key at `?versionId=`."""
        bucket, _, key = path.removeprefix("s3://").partition("/")
        return bucket, key, None

    def create(self, path: str, data: bytes) -> bool:
        """If an answer is lost, the repeated request meets our own object. A mark tells."""
        mark = uuid.uuid4().hex
        try:
            self.pipe_file(path, data, mode="create", Metadata={_WRITER: mark})
        except OSError as error:
            try:
                return bool(self.metadata(path).get(_WRITER) == mark)
            except FileNotFoundError:
                raise error from error.__cause__
        return True

    def paths_below(self, path: str) -> list[str]:
        """Where there is nothing, `find` would make two more requests."""
        return [entry["name"] for entry in sync(self.loop, self._lsdir, path, delimiter="")]

    def download(self, path: str, span: tuple[int, int] | None) -> tuple[bytes, int, str]:
        """The bytes, with the size and the ETag of the version that they are from."""
        bucket, key, _ = self.split_path(path)
        if found := _bucket(self, bucket).download(key, span):
            return found
        request = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        request |= {"Bucket": bucket, "Key": key, **self.req_kw}
        answer = sync(self.loop, self._call_s3, "get_object", **request)
        return answer["Body"].data, object_size(answer), answer["ETag"]

    def end_of(self, path: str, length: int) -> tuple[bytes, int]:
        """An object's last bytes and its size, from one request."""
        bucket, key, _ = self.split_path(path)
        request = {"Bucket": bucket, "Key": key, "Range": f"bytes=-{length}"}
        answer = sync(self.loop, self._call_s3, "get_object", **request)
        return answer["Body"].data, object_size(answer)

    async def set_session(self, *arguments: Any, **options: Any) -> Any:
        client = await super().set_session(*arguments, **options)
        parsers = self.session.get_component("response_parser_factory")
        parsers.set_parser_defaults(timestamp_parser=_timestamp)
        return client

    async def _call_s3(self, method: str, *arguments: Any, **options: Any) -> Any:
        pauses = list(_PAUSES_S)
        while True:
            answer = None
            try:
                answer = await super()._call_s3(method, *arguments, **options)
                return await _completed(method, answer)
            except (*_FAILURES, TimeoutError) as error:
                if answer is None or not pauses:
                    raise OSError(errno.EIO, without_secrets(str(error) or repr(error))) from None
            await asyncio.sleep(pauses.pop(0))


_bucket = cache(Bucket)


def _timestamp(text: str) -> datetime:
    """botocore's own parser would take half the time of a listing."""
    return datetime.fromisoformat(text) if str(text).endswith("Z") else parse_timestamp(text)


def object_size(answer: dict[str, Any]) -> int:
    """Of the whole object, also where a range was asked for."""
    return int(answer.get("ContentRange", "").partition("/")[2] or answer["ContentLength"])


async def _completed(method: str, answer: dict[str, Any]) -> dict[str, Any]:
    if method == "get_object":
        try:
            return answer | {"Body": _Received(await answer["Body"].read())}
        finally:
            answer["Body"].close()
    # s3fs passes over the objects that a bulk deletion left in place.
    if left := [one for one in answer.get("Errors", []) if one.get("Code") != "NoSuchKey"]:
        raise OSError(errno.EIO, f"{len(left)} objects were not deleted: {left[0].get('Code')}")
    return answer


def connect() -> S3:
    return S3(
        use_listings_cache=False,
        default_block_size=8 << 20,
        # One request per object: parallel ranges could come from two versions of it.
        max_concurrency=1,
        config_kwargs={"max_pool_connections": 64},
    )
