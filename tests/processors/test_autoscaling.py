"""Scaling through whole commands, on sim."""

import time
from types import SimpleNamespace

import pytest

from processors.scaled_jobs import planned, scaled, target, wanted
from reconciler.errors import ProviderError
from reconciler.workspace.watch import loop as watch
from reconciler_sim import SimProvider
from support import job, node

DD = {"dd": {"type": "datadog"}}


@pytest.fixture
def later(monkeypatch):
    def move_on(seconds):
        monkeypatch.setattr(time, "time", lambda earlier=time.time: earlier() + seconds)

    return move_on


@pytest.fixture
def refused(monkeypatch):
    """From now on, every start is refused, and noted."""
    tries = []

    def refuse(provider, placements):
        tries.extend(one.name for one in placements)
        raise ProviderError("the cluster said no")

    return lambda: monkeypatch.setattr(SimProvider, "commit", refuse) or tries


@pytest.fixture
def run_watch(metered, monkeypatch):
    def run(*between_rounds):
        steps = list(between_rounds)

        def sleep(seconds):
            if not steps:
                raise KeyboardInterrupt
            steps.pop(0)()

        monkeypatch.setattr(watch, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: 0))
        return metered.apply("--watch")

    return run


def deploy(metered, *jobs, code=0):
    metered.declare(*jobs)
    return metered.apply(code=code)


@pytest.mark.parametrize(("count", "expected"), [(None, 3), (4, 4), (9, 6)])
def test_a_new_group_starts_at_its_count_within_its_bounds(metered, datadog, count, expected):
    assert f"main starts at {expected}" in deploy(metered, scaled(count=count, low=3, high=6)).out
    assert (len(metered.instances()), datadog.asked) == (expected, [])


def test_every_view_shows_the_metric_its_value_and_the_count(metered, datadog):
    deploy(metered, scaled())
    datadog.set("load", 250)
    for view in ("text", "markdown"):
        shown = metered.expect(2, "plan", "--detailed-exitcode", "--format", view).out
        assert "scale main from 2 to 5: load asks for it" in shown
        assert "load: load on dd is 250; target-value asks for 5" in shown
    check = {"name": "load", "strategy": "target-value", "source": "dd", "query": "load", "problem": None}
    assert planned(metered)["jobs"][0]["scaling"] == [
        {
            "group": "main",
            "before": 2,
            "count": 5,
            "reason": "load asks for it",
            "checks": [check | {"value": 250, "count": 5}],
        }
    ]


def test_a_scaled_count_is_no_drift_and_outlasts_a_deploy(metered, datadog):
    deploy(metered, scaled())
    datadog.set("load", 200)
    metered.apply()
    datadog.set("load", 900)
    datadog.asked.clear()
    metered.expect(0, "drift")
    metered.expect(0, "validate")
    metered.expect(0, "snapshot", "--out", metered.root / "cluster.json")
    assert (
        "stays at 4: no metric was read" in metered.expect(0, "plan", "--snapshot", metered.root / "cluster.json").out
    )
    assert datadog.asked == []
    datadog.set("load", 100)
    deploy(metered, scaled(count=1, env={"V": "2"}))
    assert len(metered.instances()) == 4
    deploy(metered, job("web", count=1))
    assert len(metered.instances()) == 1


def test_a_saved_plan_keeps_its_count_and_its_cooldown_starts_when_it_is_applied(metered, datadog, later):
    deploy(metered, scaled(cooldown="1h"))
    datadog.set("load", 200)
    metered.expect(0, "plan", "--out", metered.root / "plan")
    datadog.set("load", 10)
    assert "is 200" in metered.expect(0, "show", metered.root / "plan").out
    later(7200)
    metered.expect(0, "apply", metered.root / "plan")
    assert len(metered.instances()) == wanted(metered) == 4


def test_the_cooldown_blocks_both_directions_but_not_the_bounds(metered, datadog, later):
    deploy(metered, scaled(cooldown="1h"))
    datadog.set("load", 200)
    metered.apply()
    for value in (200, 25):
        datadog.set("load", value)
        assert "stays at 4: its cooldown has" in metered.expect(0, "plan", "--detailed-exitcode").out
    metered.declare(scaled(cooldown="1h", high=3))
    assert wanted(metered) == 3
    later(2400)
    deploy(metered, scaled(cooldown="1h", env={"V": "2"}))
    assert wanted(metered) == 4
    later(1201)
    assert wanted(metered) == 1


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(200, 25, 8), (100, 25, 4), (50, 25, 2), (150, 200, 8), (None, 25, 4), (None, 200, 8), (9000, 100, 25)],
)
def test_up_beats_unchanged_which_beats_down(metered, datadog, first, second, expected):
    deploy(metered, scaled(count=4, checks={"a": target("a"), "b": target("b")}))
    datadog.set("a", first)
    datadog.set("b", second)
    assert wanted(metered) == expected


def thresholds(**fields):
    check = {"strategy": "threshold", "source": "dd", "query": "cpu", **fields}
    return {"high": check | {"lower_bound": 70, "delta": 1}, "low": check | {"upper_bound": 30, "delta": -1}}


