"""What runs while the servers, or a node, are out of reach."""

import psutil
import pytest

from providers.nomad.agents import CONSUL, OLDEST_NOMAD, NomadCluster, eventually, installed
from providers.nomad.workspace import job, on, plain_job, run_plain, sh

pytestmark = pytest.mark.slow

# By default, a template gives up on the servers after about five minutes.
IMPATIENT = {"template": {"nomad_retry": {"attempts": 1, "backoff": "10ms", "max_backoff": "10ms"}}}
WATCHFUL = {"min_heartbeat_ttl": "1s", "heartbeat_grace": "4s"}


@pytest.fixture(params=["nomad", OLDEST_NOMAD], ids=["newest", "oldest"])
def nomad(request, tmp_path):
    consul = request.param == "nomad" and "servers" in request.node.name and installed(CONSUL)
    binary = installed(request.param)
    with NomadCluster(tmp_path, 1, binary=binary, consul=consul, server=WATCHFUL, client=IMPATIENT) as cluster:
        yield cluster


def test_tasks_outlive_a_long_loss_of_the_servers(shop, nomad, monkeypatch):
    def tasks(name):
        templates = [{"destination": "local/app.conf", "data": 'key={{ env "KEY" }} on {{ env "node.unique.name" }}'}]
        script = shop.note(name, "$$") + "; exec sleep 600"
        return {"app": sh(script, env={"KEY": {"from_env": "KEY"}}, templates=templates)}

    def is_alive(name):
        return psutil.pid_exists(int(shop.noted(name)[0]))

    def failed_watchers():
        return (nomad.folder / "n0.log").read_text().count("watcher reported error")

    monkeypatch.setenv("KEY", "hunter2")
    kinds = {"web": {}, "native": {"placement": "cluster"}, "ring": {"gang": True}, "etl": {"type": "batch"}}
    jobs = [job(name, tasks(name), **fields) for name, fields in kinds.items()]
    if nomad.consul:
        nomad.consul.put("kv/rate", content="1").raise_for_status()
        template = {"destination": "local/rate", "data": '{{ key "rate" }}', "native": {"nomad": {"Splay": "1ms"}}}
        script = f"{shop.note('tuned', '$$')}; {shop.note('rates', '$(cat local/rate) $RECONCILER_INSTANCE_ID $ID')}"
        task = sh(f"{script}; exec sleep 600", env={"ID": "${RECONCILER_INSTANCE_ID}"}, templates=[template])
        jobs.append(job("tuned", {"app": task}, type="batch"))
    shop.declare(*jobs)
    shop.apply()
    # This one shows that the loss is long enough. It starts last, and so does not give up before the others.
    nomad.call("PUT", "var/nomad/jobs/control", {"Items": {"k": "v"}})
    control = plain_job("control", "n0", 100, script=shop.note("control", "$$") + "; exec sleep 600")
    watch = {"DestPath": "local/k", "EmbeddedTmpl": '{{ with nomadVar "nomad/jobs/control" }}{{ .k }}{{ end }}'}
    control["TaskGroups"][0]["Tasks"][0]["Templates"] = [watch]
    run_plain(nomad, control)
    eventually(lambda: all(map(shop.noted, [*kinds, "control"])))

    # From Nomad 2.0.3, any template that gives up kills its task. So where Nomad has Once, none of ours may watch.
    watchers = 1 if "Once" in nomad.get("job/control")["TaskGroups"][0]["Tasks"][0]["Templates"][0] else 1 + len(kinds)
    with nomad.without_server():
        eventually(lambda: failed_watchers() >= watchers)
        eventually(lambda: not is_alive("control"))
    eventually(lambda: any(one["ClientStatus"] == "failed" for one in nomad.get("job/control/allocations")))
    assert ([name for name in kinds if not is_alive(name)], failed_watchers()) == ([], watchers)
    assert shop.is_in_sync()
    if nomad.consul:
        assert is_alive("tuned")
        nomad.consul.put("kv/rate", content="2").raise_for_status()
        (key,) = (name.partition("--")[2] for name in nomad.job_ids() if name.startswith("tuned"))
        eventually(lambda: shop.noted("rates") == [f"{rate} {key} {key}" for rate in (1, 2)])


def test_batch_work_is_not_run_again_when_its_node_comes_back(shop, nomad):
    script = f"{shop.note('runs')}; until [ -e {shop.notes}/go ]; do sleep 0.1; done"
    shop.declare(job("etl", {"app": sh(script)}, type="batch", constraints=on("n0")))
    shop.apply()
    (first,) = nomad.live_allocations()
    with nomad.without_client(0):
        eventually(lambda: not nomad.live_allocations())
        assert shop.instances()["etl/main[0]"]["status"] == "lost"
    eventually(lambda: any(one["ClientStatus"] == "running" for one in nomad.live_allocations()))
    (shop.notes / "go").touch()
    eventually(lambda: shop.instances()["etl/main[0]"]["status"] == "complete")
    assert ([one["ID"] for one in nomad.get("allocations")], shop.noted("runs")) == ([first["ID"]], ["ran"])
    assert shop.is_in_sync()
