"""A web service is asked without pause while it is deployed, and always has a backend that answers."""

import http.client
import os
import signal
import socket
import threading
from contextlib import closing, contextmanager, suppress
from functools import partial

import pytest

from e2e.harness import events_in, eventually, is_alive, probe, service, web
from support import node, task

pytestmark = pytest.mark.slow


def answers(port):
    with suppress(OSError, http.client.HTTPException), closing(http.client.HTTPConnection("127.0.0.1", port)) as asking:
        asking.request("GET", "/")
        return (answer := asking.getresponse()).status == 200 and answer.read().decode()
    return None


@contextmanager
def polled(local, ignoring=()):
    """Yields what each round was answered: a version, or None. Like a balancer, it tries every backend."""
    seen, done, starts = [], threading.Event(), partial(events_in, local.root, event="start")

    def poll():
        while not done.wait(0.01):
            asked = set(ignoring)
            answer = None
            # A backend that starts during the round counts, as an old one may have given way to it meanwhile.
            while not answer and (left := [one for one in starts() if one["pid"] not in asked]):
                asked.add(left[0]["pid"])
                answer = answers(left[0]["port"])
            seen.append(answer)

    poller = threading.Thread(target=poll)
    poller.start()
    try:
        eventually(lambda: seen)
        yield seen
        rounds = len(seen)
        eventually(lambda: len(seen) > rounds + 1)
    finally:
        done.set()
        poller.join()


def test_a_good_deploy_and_a_bad_one(local):
    local.declare(web("one"))
    local.apply()
    with polled(local) as seen:
        local.declare(web("two"))
        local.apply()
        local.declare(web("bad", deadline="2s"))
        local.apply(code=5)
    assert (set(seen), seen[-1]) == ({"one", "two"}, "two")
    assert [(one["version"], is_alive(one["pid"])) for one in local.starts()] == [
        ("one", False),
        ("two", True),
        ("bad", False),
    ]


def test_the_poller_sees_the_gap_that_a_plan_announces(local):
    local.declare(web("one"))
    local.apply()
    local.declare(web("two", max_surge=0))
    with polled(local) as seen:
        assert local.apply().out.startswith("Outage: default/web")
    assert not all(seen)


@pytest.mark.parametrize("max_surge", [0, 1])
def test_a_deploy_with_one_node_lost(local, max_surge):
    local.configure(node("a"), node("b"), node("c"))
    local.declare(web("one", 2))
    local.apply()
    local.configure(node("a"), node("b", status="down"), node("c"))
    local.declare(web("two", 2, max_surge=max_surge))
    with polled(local, ignoring=[local.starts(index="1")[0]["pid"]]) as seen:
        local.apply()
    assert set(seen) == {"one", "two"}


def test_the_error_shows_the_failed_instance_s_output_and_not_the_old_one_s(local, monkeypatch):
    def talker(script):
        app = task(command=["sh", "-c", script], env={"KEY": {"from_env": "SHOP_KEY"}})
        return service("web", {"app": app}, {"min_healthy": "1s"}, restart={"attempts": 0})

    local.environment["SHOP_KEY"] = "very-secret"
    local.declare(talker("while echo old; do sleep 0.02; done"))
    local.apply()
    local.declare(talker('seq 100; echo "cannot connect with $KEY" >&2; exit 3'))
    lines = local.apply(code=5).err.splitlines()
    assert lines[-16:] == [
        "The end of the output of default/web/main[0], task app:",
        *(f"  | {number}" for number in range(87, 101)),
        "  | cannot connect with (sensitive)",
    ]


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_gang_regains_rank_0_on_its_port_or_restarts_whole(local, is_taken):
    ring = service("ring", {"app": probe("ring", "serve")}, count=2, ports={"http": "dynamic"}, restart={"attempts": 0})
    local.declare(ring | {"gang": True})
    local.apply()
    (leader,) = local.starts(index="0")
    os.kill(leader["pid"], signal.SIGKILL)
    eventually(lambda: local.instances()["ring/main[0]"]["status"] == "failed")
    with socket.create_server(("127.0.0.1", leader["port"] * is_taken)):
        local.apply()
    assert (len(local.starts(index="1")), local.starts(index="0")[-1]["port"] != leader["port"]) == (
        1 + is_taken,
        is_taken,
    )
