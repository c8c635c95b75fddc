"""Faults that a real server cannot be made to show."""

import gzip
import json
import socket
import threading
import zlib
from base64 import b64encode
from copy import copy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import ThreadingUnixStreamServer

import pytest

from reconciler.plugins import ConflictError, ProviderError, proxy_for
from reconciler_nomad.api.access import access_to
from reconciler_nomad.api.allocations import list_allocations
from reconciler_nomad.api.client import Client
from reconciler_nomad.api.jobs import JobKey, Jobs
from reconciler_nomad.api.variables import Variables

HANG_UP = (0, "")
RAW = 1
BEHIND_PROXY = "http://nomad.test:4646"


def kept_alive(content, header="X-Other: 1"):
    return RAW, f"HTTP/1.1 200 OK\r\n{header}\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content


def members(*servers):
    """Each server is a version, a region and a status."""
    listed = [
        {"Name": f"s{number}.{region}", "Status": status, "Tags": {"build": build, "region": region}}
        for number, (build, region, status) in enumerate(servers)
    ]
    return 200, {"ServerRegion": "global", "Members": listed}


NEWEST = members(("1.11.3", "east", "alive"))


@pytest.fixture
def answering(monkeypatch):
    """Makes a client whose server gives these answers in turn. The requests are in `client.requests`.

    The question for the servers' versions is answered apart, with `servers`.
    """
    answers, requests, versions = [], [], []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.close_connection = True
            if "/v1/agent/members" in self.path:
                status, body = versions[-1]
            else:
                requests.append(copy(self))
                status, body = answers.pop(0)
            if status == RAW:
                self.wfile.write(body)
                self.close_connection = False
            elif status:
                self.send_response(status)
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_GET = do_PUT = do_POST = answer  # noqa: N815

        def log_message(self, *_):
            pass

    def answering(*given, servers=NEWEST):
        answers.extend(given)
        versions.append(servers)
        client.requests, client.handler = requests, Handler
        return client

    monkeypatch.setattr("reconciler_nomad.api.client.RETRY_PAUSES", (0.001, 0.001, 0.001))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        client = Client({"address": f"http://127.0.0.1:{server.server_port}", "region": "east"})
        yield answering
        client.close()
        server.shutdown()


def test_passing_faults_are_tried_again(answering):
    assert answering((429, "slow down"), (500, "No cluster leader"), HANG_UP, (200, [1])).get("jobs") == [1]


def test_a_fault_that_lasts_is_named(answering):
    with pytest.raises(ProviderError, match="keeps answering GET /v1/jobs with 503: busy"):
        answering(*[(503, "busy")] * 4).get("jobs")


def test_a_failed_index_check_is_not_tried_again(answering):
    client = answering((500, "Enforcing job modify index 3: job exists with conflicting job modify index: 4"))
    with pytest.raises(ConflictError):
        client.call("POST", "job/web", {})
    assert len(client.requests) == 1


def test_a_write_whose_answer_was_lost_is_recognised(answering):
    written = {"Items": {"k": "v"}, "ModifyIndex": 7}
    assert Variables(answering(HANG_UP, (409, written), (200, written)), "default").write("p", {"k": "v"}, 3) == 7


def test_a_conflict_does_not_show_the_variable(answering):
    other = {"Items": {"k": "hunter2"}, "ModifyIndex": 7}
    with pytest.raises(ConflictError) as raised:
        Variables(answering((409, other), (200, other)), "default").write("p", {"k": "v"}, 3)
    assert "hunter2" not in str(raised.value)


def test_a_page_that_is_not_nomads_is_an_error(answering):
    with pytest.raises(ProviderError, match="is that address Nomad's"):
        answering((200, "<html>")).get("jobs")


def test_an_allocation_of_another_shape_is_an_error_that_names_the_field(answering):
    with pytest.raises(ProviderError, match=r"/v1/allocations is not as Nomad gives it: .*\[0\]\.NodeID"):
        list_allocations(answering((200, [{"NodeID": 1}])))


def test_only_lists_are_asked_for_compressed(answering):
    client = answering((200, []), (200, {}))
    client.every("allocations")
    client.get("job/web")
    assert [request.headers["Accept-Encoding"] for request in client.requests] == ["gzip", "identity"]