@pytest.mark.parametrize(
    ("cpu", "load", "high", "expected"),
    [
        ([90] * 5, 25, 9, 5),
        ([50] * 5, 25, 9, 4),
        ([10] * 5, 25, 9, 3),
        ([10] * 5, 100, 9, 4),
        ([10] * 5 + [90] * 5, 25, 4, 4),
    ],
)
def test_an_idle_check_gives_way_only_within_its_group(metered, datadog, cpu, load, high, expected):
    deploy(metered, scaled(count=4, high=high, checks=thresholds(group="cpu") | {"load": target()}))
    datadog.interval = 5
    datadog.set("cpu", *cpu)
    datadog.set("load", load)
    assert wanted(metered) == expected


def test_a_failed_check_holds_the_count_within_its_group_too(metered, datadog):
    deploy(metered, scaled(count=4, checks={"a": target("a", group="g"), "b": target("b", group="g")}))
    datadog.set("a", 25)
    assert wanted(metered) == 4


def test_thresholds_that_can_never_act_say_so(metered, datadog):
    deploy(metered, scaled(count=4, checks=thresholds()))
    datadog.set("cpu", *[10] * 5)
    assert "stays at 4: high asks for no change; to let low scale down, give both" in metered.expect(0, "plan").out
    datadog.set("cpu", *[90] * 4)
    assert "fewer samples than within_bounds_trigger" in planned(metered)["warnings"][0]


def test_a_group_goes_to_zero_and_comes_back(metered, datadog):
    deploy(metered, scaled(low=0))
    datadog.set("load", 0)
    metered.apply()
    assert metered.instances() == {}
    datadog.set("load", 250)
    assert wanted(metered) == 3


def test_a_rollback_undoes_the_count_and_starts_no_cooldown(metered, datadog, refused):
    deploy(metered, scaled(cooldown="1h"))
    datadog.set("load", 200)
    refused()
    metered.apply(code=5)
    (scale,) = planned(metered)["jobs"][0]["scaling"]
    assert (len(metered.instances()), scale["before"], scale["count"]) == (2, 2, 4)


@pytest.mark.parametrize("gang", [False, True])
def test_a_scale_up_beyond_the_quota_waits_and_does_not_run_away(metered, datadog, gang):
    metered.configure(node("a", 3000), metrics=DD, namespaces={"default": {"quota": {"cpu": 400}}})
    deploy(metered, scaled(count=4, gang=gang))
    before = metered.instances()
    datadog.set("load", 150)
    for _ in range(3):
        metered.apply(code=3)
    assert (wanted(metered), metered.instances()) == (6, before)
    assert list(metered.expect(3, "drift", "--format", "json").json["waiting"]) == ["default/web"]
    datadog.set("load", 60)  # ⌈6 × 0.6⌉ is the four that run
    assert metered.expect(0, "apply", "--auto-approve", "--format", "json").json["actions"] == []


def test_a_gang_is_scaled_whole(metered, datadog):
    deploy(metered, scaled(gang=True))
    datadog.set("load", 150)
    actions = metered.apply("--format", "json").json["actions"]
    assert [one["action"] for one in actions] == ["stop"] * 2 + ["place"] * 3
    metered.expect(0, "drift")


def test_a_scale_up_evicts(metered, datadog):
    deploy(metered, scaled(), job("crawl", 2800, priority=10))
    datadog.set("load", 200)
    assert planned(metered)["summary"]["evict"] == 1


def test_only_the_targets_are_scaled_or_asked_about(metered, datadog):
    deploy(metered, scaled("api", checks={"c": target("api")}), scaled("web"))
    datadog.set("api", 200)
    datadog.set("load", 300)
    metered.apply("--target", "web")
    assert (len(metered.instances()), [one["query"] for one in datadog.asked]) == (2 + 6, ["load"])


def test_without_checks_the_count_is_kept(metered):
    outside = {"placement": "cluster", "group": {"scaling": {"min": 1, "max": 9}}}
    deploy(metered, job("web", count=3, **outside))
    metered.declare(job("web", count=1, **outside))
    metered.expect(0, "plan", "--detailed-exitcode")


def test_the_watch_scales_and_warns_once_of_a_failed_metric(metered, datadog, run_watch):
    deploy(metered, scaled())
    result = run_watch(lambda: None, lambda: datadog.set("load", 200), lambda: datadog.set("load", 25))
    assert result.err.count("Warning: default/web/main: the check load holds the count") == 1
    assert ["from 2 to 4" in result.out, "from 4 to 1" in result.out, len(metered.instances())] == [True, True, 1]


def test_a_moving_metric_does_not_end_the_rest_of_a_job_that_failed(metered, datadog, refused, run_watch):
    deploy(metered, scaled())
    datadog.set("load", 150)
    tries = refused()
    run_watch(lambda: datadog.set("load", 200), lambda: datadog.set("load", 300))
    assert tries == ["default/web/main[2]"]
