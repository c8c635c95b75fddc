"""`placement: cluster`, adoption, and system jobs on new nodes. Simulated nodes serve where no task must really run."""

import os

import pytest
import yaml

from providers.kubernetes.cluster import eventually, path_of
from providers.kubernetes.image import IMAGE
from providers.kubernetes.workspace import ON_THE_CLUSTER, QUICK, job, sh
from reconciler_kubernetes.provider import KubernetesProvider

pytestmark = ON_THE_CLUSTER

EXHAUSTIVE = pytest.mark.skipif(not os.environ.get("EXHAUSTIVE"), reason="it needs EXHAUSTIVE=1")
POOL = {"reconciler/pool": "sim"}


def web(version="1", *, count=2, cpu=100, group=None, name="web", **fields):
    fields = {"placement": "cluster", "pool": "sim"} | fields
    counted = {} if fields.get("type") == "system" else {"count": count}
    return job(name, {"app": sh(cpu=cpu, env={"V": version})}, group=counted | (group or {}), **fields)


@pytest.fixture
def pool(simulated):
    for name in ("s0", "s1"):
        simulated.add(name, labels=POOL)
    return simulated


@pytest.fixture
def fewest_up(shop):
    """Call it with what changes the cluster. It replays the pods' events, so no moment is missed."""

    def during(change):
        listed = shop.cluster.call("GET", path_of("pods"))
        running = (pod for pod in listed["items"] if pod["status"].get("phase") == "Running")
        up = {pod["metadata"]["uid"] for pod in running if "deletionTimestamp" not in pod["metadata"]}
        change()
        fewest, since = len(up), listed["metadata"]["resourceVersion"]
        events = shop.cluster.http.get(
            path_of("pods"), params={"watch": 1, "resourceVersion": since, "timeoutSeconds": 1}
        )
        for pod in (yaml.safe_load(line)["object"] for line in events.text.splitlines()):
            is_up = pod["status"].get("phase") == "Running" and "deletionTimestamp" not in pod["metadata"]
            (up.add if is_up else up.discard)(pod["metadata"]["uid"])
            fewest = min(fewest, len(up))
        return fewest

    return during


def pods(shop):
    listed = shop.cluster.list("pods", "default")
    return {one["metadata"]["uid"]: one for one in listed if "deletionTimestamp" not in one["metadata"]}


def versions(shop):
    variables = (one for pod in pods(shop).values() for one in pod["spec"]["containers"][0]["env"])
    return sorted(one["value"] for one in variables if one["name"] == "V")


def outage(shop):
    return shop.plan()["jobs"][0].get("outage", False)


def test_a_deployment_rolls_without_a_dip_and_its_edits_are_mended(shop, pool, fewest_up):
    shop.declare(web())
    shop.apply()
    assert shop.is_in_sync()
    shop.declare(web("2"))
    assert not outage(shop)
    assert fewest_up(shop.apply) == 2
    assert versions(shop) == ["2", "2"]

    (deployment,) = shop.objects("deployments")
    containers = deployment["spec"]["template"]["spec"]["containers"]
    containers[0] |= {"image": "other:1", "workingDir": "/added"}
    shop.change("PATCH", "deployments", deployment, {"spec": {"template": {"spec": {"containers": containers}}}})
    assert f'containers.app.image: "{IMAGE}" -> "other:1"' in shop.expect(2, "drift").out
    shop.apply()
    assert [one["spec"]["containers"][0].get("workingDir") for one in pods(shop).values()] == [None, None]
    assert shop.is_in_sync()

    shop.declare(web("2", tolerations=["spot"]))  # it is in the template, so Kubernetes replaces the pods
    assert [one["action"] for one in shop.plan()["actions"]].count("place") == 2
    shop.declare(web(name="other", count=0))
    shop.apply("--allow-mass-delete")
    assert not pods(shop)
    assert [one["metadata"]["name"] for one in shop.objects("deployments")] == ["other"]


