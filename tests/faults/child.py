"""The real command in a forked process, where a fault strikes before or after a chosen step.

A step is a call to the provider or a write to its store. Both are wrapped from here, in the child alone.
"""

import gc
import json
import os
import re
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections import Counter
from functools import cache
from typing import NamedTuple

import psutil
import yaml

from e2e.harness import PATIENCE
from reconciler.cli import main
from reconciler.errors import ProviderError
from reconciler.plugins import Evictor, Holder, Inspector, Provider, Scheduler, Steerer, Surveyor
from reconciler.plugins.discovery import find_provider
from support import Result

_CALLS = {
    name
    for protocol in (Provider, Scheduler, Steerer, Evictor, Holder, Inspector, Surveyor)
    for name in vars(protocol)
    if not name.startswith("_")
}
_CALLS -= {"store", "review", "close"}  # these reach no cluster
# How often these are repeated depends on timing, so a run of them is one step.
_WAITS = ("poll", "rollouts")


class Point(NamedTuple):
    when: str
    """`before` or `after`."""
    step: str
    """Such as `prepare`, `write journal`, `delete lock` or `note wave 1/3: start`."""
    number: int = 1
    """Which of the steps of that name."""

    def __str__(self):
        return f"{self.when} {self.step} #{self.number}"


def send(number):
    return lambda: os.kill(os.getpid(), number)


kill = send(signal.SIGKILL)


def fail():
    raise ProviderError("the cluster did not answer")


class Child:
    """`faults` maps points to what happens there.

    `within` lists functions, as (class or module, name), whose calls are steps too, even inside the provider's calls.
    """

    def __init__(self, project, *arguments, faults=None, within=(), prepare=lambda: None):
        self._out, self._err, self._trace = (tempfile.TemporaryFile("a+", buffering=1) for _ in range(3))  # noqa: SIM115
        provider = _provider_class((project.root / "reconciler.yaml").read_text())
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about the test's own threads
            self.pid = os.fork()
        if self.pid == 0:
            try:
                gc.freeze()  # a collection would copy every page of the test's memory
                _Tracer(self._trace, faults or {}).wrap(provider, within)
                prepare()
                self._become(["reconciler", "-C", str(project.root), *map(str, arguments)])
            finally:
                os._exit(70)
        self._code = None

    @property
    def passed(self):
        """The points that it has reached so far."""
        return [Point(*json.loads(line)) for line in _read(self._trace).splitlines()]

    @property
    def err(self):
        return _read(self._err)

    def await_pause(self):
        _await(lambda: self.has_ended() or psutil.Process(self.pid).status() == psutil.STATUS_STOPPED)
        assert self._code is None, self.finish()

    def send(self, number):
        if not self.has_ended():
            os.kill(self.pid, number)

    def finish(self):
        try:
            _await(self.has_ended)
        finally:
            self.send(signal.SIGKILL)
        return Result(self._code, _read(self._out), self.err)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.send(signal.SIGKILL)
        _await(self.has_ended)
        for file in (self._out, self._err, self._trace):
            file.close()

    def has_ended(self):
        if self._code is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self._code = os.waitstatus_to_exitcode(status) if pid else None
        return self._code is not None

    def _become(self, command):
        sys.argv, sys.stdout, sys.stderr = command, self._out, self._err
        # A test run in the background, or under nohup, hands down signals that are ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        try:
            main()
        except SystemExit as end:
            os._exit(end.code or 0)
        except BaseException:
            traceback.print_exc()


def run(project, *arguments, **options):
    """The result of a `Child`, and the points that it reached."""
    with Child(project, *arguments, **options) as child:
        return child.finish(), child.passed


class _Tracer:
    def __init__(self, trace, faults):
        self._trace, self._faults = trace, faults
        self._counts, self._turn = Counter(), threading.Lock()
        self._latest, self._is_inside = None, False

    def wrap(self, provider_class, within):
        for name in _CALLS & set(dir(provider_class)):
            setattr(provider_class, name, self._outer(getattr(provider_class, name), lambda *_, name=name: name))
        for owner, name in within:
            setattr(owner, name, self._inner(getattr(owner, name), f"inner {name}"))
        create = provider_class.__init__

        def create_and_wrap_store(provider, context):
            create(provider, context)
            store_class = type(provider.store)
            store_class.write = self._outer(store_class.write, _name_of_write)

        provider_class.__init__ = create_and_wrap_store

    def _outer(self, call, name_of):
        def wrapper(*arguments, **options):
            step = name_of(*arguments)
            is_repeat = step == self._latest and step in _WAITS
            # Another thread renews the lease, at no fixed place in the order of steps.
            if threading.current_thread() is not threading.main_thread() or self._is_inside:
                return call(*arguments, **options)
            self._latest, self._is_inside = step, True
            try:
                return (call if is_repeat else self._inner(call, step))(*arguments, **options)
            finally:
                self._is_inside = False

        return wrapper

    def _inner(self, call, step):
        def wrapper(*arguments, **options):
            with self._turn:
                self._counts[step] += 1
                number = self._counts[step]
            self._reach(Point("before", step, number))
            answer = call(*arguments, **options)
            self._reach(Point("after", step, number))
            return answer

        return wrapper

    def _reach(self, point):
        os.write(self._trace.fileno(), f"{json.dumps(point)}\n".encode())
        if point in self._faults:
            self._faults[point]()


@cache
def _provider_class(config):
    return find_provider(yaml.safe_load(config)["provider"]["type"])


def _name_of_write(_store, writes):
    key, value, _ = writes[0] if writes else ("jobs/", "", 0)
    if key == "workspace" or key.startswith("jobs/"):
        return "write records"
    if key == "progress" and value:
        return f"note {json.loads(value)['content']['step']}"
    return f"{'write' if value else 'delete'} {re.sub('/.*/', '/', key)}"  # the same in any namespace


def _await(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def _read(file):
    return os.pread(file.fileno(), 1 << 24, 0).decode()
