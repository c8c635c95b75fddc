"""From a workspace's files to its provider, and to what the planner is asked for."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.apply.secrets import Secrets
from reconciler.cluster.node import Node, stamp_out
from reconciler.frozen import frozen
from reconciler.loader.files import WorkspaceFiles
from reconciler.loader.references import OUR_VARIABLES
from reconciler.plan.model import Plan
from reconciler.planner.desired import Desired
from reconciler.plugins import Expander, Interpreter, Provider, ProviderContext, Sharer, Store
from reconciler.plugins.discovery import find_provider, job_refusals, schema_refusals
from reconciler.spec.base import typed
from reconciler.spec.inputs import Inputs
from reconciler.spec.job import Job
from reconciler.spec.placeholders import variable_of
from reconciler.text.masking import conceal_texts


@frozen()
class Loaded:
    """What is wanted, and the files that say so. `destroy` reads none."""

    desired: Desired
    files: WorkspaceFiles | None = None

    @property
    def fallbacks(self) -> list[str]:
        if self.files is None:
            return []
        # Without job files, there is no telling which variables a saved plan has used.
        used = self.files.references.names if self.files.job_paths else self.files.variables.defaults
        return [name for name in self.files.variables.fallbacks() if name in used]

    def with_moves(self, *, consolidate: bool, rebalance: bool) -> "Loaded":
        return replace(self, desired=replace(self.desired, consolidate=consolidate, rebalance=rebalance))

    def with_warnings(self, plan: Plan) -> Plan:
        return replace(plan, warnings=tuple(dict.fromkeys((*self._warnings(), *plan.warnings))))

    def guard(self, plan: Plan) -> Plan:
        """Add the warnings, and refuse to delete a job whose file is only no longer read."""
        deleted = {job.job for job in plan.jobs if job.change == "delete"}
        if deleted and self.files:
            from reconciler.loader.unread import left_out, refuse_unread

            refuse_unread(self.files, deleted)
            plan = replace(plan, mass_deletion=plan.mass_deletion or left_out(self.files, deleted))
        if plan.is_targeted and self.files:  # the other jobs still run with the earlier values
            variables = {**plan.inputs.variables, **self.files.variables.given_up()}
            plan = replace(
                plan, inputs=replace(plan.inputs, variables=variables, include=self.files.earlier.applied.include)
            )
        return self.with_warnings(plan)

    def _warnings(self) -> Iterator[str]:
        for name in self.fallbacks:
            yield f"the variable '{name}' was given at the last apply, and now falls back to its default"
        unknown = self.files.references.placeholders - self.desired.values.keys() if self.files else ()
        for name in sorted(set(map(variable_of, unknown))):
            yield f"the sensitive variable '{name}' is not compared, as it is not given here"


def make_provider(files: WorkspaceFiles, mark: str) -> Provider | None:
    def declared_nodes() -> tuple[Node, ...] | None:
        declared = files.read_nodes()
        return None if declared is None else stamp_out(declared)

    choice, document = files.provider_choice(), files.config_document
    if choice is None:
        return None
    try:
        provider_class = find_provider(choice.type)
    except LookupError as error:
        files.problems.append(document.problem(("provider", "type"), str(error)))
        return None
    options = typed(choice.model_extra or {})
    if refusals := list(schema_refusals(options, provider_class.options_schema)):
        files.problems += [document.problem(("provider", *path), message, at_key=True) for path, message in refusals]
        return None
    if files.config and files.config.scheduling.publish and not issubclass(provider_class, Sharer):
        why = f"the provider '{choice.type}' has no place that workspaces share"
        files.problems.append(document.problem(("scheduling", "publish"), why))
    return provider_class(
        ProviderContext(workspace=mark, root=files.root, options=options, declared_nodes=declared_nodes)
    )


def read_jobs(files: WorkspaceFiles, provider: Provider | None) -> list[Job]:
    expands = provider.expands if isinstance(provider, Expander) else OUR_VARIABLES
    jobs = files.read_jobs(lambda job: job_refusals(provider, job) if provider else (), expands)
    files.raise_problems()
    return [provider.interpret(job) for job in jobs] if isinstance(provider, Interpreter) else jobs


def load(files: WorkspaceFiles, provider: Provider, store: Store | None = None, *, with_jobs: bool = True) -> Loaded:
    jobs, variables = read_jobs(files, provider) if with_jobs else [], files.variables
    files.raise_problems()
    conceal_texts(variables.given_secrets)
    assert files.config
    desired = Desired(
        workspace=files.config.name,
        jobs=tuple(jobs),
        policy=files.config.policy,
        secrets=Secrets.from_environment(files.earlier.salt, jobs, store).fingerprints,
        inputs=Inputs(variables.to_store(), tuple(sorted(variables.as_text)), files.config.include),
        values=variables.values(),
        salt=files.earlier.salt,
        sensitive=variables.sensitive,
        forget=frozenset(files.config.forget),
        blank_files=tuple(files.blank_files),
    )
    return Loaded(desired, files)
