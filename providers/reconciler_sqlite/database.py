"""One state file: its tables, its format, and transactions on it. Only the standard library is imported."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

FORMAT = 2
"""The latest. A file is made in format 1, and stays so unless `sim` adds its table to it."""

_TABLES = (
    "CREATE TABLE entries (revision INTEGER PRIMARY KEY AUTOINCREMENT, workspace TEXT, key TEXT, value TEXT,"
    " UNIQUE (workspace, key))",
    "CREATE TABLE claims (workspace TEXT PRIMARY KEY, claimant TEXT)",
    # `instance` is what the core is shown. `orders` holds a supervisor's launch spec, and `report` its answer.
    "CREATE TABLE instances (id TEXT PRIMARY KEY, workspace TEXT, instance TEXT, stopped INTEGER DEFAULT 0,"
    " orders TEXT DEFAULT '{}', report TEXT DEFAULT '{}')",
    "PRAGMA user_version = 1",
)


class StateFileError(Exception):
    """The state file cannot be read or written."""


class Database:
    """A SQLite state file.

    Opened on first use. Until the first write there is no file, and every query has no rows.
    """

    def __init__(self, path: Path, *, create: bool = True) -> None:
        self.path = path
        self._may_create = create
        self._connection: sqlite3.Connection | None = None
        self._turn = threading.RLock()  # the lease is renewed from another thread

    def query(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        with self._turn, self._explained():
            if self._connection is None and self._is_absent():
                return []
            return self._open().execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._turn, self._explained():
            if self._may_create and self._connection is None and self._is_absent():
                self._create()
            connection = self._open()
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection

    def close(self) -> None:
        with self._turn:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _is_absent(self) -> bool:
        """A broken link, or a folder that cannot be entered, must not pass for an empty cluster."""
        try:
            self.path.lstat()
        except FileNotFoundError:
            return self.path.parent.exists() or not self.path.parent.is_symlink()
        return False

    def _create(self) -> None:
        """Build the file aside and link it in whole, so that a file without tables is always a damaged one."""
        draft = self.path.with_name(f"{self.path.name}.{threading.get_native_id()}.new")
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        try:
            with closing(sqlite3.connect(draft)) as connection:
                connection.executescript(f"BEGIN; {'; '.join(_TABLES)}; COMMIT")
            self.path.hardlink_to(draft)
        except FileExistsError:
            pass
        finally:
            draft.unlink()

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            address = f"{self.path.as_uri()}?mode=rw"
            connection = sqlite3.connect(address, timeout=60, isolation_level=None, check_same_thread=False, uri=True)
            connection.row_factory = sqlite3.Row
            try:
                self._check_format(connection.execute("PRAGMA user_version").fetchone()[0])
                if self._may_create:  # a supervisor reads only its own row
                    self._check_integrity(connection)
                connection.execute("PRAGMA secure_delete = ON")  # rows hold secrets
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def _check_format(self, found: int) -> None:
        if found > FORMAT:
            raise StateFileError(f"{self.path} has format {found}, and this release reads {FORMAT}; upgrade reconciler")
        if found < 1:
            raise StateFileError(f"{self.path} is damaged: it holds no state")

    def _check_integrity(self, connection: sqlite3.Connection) -> None:
        """SQLite notices only the damage that a query runs into, and a damaged index may just hide rows."""
        verdict = connection.execute("PRAGMA integrity_check(1)").fetchone()[0]
        if verdict != "ok":
            raise StateFileError(f"{self.path} is damaged: {verdict.splitlines()[-1]}")
        if self.path.stat().st_size % connection.execute("PRAGMA page_size").fetchone()[0]:
            raise StateFileError(f"{self.path} is damaged: it ends within a page")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise StateFileError(f"{self.path} is damaged: {error}") from error
            if code == sqlite3.SQLITE_BUSY:
                raise StateFileError(f"{self.path} is held by a process that has paused while using it") from error
            raise StateFileError(f"cannot use the state file {self.path}: {error}") from error
