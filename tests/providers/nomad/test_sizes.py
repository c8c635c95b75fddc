"""The plan reserves what Nomad reserves, on the nodes that Nomad takes. Only the server is real."""

import json

import msgspec
import pytest

from providers.nomad.agents import eventually
from providers.nomad.simulated import register_nodes, simulated_node
from providers.nomad.workspace import NomadProject, job, sh
from reconciler_nomad.api.allocations import Allocation
from reconciler_nomad.provider import NomadProvider

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(server, tmp_path, capsys):
    return NomadProject(tmp_path / "shop", capsys, server)


def task(resources=None, native=None, **fields):
    """Without `cpu`, which cores take the place of."""
    return sh(**fields) | {"resources": {"memory": 32, **(resources or {})}, "native": {"nomad": native or {}}}


def service(name, tasks, count=1, **group):
    return job(name, tasks, group={"count": count, **group}, placement="cluster", allow_waiting=True)


def apply_and_compare(shop, server):
    """Each planned node with its size, once Nomad has been seen to agree."""

    def allocated():
        found = msgspec.json.decode(json.dumps(server.get("allocations", resources="true")), type=list[Allocation])
        return sorted((one.node_name, *one.resources) for one in found)

    actions = shop.apply("--no-wait", "--format", "json").json["actions"]
    planned = sorted((one["node"], *(one["resources"][key] for key in ("cpu", "memory", "gpu"))) for one in actions)
    eventually(lambda: len(allocated()) >= len(planned))
    assert allocated() == planned
    again = shop.plan()
    assert (again["actions"], {one["change"] for one in again["jobs"]}) == ([], {"none"})
    return planned


@pytest.mark.parametrize("two_cores", [{"resources": {"cores": 2}}, {"native": {"Resources": {"Cores": 2}}}])
def test_cores_are_planned_at_their_size_and_add_up_over_the_phases(shop, server, two_cores):
    register_nodes(server, [simulated_node("big", cpu=14_000, cores=7), simulated_node("few", cpu=90_000, cores=2)])
    tasks = {"app": task(**two_cores), "init": task({"cores": 1}, lifecycle="prestart")}
    shop.declare(service("db", tasks, count=3))
    assert apply_and_compare(shop, server) == [("big", 6000, 32, 0)] * 2


def test_gpus_add_up_over_the_phases(shop, server):
    register_nodes(server, [simulated_node("one", gpus=1), simulated_node("three", gpus=3)])
    shop.declare(service("train", {"app": task({"gpu": 1}), "init": task({"gpu": 1}, lifecycle="prestart")}, count=2))
    assert apply_and_compare(shop, server) == [("three", 100, 32, 2)]


def test_a_tasks_constraints_and_static_ports_decide(shop, server):
    register_nodes(server, [simulated_node(name, node_class=name[0]) for name in ("a1", "a2", "b1")])
    rule = {"LTarget": "${node.unique.name}", "Operand": "not", "RTarget": "a1"}
    fields = {"constraints": [{"attribute": "node.class", "value": "a"}], "ports": {"admin": 8000}}
    shop.declare(service("web", {"app": task(native={"Constraints": [rule]}, **fields)}, count=2))
    assert apply_and_compare(shop, server) == [("a2", 100, 32, 0)]


@pytest.mark.parametrize(
    ("proxy", "size"), [({}, (350, 160)), ({"SidecarTask": {"Resources": {"MemoryMB": 64}}}, (200, 96))]
)
def test_a_connect_proxy_takes_room_on_a_node_that_can_run_it(shop, server, proxy, size):
    plugins = ("bridge", "firewall", "host-local", "loopback", "portmap")
    names = ("mesh", "no-bridge", "no-consul")  # their classes too: Nomad takes one class to have the same networks
    nodes = [simulated_node(name, node_class=name, drivers=("raw_exec", "docker")) for name in names]
    for node in nodes:
        node["Attributes"] |= {f"plugins.cni.version.{plugin}": "1.6.0" for plugin in plugins}
        if node["Name"] != "no-consul":
            node["Attributes"] |= {"consul.version": "1.20.0", "consul.grpc": "8502"}
        if node["Name"] != "no-bridge":
            node["NodeResources"]["Networks"].append({"Mode": "bridge"})
    register_nodes(server, nodes)
    connect = {"SidecarService": {}, **proxy}
    mesh = {"network": {"mode": "bridge"}, "services": [{"name": "api", "native": {"nomad": {"Connect": connect}}}]}
    shop.declare(service("api", {"app": task()}, count=2, constraints=[{"operator": "distinct_hosts"}], **mesh))
    assert apply_and_compare(shop, server) == [("mesh", *size, 0)]


def test_the_plan_says_what_only_nomad_can_judge(shop, server):
    register_nodes(server, [simulated_node("n")])
    shop.declare(service("cam", {"app": task(native={"Resources": {"Devices": [{"Name": "usb"}]}})}))
    assert shop.plan()["warnings"] == [
        "default/cam/main may not fit where it is planned: only the cluster can judge the device usb"
    ]


def test_a_job_from_a_release_that_saw_less_is_left_as_it_is(shop, server, monkeypatch):
    register_nodes(server, [simulated_node("n", cpu=8000, cores=4)])
    resources = {"Cores": 2, "Networks": [{"ReservedPorts": [{"Label": "admin", "Value": 8000}]}]}
    shop.declare(service("db", {"app": task(native={"Resources": resources})}))
    with monkeypatch.context() as earlier:
        earlier.setattr(NomadProvider, "interpret", lambda self, job: job)
        shop.apply("--no-wait")
    eventually(server.live_allocations)
    plan = shop.plan("--detailed-exitcode")
    assert (plan["actions"], plan["jobs"][0]["change"]) == ([], "none")
    shop.declare(service("db", {"app": task(native={"Resources": resources}, env={"A": "1"})}))
    plan = shop.plan()
    assert [one["path"] for one in plan["jobs"][0]["diff"]] == ["groups.main.tasks.app.env.A"]
    assert sorted(one["action"] for one in plan["actions"]) == ["place", "stop"]  # its own port is not in its way


def test_a_saved_plan_and_a_dispatched_run_keep_the_size_of_their_cores(shop, server, tmp_path):
    register_nodes(server, [simulated_node("n", cpu=8000, cores=4)])
    tasks = {"app": task({"cores": 3})}
    shop.declare(job("etl", tasks, type="batch", parameterized={}), service("db", {"app": task({"cores": 2})}))
    shop.plan("--out", str(tmp_path / "plan"))
    shop.expect(0, "apply", str(tmp_path / "plan"), "--no-wait")
    eventually(server.live_allocations)
    shop.expect(4, "dispatch", "etl")
