"""Each process remembers where the instances of `sim` are, and must notice what the others have done since."""

from contextlib import closing
from dataclasses import replace

import pytest

from reconciler.plugins import Instance, ProviderContext, Resources, Version
from reconciler_sim.pages import PagedState
from reconciler_sqlite.state import State, encode

SIZE = Resources(100, 64)
OLD = Instance("old", "default/web", "main", "0", "a", Version("a", "b", "c"), "running", SIZE, SIZE, SIZE)


@pytest.mark.parametrize("index", ["1", "100"], ids=["the same page", "another page"])
def test_a_process_sees_another_make_the_pages_and_change_them(tmp_path, index):
    context = ProviderContext(workspace="shop", root=tmp_path, options={}, declared_nodes=lambda: None)
    unpaged, ours, theirs = State(context, "sim.db"), PagedState(context, "sim.db"), PagedState(context, "sim.db")
    new = replace(OLD, id="new", index=index, node="b")
    with closing(unpaged.database), closing(ours.database), closing(theirs.database):
        with unpaged.change() as sql:
            sql.execute("INSERT INTO instances (id, workspace, instance) VALUES ('old', 'shop', ?)", (encode(OLD),))
        assert ours.instances_on(["a", "b"]) == [OLD]

        with theirs.change() as sql:
            theirs.insert(sql, [new])
        assert (ours.instances_on(["b"]), ours.with_ids(["old", "new"])) == ([new], [OLD, new])

        theirs.edit(["new"], lambda one: replace(one, healthy=True))
        ours.hand_over(["old"], "shop", "other")
        assert theirs.by_workspace() == {"other": [OLD], "shop": [replace(new, healthy=True)]}
        theirs.remove(["old", "new"])
        assert ours.instances_on(["a", "b"]) == [OLD]
