"""The instances of a simulated cluster. There may be 100,000, so a row holds a page of them, which is read as one."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from pydantic import TypeAdapter

from reconciler.plugins import Instance, PackedInstances, ProviderContext, ProviderError
from reconciler_sqlite.state import State

_FORMAT = 2
_CHOSEN_PAGES = (
    "SELECT pages.* FROM json_each(?) CROSS JOIN pages"
    " ON workspace = json_extract(value, '$[0]') AND name = json_extract(value, '$[1]')"
)
_PAGE: TypeAdapter[tuple[Instance, ...]] = TypeAdapter(PackedInstances)

_Key = tuple[str, str]
"""A workspace, and the name of one of its pages."""
_Pages = Mapping[_Key, Sequence[Instance]]


class PagedState(State):
    """A state file with the table `pages`. Its first change makes that, and moves the rows of `instances` into it."""

    def __init__(self, context: ProviderContext, file_name: str) -> None:
        super().__init__(context, file_name)
        self._is_paged = False
        self._known: dict[_Key, tuple[str, tuple[Instance, ...]]] = {}
        # Where to look for an instance, which may have gone since.
        self._page_of: dict[str, str] = {}
        self._pages_on: dict[str, set[_Key]] = defaultdict(set)
        self._indexed_at: list[sqlite3.Row] = []

    def by_workspace(self) -> dict[str, list[Instance]]:
        found = defaultdict[str, list[Instance]](list)
        for (workspace, _), page in self._read().items():
            found[workspace] += page
        return found

    def instances_of(self, workspace: str) -> list[Instance]:
        return self.by_workspace()[workspace]

    def instances_on(self, nodes: Collection[str]) -> list[Instance]:
        """Those of every workspace."""
        self._index()
        pages, names = self._read({key for node in nodes for key in self._pages_on[node]}), set(nodes)
        return [one for page in pages.values() for one in page if one.node in names]

    def with_ids(self, ids: Collection[str]) -> list[Instance]:
        wanted = set(ids)
        return [one for page in self._holding(self.workspace, ids).values() for one in page if one.id in wanted]

    def insert(self, sql: sqlite3.Connection, instances: Iterable[Instance]) -> None:
        self._add(sql, _paged((self.workspace, one) for one in instances))

    def edit(self, ids: Collection[str], change: Callable[[Instance], Instance]) -> None:
        with self.change() as sql:
            wanted = set(ids)
            for key, page in self._holding(self.workspace, ids).items():
                self._write(sql, key, tuple(change(one) if one.id in wanted else one for one in page))

    def remove(self, ids: Collection[str]) -> None:
        with self.change() as sql:
            self._take_out(sql, self.workspace, ids)

    def hand_over(self, ids: Collection[str], old: str, new: str) -> None:
        with self.change() as sql:
            self._add(sql, _paged((new, one) for one in self._take_out(sql, old, ids)))

    @contextmanager
    def change(self) -> Iterator[sqlite3.Connection]:
        if not self._has_pages():
            self._make_pages()
        with super().change() as sql:
            yield sql

    def _make_pages(self) -> None:
        with super().change() as sql:
            if not self._has_pages():  # another process may have been quicker
                pages = self._read()
                sql.execute("CREATE TABLE pages (workspace, name, instances, PRIMARY KEY (workspace, name))")
                sql.execute("DELETE FROM instances")
                sql.execute(f"PRAGMA user_version = {_FORMAT}")
                for key, page in pages.items():
                    self._write(sql, key, tuple(page))

    def _has_pages(self) -> bool:
        self._is_paged = self._is_paged or any(version >= _FORMAT for (version,) in self.query("PRAGMA user_version"))
        return self._is_paged

    def _read(self, keys: Iterable[_Key] | None = None) -> _Pages:
        """At least these pages, or all. The old table is read first, as another process may be about to empty it."""
        if not self._is_paged and ((rows := self.rows()) or not self._has_pages()):
            return _paged((row["workspace"], self.decode(row)) for row in rows)
        if keys is None:
            rows = self.query("SELECT * FROM pages ORDER BY workspace, name")
        else:
            rows = self.query(_CHOSEN_PAGES, json.dumps(sorted(keys)))
        return {(workspace, name): self._page((workspace, name), text) for workspace, name, text in rows}

    def _page(self, key: _Key, text: str) -> tuple[Instance, ...]:
        """An apply reads the pages again and again, and few of them have changed."""
        if key not in self._known or self._known[key][0] != text:
            try:
                self._known[key] = text, _PAGE.validate_json(text)
            except ValueError as error:
                raise ProviderError(f"{self.database.path} is damaged: the page {key[1]} cannot be read") from error
        return self._known[key][1]

    def _holding(self, workspace: str, ids: Collection[str]) -> _Pages:
        self._index()
        pages = self._read({(workspace, self._page_of[one]) for one in ids if one in self._page_of})
        return {key: page for key, page in pages.items() if key[0] == workspace}

    def _index(self) -> None:
        """All pages are read only if another process has written since the last call."""
        if (version := self.query("PRAGMA data_version")) != self._indexed_at:
            self._note(self._read())
            self._indexed_at = version

    def _note(self, pages: _Pages) -> None:
        for key, page in pages.items():
            for one in page:
                self._page_of[one.id] = key[1]
                self._pages_on[one.node].add(key)

    def _add(self, sql: sqlite3.Connection, added: _Pages) -> None:
        held = self._read(added)
        for key, page in added.items():
            self._write(sql, key, (*held.get(key, ()), *page))
        self._note(added)

    def _take_out(self, sql: sqlite3.Connection, workspace: str, ids: Collection[str]) -> list[Instance]:
        unwanted, pages = set(ids), self._holding(workspace, ids)
        for key, page in pages.items():
            self._write(sql, key, tuple(one for one in page if one.id not in unwanted))
        return [one for page in pages.values() for one in page if one.id in unwanted]

    def _write(self, sql: sqlite3.Connection, key: _Key, page: tuple[Instance, ...]) -> None:
        if page:
            self._known[key] = _PAGE.dump_json(page).decode(), page
            sql.execute("REPLACE INTO pages VALUES (?, ?, ?)", (*key, self._known[key][0]))
        else:
            sql.execute("DELETE FROM pages WHERE workspace = ? AND name = ?", key)


def _paged(instances: Iterable[tuple[str, Instance]]) -> _Pages:
    """A page is for one workspace and group, and for indexes that differ only in their last two characters."""
    pages = defaultdict(list)
    for workspace, one in instances:
        pages[workspace, f"{one.job}/{one.group}[{one.index[:-2]}*]"].append(one)
    return pages
