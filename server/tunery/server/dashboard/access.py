"""What surrounds every request: the check of the token, and headers that keep a page to its own server."""

import base64
import re
from dataclasses import dataclass
from http import HTTPStatus

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tunery.primitives.errors import Error
from tunery.server.listening import Address
from tunery.server.tokens import READ, Authenticator, Forbidden, Unauthenticated

_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"  # Plotly adds one, and fills it by script
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}
_STATUSES = {Unauthenticated: HTTPStatus.UNAUTHORIZED, Forbidden: HTTPStatus.FORBIDDEN}
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="tunery: any user name, and a token as the password"'}
_LOOPBACK_NAME = re.compile(r"localhost|127(\.\d+){3}|\[::1\]")


@dataclass
class Gate:
    app: ASGIApp
    authenticator: Authenticator
    address: Address

    def __post_init__(self) -> None:
        self._is_local = self.address.is_loopback()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        respond = self.app
        try:
            await run_in_threadpool(self._admit, Headers(scope=scope))
        except Error as error:
            status = _STATUSES.get(type(error), HTTPStatus.SERVICE_UNAVAILABLE)
            respond = PlainTextResponse(f"{error}\n", status, _CHALLENGE if status == HTTPStatus.UNAUTHORIZED else None)
        await respond(scope, receive, send_with_headers)

    def _admit(self, headers: Headers) -> None:
        token = self.authenticator.check(_as_bearer(headers.get("Authorization", "")), READ)
        # Any web site can point a name of its own at loopback, and its scripts could then read these pages.
        host = re.sub(r":\d+$", "", headers.get("Host", "")).lower()
        is_own_name = host == self.address.host.lower() or _LOOPBACK_NAME.fullmatch(host)
        if token is None and self._is_local and not is_own_name:
            raise Forbidden("without tokens the dashboard answers only to localhost; see `tunery token create`")


def _as_bearer(authorization: str) -> str:
    """A browser can only be asked for a name and a password."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return authorization
    try:
        name, _, password = base64.b64decode(credentials).decode().partition(":")
    except ValueError:
        raise Unauthenticated("the Authorization header is malformed") from None
    return f"Bearer {password or name}"