def test_region_token_and_login_are_sent(answering, monkeypatch):
    monkeypatch.setenv("NOMAD_TOKEN", "secret-id\n")
    monkeypatch.setenv("NOMAD_HTTP_AUTH", "user:pass")
    client = answering((200, []))
    client.get("jobs", namespace="ml")
    (request,) = client.requests
    assert sorted(request.path.partition("?")[2].split("&")) == ["namespace=ml", "region=east"]
    assert (request.headers["X-Nomad-Token"], request.headers["Authorization"]) == ("secret-id", "Basic dXNlcjpwYXNz")


def test_a_connection_is_used_again_until_the_server_hangs_up(answering, monkeypatch):
    monkeypatch.setattr("reconciler_nomad.api.client.RETRY_PAUSES", ())
    client = answering(*[kept_alive(b"1")] * 3)
    assert client.get("jobs") == client.get("jobs") == 1
    client.requests[1].connection.shutdown(socket.SHUT_RDWR)
    assert client.get("jobs") == 1
    first, second, third = (request.client_address for request in client.requests)
    assert first == second != third


def test_a_garbled_answer_is_asked_for_again(answering):
    packed, header = gzip.compress(b"[1]"), "Content-Encoding: gzip"
    spoilt = [kept_alive(packed[:10] + b"\xff" * 20, header), HANG_UP, (RAW, b"hello\r\n")]
    client = answering(*spoilt, kept_alive(packed, header))
    assert (client.every("jobs"), len(client.requests)) == ([1], 4)


def test_a_gateways_cookie_is_returned(answering):
    client = answering(*[kept_alive(b"1", "Set-Cookie: lb=a")] * 3)
    assert client.get("jobs") == client.get("jobs") == 1
    assert client.requests[-1].headers["Cookie"] == "lb=a"


def test_a_gateway_may_compress_in_its_own_way(answering):
    assert answering(*[kept_alive(zlib.compress(b"[1]"), "Content-Encoding: deflate")] * 2).every("jobs") == [1]


