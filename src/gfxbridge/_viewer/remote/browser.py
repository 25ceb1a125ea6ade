"""The picture on a web page, whose visitors' mice and keys come back. page.js has the other half of the protocol."""

import asyncio
import getpass
import json
import socket
import time
from contextlib import suppress

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from gfxbridge._viewer.controls import BUTTONS
from gfxbridge._viewer.grid import Size
from gfxbridge._viewer.remote.server import Rate, Server
from gfxbridge._viewer.remote.streaming import Frame, StreamingDisplay, Watcher

_FRAMES_IN_FLIGHT = 3  # enough to hide a distant visitor's round trip
_FARTHEST = 1e6
_LAST_FRAME_SECONDS = 2
_EVERY_ADDRESS = ("", "0.0.0.0", "::")


class _Visitor(Watcher):
    def __init__(self, connection: ServerConnection) -> None:
        self._connection = connection
        self._loop, self._in_turn = asyncio.get_running_loop(), asyncio.Lock()
        self._caption = ""
        self.sent = self.written = self.drawn = 0

    def is_ready(self) -> bool:
        """A visitor can claim to have drawn what the socket has not even taken."""
        return self.sent - min(self.written, self.drawn) < _FRAMES_IN_FLIGHT

    def send(self, frame: Frame) -> None:
        self.sent += 1
        asyncio.run_coroutine_threadsafe(self._send(frame), self._loop)

    async def _send(self, frame: Frame) -> None:
        with suppress(ConnectionClosed):
            async with self._in_turn:
                if frame.caption != self._caption:
                    self._caption = frame.caption
                    await self._connection.send(json.dumps({"caption": frame.caption}))
                await self._connection.send(frame.data)
        self.written += 1


class BrowserDisplay(StreamingDisplay):
    has_user = True

    def __init__(self, title: str, size: Size | None, host: str, port: int, *, vsync: bool) -> None:
        super().__init__(size, vsync=vsync)
        self._title, self._is_dismissed = title, False
        self._server = server = Server(host, port, self._attend)
        name = socket.gethostname() if host in _EVERY_ADDRESS else f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{server.port}/?token={server.token}"
        self._tunnel = f"{server.port}:{'localhost' if host in _EVERY_ADDRESS else name}:{server.port}"
        self._local_url = f"http://127.0.0.1:{server.port}/?token={server.token}"

    def start(self) -> None:
        super().start()
        login = socket.gethostname()
        with suppress(KeyError, OSError):  # A container's user may have no name.
            login = f"{getpass.getuser()}@{login}"
        then = "" if self.url == self._local_url else f" and open {self._local_url}"
        print(f"The viewer is at {self.url}")
        print(f"From another machine, first run `ssh -L {self._tunnel} {login}`{then}", flush=True)

    async def _attend(self, connection: ServerConnection) -> None:
        visitor = _Visitor(connection)
        try:
            await connection.send(json.dumps({"title": self._title}))
            self.watchers.add(visitor)
            self.nudge()
            reason = await self._listen(connection, visitor)
        except ConnectionClosed:
            return
        finally:
            self.watchers.discard(visitor)
            self.controls.let_go(id(visitor))
        await connection.close(CloseCode.POLICY_VIOLATION, reason)

    async def _listen(self, connection: ServerConnection, visitor: _Visitor) -> str:
        """Returns why the visitor must go."""
        rate = Rate()
        while True:
            message = await connection.recv()
            if message == "drawn" and visitor.drawn < visitor.sent:
                visitor.drawn += 1
                self.nudge()
                continue
            try:
                self._obey(json.loads(message, parse_int=_number, parse_float=_number, parse_constant=_number), visitor)
            except ValueError:
                return "malformed message"
            if not rate.allows_another():
                return "too many messages"

    def _obey(self, event: object, visitor: _Visitor) -> None:
        controls, who = self.controls, id(visitor)
        match event:
            case ["move", float(x), float(y), float(across), float(down)]:
                controls.move(x, y, (across, down), who)
            case ["leave"]:
                controls.leave(who)
            case ["button", str(name), bool(is_down)] if name in BUTTONS:
                controls.button(name, is_down, who)
            case ["scroll", float(notches)]:
                controls.scroll(notches)
            case ["key", str(code), str() | None as name] if name is None or name.isprintable():
                controls.key(code, name, who)
                self._is_dismissed |= name == "escape"
            case ["blur"]:
                controls.let_go(who)
            case _:
                raise ValueError(event)

    def handle_events(self) -> bool:
        return not self._is_dismissed

    @property
    def pointer(self) -> tuple[float, float] | None:
        place, (width, height) = self.controls.place, self.frame
        return place and (place[0] * width, place[1] * height)

    def close(self) -> None:
        super().close()
        deadline = time.monotonic() + _LAST_FRAME_SECONDS
        for visitor in list(self.watchers):
            while isinstance(visitor, _Visitor) and visitor.written < visitor.sent and time.monotonic() < deadline:
                time.sleep(0.002)
        self._server.close()


def _number(text: str) -> float:
    if not abs(number := float(text)) <= _FARTHEST:
        raise ValueError(text)
    return number
