"""`frozen` classes compare, hash and print as dataclasses do."""

from dataclasses import field, replace

from reconciler.frozen import frozen


@frozen()
class Pool:
    name: str
    token: str = field(default="", repr=False)
    note: str = field(default="", compare=False)


@frozen(slots=True, kw_only=True)
class Driver:
    name: str
    token: str = ""


def test_they_are_equal_by_their_class_and_the_fields_that_are_compared():
    pool = Pool("a")
    assert len({pool, Pool("a"), replace(pool, note="x")}) == 1
    assert len({pool, Pool("b"), replace(pool, token="x"), Driver(name="a")}) == 4
    assert pool != Driver(name="a") and pool != ("a", "")


def test_a_field_can_be_kept_out_of_the_repr():
    assert repr(Pool("a", "SECRET")) == "Pool(name='a', note='')"
