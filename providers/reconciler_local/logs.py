"""Task output, kept by instance name so that it outlives replacements, in two files of bounded size."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

FILE_SIZE = 4 * 1024 * 1024
START_SIZE = 256 * 1024
TAIL_SIZE = 32 * 1024

_SHORTEST_SECRET = 4


class InstanceLogs:
    """The log files of all instances that have had one name."""

    def __init__(self, state_folder: Path, workspace: str, instance: str) -> None:
        # The readable part cannot hold a separator; the digest keeps apart the names that it confuses.
        readable = re.sub(r"[^A-Za-z0-9_]+", "-", instance)[:100]
        digest = hashlib.sha256(ascii((workspace, instance)).encode()).hexdigest()[:12]
        self.folder = state_folder / "logs" / f"{readable}{digest}"

    def of_task(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def create(self, tasks: Iterable[str]) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for task in tasks:
            self.of_task(task).touch()

    def tasks(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.log"))

    def read(self, task: str) -> str:
        return read(self.of_task(task))

    def read_previous(self, task: str) -> str | None:
        """What the task wrote between its last two starts."""
        starts = _starts(self.of_task(task))
        return read(starts[-2]) if starts[1:] else None


def new_start(log: Path) -> Path:
    """A file for the output of one start alone. Only that of the start before it is kept."""
    with suppress(OSError):
        for earlier in _starts(log)[:-1]:
            _older(earlier).unlink(missing_ok=True)
            earlier.unlink(missing_ok=True)
    append(own := log.with_name(f"{log.name}@{time.time_ns()}.start"), b"", START_SIZE)
    return own


def _starts(log: Path) -> list[Path]:
    return sorted(log.parent.glob(f"{log.name}@*.start"))


def tail_of(task_folder: Path) -> Path:
    """Holds the end of one run's output alone. While it is replaced, two runs write to the instance's log."""
    return task_folder.parent.parent / f"{task_folder.name}.tail"


def read(log: Path) -> str:
    output = b""
    for path in (_older(log), log):
        with suppress(FileNotFoundError):
            output += path.read_bytes()
    return output.decode(errors="replace")


class LogWriter:
    """Appends a task's output, with a mask for each secret, even one that comes in several pieces."""

    def __init__(self, log: Path, secrets: Iterable[str], tail: Path | None = None, start: Path | None = None) -> None:
        self._log, self._tail, self._start, self._held = log, tail, start, b""
        self._secrets = {os.fsencode(value) for value in secrets if len(value) >= _SHORTEST_SECRET}
        self._masked = 0
        """How much of what is held back is covered by a mask that has been written."""

    def write(self, output: bytes) -> None:
        """No output means that it has ended."""
        text = self._held + output
        cut = self._start_of_a_secret(text) if output else len(text)
        shown, done = bytearray(), self._masked
        for start, end in sorted(self._places(text, before=cut)):
            if start >= done:  # secrets that overlap share a mask
                shown += text[done:start] + b"(sensitive)"
            done = max(done, end)
        self._held, self._masked = text[cut:], max(0, done - cut)
        self._append(bytes(shown + text[done:cut]))

    def _append(self, text: bytes) -> None:
        append(self._log, text, FILE_SIZE)
        if self._tail:
            append(self._tail, text, TAIL_SIZE)
        if self._start:
            append(self._start, text, START_SIZE)

    def _places(self, text: bytes, before: int) -> Iterator[tuple[int, int]]:
        for secret in self._secrets:
            at = -1
            while 0 <= (at := text.find(secret, at + 1)) < before:
                yield at, at + len(secret)

    def _start_of_a_secret(self, text: bytes) -> int:
        """Where the text ends in one that is not yet whole."""
        starts = range(max(0, len(text) - max(map(len, self._secrets), default=0)), len(text))
        ends = ((at, text[at:]) for at in starts)
        begun = (at for at, end in ends if any(one != end and one.startswith(end) for one in self._secrets))
        return next(begun, len(text))


def append(log: Path, output: bytes, size: int) -> None:
    """The file is opened each time, as an instance and its replacement may both write and rotate it."""
    with suppress(OSError):  # a full disk costs output, and never the task
        with log.open("ab") as file:
            file.write(output)
            is_full = file.tell() >= size
        if is_full:
            log.replace(_older(log))
            log.touch()


def _older(log: Path) -> Path:
    return log.with_name(f"{log.name}.1")
