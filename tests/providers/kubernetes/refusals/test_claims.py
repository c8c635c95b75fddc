from providers.kubernetes.cluster import eventually
from providers.kubernetes.workspace import ON_THE_CLUSTER, container, on, plain_pod, sh
from reconciler_kubernetes.provider import KubernetesProvider

pytestmark = ON_THE_CLUSTER


def wish(mode="ReadWriteOnce", kind=""):
    return {"accessModes": [mode], "storageClassName": kind, "resources": {"requests": {"storage": "1Gi"}}}


def add_volume(team, node=None, mode="ReadWriteOnce", kind=""):
    rule = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}} if node else {}
    spec = {"accessModes": [mode], "storageClassName": kind, "capacity": {"storage": "1Gi"}, **affinity}
    team.add_global(
        "persistentvolumes",
        f"{team.name}-{node or mode.lower()}",
        spec=spec | {"hostPath": {"path": str(team.shop.notes)}},
    )
    eventually(lambda: all(one["status"]["phase"] != "Pending" for one in team.cluster.list("persistentvolumes")))


def add_bound_claim(team, name, node=None, mode="ReadWriteOnce"):
    add_volume(team, node, mode)
    team.add("persistentvolumeclaims", name, volumeName=f"{team.name}-{node or mode.lower()}", **wish(mode))
    eventually(lambda: team.get("persistentvolumeclaims", name)["status"]["phase"] == "Bound")


def add_class(team, provisioner, **fields):
    team.add_global(
        "storageclasses", team.name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer", **fields
    )


def using(team, name, claim, **fields):
    return team.sized(name, group={"volumes": {"data": {"claim": claim}}}, allow_waiting=True, **fields)


def mounting(claim):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}


def hosts(shop, job):
    return sorted(pod["spec"]["nodeName"] for pod in shop.objects("pods", job))


def test_a_volume_decides_the_node_and_a_claim_without_one_blocks(shop, team, monkeypatch):
    add_bound_claim(team, "local", "b")
    team.add("persistentvolumeclaims", "pending", **wish(kind="none"))
    native = team.sized("native", count=2, native={"kubernetes": {"spec": mounting("local")}})
    shop.declare(using(team, "plain", "local"), native, using(team, "typo", "locale"), using(team, "early", "pending"))
    monkeypatch.setenv("KUBECONFIG", team.user("plan"))
    assert team.steps() == ["0 place b"] * 3
    shown = " ".join(shop.expect(0, "plan").out.split())
    assert "the claim locale does not exist" in shown and "the claim pending is not bound yet" in shown


def test_access_modes_decide_who_shares_a_claim(shop, team):
    modes = {"once": "ReadWriteOnce", "many": "ReadWriteMany", "solo": "ReadWriteOncePod"}
    for name, mode in modes.items():
        add_bound_claim(team, name, mode=mode)
    team.cluster.create("pods", plain_pod("theirs", container(), nodeName="b", **mounting("once")), team.name)
    shop.declare(*(using(team, name, name, count=2) for name in modes))
    shop.apply()
    assert [hosts(shop, "once"), hosts(shop, "many"), len(hosts(shop, "solo"))] == [["b", "b"], ["a", "b"], 1]
    shop.declare(
        using(team, "once", "once", count=2),
        using(team, "many", "many", count=2),
        using(team, "solo", "solo", version="2"),
    )
    assert [step[:-2] for step in team.steps()] == ["0 stop", "0 place"]
    events = shop.apply()
    told = events.out + events.err
    assert told.index(f"stop {team.name}/solo") < told.index(f"reserve {team.name}/solo")


def test_a_claim_that_waits_for_its_first_consumer_is_bound_and_mounted(shop, team, monkeypatch):
    add_class(team, "kubernetes.io/no-provisioner")
    add_volume(team, "n2", kind=team.name)
    team.add("persistentvolumeclaims", "data", **wish(kind=team.name))
    task = sh("echo saved > /data/file; exec sleep 3600", mounts={"data": "/data"})
    shop.declare(team.job("db", {"app": task}, pool="default", group={"volumes": {"data": {"claim": "data"}}}))
    monkeypatch.setenv("KUBECONFIG", team.user("apply"))
    shop.apply()
    assert hosts(shop, "db") == ["n2"] and eventually(lambda: shop.noted("file")) == ["saved"]
    assert shop.is_in_sync()


