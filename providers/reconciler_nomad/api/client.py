"""Nomad's HTTP API: paging, and retries where they are safe."""

import logging
import os
import re
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
from pydantic_core import from_json, to_json

from reconciler.plugins import ConflictError, ParallelMap, ProviderError, redacted
from reconciler_nomad.api.access import Access, access_to

if TYPE_CHECKING:
    from reconciler_nomad.api.transport import Response, Transport

T = TypeVar("T")
Json = dict[str, Any]
NomadVersion = tuple[int, ...]

OLDEST_VERSION = (1, 9, 0)
PAGE_SIZE = 10_000
RETRY_PAUSES = (0.2, 0.5, 1.0, 2.0, 4.0)
ANSWER_SECONDS = 120.0

in_parallel = ParallelMap(at_once=16)

_LOG = logging.getLogger(__name__)
_HEADERS = {"User-Agent": "reconciler", "Content-Type": "application/json"}
_PASSING_FAULTS = (429, 500, 502, 503, 504)
# Nomad answers a failed index check, and many a bad request, with a 500. Sending those again cannot help.
_INDEX_CHECK = "Enforcing job modify index"
_FINAL_500S = re.compile(
    "errors? occurred|nonexistent|Unknown allocation|not started yet|cannot update|already exists|not found"
    "|error in job mutator"
)


class RefusedError(ProviderError):
    """The server has answered, and asking again cannot help."""


class NotFoundError(RefusedError):
    """Nomad has no such object."""


class ForbiddenError(RefusedError):
    """The token's policy does not allow the call."""


class Client:
    """An HTTP client for Nomad. Every write is conditional or repeatable, so any call may be sent again."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._declared_address: str | None = options.get("address")
        self.address = self._declared_address or os.environ.get("NOMAD_ADDR") or "http://127.0.0.1:4646"
        self.region: str = options.get("region") or os.environ.get("NOMAD_REGION", "")
        self.namespace: str = options.get("namespace") or os.environ.get("NOMAD_NAMESPACE", "").strip("*") or "default"
        self._version: NomadVersion | None = None

    @property
    def version(self) -> NomadVersion:
        """That of the region's oldest server, as in (1, 11, 3). Raise if it is not supported."""
        if self._version is None:
            self._version = self._read_version()
        return self._version

    def get(self, path: str, **params: str | int) -> Any:
        return self.call("GET", path, None, **params)

    def get_as(self, shape: type[T], path: str, **params: str | int) -> T:
        answer: T = _decoded(path, self.send("GET", path, None, params), shape)
        return answer

    def find(self, path: str, **params: str | int) -> Any:
        """None if there is no such thing."""
        try:
            return self.get(path, **params)
        except NotFoundError:
            return None

    def call(self, method: str, path: str, body: object, **params: str | int) -> Any:
        answer = self.send(method, path, body, params)
        return None if method == "DELETE" else _decoded(path, answer)

    def every(self, path: str, **params: str | int) -> list[Json]:
        """All pages of a list."""
        return self.every_as(Any, _identity, path, **params)

    def every_as(self, shape: Any, identity: Callable[[T], object], path: str, **params: str | int) -> list[T]:
        """All pages of a list, with each item decoded into `shape`."""
        items: list[T] = []
        # Before 1.10.2, Nomad takes the index 99 to come after 100 when it looks for a page's start.
        page: dict[str, str | int] = {"per_page": PAGE_SIZE if self.version >= (1, 10, 2) else 0}
        while True:
            answer = self.send("GET", path, None, params | page)
            more = _decoded(path, answer, list[shape] | None) or []
            # Any version may go back in a list by namespace, as it takes 'a' to come after 'a-b'.
            if items and more and identity(more[0]) in map(identity, items):
                items, page = [], {"per_page": 0}
                continue
            items += more
            page["next_token"] = answer.headers.get("x-nomad-nexttoken", "")
            if not page["next_token"]:
                return items

    def send(self, method: str, path: str, body: object, params: Mapping[str, str | int]) -> "Response":
        _ = self.version  # so that nothing is asked of a Nomad that is too old
        return self._send(method, path, body, params)

    def close(self) -> None:
        if "_transport" in self.__dict__:
            self._transport.close()

    def _read_version(self) -> NomadVersion:
        try:
            answer = _decoded("agent/members", self._send("GET", "agent/members", None, {}))
        except RefusedError:  # a gateway may hide this path, and a bad token is better named by the next call
            return OLDEST_VERSION
        region = self.region or answer["ServerRegion"]
        builds = {
            tuple(map(int, re.findall(r"\d+", server["Tags"]["build"])[:3])): server
            for server in answer["Members"]
            if server["Status"] == "alive" and server["Tags"]["region"] == region
        }
        oldest = min(builds, default=OLDEST_VERSION)
        if oldest < OLDEST_VERSION:
            name, build = builds[oldest]["Name"], builds[oldest]["Tags"]["build"]
            needed = ".".join(map(str, OLDEST_VERSION[:2]))
            raise ProviderError(f"the server {name} runs Nomad {build}, and reconciler needs Nomad {needed} or later")
        return oldest

    def _send(self, method: str, path: str, body: object, params: Mapping[str, str | int]) -> "Response":
        server, prefix, credentials = self._access
        query = urlencode({"region": self.region, **params} if self.region else params)
        target = quote(prefix + _absolute(path), safe="/%:@+,=") + (query and f"?{query}")
        # Nomad takes longer to set up the compression of a small answer than to make it.
        headers = credentials | _HEADERS | {"Accept-Encoding": "gzip" if "per_page" in params else "identity"}
        content = None if body is None else to_json(body)
        for pause in (*RETRY_PAUSES, None):
            try:
                answer = self._transport.exchange(method, target, headers, content)
            except OSError as error:
                fault = f"cannot reach Nomad at {server.shown}{prefix}: {str(error) or 'timed out'}"
                if "CERTIFICATE" in fault:
                    break
            else:
                _LOG.debug("%s %s %d", method, target, answer.status)
                if 200 <= answer.status < 300:
                    return answer
                fault = _passing_fault(f"{method} {_absolute(path)}", answer, body)
            if pause:
                time.sleep(pause)
        raise ProviderError(fault)

    @cached_property
    def _access(self) -> Access:
        return access_to(self.address, is_declared=bool(self._declared_address))

    @cached_property
    def _transport(self) -> "Transport":
        from reconciler_nomad.api.transport import Transport  # slow to import, and `validate` makes a client too

        return Transport(self._access.server, ANSWER_SECONDS)


