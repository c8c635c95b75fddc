"""Instances that are stored in columns come back as they were."""

import json
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from reconciler.plugins import Charge, Instance, PackedInstances, Resources, Version

PACKED = TypeAdapter(PackedInstances)
SIZE = Resources(100, 64)
WEB = [
    Instance(f"id-{at}", "default/web", "main", str(at), "a", Version("a", "b", "c"), "running", SIZE, SIZE, SIZE)
    for at in range(3)
]


@pytest.mark.parametrize("at", [0, 2])
@pytest.mark.parametrize(
    "change",
    [
        {"node": "b", "status": "failed", "healthy": True, "started_at": 1.5},
        {"resources": Resources(100, 64, named={"rdma/hca": 1}), "version": Version("x", "y", "z")},
        {"secrets": {"TOKEN": "ab"}, "static_ports": (80,), "charges": (Charge("pods", 1, 1),)},
        {"job": "default/db"},
    ],
)
def test_each_instance_keeps_what_only_it_has(change, at):
    instances = tuple(replace(one, **change) if one is WEB[at] else one for one in WEB)
    assert repr(PACKED.validate_json(PACKED.dump_json(instances))) == repr(instances)


def test_what_they_share_is_stored_once():
    assert PACKED.dump_json(tuple(WEB)).count(b"default/web") == 1


@pytest.mark.parametrize(
    "damage",
    [
        {"count": 2},
        {"count": "3"},
        {"first": {}},
        {"columns": []},
        {"columns": {"id": [1, 2, 3]}},
        {"columns": {"x": []}},
    ],
)
def test_a_damaged_pack_is_refused(damage):
    (pack,) = json.loads(PACKED.dump_json(tuple(WEB)))
    with pytest.raises(ValueError):
        PACKED.validate_python([pack | damage])
