"""Teams on one Nomad, each with a token that has only the documented policies."""

import pytest

from providers.nomad.agents import NomadCluster
from providers.nomad.workspace import NomadProject, job, sh, token_for
from providers.sharing import borrow_claim_and_give_back
from support import REPOSITORY

pytestmark = pytest.mark.slow


def test_two_teams_borrow_claim_and_give_back(nomad_binary, tmp_path_factory, tmp_path, capsys, monkeypatch):
    """It has a cluster of its own, as a policy would bind every other test."""
    with NomadCluster(tmp_path_factory.mktemp("nomad"), 1, acl=True) as nomad:
        monkeypatch.setenv("NOMAD_ADDR", nomad.address)
        admin, vision, speech = projects = [NomadProject(tmp_path / name, capsys, nomad) for name in "avs"]
        tokens, rules = {}, {}
        for project in projects:
            nomad.call("POST", f"namespace/{project.name}", {"Name": project.name})
            usual, more = (
                (REPOSITORY / f"docs/nomad/{name}.policy.hcl").read_text()
                for name in ("apply", "publisher" if project is admin else "team")
            )
            usual, more = usual.replace('"default"', f'"{project.name}"'), more.replace("vision", project.name)
            rules[project] = usual, more
            tokens[project, False] = token_for(nomad, f"{project.name}-usual", usual)
            tokens[project, True] = token_for(nomad, project.name, usual + more)
        narrow = token_for(nomad, "narrow", rules[speech][0].replace('namespace "*"', 'namespace "other"'))
        (node,) = nomad.nodes().values()
        cpu = nomad.get(f"node/{node['ID']}")["NodeResources"]["Cpu"]["CpuShares"] * 2 // 5

        def sized(team, name, count, **fields):
            return job(name, {"app": sh(cpu=cpu)}, namespace=team.name, group={"count": count}, **fields)

        def narrow_plan(code):
            monkeypatch.setenv("NOMAD_TOKEN", narrow)
            return speech.expect(code, "plan")

        def signs():
            return {one["Namespace"] for one in nomad.get("vars", namespace="*", prefix="reconciler/~~")}

        def set_up():
            assert "cannot read jobs in every namespace" in narrow_plan(0).out
            nomad.call("POST", "namespace/reconciler-shared", {"Name": "reconciler-shared"})

        def odd_tokens_and_ledgers():
            nomad.call(
                "PUT", f"var/teams/{vision.name}/value", {"Items": {"by": "hand"}}, namespace="reconciler-shared"
            )
            assert f"the claims of the namespace {vision.name} are damaged" in speech.plan()["warnings"][0]
            usual, more = rules[speech]
            for number, (text, lacking) in enumerate(
                [
                    (usual + 'namespace "reconciler-shared" { policy = "deny" }', "lacks 'read' on the variables"),
                    (usual.replace('namespace "*"', 'namespace "other"') + more, "cannot count what they use"),
                ]
            ):
                monkeypatch.setenv("NOMAD_TOKEN", token_for(nomad, f"odd-{number}", text))
                assert lacking in speech.expect(1, "plan").err
            assert signs() == {"default", *(project.name for project in projects)}
            # As for a policy that an earlier release has published, with the rights that it needed.
            nomad.call("DELETE", "var/reconciler/~~published", None, namespace=speech.name)
            usual, more = rules[admin]
            monkeypatch.setenv("NOMAD_TOKEN", token_for(nomad, "earlier", usual + more.partition("# A sign")[0]))
            assert "may not notice the policy" in admin.apply().err
            monkeypatch.setenv("NOMAD_TOKEN", tokens[admin, True])
            assert "warning" not in admin.apply().err
            assert "under a published policy" in narrow_plan(1).err

        borrow_claim_and_give_back(
            admin,
            vision,
            speech,
            provider=lambda project: {"type": "nomad", "namespace": project.name},
            sized=sized,
            cpu=cpu,
            log_in=lambda project, shares: monkeypatch.setenv("NOMAD_TOKEN", tokens[project, shares]),
            set_up=set_up,
            while_published=odd_tokens_and_ledgers,
        )
        assert not signs()
        narrow_plan(0)
        nomad.purge_jobs()
