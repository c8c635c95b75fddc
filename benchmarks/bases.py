"""What it costs to load jobs that share bases."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.process import COST_HEADINGS, RECONCILER, cost_of, least_in_turns, measure
from benchmarks.section import Options, Row, verdict

_SETTINGS = "name: bases\nprovider: {type: sim, nodes: []}\nvariables: {env: {default: production}}\n"
_CONFIGURATION = "".join(f"setting_{number} = {number}\n" for number in range(20)) + "service = ${param.name}\n"
_BASE = """\
name: ${param.name}
priority: PRIORITY
update: {max_parallel: 2, deadline: 2m}
groups:
  main:
    count: ${param.count}
    ports: {http: dynamic}
    checks:
      - {type: http, port: http, path: /health, interval: 5s}
    tasks:
      app:
        command: [./serve, --name, "${param.name}"]
        env: {MODE: "${var.env}", LOG_LEVEL: info}
        resources: {cpu: "${param.cpu}", memory: 256Mi}
        templates:
          - destination: local/app.conf
            TEXT
"""
_DIGEST = """
import hashlib, pathlib, sys
from reconciler.loader.files import WorkspaceFiles
jobs = WorkspaceFiles(pathlib.Path(sys.argv[1]), {}).read_jobs()
print(len(jobs), hashlib.sha256("".join(job.model_dump_json() for job in jobs).encode()).hexdigest())
"""


def bases(options: Options) -> Iterator[Row]:
    """`validate` of the same jobs, a file each, written out and on two bases with a template file. No two are alike."""
    yield "jobs", "written", *COST_HEADINGS, "no slower"
    count = options.sized(5000)
    with TemporaryDirectory() as scratch:
        folders = Path(scratch, "plain"), Path(scratch, "shared")
        _write(*folders, count)
        validations = (partial(cost_of, [*RECONCILER, "-C", str(one), "validate"]) for one in folders)
        plain, shared = least_in_turns(options.runs, *validations)
        digests = {measure([sys.executable, "-c", _DIGEST, str(one)], 1)[1] for one in folders}
    assert len(digests) == 1, "the two workspaces have different jobs"
    ratio = shared.cpu_seconds / plain.cpu_seconds
    yield f"{count:,}", "out", *plain.cells, ""
    yield f"{count:,}", "on bases", *shared.cells, f"{verdict(ratio <= 1)}: {ratio:.2f}×"


def _write(plain: Path, shared: Path, count: int) -> None:
    inline = "data: |" + "".join(f"\n              {line}" for line in _CONFIGURATION.splitlines())
    kinds = [_BASE.replace("PRIORITY", priority) for priority in ("40", "60")]
    files = {plain / "reconciler.yaml": _SETTINGS, shared / "reconciler.yaml": _SETTINGS}
    files |= {shared / f"lib/{index}.yaml": kind.replace("TEXT", "file: app.conf") for index, kind in enumerate(kinds)}
    files[shared / "lib/app.conf"] = _CONFIGURATION
    for number in range(count):
        params = {"name": f"service-{number}", "count": 1 + number % 3, "cpu": 100 + number % 50}
        text = kinds[number % 2].replace("TEXT", inline)
        for name, value in params.items():
            text = text.replace(f"${{param.{name}}}", str(value))
        listed = ", ".join(f"{name}: {value}" for name, value in params.items())
        files[plain / f"jobs/{number}.yaml"] = text
        files[shared / f"jobs/{number}.yaml"] = f"extends: ../lib/{number % 2}.yaml\nparams: {{{listed}}}\n"
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
