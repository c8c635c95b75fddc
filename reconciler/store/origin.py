"""Who applies, and from which commit."""

import getpass
import os
import socket
from contextlib import suppress
from pathlib import Path

from reconciler.frozen import frozen

_CI_ACTORS = (
    "GITHUB_TRIGGERING_ACTOR",
    "GITHUB_ACTOR",
    "GITLAB_USER_LOGIN",
    "BUILDKITE_BUILD_CREATOR",
    "CIRCLE_USERNAME",
)
_CI_COMMITS = ("GITHUB_SHA", "CI_COMMIT_SHA", "BUILDKITE_COMMIT", "CIRCLE_SHA1")
_GIT_PATIENCE = 5


@frozen()
class Commit:
    """The git commit that the files were at, and whether they differed from it."""

    id: str
    dirty: bool | None = None
    """Whether a tracked file differs from it, or a YAML file is untracked. None if that is not known."""


def whoami() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's uid often has no name
        user = "unknown"
    process, actor = f"{user}@{socket.gethostname()} (pid {os.getpid()})", _first_set(_CI_ACTORS)
    return encodable(f"{actor} as {process}" if actor else process)


def current_commit(folder: Path) -> Commit | None:
    head = _git(folder, "rev-parse", "--verify", "HEAD")
    if head is None:
        named = _first_set(_CI_COMMITS)
        return Commit(encodable(named)) if named else None
    return Commit(head.strip(), _is_dirty(folder))


def _is_dirty(folder: Path) -> bool | None:
    settings = _git(folder, "config", "--list", "--name-only", "-z")
    if settings is None:
        return None
    # To compare a file, git would run the filter that the repository names for it.
    filters = [name for name in settings.split("\0") if name.startswith("filter.")]
    changed = _git(folder, "status", "--porcelain", "--untracked-files=no", "--ignore-submodules=all", off=filters)
    added = _git(folder, "ls-files", "--others", "--exclude-standard", "--", ":(top,icase)*.yaml", ":(top,icase)*.yml")
    return None if changed is None or added is None else bool(changed or added)


def _git(folder: Path, *arguments: str, off: list[str] | None = None) -> str | None:
    """Its output, or None if it fails. It writes nothing, fetches nothing and runs no program of the repository's."""
    import subprocess  # a plan has no other need of it

    settings = {"core.fsmonitor": "", "core.hooksPath": os.devnull} | dict.fromkeys(off or (), "")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    # With --config-env, a git too old to take these settings fails, where it would ignore GIT_CONFIG_COUNT.
    environment |= {f"RECONCILER_GIT_{number}": value for number, value in enumerate(settings.values())}
    options = [f"--config-env={name}=RECONCILER_GIT_{number}" for number, name in enumerate(settings)]
    with suppress(OSError, subprocess.SubprocessError):
        return os.fsdecode(
            subprocess.run(
                ["git", "-C", folder, "--no-optional-locks", *options, *arguments],
                env=environment | {"GIT_ALLOW_PROTOCOL": "none"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_GIT_PATIENCE,
                check=True,
            ).stdout
        )
    return None


def _first_set(names: tuple[str, ...]) -> str | None:
    return next((os.environ[name][:100] for name in names if os.environ.get(name)), None)


def encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
