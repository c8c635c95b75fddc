"""Start or cancel one run of a parameterized job."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, replace
from typing import Any

from reconciler.cluster.snapshot import Snapshot
from reconciler.errors import ExitCode, ReconcilerError
from reconciler.frozen import frozen
from reconciler.plan.check.faults import check_plan
from reconciler.plan.model import Plan
from reconciler.planner.desired import Desired
from reconciler.planner.pipeline import make_plan
from reconciler.plugins import Refusal
from reconciler.processors.implied import in_step, with_core_cpu
from reconciler.processors.runs import runs_in
from reconciler.spec.base import digest
from reconciler.spec.dispatch import PAYLOAD_FILE, RUN_ID_LENGTH, Dispatch, Parameterized
from reconciler.spec.job import Job
from reconciler.spec.placeholders import ENDS, without_aliases
from reconciler.spec.rules.job import policy_mistakes
from reconciler.text.wording import suggest

LARGEST_PAYLOAD = 16 * 1024

# A payload is written as a template, in which this variable stands for what would open an action.
_BRACES = "RECONCILER_BRACES"


@frozen()
class Request:
    """What `dispatch` was given for one run."""

    meta: Mapping[str, str] = field(default_factory=dict)
    payload: bytes = b""
    idempotency_key: str | None = None
    mark: str = ""
    """The workspace's, so that a key means the same run after a rename."""


@frozen()
class Run:
    """A run that is dispatched or cancelled, and the plan that does it."""

    job: str
    """The run's own name, with its namespace."""
    plan: Plan | None
    """None if an earlier dispatch with the same idempotency key has made the run."""
    exit_code: ExitCode = ExitCode.OK


def plan_run(
    name: str, desired: Desired, snapshot: Snapshot, request: Request, review: Callable[[Job], Iterable[Refusal]]
) -> Run:
    """The job is taken as it was last applied. Of `desired`, only the policy counts."""
    parent = snapshot.records[name].spec if name in snapshot.records else None
    declared = next((job for job in desired.jobs if job.id == name), None)
    if parent is None or parent.parameterized is None:
        is_pending = declared and declared.parameterized
        raise ReconcilerError(f"{name} {'must be applied first' if is_pending else 'is not a parameterized job'}")
    if mistakes := [*_meta_mistakes(parent.parameterized, request.meta), *_payload_mistakes(parent, request.payload)]:
        raise ReconcilerError(f"{name} cannot be dispatched: {'; '.join(mistakes)}")
    if request.idempotency_key == "":  # as from a variable that is not set
        raise ReconcilerError(f"{name} cannot be dispatched: the idempotency key is empty")
    interpreted = in_step(snapshot.records[name], declared).spec if declared else parent
    job = with_core_cpu(_run_of(interpreted, parent.parameterized, request), snapshot.cluster)
    mark = Dispatch(parent=name, inputs=digest([dict(request.meta), request.payload.hex()]))
    if earlier := snapshot.records.get(job.id):
        if not earlier.dispatch or earlier.dispatch.inputs != mark.inputs:
            raise ReconcilerError(f"the idempotency key was used for {job.id}, with other meta or another payload")
        return Run(job.id, None)
    for path, message in [*policy_mistakes(job, desired.policy), *review(job)]:
        raise ReconcilerError(f"{name} cannot be dispatched: {'.'.join(map(str, path))}: {message}")
    plan = behind_the_queue(job, desired, snapshot)
    record, own = plan.records[job.id], next(one for one in plan.jobs if one.job == job.id)
    assert record
    differs = [f"{name} runs as it was last applied, and the files differ from that"] * (
        declared != without_aliases(parent)
    )
    plan = replace(
        plan,
        jobs=tuple(replace(one, notes=()) if one is own else one for one in plan.jobs),
        records={**plan.records, job.id: record.model_copy(update={"dispatch": mark})},
        warnings=(*plan.warnings, *differs),
    )
    return Run(job.id, plan, replace(own, spec=parent).exit_code)


