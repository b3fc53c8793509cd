"""Access tokens. Only a digest of each secret is stored, and a revoked token keeps its row and its name."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import exists, func, insert, select, update

from tunery.store.database import Database
from tunery.store.errors import Conflict, NotFound
from tunery.store.sql import NOW
from tunery.store.tables import tokens


@dataclass(frozen=True)
class Token:
    name: str
    scopes: tuple[str, ...]
    created_at: datetime
    revoked_at: datetime | None


def add(database: Database, name: str, digest: str, scopes: Sequence[str]) -> None:
    with database.write() as connection:
        if connection.scalar(select(exists().where(tokens.c.name == name))):
            raise Conflict(f"a token named {name!r} exists or was revoked; choose another name")
        connection.execute(insert(tokens).values(name=name, digest=digest, scopes=" ".join(scopes), created_at=NOW))


def revoke(database: Database, name: str) -> None:
    revoked = update(tokens).where(tokens.c.name == name).values(revoked_at=func.coalesce(tokens.c.revoked_at, NOW))
    with database.write() as connection:
        if not connection.execute(revoked).rowcount:
            raise NotFound(f"there is no token named {name!r}")


def by_digest(database: Database) -> dict[str, Token]:
    """All of them, oldest first."""
    with database.read() as connection:
        rows = connection.execute(select(tokens).order_by(tokens.c.created_at, tokens.c.name)).all()
    return {
        row.digest: Token(
            row.name,
            tuple(row.scopes.split()),
            datetime.fromtimestamp(row.created_at, UTC),
            row.revoked_at and datetime.fromtimestamp(row.revoked_at, UTC),
        )
        for row in rows
    }