@pytest.mark.parametrize(("count", "cpu", "fewest"), [(2, 800, 1), pytest.param(1, 800, 0, marks=EXHAUSTIVE)])
def test_on_a_full_pool_old_pods_go_first_as_the_plan_says(shop, simulated, fewest_up, count, cpu, fewest):
    for number in range(count):
        simulated.add(f"s{number}", labels=POOL)
    shop.declare(web(count=count, cpu=cpu))
    shop.apply()
    shop.declare(web("2", count=count, cpu=cpu))
    assert outage(shop) is (fewest == 0)
    assert fewest_up(shop.apply) == fewest
    assert shop.is_in_sync()
    running = set(pods(shop))
    shop.declare(web("3", count=count, cpu=5000))
    assert shop.run("apply", "--auto-approve").code in (3, 4)
    assert running <= set(pods(shop))


@pytest.mark.parametrize(("surge", "fewest"), [(1, 2), (0, 1)])
def test_a_pod_leaves_a_node_that_no_longer_meets_its_constraints(shop, pool, fewest_up, surge, fewest):
    fit = [{"attribute": "meta.unfit", "operator": "is_not_set"}, {"operator": "distinct_hosts"}]
    shop.declare(web(constraints=fit, update=QUICK | {"max_surge": surge}, group={"scaling": {"min": 1, "max": 5}}))
    shop.apply()
    before = set(pods(shop))
    pool.add("s2", labels=POOL)
    shop.cluster.call("PATCH", path_of("nodes", "s0"), {"metadata": {"labels": {"unfit": "yes"}}})
    assert fewest_up(shop.apply) == fewest
    assert sorted(one["spec"]["nodeName"] for one in pods(shop).values()) == ["s1", "s2"]
    assert len(before & set(pods(shop))) == 1
    shop.expect(0, "plan", "--detailed-exitcode")


def test_a_change_of_placement_or_of_a_groups_name_leaves_no_gap(shop, pool, fewest_up):
    shop.declare(web(count=1, placement="exact"))
    shop.apply()
    renamed = web(count=1)
    renamed["groups"] = {"api": renamed["groups"]["main"]}
    for declared, deployments in ((web(count=1), ["web"]), (renamed, ["web-api"]), (web(placement="exact"), [])):
        shop.declare(declared)
        assert not outage(shop)
        assert fewest_up(shop.apply) == 1
        assert [one["metadata"]["name"] for one in shop.objects("deployments")] == deployments
        assert shop.is_in_sync()


@EXHAUSTIVE
def test_a_system_job_changes_its_placement_node_by_node(shop, pool, fewest_up):
    shop.declare(web(type="system", placement="exact"))
    shop.apply()
    for declared in (web(type="system"), web("2", type="system"), web("2", type="system", placement="exact")):
        shop.declare(declared)
        assert fewest_up(shop.apply) >= 1
        assert len(pods(shop)) == 2
        assert shop.is_in_sync()


def test_a_full_node_does_not_hold_up_a_daemon_set(shop, pool, fewest_up):
    pool.add("small", cpu=50, labels=POOL)
    shop.declare(web(type="system", allow_waiting=True))
    shop.apply()
    shop.declare(web("2", type="system", allow_waiting=True))
    assert fewest_up(shop.apply) >= 1
    assert versions(shop) == ["2"] * 3
    assert not shop.plan()["actions"]


def test_an_autoscaler_keeps_its_count(shop, pool):
    scaling = {"scaling": {"min": 1, "max": 5}}
    shop.declare(web(group=scaling))
    shop.apply()
    shop.cluster.call("PATCH", path_of("deployments", "web", "default") + "/scale", {"spec": {"replicas": 3}})
    eventually(lambda: len(shop.instances()) == 3)
    shop.drift(0)
    shop.declare(web("2", group=scaling))
    shop.apply()
    assert versions(shop) == ["2"] * 3


def test_a_system_job_reaches_a_new_node_without_an_apply(shop, pool, monkeypatch):
    def agent(version):
        declared = web(version, type="system", placement="exact")
        declared["groups"]["main"]["tasks"]["app"]["env"]["TOKEN"] = {"from_env": "TOKEN"}
        return declared

    monkeypatch.setenv("TOKEN", "a-long-secret")
    shop.declare(agent("1"))
    shop.apply()
    first = set(pods(shop))
    pool.add("s2", labels=POOL)
    pool.add("elsewhere")
    eventually(lambda: shop.instances().get("web/main[s2]", {}).get("healthy"))
    assert first < set(pods(shop))
    assert shop.is_in_sync()
    shop.declare(agent("2"))
    shop.apply()
    assert versions(shop) == ["2"] * 3
    assert shop.is_in_sync()
    shop.declare(web(name="other", count=0))
    shop.apply("--allow-mass-delete")
    assert not pods(shop)
    assert not shop.objects("daemonsets")
    assert not shop.cluster.list("secrets", labelSelector=f"reconciler/workspace={shop.name}")


