"""Clusters cut to fit jobs that have many instances, and more than a size. Each is made from a placement that fits."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from random import Random

from benchmarks.mixes import Mix, with_spare
from benchmarks.workload import Document, Workload, job, node
from reconciler.cluster.resources import NOTHING, Resources

_MOST_INSTANCES = 20
_RACKS, _ZONES = 20, 3


@dataclass(eq=False)
class Draft:
    """A group, and the nodes that are cut to fit its instances."""

    size: Resources
    hosts: list[int]
    neighbours: list["Draft"] = field(default_factory=list)
    burst: int = 0
    """The CPU that it needs to start, beyond its size."""
    port: int | None = None
    fields: Document = field(default_factory=dict)


Trait = Callable[[Random, Draft], None]


def plain(random: Random, draft: Draft) -> None:
    """Only a size and a count."""


def spread(random: Random, draft: Draft) -> None:
    draft.fields["spread"] = [{"attribute": random.choice(["meta.zone", "meta.rack"])}]


def affinity(random: Random, draft: Draft) -> None:
    draft.fields["affinities"] = [{"attribute": "meta.zone", "value": f"z{random.randrange(_ZONES)}", "weight": 50}]


def gang(random: Random, draft: Draft) -> None:
    draft.fields["gang"] = True


def burst(random: Random, draft: Draft) -> None:
    draft.burst = draft.size.cpu * random.choice([1, 2, 6]) // 2


def static_port(random: Random, draft: Draft) -> None:
    """As few ports as will do, so that many jobs want the same."""
    taken = {other.port for other in draft.neighbours}
    draft.port = next(port for port in count(8000) if port not in taken)


def distinct_hosts(random: Random, draft: Draft) -> None:
    draft.fields["constraints"] = [{"operator": "distinct_hosts"}]


def distinct_racks(random: Random, draft: Draft) -> None:
    most = max(Counter(host % _RACKS for host in draft.hosts).values())
    draft.fields["constraints"] = [{"attribute": "meta.rack", "operator": "distinct_property", "value": str(most)}]


TRAITS = (plain, spread, affinity, gang, burst, static_port, distinct_hosts, distinct_racks)


def cut_to_fit_jobs(random: Random, mix: Mix, size: int, traits: Sequence[Trait]) -> Workload:
    """Each node is cut to fit 2 to 8 instances, with room for their peaks. Each job has one of the traits."""
    drafts, shares = list(_drafts(random, mix, size)), [list[Draft]() for _ in range(size)]
    for draft in drafts:
        for host in draft.hosts:
            shares[host].append(draft)
    for draft in drafts:
        draft.neighbours = [other for host in draft.hosts for other in shares[host]]
        random.choice(traits)(random, draft)
    nodes = [
        node(f"node-{at}", with_spare(_needed_by(share)), meta={"rack": f"r{at % _RACKS}", "zone": f"z{at % _ZONES}"})
        for at, share in enumerate(shares)
    ]
    return Workload(nodes, _jobs(random, drafts))


def _drafts(random: Random, mix: Mix, size: int) -> Iterator[Draft]:
    seats = Counter({host: random.randint(2, 8) for host in range(size)})
    while seats:
        hosts = random.sample(list(seats), min(random.randint(1, _MOST_INSTANCES), len(seats)))
        seats -= Counter(hosts)
        yield Draft(mix(random), hosts)


def _needed_by(share: list[Draft]) -> Resources:
    """The most that they take at any moment, if the largest burst starts first."""
    kept = most = NOTHING
    for draft in sorted(share, key=lambda draft: -draft.burst):
        kept = kept.plus(draft.size)
        most = most.at_least(kept.plus(Resources(draft.burst)))
    return most


def _jobs(random: Random, drafts: list[Draft]) -> list[Document]:
    """A job for each draft, but that half of the gangs become further groups of the gang before them."""
    jobs, gangs = [], list[Document]()
    for number, draft in enumerate(drafts):
        prestart = draft.size.plus(Resources(draft.burst)) if draft.burst else None
        one = job(f"job-{number}", draft.size, len(draft.hosts), prestart, **draft.fields)
        if draft.port:
            one["groups"]["main"]["ports"] = {"http": draft.port}
        if one.get("gang") and gangs and random.random() < 0.5:
            gangs[-1]["groups"][f"group-{number}"] = one["groups"]["main"]
        else:
            jobs.append(one)
            gangs += [one] if one.get("gang") else []
    return jobs
