"""What surrounds every handler: the check of the token, the mapping of errors to status codes, metrics and logs."""

import contextlib
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import DecodeError

from tunery.primitives.errors import Error
from tunery.server import tokens
from tunery.server.context import log
from tunery.store.database import Database
from tunery.store.errors import Conflict, NotFound, OverQuota, StoreDamaged, StoreFull, StoreUnavailable
from tunery.store.tokens import Token
from tunery.transport.channel import STORE_FAULT

Observer = Callable[[str, str, float], None]  # a call's method, status and seconds


class ShuttingDown(Error):
    def __init__(self, message: str = "the server is shutting down") -> None:
        super().__init__(message)


_CODES = (
    (tokens.Unauthenticated, grpc.StatusCode.UNAUTHENTICATED),
    (tokens.Forbidden, grpc.StatusCode.PERMISSION_DENIED),
    (NotFound, grpc.StatusCode.NOT_FOUND),
    (Conflict, grpc.StatusCode.FAILED_PRECONDITION),
    ((OverQuota, StoreFull), grpc.StatusCode.RESOURCE_EXHAUSTED),
    (StoreDamaged, grpc.StatusCode.DATA_LOSS),
    ((StoreUnavailable, ShuttingDown), grpc.StatusCode.UNAVAILABLE),
    (Error, grpc.StatusCode.INVALID_ARGUMENT),
)
# Status details travel in a header, and clients refuse large ones.
_MAX_DETAIL = 600


@dataclass(frozen=True)
class Call:
    """What a handler gets besides its request."""

    context: grpc.ServicerContext
    check: Callable[[], Token | None]  # a call that lasts repeats it, so that revoking a token ends it
    token: Token | None
    credentials: Hashable  # equal for calls whose `check` comes out the same

    @property
    def owner(self) -> str:
        return self.token.name if self.token else ""

    def may(self, scope: str) -> bool:
        return self.token is None or tokens.allows(self.token.scopes, scope)


@dataclass(frozen=True)
class Guard:
    """Without an authenticator everybody may do everything, which suits only a socket in a private directory."""

    database: Database
    authenticator: tokens.Authenticator | None
    observe: Observer | None
    on_stalled: Callable[[Error], None]  # the store has failed a worker, whose job therefore stands still

    def around(self, service: ServiceDescriptor, handlers: object, scopes: Mapping[str, str]) -> Any:
        """A servicer for gRPC. A method that has no scope is a KeyError here, not an open door."""
        guarded = {}
        for method in service.methods:
            wrap = self._stream if method.server_streaming else self._unary
            guarded[method.name] = wrap(method.name, getattr(handlers, method.name), scopes[method.name])
        return SimpleNamespace(**guarded)

    def _unary(self, method: str, handler: Callable[..., Any], scope: str) -> Callable[..., Any]:
        def guarded(request: Any, context: grpc.ServicerContext) -> Any:
            with self._answering(method, scope, context):
                return handler(request, self._admit(context, scope))

        return guarded

    def _stream(self, method: str, handler: Callable[..., Any], scope: str) -> Callable[..., Any]:
        def guarded(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._answering(method, scope, context):
                yield from handler(request, self._admit(context, scope))

        return guarded

    def _admit(self, context: grpc.ServicerContext, scope: str) -> Call:
        header = next((str(value) for key, value in context.invocation_metadata() if key == "authorization"), None)

        def check() -> Token | None:
            return self.authenticator.check(header, scope) if self.authenticator else None

        return Call(context, check, check(), (self.authenticator, header, scope))

    @contextlib.contextmanager
    def _answering(self, method: str, scope: str, context: grpc.ServicerContext) -> Iterator[None]:
        started, code = time.perf_counter(), grpc.StatusCode.OK
        try:
            yield
        except (grpc.RpcError, GeneratorExit):
            code = grpc.StatusCode.CANCELLED
            raise
        except (Error, DecodeError) as cause:
            # gRPC has parsed the request by now, so bytes that are no message came from the store.
            error = cause if isinstance(cause, Error) else self.database.damaged()
            code = next(code for kinds, code in _CODES if isinstance(error, kinds))
            detail = str(error)[:_MAX_DETAIL]
            if isinstance(error, StoreUnavailable | StoreFull):
                context.set_trailing_metadata((STORE_FAULT,))
                if scope == tokens.WORKER:
                    self.on_stalled(error)
            report = log.error if isinstance(error, StoreFull | StoreDamaged) else log.info
            report(
                "refused %s: %s", method, detail, extra={"method": method, "code": code.name, "peer": context.peer()}
            )
            context.abort(code, detail)
        except Exception:
            code = grpc.StatusCode.INTERNAL
            log.exception("%s failed", method, extra={"method": method, "code": code.name})
            context.abort(code, "the server failed; its log has the cause")
        finally:
            if self.observe:
                self.observe(method, code.name, time.perf_counter() - started)
