"""What a plan is made toward."""

from collections.abc import Mapping
from dataclasses import field

from reconciler.cluster.instance import Instance
from reconciler.frozen import frozen
from reconciler.spec.config import Policy
from reconciler.spec.inputs import Inputs
from reconciler.spec.job import Job
from reconciler.spec.placeholders import Values


@frozen(kw_only=True)
class Desired:
    """The jobs that are wanted, and the policy to place them by."""

    workspace: str
    jobs: tuple[Job, ...]
    policy: Policy = field(default_factory=Policy)
    secrets: Mapping[str, str] = field(default_factory=dict)
    """A fingerprint of each `from_env` value that is known. The others are not compared."""
    inputs: Inputs = field(default_factory=Inputs)
    values: Values = field(default_factory=dict, repr=False)
    """What the placeholders stand for, as far as that is known."""
    salt: str = ""
    """That of their fingerprints."""
    sensitive: frozenset[str] = field(default=frozenset(), repr=False)
    """Texts that no diff may show."""
    blank_files: tuple[str, ...] = ()
    """Job files with nothing in them, as a failed write leaves one."""
    targets: frozenset[str] | None = None
    """If given, other jobs are left as they are, unless a target evicts them."""
    backed_off: frozenset[str] = frozenset()
    """Jobs that failed lately. They too are left as they are, but a broken gang and overdue work are stopped."""
    unpromoted: frozenset[str] = frozenset()
    """Jobs whose update waits for a person. They too are left as they are."""
    held: frozenset[str] = frozenset()
    """Jobs that wait for others. They are left as those that are backed off are."""
    refused: frozenset[str] = frozenset()
    """Jobs that the published policy or a guard refuses, or whose files are broken. They too are left as they are."""
    promoted: frozenset[str] = frozenset()
    """Jobs that are updated without canaries, as a person has asked for this very definition."""
    forget: frozenset[str] = frozenset()
    """Jobs to give up. Nothing of theirs is touched."""
    busy: frozenset[str] = frozenset()
    """Jobs that another transaction is changing. They only take up room."""
    reserved: tuple[Instance, ...] = ()
    """Stand-ins for the further room that those may need."""
    retried: frozenset[str] = frozenset()
    """Batch jobs whose failed instances are to run again."""
    may_not_evict: frozenset[str] = frozenset()
    """Jobs that have evicted others and then failed to start, and have not been edited since."""
    consolidate: bool = False
    """Running instances may move, if that lets waiting work start."""
    rebalance: bool = False
    """They may move toward their spread, affinities and separate nodes."""

    def covers(self, job: str) -> bool:
        is_left = job in self.backed_off or job in self.unpromoted or job in self.held or job in self.forget
        return (self.targets is None or job in self.targets) and not (
            is_left or job in self.refused or job in self.busy
        )
