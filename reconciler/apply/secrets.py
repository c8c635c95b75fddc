"""`from_env` values, and the fingerprints by which a change is noticed without keeping the value."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import field

from reconciler.frozen import frozen
from reconciler.plugins import Store
from reconciler.spec.job import Job
from reconciler.spec.placeholders import Values
from reconciler.store.fingerprints import Fingerprints
from reconciler.text.masking import conceal_variables


@frozen()
class Secrets:
    """The secret values that an apply has at hand, and their fingerprints."""

    values: dict[str, str] = field(default_factory=dict, repr=False)
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    variables: Values = field(default_factory=dict, repr=False)
    """The values of sensitive variables."""

    @classmethod
    def from_environment(cls, workspace: str, jobs: Iterable[Job], store: Store | None = None) -> "Secrets":
        names = {name for job in jobs for group in job.groups.values() for name in group.secret_names}
        conceal_variables(names)
        # CI systems hand a withheld secret over as an empty variable.
        values = {name: os.environ[name] for name in sorted(names) if os.environ.get(name)}
        return cls(values, Fingerprints(workspace, values, store))

    def only(self, names: frozenset[str]) -> "Secrets":
        known = names & self.values.keys()
        return Secrets({name: self.values[name] for name in known}, {name: self.fingerprints[name] for name in known})
