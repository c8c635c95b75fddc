"""Each namespace's share of the cluster: what it may use, and what it uses, borrows, lends and waits for."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from reconciler.cluster.instance import Instance
from reconciler.cluster.resources import NOTHING, Resources, added_up, steady_size
from reconciler.cluster.shared import Holding, Wait
from reconciler.cluster.snapshot import Cluster, JobRecord
from reconciler.frozen import frozen
from reconciler.spec.config import Namespace, Policy, Scheduling
from reconciler.spec.group import Group
from reconciler.spec.job import Job, namespace_of

K = TypeVar("K", bound=Hashable)


class Terms(NamedTuple):
    """What binds one namespace, by the name of each resource."""

    quota: Mapping[str, int]
    """What is its own."""
    most: Mapping[str, int]
    """With all that it may borrow."""
    on_loan: frozenset[str] = frozenset()
    """The resources of which it gives back what it holds beyond its quota."""

    @property
    def borrowable(self) -> list[str]:
        return [name for name, own in self.quota.items() if self.most[name] > own]

    def borrowed(self, used: Resources) -> Resources:
        return Resources.of({name: max(used.amount(name) - self.quota[name], 0) for name in self.on_loan})


@frozen(kw_only=True)
class Share:
    """One namespace's use of one resource that it has a quota of."""

    namespace: str
    resource: str
    quota: int
    borrow: int
    used: int
    borrowed: int
    lent: int
    waiting: int

    @property
    def over(self) -> int:
        """Beyond the quota and all that it may borrow, as after the policy was tightened."""
        return max(self.used - self.quota - self.borrow, 0)


def to_publish(policy: Policy) -> Policy:
    return Policy(scheduling=Scheduling(max_priority=policy.scheduling.max_priority), namespaces=policy.namespaces)


def binding_policy(own: Policy, cluster: Cluster) -> Policy | None:
    """The policy that binds every workspace. The publisher is bound by what its files would publish."""
    if own.scheduling.publish:
        return to_publish(own)
    return cluster.shared.policy if cluster.shared and not cluster.shared.is_ours else None


def terms_of(own: Policy, cluster: Cluster) -> dict[str, Terms]:
    """For each namespace that has a limit."""
    if (published := binding_policy(own, cluster)) is None:
        terms = {
            name: Terms(one.quota.limits, one.most, frozenset(one.borrow.limits.keys() & one.quota.limits.keys()))
            for name, one in own.namespaces.items()
        }
    else:
        terms = {name: _stricter(one, own.namespaces.get(name)) for name, one in published.namespaces.items()}
    return {name: one for name, one in sorted(terms.items()) if one.most}


def _stricter(published: Namespace, own: Namespace | None) -> Terms:
    """A workspace's own settings lower what it may use. They do not change what belongs to whom."""
    quota, most = published.quota.limits, published.most
    if own:
        limits = {name: quota[name] + more for name, more in own.borrow.limits.items() if name in quota} | own.most
        most |= {name: min(limit, most.get(name, limit)) for name, limit in limits.items()}
    return Terms(quota, most, frozenset(quota))


def foreign_totals(own: Policy, cluster: Cluster) -> dict[str, Resources]:
    """What counts toward each namespace's quota besides the workspace's own instances."""
    published = binding_policy(own, cluster)
    names = published.namespaces if published else ()
    return {name: added_up(cluster.foreign_use.get(name, {}).values()) for name in names}


def can_give_back(job: Job, group: Group) -> bool:
    """Work that is never evicted must stay within its namespace's own quota."""
    is_sticky = any(one.is_sticky for one in job.groups.values()) if job.gang else group.is_sticky
    return not (job.on_every_node or is_sticky or job.placement == "cluster" or job.protect)


def holdings_of(instances: Iterable[Instance], specs: Mapping[str, Job]) -> dict[str, Holding]:
    """By namespace. An instance whose group is not known is in neither part."""
    firm, loose = list[tuple[str, Resources]](), list[tuple[str, Resources]]()
    for one in instances:
        if one.is_live and (job := specs.get(one.job)) and one.group in job.groups:
            if can_give_back(job, job.groups[one.group]):
                loose.append((one.job, one.resources))
            else:
                firm.append((one.job, one.steady))
    firm_in, loose_in = by_namespace(firm, {}), by_namespace(loose, {})
    return defaultdict(Holding, {name: Holding(firm_in[name], loose_in[name]) for name in {*firm_in, *loose_in}})


