"""Copies of pinned stores, reached without the gateway, so that a test can bring their dates forward."""

import re
import shutil
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import redis

from ..processes import Workspace

Change = Callable[[bytes], bytes]
# 1 January 2100, in milliseconds.
FAR_EXPIRY = 4_102_444_800_000


class StoreCopy(ABC):
    """A name starts with `v:` for a value, `l:` for a list, or `i:` for an install."""

    url: str

    @abstractmethod
    def names(self, prefix: str) -> list[str]: ...

    @abstractmethod
    def value(self, name: str) -> bytes: ...

    @abstractmethod
    def put(self, name: str, value: bytes) -> None: ...

    @abstractmethod
    def edit(self, name: str, change: Change) -> None:
        """Changes an install's document, or each item of a list."""

    @abstractmethod
    def rename_list(self, old: str, new: str) -> None: ...

    def substitute(self, name: str, pattern: str, replacement: str) -> None:
        self.edit(name, lambda old: re.sub(pattern.encode(), replacement.encode(), old))


class SQLiteCopy(StoreCopy):
    def __init__(self, workspace: Workspace, fixture: Path) -> None:
        self.file = shutil.copy(fixture / "store.sqlite", workspace.path)
        self.url = f"sqlite:{self.file}"

    def execute(self, statement: str, *parameters: object) -> list[Any]:
        with closing(sqlite3.connect(self.file, isolation_level=None)) as database:
            return database.execute(statement, parameters).fetchall()

    def names(self, prefix: str) -> list[str]:
        query = "SELECT DISTINCT 'l:' || name FROM lists" if prefix.startswith("l:") else "SELECT name FROM entries"
        return sorted(name for (name,) in self.execute(query) if name.startswith(prefix))

    def value(self, name: str) -> bytes:
        return bytes(self.execute("SELECT CAST(value AS BLOB) FROM entries WHERE name = ?", name)[0][0])

    def put(self, name: str, value: bytes) -> None:
        self.execute("REPLACE INTO entries VALUES (?, ?, ?)", name, value, FAR_EXPIRY)

    def edit(self, name: str, change: Change) -> None:
        table, key, column = ("lists", "name", "item") if name.startswith("l:") else ("installs", "id", "document")
        for row, old in self.execute(f"SELECT rowid, CAST({column} AS BLOB) FROM {table} WHERE {key} = ?", name[2:]):
            self.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", change(old), row)

    def rename_list(self, old: str, new: str) -> None:
        self.execute("UPDATE lists SET name = ? WHERE name = ?", new[2:], old[2:])


class RedisCopy(StoreCopy):
    PREFIX = "attestgate:"

    def __init__(self, workspace: Workspace, fixture: Path) -> None:
        shutil.copy(fixture / "dump.rdb", workspace.path)
        port = workspace.redis("--dir", workspace.path).port
        self.url = f"redis://127.0.0.1:{port}"
        self.client: Any = redis.Redis.from_url(self.url)

    def names(self, prefix: str) -> list[str]:
        return sorted(key.decode().removeprefix(self.PREFIX) for key in self.client.keys(f"{self.PREFIX}{prefix}*"))

    def value(self, name: str) -> bytes:
        return bytes(self.client.get(self.PREFIX + name))

    def put(self, name: str, value: bytes) -> None:
        self.client.set(self.PREFIX + name, value, pxat=FAR_EXPIRY)

    def edit(self, name: str, change: Change) -> None:
        key = self.PREFIX + name
        if name.startswith("l:"):
            for index, old in enumerate(self.client.lrange(key, 0, -1)):
                self.client.lset(key, index, change(old))
        else:
            self.client.hset(key, mapping={field: change(old) for field, old in self.client.hgetall(key).items()})

    def rename_list(self, old: str, new: str) -> None:
        self.client.rename(self.PREFIX + old, self.PREFIX + new)