def test_a_provisioner_is_told_the_node(shop, team):
    zone = {"matchLabelExpressions": [{"key": "topology.kubernetes.io/zone", "values": ["b"]}]}
    add_class(team, "disks.example.com", allowedTopologies=[zone])
    team.add("persistentvolumeclaims", "data", **wish(kind=team.name))
    scratch = {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": wish(kind=team.name)}}}
    native = {"kubernetes": {"spec": {"volumes": [scratch]}}}
    shop.declare(using(team, "db", "data"), team.sized("cache", native=native, constraints=on("b")))
    shop.apply()
    notes = [one["metadata"]["annotations"] for one in team.cluster.list("persistentvolumeclaims", team.name)]
    assert [one["volume.kubernetes.io/selected-node"] for one in notes] == ["b", "b"]
    # The volume controller adds this once it has handed the claim to the provisioner.
    eventually(
        lambda: (
            "volume.kubernetes.io/storage-provisioner"
            in team.get("persistentvolumeclaims", "data")["metadata"]["annotations"]
        )
    )


def test_a_deployment_lets_go_of_its_claim_first_and_several_users_are_warned_of(shop, team):
    add_bound_claim(team, "data")
    for version in "12":
        shop.declare(using(team, "db", "data", placement="cluster", version=version))
        assert "may spread" not in shop.apply().out
    assert shop.objects("deployments")[0]["spec"]["strategy"] == {"type": "Recreate"}
    assert shop.is_in_sync()
    shop.declare(using(team, "db", "data", placement="cluster", version="2", count=2))
    assert "may spread the users of the ReadWriteOnce claim data" in shop.apply().out
    assert shop.objects("deployments")[0]["spec"]["strategy"]["type"] == "RollingUpdate"


def test_a_wave_reads_its_quota_and_claims_in_full_and_other_pods_only_on_its_nodes(shop, team, monkeypatch):
    team.quota({"requests.cpu": "2"})
    add_bound_claim(team, "once")
    for name, namespace, spec in (("theirs", team.name, mounting("once")), ("far", "default", {})):
        team.cluster.create("pods", plain_pod(name, container(cpu=300), nodeName="b", **spec), namespace)
    team.cluster.create("pods", plain_pod("near", container(cpu=200), nodeName="a"), "default")
    shop.declare(team.sized("web", count=2))
    monkeypatch.setenv("KUBECONFIG", team.user("apply"))
    shop.apply()
    with shop.workspace() as workspace:
        whole, narrow = workspace._provider.observe(), workspace._provider.survey(["a"])
    assert (narrow.quotas, narrow.claims) == (whole.quotas, whole.claims)
    assert (narrow.quotas[0].most, narrow.claims[team.name]["once"].nodes) == (1700, {"b": 1})
    assert [[charge.peak for charge in one.charges] for one in narrow.instances] == [[100], [100]]
    assert {node.name: node.foreign.cpu for node in narrow.nodes if node.foreign.cpu} == {"a": 200}

    calls = []
    for name in ("observe", "inspect", "survey"):
        read = getattr(KubernetesProvider, name)
        monkeypatch.setattr(KubernetesProvider, name, lambda *given, n=name, r=read: calls.append(n) or r(*given))
    shop.declare(team.sized("web", count=2, version="2"))
    shop.apply()
    assert "survey" in calls and "inspect" not in calls
    team.cluster.call("DELETE", f"/api/v1/namespaces/{team.name}/resourcequotas/team")
    team.quota({"requests.nvidia.com/gpu": "8"}, "gpus")
    calls.clear()
    shop.declare(team.sized("web", count=2, version="3"))
    shop.apply()
    assert "inspect" in calls and "survey" not in calls, "this quota does not count it"
