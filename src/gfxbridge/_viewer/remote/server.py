"""Serving the page and its WebSocket, to those who have the token."""

import asyncio
import hmac
import logging
import secrets
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from importlib import resources
from urllib.parse import parse_qs, urlsplit

from websockets.asyncio.server import ServerConnection, serve
from websockets.frames import DATA_OPCODES, Frame
from websockets.http11 import Request, Response
from websockets.protocol import Event

from gfxbridge._core.errors import UnavailableError
from gfxbridge._viewer.lifetime import Worker

MOST_VISITORS = 16
LARGEST_MESSAGE = 256
_MOST_EVENTS_A_SECOND = 1000
_PIECE = 24  # bytes, and so at most four pings: asyncio logs each write to a lost socket from the fifth on
_MOST_CONNECTIONS = 64  # with or without the token
_HANDSHAKE_SECONDS, _SILENCE_SECONDS, _CLOSING_SECONDS = 5, 60, 2

# Anyone on the machine can cause a failed handshake, and must not fill the program's log with them.
_log = logging.Logger("gfxbridge.viewer")
_log.addHandler(logging.NullHandler())


class Rate:
    """Of one connection's events."""

    def __init__(self) -> None:
        self._events, self._since = 0, time.monotonic()

    def allows_another(self) -> bool:
        now = time.monotonic()
        self._events, self._since = (1, now) if now - self._since > 1 else (self._events + 1, self._since)
        return self._events <= _MOST_EVENTS_A_SECOND


class Server:
    """It runs `attend` for each visitor, on its own thread's loop."""

    def __init__(self, host: str, port: int, attend: Callable[[ServerConnection], Awaitable[None]]) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family)
        except OSError as cause:
            raise UnavailableError(
                f"The viewer cannot listen on {host}, port {port}: {cause}. "
                "Pass another host=, or port=0 for any free port."
            ) from cause
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # Its connections inherit this.
        self.port: int = self._socket.getsockname()[1]
        self.token = secrets.token_urlsafe(24)
        self._attend = attend
        self._connections: dict[ServerConnection, None] = {}  # oldest first
        self._visitors: set[ServerConnection] = set()
        self._stop = asyncio.Event()
        self._loop = asyncio.SelectorEventLoop()
        self._worker = Worker("server", self._run)

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._serve())
        finally:
            self._socket.close()
            self._loop.close()

    async def _serve(self) -> None:
        connections, visitors = self._connections, self._visitors

        class Counted(ServerConnection):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                super().connection_made(transport)
                connections[self], self._rate = None, Rate()
                if len(connections) > _MOST_CONNECTIONS:
                    # The oldest stranger goes, so that idle sockets cannot keep a visitor out.
                    oldest = next(each for each in connections if each not in visitors)
                    del connections[oldest]
                    oldest.transport.abort()

            def data_received(self, data: bytes) -> None:
                """websockets answers all the pings that it is given before any can be counted."""
                for start in range(0, len(data), _PIECE):
                    if self.transport.is_closing():
                        return
                    super().data_received(data[start : start + _PIECE])

            def process_event(self, event: Event) -> None:
                """`attend` counts whole messages, but never sees pings, pongs or fragments."""
                super().process_event(event)
                is_unseen = isinstance(event, Frame) and not (event.fin and event.opcode in DATA_OPCODES)
                if is_unseen and not self._rate.allows_another():
                    self.transport.abort()

            def connection_lost(self, error: Exception | None) -> None:
                connections.pop(self, None)
                visitors.discard(self)
                super().connection_lost(error)

        server = await serve(
            self._attend,
            sock=self._socket,
            process_request=self._answer,
            create_connection=Counted,
            compression=None,
            max_size=LARGEST_MESSAGE,
            open_timeout=_HANDSHAKE_SECONDS,
            ping_timeout=_SILENCE_SECONDS,
            server_header=None,
            logger=_log,
        )
        await self._stop.wait()
        with suppress(OSError):  # A forked worker has a copy of the socket, which would keep the port.
            self._socket.shutdown(socket.SHUT_RDWR)
        server.close()
        for stranger in connections.keys() - visitors:
            stranger.transport.abort()
        closed = asyncio.ensure_future(server.wait_closed())
        await asyncio.wait([closed], timeout=_CLOSING_SECONDS)
        for stalled in list(connections):
            stalled.transport.abort()
        await closed

    def _answer(self, connection: ServerConnection, request: Request) -> Response | None:
        """None lets the WebSocket's handshake go on."""
        address, headers = urlsplit(request.path), request.headers
        token = parse_qs(address.query).get("token", [""])[0]
        if not hmac.compare_digest(token.encode(errors="replace"), self.token.encode()):
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the whole address that the program printed.\n")
        if address.path == "/":
            return _page(connection)
        if address.path != "/socket":
            return connection.respond(HTTPStatus.NOT_FOUND, "There is no such page.\n")
        # Behind a tunnel, our own origin is whatever the browser took for our host. Only browsers send an origin.
        if any([urlsplit(origin).netloc] != headers.get_all("Host") for origin in headers.get_all("Origin")):
            return connection.respond(HTTPStatus.FORBIDDEN, "Only the viewer's own page may connect.\n")
        if len(self._visitors) >= MOST_VISITORS:
            return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, f"There are {MOST_VISITORS} visitors already.\n")
        self._visitors.add(connection)
        return None

    def close(self) -> None:
        with suppress(RuntimeError):  # The loop has ended.
            self._loop.call_soon_threadsafe(self._stop.set)
        self._worker.join(2 * _CLOSING_SECONDS)


def _page(connection: ServerConnection) -> Response:
    files, nonce = resources.files("gfxbridge._viewer.remote"), secrets.token_urlsafe()
    page = files.joinpath("page.html").read_text("utf-8").replace("NONCE", nonce)
    response = connection.respond(HTTPStatus.OK, page.replace("SCRIPT", files.joinpath("page.js").read_text("utf-8")))
    del response.headers["Content-Type"]
    response.headers.update(
        {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Security-Policy": f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
            "connect-src 'self'; img-src data:",
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
        }
    )
    return response
