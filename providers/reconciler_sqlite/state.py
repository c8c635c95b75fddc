"""One workspace's view of a state file: its store, its claim and its instances."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

from pydantic import TypeAdapter, ValidationError

from reconciler.plugins import ConflictError, Entry, Instance, ProviderContext, ProviderError, Write
from reconciler_sqlite.database import Database, StateFileError

_TAKEN_OVER = "another apply has taken over this workspace"


@cache
def _adapter() -> TypeAdapter[Instance]:
    return TypeAdapter(Instance)


def encode(instance: Instance) -> str:
    return _adapter().dump_json(instance, exclude_defaults=True).decode()


class State:
    """One workspace's store, fence and instances in a state file."""

    def __init__(self, context: ProviderContext, file_name: str, database: Database | None = None) -> None:
        self.context = context
        self.workspace = context.workspace
        self.database = database or Database(context.state_folder() / file_name)
        self._claimant: str | None = None
        self._decoded: dict[str, tuple[str, Instance]] = {}

    def read(self, prefix: str) -> Mapping[str, Entry]:
        sql = "SELECT key, value, revision FROM entries WHERE workspace = ? AND key >= ? AND key < ?"
        rows = self.query(sql, self.workspace, prefix, prefix + "\U0010ffff")
        return {key: Entry(value, revision) for key, value, revision in rows}

    def write(self, writes: Sequence[Write]) -> Mapping[str, int]:
        revisions = {}
        with self.transaction() as sql:
            for key, value, expected in writes:
                row = (self.workspace, key)
                found = sql.execute("SELECT revision FROM entries WHERE workspace = ? AND key = ?", row).fetchone()
                if (found[0] if found else 0) != expected:
                    raise ConflictError(f"'{key}' was written by someone else")
                sql.execute("DELETE FROM entries WHERE workspace = ? AND key = ?", row)
                revisions[key] = 0
                if value is not None:
                    added = sql.execute("INSERT INTO entries (workspace, key, value) VALUES (?, ?, ?)", (*row, value))
                    revisions[key] = added.lastrowid or 0
        return revisions

    def workspaces(self) -> list[str]:
        return [name for (name,) in self.query("SELECT DISTINCT workspace FROM entries WHERE workspace != ''")]

    def claim(self, transaction: str) -> None:
        with self.transaction() as sql:
            if (self._latest_claimant(sql) or "") > transaction:
                raise ConflictError(_TAKEN_OVER)
            sql.execute("REPLACE INTO claims VALUES (?, ?)", (self.workspace, transaction))
        self._claimant = transaction

    @contextmanager
    def change(self) -> Iterator[sqlite3.Connection]:
        """A transaction that is refused if another apply has claimed the workspace since this one did."""
        with self.transaction() as sql:
            if self._latest_claimant(sql) not in (None, self._claimant):
                raise ConflictError(_TAKEN_OVER)
            yield sql

    def _latest_claimant(self, sql: sqlite3.Connection) -> str | None:
        found = sql.execute("SELECT claimant FROM claims WHERE workspace = ?", (self.workspace,)).fetchone()
        return str(found[0]) if found else None

    def rows(self, ids: Collection[str] | None = None) -> list[sqlite3.Row]:
        """Our rows with these ids, or the rows of every workspace. Stopped instances are included."""
        if ids is None:
            return self.query("SELECT * FROM instances ORDER BY rowid")
        sql = "SELECT * FROM instances WHERE workspace = ? AND id IN (SELECT value FROM json_each(?)) ORDER BY rowid"
        return self.query(sql, self.workspace, json.dumps(list(ids)))

    def instances_of(self, workspace: str) -> list[Instance]:
        return list(map(self.decode, self.query("SELECT * FROM instances WHERE workspace = ?", workspace)))

    def hand_over(self, ids: Collection[str], old: str, new: str) -> None:
        """From one workspace to another."""
        with self.change() as sql:
            rows = [(new, one, old) for one in ids]
            sql.executemany("UPDATE instances SET workspace = ? WHERE id = ? AND workspace = ?", rows)

    def decode(self, row: sqlite3.Row) -> Instance:
        """An apply reads the rows again and again, and few of them have changed."""
        key, text = row["id"], row["instance"]
        known = self._decoded.get(key)
        if known is None or known[0] != text:
            try:
                known = self._decoded[key] = text, _adapter().validate_json(text)
            except ValidationError as error:
                raise ProviderError(f"{self.database.path} is damaged: the instance {key} cannot be read") from error
        return known[1]

    def query(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        with self._as_provider_error():
            return self.database.query(sql, *parameters)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._as_provider_error():
            self.context.state_folder(create=True)
            with self.database.transaction() as sql:
                yield sql

    @contextmanager
    def _as_provider_error(self) -> Iterator[None]:
        try:
            yield
        except StateFileError as error:
            raise ProviderError(str(error)) from error
        except OSError as error:
            raise ProviderError(f"cannot use the state file {self.database.path}: {error.strerror}") from error
