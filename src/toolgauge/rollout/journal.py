"""Every reply, kept under a hash of all that could have changed it."""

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
    latency_s: float | None = None
    concurrency: int | None = None  # how many episodes were being played at once
    first_token_s: float | None = None
    after_5xx: bool = False


class Kept(NamedTuple):
    status: int
    body: bytes
    timing: Timing


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._pending: dict[bytes, Kept] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._db = sqlite3.connect(path, isolation_level=None, timeout=60)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise InputError(
                    f"The journal {path} has format version {version}, and this toolgauge reads up to "
                    f"{FORMAT_VERSION}. Upgrade toolgauge, or set another rollout.cache_dir."
                )
            self._use_write_ahead_log()
            if version == 0:
                self._db.executescript(
                    "BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS replies (key BLOB NOT NULL UNIQUE, status "
                    "INTEGER NOT NULL, body BLOB NOT NULL, checksum INTEGER NOT NULL);"
                    f"PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
                )
            # A table of its own, so that the first release, which may share the file, still reads and writes it.
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS timings (reply INTEGER PRIMARY KEY, "
                "latency_s REAL, concurrency INTEGER, first_token_s REAL, after_5xx INTEGER)"
            )
            self._db.execute("CREATE TABLE IF NOT EXISTS findings (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _use_write_ahead_log(self) -> None:
        """With it, a commit for each reply is cheap and still survives `kill -9`."""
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
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            fix = "It is damaged: move it away and run again, and the model is asked afresh."
        else:
            fix = "Free some disk space, or set rollout.cache_dir to a writable local folder, and run again."
        return InputError(f"Cannot use the journal {self.path} ({error}). {fix}")

    @property
    def is_empty(self) -> bool:
        try:
            return self._db.execute("SELECT 1 FROM replies LIMIT 1").fetchone() is None
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def get(self, key: bytes) -> Kept | None:
        try:
            row = self._db.execute(_SELECT, (key,)).fetchone()
        except sqlite3.Error as error:
            raise self._explain(error) from None
        match row:
            # SQLite does not notice a changed byte inside a value. Such a reply is asked for again.
            case (int(status), bytes(body), checksum, *timing) if checksum == zlib.crc32(key + body, status):
                return Kept(status, body, Timing(timing[0], timing[1], timing[2], bool(timing[3])))
        return None

    def recall(self, key: str, kind: type[T]) -> T | None:
        """Something that was found out about the server, which a run that starts none still has to report."""
        try:
            row = self._db.execute("SELECT value FROM findings WHERE key = ?", (key,)).fetchone()
            return row and msgspec.json.decode(row[0], type=kind)
        except msgspec.DecodeError:
            return None
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def remember(self, key: str, value: object) -> None:
        try:
            self._db.execute("INSERT OR REPLACE INTO findings VALUES (?, ?)", (key, msgspec.json.encode(value)))
        except sqlite3.Error as error:
            raise self._explain(error) from None

    async def put(self, key: bytes, kept: Kept) -> None:
        """Returns once it is committed. Replies that arrive together share a commit, which is most of the cost."""
        self._pending[key] = kept
        try:
            await asyncio.sleep(0)
        finally:
            if self._pending:
                self._commit()

    def _commit(self) -> None:
        pending, self._pending = self._pending, {}
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for key, kept in pending.items():
                    reply = (key, kept.status, kept.body, zlib.crc32(key + kept.body, kept.status))
                    row = self._db.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)", reply).lastrowid
                    self._db.execute("INSERT OR REPLACE INTO timings VALUES (?, ?, ?, ?, ?)", (row, *kept.timing))
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def close(self) -> None:
        self._db.close()
