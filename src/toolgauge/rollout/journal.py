"""The journal: every reply, kept under a hash of all that could have changed it."""

import asyncio
import sqlite3
import time
import zlib
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from toolgauge.errors import InputError

T = TypeVar("T")
FORMAT_VERSION = 1
_SELECT = (
    "SELECT status, body, checksum, latency_s, concurrency, first_token_s, after_5xx "
    "FROM replies LEFT JOIN timings ON reply = replies.rowid WHERE key = ?"
)


class Timing(NamedTuple):
    """How long a request took, and under what conditions. A figure that was not measured is None."""

    latency_s: float | None = None
    concurrency: int | None = None  # how many episodes were being played at once
    first_token_s: float | None = None
    after_5xx: bool = False  # whether it was answered only on a retry, after an error of the server


class StoredReply(NamedTuple):
    """A response as the server sent it, which is read again each time that it is reused."""

    status: int
    body: bytes
    timing: Timing


def _checksum(key: bytes, status: int, body: bytes) -> int:
    return zlib.crc32(key + body, status)


class Journal:
    """An SQLite file of replies, and of what was found out about their server.

    Several processes may use one at once. Any failure of the database is raised as an InputError with advice.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._pending: dict[bytes, StoredReply] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._db = sqlite3.connect(path, isolation_level=None, timeout=60)
            version = self._format_version()
            self._use_write_ahead_log()
            self._create_tables(is_new=version == 0)
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _format_version(self) -> int:
        """Return the file's format version, which is 0 for a new file. One that is too new to read is refused."""
        version: int = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise InputError(
                f"The journal {self.path} has format version {version}, and this toolgauge reads up to "
                f"{FORMAT_VERSION}. Upgrade toolgauge, or set another rollout.cache_dir."
            )
        return version

    def _create_tables(self, *, is_new: bool) -> None:
        if is_new:
            self._db.executescript(
                "BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS replies (key BLOB NOT NULL UNIQUE, status "
                "INTEGER NOT NULL, body BLOB NOT NULL, checksum INTEGER NOT NULL);"
                f"PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
            )
        # Timings have a table of their own, so that the first release can still read and write a file that it shares.
        self._db.execute(
            "CREATE TABLE IF NOT EXISTS timings (reply INTEGER PRIMARY KEY, "
            "latency_s REAL, concurrency INTEGER, first_token_s REAL, after_5xx INTEGER)"
        )
        self._db.execute("CREATE TABLE IF NOT EXISTS findings (key TEXT PRIMARY KEY, value BLOB NOT NULL)")

    def _use_write_ahead_log(self) -> None:
        """Turn on the write-ahead log, with which a commit for each reply is cheap and still survives `kill -9`."""
        for tries_left in reversed(range(100)):
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                # SQLite does not wait for this lock, which two jobs that start together both want.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not tries_left:
                    raise
                time.sleep(0.05)
        self._db.execute("PRAGMA synchronous = NORMAL")

    def _explain(self, error: sqlite3.Error) -> InputError:
        """Turn an error of SQLite into one that tells the user what to do."""
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            fix = "It is damaged: move it away and run again, and the model is asked afresh."
        else:
            fix = "Free some disk space, or set rollout.cache_dir to a writable local folder, and run again."
        return InputError(f"Cannot use the journal {self.path} ({error}). {fix}")

    @property
    def is_empty(self) -> bool:
        """Whether it holds no reply."""
        try:
            return self._db.execute("SELECT 1 FROM replies LIMIT 1").fetchone() is None
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def get(self, key: bytes) -> StoredReply | None:
        """Return the reply that is stored under `key`, or None if there is none or it is damaged."""
        try:
            row = self._db.execute(_SELECT, (key,)).fetchone()
        except sqlite3.Error as error:
            raise self._explain(error) from None
        match row:
            case (int(status), bytes(body), checksum, latency_s, concurrency, first_token_s, after_5xx):
                # SQLite does not notice a changed byte inside a value. Such a reply is asked for again.
                if checksum == _checksum(key, status, body):
                    return StoredReply(status, body, Timing(latency_s, concurrency, first_token_s, bool(after_5xx)))
        return None

    def recall(self, key: str, kind: type[T]) -> T | None:
        """Return what `remember` stored under `key`, or None if nothing is there that fits the type `kind`."""
        try:
            row = self._db.execute("SELECT value FROM findings WHERE key = ?", (key,)).fetchone()
            if row is None:
                return None
            return msgspec.json.decode(row[0], type=kind)
        except msgspec.DecodeError:
            return None
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def remember(self, key: str, value: object) -> None:
        """Store something that was found out about the server. A later run that starts none still has to report it."""
        try:
            self._db.execute("INSERT OR REPLACE INTO findings VALUES (?, ?)", (key, msgspec.json.encode(value)))
        except sqlite3.Error as error:
            raise self._explain(error) from None

    async def put(self, key: bytes, reply: StoredReply) -> None:
        """Store a reply, and return once it is committed.

        Replies that arrive together share a commit, which is most of the cost.
        """
        self._pending[key] = reply
        try:
            await asyncio.sleep(0)  # lets other episodes add their replies to this commit
        finally:
            if self._pending:
                self._commit()

    def _commit(self) -> None:
        """Write all pending replies in one transaction."""
        pending = self._pending
        self._pending = {}
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for key, reply in pending.items():
                    row = (key, reply.status, reply.body, _checksum(key, reply.status, reply.body))
                    row_id = self._db.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)", row).lastrowid
                    self._db.execute("INSERT OR REPLACE INTO timings VALUES (?, ?, ?, ?, ?)", (row_id, *reply.timing))
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def close(self) -> None:
        """Close the file."""
        self._db.close()