def plan_cancel(name: str, desired: Desired, snapshot: Snapshot) -> Run:
    if name not in runs_in(snapshot):
        raise ReconcilerError(f"{name} is not a dispatched run; 'reconciler status' and 'plan' list those")
    return Run(name, make_plan(replace(desired, jobs=(), targets=frozenset({name})), snapshot))


def behind_the_queue(run: Job, desired: Desired, snapshot: Snapshot) -> Plan:
    """Plan with all that waits, so that the run takes nobody's turn, and keep only what concerns the run."""
    queue = {name for name, record in snapshot.records.items() if record.waiting_since is not None}
    jobs = (run, *(snapshot.records[name].spec for name in queue))
    wanted = replace(desired, jobs=jobs, secrets={}, targets=frozenset({run.id, *queue}))
    plan = make_plan(wanted, snapshot)
    ours = {run.id, *(action.job for action in plan.actions if action.winner == run.id)}
    plan = replace(
        plan,
        actions=tuple(action for action in plan.actions if action.job in ours),
        jobs=tuple(job for job in plan.jobs if job.job in ours),
        records={name: plan.records[name] for name in sorted(ours)},
        revisions={name: plan.revisions[name] for name in sorted(ours)},
    )
    # It may have counted on room that the rest of that plan frees.
    return make_plan(replace(wanted, targets=frozenset({run.id})), snapshot) if check_plan(plan, snapshot) else plan


def _meta_mistakes(parameters: Parameterized, meta: Mapping[str, str]) -> Iterable[str]:
    known = [*parameters.meta_required, *parameters.meta_optional]
    if missing := [key for key in parameters.meta_required if key not in meta]:
        yield f"it needs --meta for {', '.join(missing)}"
    for key, value in meta.items():
        if key not in known:
            yield f"it takes no meta '{key}'{suggest(key, known).removesuffix('.')}"
        elif "${" in value:
            yield f"the value of {key} holds '${{', which the cluster would fill in; pass it in the payload"
        elif not _is_text(value.encode(errors="surrogatepass")):
            yield f"the value of {key} is not UTF-8 text"


def _payload_mistakes(job: Job, payload: bytes) -> Iterable[str]:
    assert job.parameterized
    if job.parameterized.payload == ("forbidden" if payload else "required"):
        yield "it takes no payload" if payload else "it needs a --payload that is not empty"
    elif len(payload) > LARGEST_PAYLOAD:
        yield f"the payload is larger than {LARGEST_PAYLOAD // 1024} KiB"
    elif not _is_text(payload):
        yield "the payload is not UTF-8 text; encode it, as with base64"


def _is_text(content: bytes) -> bool:
    text = content.decode(errors="ignore")
    return "\0" not in text and not ENDS.search(text) and text.encode() == content


def _run_of(parent: Job, parameters: Parameterized, request: Request) -> Job:
    key = request.idempotency_key
    suffix = digest([request.mark, parent.id, key]) if key else uuid.uuid4().hex
    data: dict[str, Any] = parent.written(exclude={"parameterized", "protect"})
    given = dict(request.meta)
    blanks = dict.fromkeys(parameters.meta_optional, "")
    # That a run waits is no failure of whichever apply comes next.
    data |= {"name": f"{parent.name}-{suffix[:RUN_ID_LENGTH]}", "allow_waiting": True}
    data["meta"] = blanks | parent.meta | given
    for group in data["groups"].values():
        for task in group["tasks"].values():
            if "meta" in task or "meta" in group:
                task["meta"] = task.get("meta", {}) | given
            meta = data["meta"] | group.get("meta", {}) | task.get("meta", {})
            task["env"] = task.get("env", {}) | {f"RECONCILER_META_{name}": meta[name] for name in blanks | given}
            if request.payload:
                text = request.payload.decode().replace("{{", f'{{{{ env "{_BRACES}" }}}}')
                task["env"][_BRACES] = "{{"
                task["templates"] = [*task.get("templates", ()), {"destination": PAYLOAD_FILE, "data": text}]
    return Job.model_validate(data)