def test_a_failed_rollout_goes_back_and_finished_work_does_not_run_twice(shop):
    def declare(script, run):
        once = job("once", {"app": sh(shop.note("runs", run))}, type="batch", placement="cluster")
        update = {"min_healthy": "20s" if "exit" in script else "0s"}
        served = job("web", {"app": sh(script, kill_timeout="1s")}, placement="cluster", update=update)
        shop.declare(served, shop.with_notes(once))

    declare("echo hello; exec sleep 3600", "first")
    shop.apply()
    eventually(lambda: shop.instances()["once/main[0]"]["status"] == "complete")
    assert "hello" in shop.expect(0, "logs", "web").out
    before = set(pods(shop))
    declare("echo last words; exit 3", "second")
    result = shop.run("apply", "--auto-approve")
    assert "the rollout of default/web failed: default/web/main[1]: app exited with 3" in result.err
    assert "| last words" in result.err
    declare("echo hello; exec sleep 3600", "first")
    assert shop.is_in_sync()
    assert before <= set(pods(shop))
    assert shop.noted("runs").count("first") == 1


@EXHAUSTIVE
def test_the_next_apply_undoes_one_that_died(shop, pool, monkeypatch):
    shop.declare(web(), web(name="gone", count=1))
    shop.apply()
    shop.declare(web("2"), web(name="new", count=1))

    def die(*_):
        raise OSError("the machine is gone")

    with monkeypatch.context() as patch:
        patch.setattr(KubernetesProvider, "rollouts", die)
        patch.setattr(KubernetesProvider, "revert", die)
        assert shop.run("apply", "--auto-approve").code
    shop.declare(web(), web(name="gone", count=1))
    shop.apply()
    assert sorted(one["metadata"]["name"] for one in shop.objects("deployments")) == ["gone", "web"]
    assert versions(shop) == ["1"] * 3
    assert shop.is_in_sync()


@pytest.mark.parametrize("kind", ["deployment", "job", pytest.param("daemonset", marks=EXHAUSTIVE)])
def test_adoption_restarts_nothing_and_later_changes_take_effect(shop, pool, kind, monkeypatch):
    variables = [
        {"name": "V", "value": "1"},
        {"name": "DB_PASSWORD", "value": "correct-horse"},
        {"name": "A", "value": "x"},
    ]
    container = {"name": "app", "image": IMAGE, "env": variables, "workingDir": "/old"}
    template = {"metadata": {"labels": {"app": "old"}}, "spec": {"containers": [container], "nodeSelector": POOL}}
    spec = {"template": template, "selector": {"matchLabels": {"app": "old"}}}
    if kind == "job":
        spec = {"template": template | {"spec": template["spec"] | {"restartPolicy": "Never"}}}
    shop.cluster.create(f"{kind}s", {"metadata": {"name": "old"}, "spec": spec}, "default")
    count = 2 if kind == "daemonset" else 1
    eventually(lambda: [one["status"]["phase"] for one in pods(shop).values()] == ["Running"] * count)
    before = set(pods(shop))
    shop.declare(web(name="old", type={"deployment": "service", "daemonset": "system", "job": "batch"}[kind]))
    assert f"reconciler import default/{kind}/old" in shop.expect(1, "plan").err
    (shop.root / "jobs/all.yaml").unlink()

    shop.expect(0, "import", f"default/{kind}/old")
    file = shop.root / "jobs/old.yaml"
    assert "correct-horse" not in file.read_text()
    monkeypatch.setenv("RECONCILER_VAR_old_db_password", "correct-horse")
    plan = shop.plan()
    assert (plan["jobs"][0]["change"], plan["actions"]) == ("adopt", [])
    shop.apply()
    assert set(pods(shop)) == before
    assert shop.is_in_sync()

    file.write_text(file.read_text().replace("workingDir: /old", "stdin: true"))
    shop.apply()
    after = pods(shop).values()
    assert [one["spec"]["containers"][0].get("workingDir") for one in after] == [None] * count
    assert all(one["metadata"]["labels"]["app"] == "old" for one in after)
    assert shop.is_in_sync()