def _identity(item: Json) -> tuple[object, object]:
    return item.get("Namespace"), item.get("ID") or item.get("Path")


def _absolute(path: str) -> str:
    return path if path.startswith("/") else f"/v1/{path}"


def _decoded(path: str, answer: "Response", shape: Any = Any) -> Any:
    try:
        return msgspec.json.decode(answer.content, type=shape)
    except msgspec.ValidationError as error:
        raise ProviderError(f"the answer to {_absolute(path)} is not as Nomad gives it: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ProviderError(f"the answer to {_absolute(path)} is not JSON; is that address Nomad's?") from None


def _passing_fault(call: str, answer: "Response", body: object) -> str:
    """Describe a failure that is worth another try, and raise any other."""
    sent = body.get("Items", {}).values() if isinstance(body, dict) else ()
    status, text = answer.status, " ".join(redacted(answer.text, sent).split())[:1000]
    if status == 409 or _INDEX_CHECK in text:  # the body of a 409 is the variable, which may hold secrets
        raise ConflictError(f"{call}: someone else has written it in the meantime")
    if status == 404:
        raise NotFoundError(f"{call}: {text}")
    if status == 403:
        raise ForbiddenError(f"Nomad denies {call} ({text}); check NOMAD_TOKEN and its policy")
    if status not in _PASSING_FAULTS or _FINAL_500S.search(text):
        raise RefusedError(f"Nomad refuses {call}: {text}")
    return f"Nomad keeps answering {call} with {status}: {text}"


def copied(document: T) -> T:
    """A deep copy of JSON data, many times as fast as `deepcopy`."""
    twin: T = from_json(to_json(document))
    return twin
