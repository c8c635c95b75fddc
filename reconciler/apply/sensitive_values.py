"""The values of sensitive variables during an apply. A provider that can keeps them for rollbacks and later starts."""

from collections.abc import Collection, Iterable
from dataclasses import field

from reconciler.cluster.snapshot import Snapshot
from reconciler.frozen import frozen
from reconciler.plan.model import Plan
from reconciler.plugins import Keeper, Provider
from reconciler.spec.base import digest
from reconciler.spec.job import Job
from reconciler.spec.placeholders import Values, is_open, name_of, revealed, with_versions_of
from reconciler.spec.task import Secret, Task
from reconciler.store.definitions import kept_placeholders
from reconciler.store.records import read_records
from reconciler.text.masking import MASK, PLACEHOLDER, conceal_texts


@frozen()
class SensitiveValues:
    """The values of sensitive variables: those that were given, and those that the provider keeps."""

    provider: Provider
    given: Values = field(repr=False)

    def find(self, placeholders: Collection[str]) -> dict[str, str]:
        found = {one: self.given[one] for one in placeholders if one in self.given}
        keys = {digest(one): one for one in placeholders if one not in found}
        if keys and isinstance(self.provider, Keeper):
            kept = self.provider.kept_values(keys)
            conceal_texts(kept.values())
            found |= {keys[key]: value for key, value in kept.items()}
        return found

    def for_plan(self, plan: Plan, snapshot: Snapshot) -> dict[str, str]:
        records = {name: record for name, record in plan.records.items() if record}
        found = self.find({one for record in records.values() for one in record.placeholders})
        # A run that waits must not be stuck for a value that is gone, and a simulation can do without any.
        present = {name_of(one): value for one, value in self.given.items()}
        for name, record in records.items():
            stored = snapshot.records.get(name) or (record.dispatch and snapshot.records.get(record.dispatch.parent))
            for one in record.placeholders - found.keys():
                if record.dispatch and name_of(one) in present:
                    found[one] = present[name_of(one)]
                elif (
                    snapshot.cluster.capabilities.simulated
                    and (plan.command == "rollback" or (stored and one in stored.placeholders))
                    and not is_open(one)
                ):
                    found[one] = MASK
        return found

    def keep(self, placeholders: Iterable[str]) -> None:
        values = {digest(one): self.given[one] for one in placeholders if one in self.given}
        if values and isinstance(self.provider, Keeper):
            self.provider.keep_values(values)

    def drop_unused(self, placeholders: Collection[str]) -> None:
        if placeholders and isinstance(self.provider, Keeper):
            used = {one for record in read_records(self.provider.store).values() for one in record.placeholders}
            if not used.issuperset(placeholders):
                used |= kept_placeholders(self.provider.store)
            self.provider.drop_values([digest(one) for one in placeholders if one not in used])


def for_provider(job: Job, values: Values) -> Job:
    return with_versions_of(revealed(job, values), job) if job.placeholders else job


def with_secret_variables(job: Job, values: Values) -> tuple[Job, dict[str, str]]:
    """As `for_provider`, but an environment variable that is a sensitive value becomes one with `from_env`.

    All of the job's values are returned as secrets, so that the provider can mask them in the tasks' output.
    """

    def by_reference(task: Task) -> Task:
        env = dict(task.env)
        for name, text in task.env.items():
            others = task.model_copy(update={"env": {key: one for key, one in task.env.items() if key != name}})
            # A template or an argument that names it might not be able to read a secret.
            if (
                isinstance(text, str)
                and text in values
                and name not in PLACEHOLDER.sub("", others.model_dump_json(exclude_defaults=True))
            ):
                env[name] = Secret(from_env=_secret_name(text))
        return task.model_copy(update={"env": env})

    groups = {
        label: group.model_copy(update={"tasks": {name: by_reference(task) for name, task in group.tasks.items()}})
        for label, group in job.groups.items()
    }
    secrets = {_secret_name(one): values[one] for one in job.placeholders if one in values}
    return with_versions_of(revealed(job.model_copy(update={"groups": groups}), values), job), secrets


def _secret_name(placeholder: str) -> str:
    return f"variable_{digest(placeholder)}"