def others_firm(cluster: Cluster, namespace: str, used: Resources) -> Resources:
    """Of what others use in a namespace, the part that will not be given back.

    That is all which nobody has offered. An offer may be of work that has ended since, so what is said to be firm
    counts in any case, as far as that much runs.
    """
    said = cluster.shared.holdings.get(namespace, Holding()) if cluster.shared else Holding()
    return used.minus(said.loose).at_least(used.combined(said.firm, min))


def by_namespace(sizes: Iterable[tuple[str, Resources]], more: Mapping[str, Resources]) -> dict[str, Resources]:
    """The sums of these jobs' sizes, and of `more`."""
    found = defaultdict(list, {name: [size] for name, size in more.items()})
    for job, size in sizes:
        found[namespace_of(job)].append(size)
    return defaultdict(Resources, {name: added_up(each) for name, each in found.items()})


def others_waits(cluster: Cluster) -> tuple[Wait, ...]:
    return cluster.shared.waits if cluster.shared else ()


def shares_of(
    terms: Mapping[str, Terms], used: Mapping[str, Resources], waiting: Mapping[str, Resources]
) -> tuple[Share, ...]:
    """What is borrowed counts as lent by all whose quota is idle, in proportion."""
    shares = []
    for resource in dict.fromkeys(resource for one in terms.values() for resource in one.most):
        quotas = {
            name: one.quota.get(resource, one.most[resource]) for name, one in terms.items() if resource in one.most
        }
        use = {name: used.get(name, NOTHING).amount(resource) for name in quotas}
        borrowed = {name: terms[name].borrowed(used.get(name, NOTHING)).amount(resource) for name in quotas}
        idle = {name: max(quota - use[name], 0) * (resource in terms[name].quota) for name, quota in quotas.items()}
        left_idle, to_lend = sum(idle.values()), min(sum(borrowed.values()), sum(idle.values()))
        for name, quota in quotas.items():
            lent = idle[name] and round(to_lend * idle[name] / left_idle)
            left_idle, to_lend = left_idle - idle[name], to_lend - lent
            shares.append(
                Share(
                    namespace=name,
                    resource=resource,
                    quota=quota,
                    borrow=max(terms[name].most[resource] - quota, 0),
                    used=use[name],
                    borrowed=borrowed[name],
                    lent=lent,
                    waiting=waiting.get(name, NOTHING).amount(resource),
                )
            )
    return tuple(sorted(shares, key=lambda one: one.namespace))


def present_use(own: Policy, cluster: Cluster) -> dict[str, Resources]:
    live = ((one.job, one.steady) for one in cluster.instances if one.is_live)
    return by_namespace(live, foreign_totals(own, cluster))


def present_shares(own: Policy, cluster: Cluster, records: Mapping[str, JobRecord]) -> tuple[Share, ...]:
    if not (terms := terms_of(own, cluster)):
        return ()
    waiting = [(wait.job, wait.total) for wait in others_waits(cluster)]
    for name, record in records.items():
        groups, counts = record.spec.groups, record.waiting
        waiting += ((name, added_up([steady_size(groups[one])] * counts[one])) for one in counts if one in groups)
    return shares_of(terms, present_use(own, cluster), by_namespace(waiting, {}))


def borrowed_parts(
    lowest_first: Iterable[tuple[K, str, Resources]], owed: Mapping[str, Resources]
) -> dict[K, Resources]:
    """Lay what each namespace has borrowed on its instances, which come with a key, their job and their size."""
    left, parts = dict(owed), defaultdict[K, Resources](Resources)
    for key, job, size in lowest_first:
        name = namespace_of(job)
        if (part := size.combined(left.get(name, NOTHING), min)) != NOTHING:
            parts[key], left[name] = parts[key].plus(part), left[name].minus(part)
    return dict(parts)


def borrowed_instances(own: Policy, cluster: Cluster, records: Mapping[str, JobRecord]) -> dict[str, Resources]:
    """By id. They are those of the lowest priority, which would be given back first."""
    if not (terms := {name: one for name, one in terms_of(own, cluster).items() if one.on_loan}):
        return {}
    used, specs = present_use(own, cluster), {name: record.spec for name, record in records.items()}
    live = (one for one in cluster.instances if one.is_live and one.job in specs and one.group in specs[one.job].groups)
    loose = [one for one in live if can_give_back(specs[one.job], specs[one.job].groups[one.group])]
    loose.sort(key=lambda one: (-specs[one.job].priority, one.job, one.group, len(one.index), one.index), reverse=True)
    owed = {name: one.borrowed(used[name]) for name, one in terms.items()}
    return borrowed_parts(((one.id, one.job, one.steady) for one in loose), owed)
