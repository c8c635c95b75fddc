import pytest

from providers.nomad.agents import eventually
from providers.nomad.workspace import sh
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
    assert "would run the finished work" in shop.expect(5, "retry", "sweep", "--auto-approve").err

    declare(placement="exact")
    shop.apply()
    story.await_statuses("sweep", "complete", "complete")
    assert shop.is_in_sync() and sorted(story.noted("points")) == ["1-0", "1-1", "1-1"]


def test_a_batch_job_that_was_stopped_by_hand_does_not_repeat_its_finished_work(shop, nomad):
    story = Stories(shop, shop.notes, sh, "cluster")
    sweep = story.batch(
        "sweep", "echo $RECONCILER_INDEX >> points; [ $RECONCILER_INDEX = 0 ] || exec sleep 600", count=2
    )
    shop.declare(sweep)
    shop.apply()
    story.await_statuses("sweep", "complete", "running")
    shop.apply()
    nomad.call("DELETE", "job/sweep")
    story.await_statuses("sweep", "complete")
    assert "Nomad would run the finished work of default/sweep/main again" in shop.apply(code=5).err
    shop.declare(sweep | {"placement": "exact"})
    shop.apply()
    story.await_statuses("sweep", "complete", "running")
    eventually(lambda: sorted(story.noted("points")) == ["0", "1", "1"])


def test_an_apply_ends_work_at_its_timeout(shop):
    Stories(shop, shop.notes, sh).timeout(by_cluster=False)


@pytest.mark.parametrize("limit", [{"timeout": "1h"}, {"max_concurrent": 1}], ids=str)
def test_limits_are_refused_where_nomad_places_the_job(shop, limit):
    shop.declare(Stories(shop, shop.notes, sh, "cluster").batch("sweep", "true", **limit))
    assert f"groups.{next(iter(limit))}" in shop.expect(1, "plan").err


def test_a_slow_job_holds_up_no_other_in_a_watch(shop):
    Stories(shop, shop.notes, sh).watch()
