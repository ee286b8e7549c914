"""Rejects cross-origin requests, and requests without the token."""

import secrets
from urllib.parse import unquote

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from env_bridge.transport.wire import Endpoint
from env_bridge.utils.errors import InputError

API_PREFIX = "/api/"
RESPONSE_HEADERS = {
    # Plotly adds a style element of its own. With no outside source allowed, styles can send nothing.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def is_loopback(host: str) -> bool:
    """Does not resolve `host`: anyone can point a DNS name at a loopback address."""
    try:
        return Endpoint.from_string(f"tcp://{host}:0").is_loopback
    except InputError:
        return False


class AccessMiddleware:
    def __init__(self, app: ASGIApp, token: str, loopback_only: bool) -> None:
        self._app, self._token, self._loopback_only = app, token, loopback_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        error = self._check_request(scope["path"], Headers(scope=scope))
        await (PlainTextResponse(*error) if error else self._app)(scope, receive, send_with_headers)

    def _check_request(self, path: str, headers: Headers) -> tuple[str, int] | None:
        host = headers.get("host", "")
        name, _, port = host.rpartition(":")
        if self._loopback_only and not is_loopback(name if port.isdecimal() else host):
            return "Open the dashboard as localhost, or start it with another --host.", 403
        if not path.startswith(API_PREFIX):
            return None  # static files, which contain no run data
        # Another site can't set this header without a preflight request, which is never granted.
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if headers.get("origin", f"http://{host}").partition("://")[2] != host or scheme != "Bearer":
            return "Only the dashboard's own page may send this request.", 403
        if not secrets.compare_digest(unquote(token).encode(), self._token.encode()):
            return (
                "This dashboard needs its token. Open the full URL that it printed, with #token=.",
                401,
            )
        return None
