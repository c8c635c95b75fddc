"""One HTTP request and its response, through urllib3.

An apply makes a request for each instance, and httpx takes about twice the CPU for one, and twice as long to import.
"""

import socket
import ssl
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote
from urllib.request import Request

import urllib3
from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError, InsecureRequestWarning

from reconciler.plugins import ProviderError, proxy_for
from reconciler_nomad.api.access import Server

if TYPE_CHECKING:
    from http.cookiejar import CookieJar

_CONNECT_SECONDS = 10
# By default, Nomad takes 100 from one address.
_MOST_CONNECTIONS = 40


class Response(NamedTuple):
    """A whole response, with its content unpacked."""

    status: int
    headers: Mapping[str, str]
    """Their names may be asked for in any case."""
    content: bytes

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")


class Transport:
    """A pool of connections to one server. It follows no redirect and tries nothing again. Threads may share it."""

    def __init__(self, server: Server, answer_seconds: float) -> None:
        self._origin = server.origin
        self._pool = _pool_for(server, urllib3.Timeout(connect=_CONNECT_SECONDS, read=answer_seconds))
        self._cookies: CookieJar | None = None

    def exchange(self, method: str, target: str, headers: Mapping[str, str], body: bytes | None) -> Response:
        """Raise OSError if no whole response comes."""
        url = self._origin + target
        if self._cookies:
            self._cookies.add_cookie_header(request := Request(url))
            headers = {**headers, **request.unredirected_hdrs}
        try:
            response = self._pool.urlopen(method, url, redirect=False, body=body, headers=headers)
        except HTTPError as error:
            raise OSError(_reason(error)) from error
        if "Set-Cookie" in response.headers:
            self._keep_cookies(url, response)
        return Response(response.status, response.headers, response.data)

    def _keep_cookies(self, url: str, response: Any) -> None:
        """Nomad sets none, but a load balancer may, to keep us with one server."""
        from http.cookiejar import CookieJar

        self._cookies = self._cookies or CookieJar()
        self._cookies.extract_cookies(response, Request(url))

    def close(self) -> None:
        self._pool.connection_from_url(self._origin).close()  # `clear` leaves that to the garbage collector
        self._pool.clear()


def _unix_pool(path: str) -> type[urllib3.HTTPConnectionPool]:
    class Connection(HTTPConnection):
        """A connection to the socket at `path`."""

        def connect(self) -> None:
            self.sock = socket.socket(socket.AF_UNIX)
            self.sock.settimeout(_CONNECT_SECONDS)
            self.sock.connect(path)

    return type("UnixPool", (urllib3.HTTPConnectionPool,), {"ConnectionCls": Connection})


def _pool_for(server: Server, timeout: urllib3.Timeout) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": _MOST_CONNECTIONS, "block": True, "timeout": timeout, "retries": False}
    if server.tls:
        options |= {"ssl_context": server.tls, "server_hostname": server.tls_name}
        if server.tls.verify_mode == ssl.CERT_NONE:  # the user has asked for it
            urllib3.disable_warnings(InsecureRequestWarning)
    if not (proxy := proxy_for(server.origin)):
        manager = urllib3.PoolManager(**options)
        if server.socket:
            manager.pool_classes_by_scheme = {"http": _unix_pool(server.socket)}
        return manager
    try:
        url = urllib3.util.parse_url(proxy)
        login = urllib3.make_headers(proxy_basic_auth=unquote(url.auth, "latin-1")) if url.auth else None
        return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=login, **options)
    except ValueError:  # its text may quote a password
        raise ProviderError("HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY cannot be used as it is set") from None


def _reason(error: BaseException) -> str:
    """The system's own words. urllib3 wraps them in several layers, and quotes what a stranger may have sent."""
    while not isinstance(error, OSError):
        inner = error.__cause__ or next((one for one in error.args if isinstance(one, BaseException)), None)
        if inner is None:
            return f"its answer is cut short or garbled ({type(error).__name__})"
        error = inner
    return str(error)