def test_a_proxy_that_is_no_url_is_an_error(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:port")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(ProviderError, match=r"^HTTP_PROXY.* cannot be used"):
        Client({"address": BEHIND_PROXY}).get("jobs")


def test_the_login_of_another_address_is_not_shown(answering, monkeypatch):
    monkeypatch.setenv("NOMAD_TOKEN", "secret-id")
    monkeypatch.setenv("NOMAD_ADDR", "http://user:hunter2@127.0.0.1:1")
    with pytest.raises(ProviderError, match=r"only to NOMAD_ADDR \(http://127.0.0.1:1\)"):
        answering().get("jobs")


def test_nomad_is_taken_to_preempt_if_it_does_not_say(answering):
    assert Jobs(answering((405, "not through here")), "shop", lambda: None).preempting_types() == {"service", "batch"}


def test_an_address_may_have_a_login_and_a_path(answering):
    server = answering((200, []), *[HANG_UP] * 4)
    client = Client({"address": server.address.replace("//", "//user:p%40s[@") + "/nomad/ "})
    client.get("job/a%2Fb")
    (request,) = server.requests
    assert (request.path, request.headers["Authorization"]) == ("/nomad/v1/job/a%2Fb", "Basic dXNlcjpwQHNb")
    with pytest.raises(ProviderError, match=f"cannot reach Nomad at {server.address}/nomad: "):
        client.get("jobs")


@pytest.mark.parametrize(
    "address", ["127.0.0.1:1", "ftp://127.0.0.1", "http://", "http://u:hunter2", "http://a b", "unix://"]
)
def test_an_address_that_is_no_url_is_an_error(address):
    with pytest.raises(ProviderError, match="address is not a URL") as raised:
        Client({"address": address}).get("jobs")
    assert "hunter2" not in str(raised.value)


def test_a_token_that_cannot_be_sent_is_not_shown(answering, monkeypatch):
    monkeypatch.setenv("NOMAD_TOKEN", "hunter2\nmore")
    with pytest.raises(ProviderError, match=r"^NOMAD_TOKEN has a character that no token has$"):
        answering().get("jobs")


def test_the_proxy_of_the_environment_is_used_unless_nomad_is_on_this_machine(answering, monkeypatch):
    """The server is its own proxy, which is told by being asked for a whole URL."""
    local = answering((200, []), (200, []))
    monkeypatch.setenv("http_proxy", local.address)
    monkeypatch.setenv("no_proxy", "")
    local.get("jobs")
    Client({"address": BEHIND_PROXY}).get("jobs")
    assert [request.path.partition("/v1/")[0] for request in local.requests] == ["", BEHIND_PROXY]


@pytest.mark.parametrize(
    ("host", "exempt", "is_direct"),
    [
        ("localhost", "", True),
        ("127.8.0.1", "", True),
        ("[::1]", "", True),
        ("192.0.2.7", "", False),
        ("192.0.2.7", "a.test, 192.0.2.0/24", True),
        ("192.0.2.7", "192.0.2.128/25,2001:db8::/32", False),
        ("[2001:db8::7]", "192.0.2.0/24,2001:db8::/32", True),
        ("nomad.a.test", "192.0.2.0/24,a.test", True),
        ("nomad.b.test", "192.0.2.0/24,a.test", False),
    ],
)
def test_which_addresses_are_exempt_from_the_proxy(monkeypatch, host, exempt, is_direct):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", exempt)
    assert (proxy_for(access_to(f"http://{host}:4646", is_declared=False).server.origin) is None) == is_direct


def test_nomad_may_be_at_a_unix_socket(answering, monkeypatch, tmp_path):
    mock = answering((200, [1]))
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    monkeypatch.setenv("NOMAD_ADDR", "unix://api.sock")
    monkeypatch.setenv("NOMAD_TOKEN", "secret-id")
    with pytest.raises(ProviderError, match=r"cannot reach Nomad at unix://api.sock: .* No such file"):
        Client({}).get("jobs")
    with ThreadingUnixStreamServer("api.sock", mock.handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            assert Client({}).get("jobs") == [1]
        finally:
            server.shutdown()
    assert [(one.path, one.headers["X-Nomad-Token"]) for one in mock.requests] == [("/v1/jobs", "secret-id")]


def test_a_server_that_is_too_old_is_refused_before_anything_is_asked_of_it(answering):
    client = answering(servers=members(("1.11.3", "east", "alive"), ("1.8.4+ent", "east", "alive")))
    with pytest.raises(ProviderError, match=r"^the server s1.east runs Nomad 1.8.4\+ent, .* needs Nomad 1.9 or later$"):
        client.call("PUT", "var/lock", {})
    assert client.requests == []


def test_the_version_is_that_of_the_regions_oldest_live_server(answering):
    east = [("1.10.2-rc.1", "east", "alive"), ("1.9.7", "east", "alive"), ("1.7.7", "east", "left")]
    assert answering(servers=members(*east, ("1.7.7", "global", "alive"))).version == (1, 9, 7)


def test_a_nomad_that_hides_its_version_is_taken_for_the_oldest(answering):
    assert answering(servers=(405, "not through here")).version == (1, 9, 0)


def test_a_job_is_not_purged_while_it_is_being_scheduled(answering):
    client = answering((200, [{"Status": "pending"}]), (200, [{"Status": "complete"}]), (200, {}))
    client.handler.do_DELETE = client.handler.answer
    Jobs(client, "shop", lambda: None).purge([JobKey("default", "web")])
    assert [request.command for request in client.requests] == ["GET", "GET", "DELETE"]


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy"])
def test_a_proxy_may_have_a_login_and_no_scheme(answering, monkeypatch, variable):
    client = answering((200, []))
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, client.address.replace("http://", "user:p%40s%C3%A9@"))
    monkeypatch.setenv("no_proxy", "")
    Client({"address": BEHIND_PROXY}).get("jobs")
    assert client.requests[0].headers["Proxy-Authorization"] == f"Basic {b64encode('user:p@sé'.encode()).decode()}"


def test_a_redirect_is_not_followed(answering):
    client = answering((RAW, b"HTTP/1.1 307 Elsewhere\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n"))
    with pytest.raises(ProviderError, match="Nomad refuses GET /v1/jobs"):
        client.get("jobs")
    assert len(client.requests) == 1


def test_a_failure_to_connect_is_told_in_the_systems_words(monkeypatch):
    monkeypatch.setattr("reconciler_nomad.api.client.RETRY_PAUSES", ())
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ProviderError, match=rf"^cannot reach Nomad at {address}: .Errno \d+. Connection refused$"):
            Client({"address": address}).get("jobs")


def test_what_is_not_http_is_not_quoted(answering):
    with pytest.raises(ProviderError, match=r"its answer is cut short or garbled \(BadStatusLine\)$"):
        answering(*[(RAW, b"hunter2\r\n")] * 4).get("jobs")
