import os
import signal

import pytest

pytest.register_assert_rewrite("support")

from metrics.servers import API_KEY, APP_KEY, Datadog, serving  # noqa: E402
from support import SimProject, node  # noqa: E402 (after the line above, for its assertions to explain themselves)


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and so would every command that a test starts and then interrupts."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _outside_any_pipeline(monkeypatch):
    """No test may find a real forge or a developer's own metrics, or behave differently in a pipeline."""
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "GITLAB_", "CI_", "DD_", "PROMETHEUS_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _with_no_known_secrets(monkeypatch):
    """What is concealed stays so for the life of a process, and would be masked in later tests."""
    monkeypatch.setattr("reconciler.text.masking._secret_texts", set())
    monkeypatch.setattr("reconciler.text.masking._secret_variables", set())


@pytest.fixture
def project(tmp_path, capsys, monkeypatch):
    """The workspace `shop` on sim, with no jobs and one node, `a`, of 1000 cpu."""
    for name in [name for name in os.environ if name.startswith("RECONCILER_VAR_")]:
        monkeypatch.delenv(name)
    project = SimProject(tmp_path / "shop", capsys)
    project.configure()
    return project


@pytest.fixture
def datadog(monkeypatch):
    with serving(server := Datadog()) as address:
        for name, value in {"DD_API_URL": address, "DD_API_KEY": API_KEY, "DD_APP_KEY": APP_KEY}.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def metered(project, datadog):
    """On sim, with room for thirty instances, and the source `dd`."""
    project.configure(node("a", 3000), metrics={"dd": {"type": "datadog"}})
    return project
