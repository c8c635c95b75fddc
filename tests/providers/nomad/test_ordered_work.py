import pytest

from providers.nomad.agents import eventually
from providers.nomad.workspace import NEVER_RESTART, drain, on, sh
from providers.ordered_work import EXHAUSTIVE, Stories, placements

pytestmark = pytest.mark.slow


@placements("exact")
def test_a_service_waits_for_its_migration(shop, placement):
    Stories(shop, shop.notes, sh, placement).migration()


@EXHAUSTIVE
def test_a_sweep_takes_turns_and_runs_only_what_has_failed_again(shop):
    Stories(shop, shop.notes, sh).sweep(max_concurrent=1)


def test_nomad_is_made_to_reschedule_only_what_has_failed(shop):
    Stories(shop, shop.notes, sh, "cluster").sweep("$NOMAD_ALLOC_INDEX")


def test_what_has_succeeded_in_nomads_own_batch_job_does_not_run_again(shop, nomad):
    def declare(placement="cluster", version=1, **fields):
        script = f"echo {version}-$RECONCILER_INDEX >> points; [ $RECONCILER_INDEX = 0 ] || [ -e again ]"
        sweep = story.batch("sweep", script, **{"count": 2, "memory": 48} | fields)
        if version == 2:  # it fails before it starts
            sweep["groups"]["main"]["tasks"]["app"]["templates"] = [{"destination": "local/x", "data": "{{ .a.b }}{{"}]
        shop.declare(sweep | {"placement": placement})

    story = Stories(shop, shop.notes, sh)
    declare(memory=32)
    shop.apply()
    story.await_statuses("sweep", "complete", "failed")
    (shop.notes / "again").touch()
    for change in ({}, {"memory": 32, "count": 3}):
        declare(**change)
        assert "would run its finished work again (main[0])" in shop.expect(1, "plan").err
        assert shop.drift(2)["reasons"]["unapplied"]

    declare(version=2)
    for _ in range(2):  # the second finds the job stopped
        shop.apply(code=5)
    declare(memory=32)
    story.await_statuses("sweep", "complete", "failed")
    assert nomad.get("job/sweep")["Stop"]
    assert "would run its finished work" in shop.expect(1, "retry", "sweep", "--auto-approve").err

    declare(placement="exact")
    shop.apply()
    story.await_statuses("sweep", "complete", "complete")
    assert shop.is_in_sync() and sorted(story.noted("points")) == ["1-0", "1-1", "1-1"]


def test_a_batch_job_that_is_cut_short_repeats_nothing_and_holds_up_no_other(shop, nomad):
    story = Stories(shop, shop.notes, sh, "cluster")
    script = "echo $RECONCILER_INDEX >> points; [ $RECONCILER_INDEX = 0 ] || exec sleep 600"
    sweep = story.batch("sweep", script, count=2)
    shop.declare(sweep)
    shop.apply()
    story.await_statuses("sweep", "complete", "running")
    shop.declare(sweep := sweep | {"priority": 60})
    shop.apply()  # it is only recorded, and must not reach Nomad with the next repair either
    version = nomad.get("job/sweep")["Version"]
    drain(nomad, drained := shop.instances()["sweep/main[1]"]["node"])
    assert "1 moved" in shop.apply().out  # Nomad by itself would leave it there until the drain's deadline
    (moved,) = nomad.live_allocations()
    assert (moved["Name"], moved["NodeName"] != drained) == ("sweep.main[1]", True)
    assert nomad.get("job/sweep")["Version"] == version and shop.is_in_sync()

    broken = story.batch("sweep", "true", count=2)
    broken["groups"]["main"]["tasks"]["app"]["templates"] = [{"destination": "local/x", "data": "{{ .a.b }}{{"}]
    shop.declare(broken)
    assert "default/sweep failed: it stays stopped" in shop.apply(code=5).err
    story.await_statuses("sweep", "complete")
    other = story.batch("other", "true")
    shop.declare(sweep, other)
    assert "mending default/sweep would run its finished work again (main[0])" in shop.apply().out
    assert shop.drift(2)["drifted"] == ["default/sweep"]
    shop.declare(sweep | {"placement": "exact"}, other)
    shop.apply()
    story.await_statuses("sweep", "complete", "running")
    eventually(lambda: sorted(story.noted("points")) == ["0", "1", "1", "1"])


def test_what_finishes_after_the_plan_is_repeated_by_neither_the_apply_nor_its_rollback(shop, nomad, tmp_path):
    story = Stories(shop, shop.notes, sh, "cluster")
    script = "until [ -e end$RECONCILER_INDEX ]; do sleep 0.1; done; echo $RECONCILER_INDEX >> points"
    shop.declare(story.batch("sweep", script, count=2))
    shop.apply()
    shop.declare(story.batch("sweep", script, count=3))
    shop.expect(0, "plan", "--out", saved := str(tmp_path / "saved"))
    (shop.notes / "end0").touch()
    story.await_statuses("sweep", "complete", "running")
    assert "Nomad would run the finished work of default/sweep/main again" in shop.expect(5, "apply", saved).err
    story.await_statuses("sweep", "complete", "running")

    script = script.replace("end", "late").replace("points", "later")
    shop.declare(story.batch("sweep", script))
    shop.apply()  # Nomad would keep the index of the one that still runs
    assert [one["Name"] for one in nomad.live_allocations()] == ["sweep.main[0]"]
    # Once the count is raised, this lets the first point finish, and then fails the apply.
    saboteur = story.job("web", "sleep 1; touch late0; until [ -e later ]; do sleep 0.1; done; sleep 2; exit 1")
    saboteur["groups"]["main"]["restart"], saboteur["update"] = NEVER_RESTART, {"min_healthy": "1m", "deadline": "3m"}
    shop.declare(story.batch("sweep", script, count=2), saboteur)
    shop.apply(code=5)
    shop.declare(story.batch("sweep", script))
    story.await_statuses("sweep", "complete")
    assert shop.is_in_sync() and story.noted("later") == ["0"]


def test_a_rerun_that_waits_for_room_has_not_succeeded(shop):
    story = Stories(shop, shop.notes, sh, "cluster")
    shop.declare(story.batch("sweep", "true"))
    shop.apply()
    story.await_statuses("sweep", "complete")
    shop.declare(story.batch("sweep", "true again") | {"constraints": on("nowhere")})
    for _ in range(2):
        shop.apply(code=4)
    assert shop.instances() == {}


def test_an_apply_ends_work_at_its_timeout(shop):
    Stories(shop, shop.notes, sh).timeout(by_cluster=False)


@pytest.mark.parametrize("limit", [{"timeout": "1h"}, {"max_concurrent": 1}], ids=str)
def test_limits_are_refused_where_nomad_places_the_job(shop, limit):
    shop.declare(Stories(shop, shop.notes, sh, "cluster").batch("sweep", "true", **limit))
    assert f"groups.{next(iter(limit))}" in shop.expect(1, "plan").err


def test_a_slow_job_holds_up_no_other_in_a_watch(shop):
    Stories(shop, shop.notes, sh).watch()
