"""Creates, revokes and checks access tokens. Managing them takes access to the database itself."""

import hashlib
import math
import secrets
import time
from collections.abc import Collection, Iterable

from tunery.primitives.errors import Error
from tunery.primitives.wire import fields
from tunery.server.settings import Location
from tunery.store import tokens as stored
from tunery.store.database import Database
from tunery.store.tokens import Token

READ, TUNE, WORKER, ADMIN = SCOPES = ("read", "tune", "worker", "admin")
TUNE_OR_WORKER = "tune or worker"  # what a call may need; no token has it

_INCLUDED_IN = {
    READ: (READ, TUNE, ADMIN),
    TUNE: (TUNE, ADMIN),
    WORKER: (WORKER, ADMIN),
    TUNE_OR_WORKER: (TUNE, WORKER, ADMIN),
    ADMIN: (ADMIN,),
}
# Servers remember the tokens for this long, so a change waits as long before it reports success.
_REMEMBERED_SECONDS = 0.5


class Unauthenticated(Error):
    """The token is missing, unknown or revoked."""


class Forbidden(Error):
    """The token does not allow this."""


def create(db: Location, name: str, scopes: Iterable[str]) -> str:
    """Returns the secret, which nothing can show again. From the first token on, servers let nobody in without one."""
    asked = {scope.strip().lower() for scope in scopes}
    if not asked or asked - set(SCOPES):
        raise Error(f"a token needs one or more of the scopes {', '.join(SCOPES)}")
    secret = f"tunery_{secrets.token_urlsafe(32)}"
    with Database(db) as database:
        stored.add(database, fields.name("the token's name", name), _digest(secret), [s for s in SCOPES if s in asked])
    time.sleep(_REMEMBERED_SECONDS)
    return secret


def revoke(db: Location, name: str) -> None:
    """Once this returns, no server accepts the token."""
    with Database(db) as database:
        stored.revoke(database, fields.name("the token's name", name))
    time.sleep(_REMEMBERED_SECONDS)


def list_tokens(db: Location) -> list[Token]:
    with Database(db) as database:
        return list(stored.by_digest(database).values())


def allows(scopes: Collection[str], needed: str) -> bool:
    return any(scope in scopes for scope in _INCLUDED_IN[needed])


class Authenticator:
    """With `required`, a database that has lost all its tokens lets nobody in, rather than everybody."""

    def __init__(self, database: Database, required: bool = False) -> None:
        self._database = database
        self._required = required
        self._remembered: tuple[float, dict[str, Token]] = (-math.inf, {})

    def check(self, authorization: str | None, needed: str) -> Token | None:
        """`authorization` is the header's value. Returns None where the database has no tokens and none is needed."""
        known = self._tokens()
        if not known and not self._required:
            return None
        scheme, _, secret = (authorization or "").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("this server needs a token")
        token = known.get(_digest(secret.strip()))
        if token is None or token.revoked_at:
            raise Unauthenticated("the token is revoked" if token else "the token is not known to this server")
        if not allows(token.scopes, needed):
            raise Forbidden(f"the token {token.name!r} lacks the scope {needed!r}")
        return token

    def _tokens(self) -> dict[str, Token]:
        now = time.monotonic()
        read_at, known = self._remembered
        if now - read_at >= _REMEMBERED_SECONDS:
            known = stored.by_digest(self._database)
            self._remembered = now, known
        return known


def _digest(secret: str) -> str:
    """Secrets are 256 random bits, so a fast hash with no salt gives nothing away."""
    return hashlib.sha256(secret.encode()).hexdigest()
