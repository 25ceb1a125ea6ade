"""The browser display as a client meets it. tests/browser has the page itself."""

import io
import json
import multiprocessing
import os
import socket
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.error import HTTPError
from urllib.parse import urlsplit

import numpy as np
import pytest
import torch
from PIL import Image
from support.desktop import eventually, python
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.uri import parse_uri

import gfxbridge as gb
from gfxbridge._viewer.painter import Painter
from gfxbridge._viewer.remote import encoders, streaming

from .arrays import noise

DOWN, ACROSS = np.indices((201, 301))
SMOOTH = np.dstack([ACROSS * 0.8, DOWN, 255 - DOWN]).astype("u1")
SMALL = noise(6, 8, 3)


@pytest.fixture
def viewer():
    with gb.Viewer("<b>Title", display="browser") as made:
        yield made


class Visitor:
    def __init__(self, socket):
        self.socket, self.said = socket, {}

    def picture(self, acknowledge=True, timeout=20):
        while isinstance(message := self.socket.recv(timeout), str):
            self.said |= json.loads(message)
        if acknowledge:
            self.socket.send("drawn")
        return Image.open(io.BytesIO(message))

    def sees(self, expected):
        while not np.array_equal(self.picture(), expected):
            pass

    def does(self, *events):
        """The server has handled them when this returns."""
        for event in events:
            self.socket.send(json.dumps(event))
        for _ in range(2):  # A ping is answered before the messages that came with it are read.
            assert self.socket.ping().wait(10)

    def close_code(self):
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                self.socket.recv(20)
        return closed.value.rcvd.code


@pytest.fixture
def visit(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as stack:

        def visit(viewer, url=None, **options):
            address = (url or viewer.url).replace("http", "ws", 1).replace("/?", "/socket?")
            return Visitor(stack.enter_context(connect(address, max_size=None, close_timeout=0.1, **options)))

        yield visit


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_picture_comes_as_jpeg_and_then_lossless(viewer, visit, device):
    visitor = visit(viewer)
    for picture, options in (SMOOTH, {}), (SMOOTH[::-1], {}), (SMOOTH[:200, :264], {"range": (0, 255)}):
        viewer.show(torch.tensor(picture.copy(), device=device), **options)
        quick = visitor.picture()
        assert quick.format == "JPEG"
        assert np.abs(np.asarray(quick, int) - picture).mean() < 1.5
        assert visitor.said["caption"].endswith("nvJPEG" if device == "cuda" else "libjpeg-turbo")
        assert np.array_equal(visitor.picture(), picture)
    assert visitor.said["title"] == "<b>Title"
    assert f"fps | 264×200 | {viewer.route.name} | lossless" in visitor.said["caption"]


class OnADevice:
    """The host's encoder, with two pictures that take turns as nvJPEG's do."""

    name, is_on_device = "stand-in", True

    def __init__(self, bridge):
        self.turns = [encoders.TurboJpeg(bridge) for _ in range(2)]

    def capture(self, pixels):
        self.turns[1].capture(pixels)

    def wait(self):
        self.turns.reverse()

    def encode(self):
        return self.turns[0].encode()

    def close(self):
        self.turns.clear()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("is_quick", [True, False])
def test_a_loop_s_pictures_arrive_whole_and_in_order(viewer, visit, device, is_quick, monkeypatch):
    monkeypatch.setattr(streaming, "_QUICK_SECONDS", 0.2 * is_quick)
    if device == "cpu":
        monkeypatch.setattr(encoders, "jpeg_encoder", OnADevice)
    pixels, capturers = Painter.pixels, set()
    monkeypatch.setattr(Painter, "pixels", lambda *given: capturers.add(threading.current_thread()) or pixels(*given))
    visitor, last, seen = visit(viewer), 255, []

    def shape(grey):
        return 200 + grey // 100, 320, 3

    def watch():
        while not seen or seen[-1].format == "JPEG" or seen[-1].getpixel((0, 0))[0] != last:
            seen.append(visitor.picture())

    with ThreadPoolExecutor() as pool:
        watching = pool.submit(watch)
        for grey in range(last + 1):
            viewer.show(torch.full(shape(grey), grey, dtype=torch.uint8, device=device))
            while not seen and not watching.done():
                time.sleep(0.01)
        watching.result()
    greys = [picture.getpixel((0, 0))[0] for picture in seen]
    assert greys == sorted(greys)
    for grey, picture in zip(greys, seen, strict=True):
        assert any(np.array_equal(picture, np.full(shape(grey + n), grey)) for n in (-1, 0, 1))
    assert (threading.current_thread() in capturers) == is_quick


@pytest.mark.gpu
def test_without_nvjpeg_the_host_encodes(viewer, visit, monkeypatch, caplog):
    from cuda import pathfinder

    def load_all_but_nvjpeg(name, load=pathfinder.load_nvidia_dynamic_lib):
        if name == "nvjpeg":
            raise pathfinder.DynamicLibNotFoundError(name)
        return load(name)

    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", load_all_but_nvjpeg)
    viewer.show(torch.tensor(SMOOTH, device="cuda"))
    assert np.abs(np.asarray(visit(viewer).picture(), int) - SMOOTH).mean() < 1.5
    assert "nvJPEG is not installed" in caplog.text


def test_nothing_is_encoded_for_no_one_and_a_late_visitor_sees_the_latest(viewer, visit, monkeypatch):
    encoded, png = [], encoders.png
    monkeypatch.setattr(encoders, "png", lambda *given: encoded.append(1) or png(*given))
    for number in range(20):
        viewer.show(SMALL + number)
    assert not encoded
    for _ in range(2):
        assert np.array_equal(visit(viewer).picture(), SMALL + 19)
    assert len(encoded) == 1


def test_a_stalled_visitor_holds_no_queue_and_no_one_up(viewer, visit):
    stalled, lively = visit(viewer), visit(viewer)
    for number in range(20):
        viewer.show(SMALL + number)
        lively.sees(SMALL + number)
    for _ in range(3):
        stalled.picture(acknowledge=False)
    with pytest.raises(TimeoutError):
        stalled.picture(timeout=0.2)
    stalled.socket.send("drawn")
    assert np.array_equal(stalled.picture(), SMALL + 19)


def test_a_visitor_who_reads_nothing_holds_up_neither_show_nor_close(viewer):
    address = urlsplit(viewer.url)
    handshake = ClientProtocol(parse_uri(f"ws://{address.netloc}/socket?{address.query}")).connect()
    with socket.create_connection((address.hostname, address.port)) as deaf:
        deaf.sendall(handshake.serialize())
        assert deaf.recv(12) == b"HTTP/1.1 101"
        for _ in range(4):
            assert viewer.show(noise(1200, 1200, 3))
            time.sleep(0.05)
        viewer.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gfxbridge")]


def test_the_last_picture_arrives_before_the_end(viewer, visit):
    visitor = visit(viewer)
    visitor.does()
    viewer.show(SMOOTH)
    viewer.close()
    while (picture := visitor.picture(acknowledge=False)).format != "PNG":
        pass
    assert np.array_equal(picture, SMOOTH)
    assert visitor.close_code() == 1001


def test_the_page_and_the_socket_need_the_token(viewer, visit):
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with fetch(viewer.url) as page:
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert b"Title" not in page.read()
    root = viewer.url.partition("?")[0]
    assert urlsplit(root).hostname == "127.0.0.1"
    for url in (f"{root}?", f"{root}?token=", viewer.url[:-1], viewer.url + "a", f"{root}?token=%C3%A9%FF"):
        with pytest.raises(HTTPError, match="403") as refusal:
            fetch(url)
        refusal.value.close()
        with pytest.raises(InvalidStatus, match="403"):
            visit(viewer, url)


def test_the_socket_refuses_other_origins(viewer, visit):
    own = viewer.url.partition("/?")[0]
    for origin in ("http://example.test", "http://127.0.0.1:1", "null", own + "0"):
        with pytest.raises(InvalidStatus, match="403"):
            visit(viewer, origin=origin)
    visit(viewer, origin=own).does()


def test_visitors_are_limited_and_idle_sockets_keep_no_one_out(viewer, visit):
    with ExitStack() as stack:
        address = "127.0.0.1", urlsplit(viewer.url).port
        idle = [stack.enter_context(socket.create_connection(address, 10)) for _ in range(70)]
        visitors = [visit(viewer) for _ in range(16)]
        assert idle[0].recv(1) == b""
        with pytest.raises(InvalidStatus, match="503"):
            visit(viewer)
        viewer.show(SMALL)
        for visitor in visitors:
            visitor.sees(SMALL)


@pytest.mark.parametrize("opcode", [0x89, 0x8A], ids=["ping", "pong"])
def test_frames_that_are_no_messages_are_limited_too(viewer, visit, caplog, opcode):
    good, address, answers = visit(viewer), urlsplit(viewer.url), bytearray()
    handshake = ClientProtocol(parse_uri(f"ws://{address.netloc}/socket?{address.query}")).connect()
    with socket.create_connection((address.hostname, address.port), 10) as flood, suppress(ConnectionError):
        flood.sendall(handshake.serialize())
        assert flood.recv(12) == b"HTTP/1.1 101"
        flood.sendall(bytes([opcode, 0x80, 0, 0, 0, 0]) * 10_000)
        while more := flood.recv(1 << 16):
            answers += more
    assert answers.count(b"\x8a\0") < 3000
    viewer.show(SMALL)
    good.sees(SMALL)
    viewer.close()
    assert not caplog.text


def test_a_bad_message_ends_only_its_own_connection(viewer, visit, capfd):
    good = visit(viewer)
    malformed = ["", "{", "drawn", b"\xff", "[" * 250, '["move",1,2,3]', '["scroll",NaN]', '["scroll",1e999]', "null"]
    malformed += ['["button","thumb",true]', '["key",[],"w"]', '["key","KeyW","\\u001b"]']
    for messages, code in [*(([each], 1008) for each in malformed), (["x" * 257], 1009), (['["leave"]'] * 3000, 1008)]:
        bad = visit(viewer)
        with pytest.raises(ConnectionClosed):
            for message in messages:
                bad.socket.send(message)
            while True:
                bad.socket.recv(20)
        assert bad.close_code() == code
    viewer.show(SMALL)
    good.sees(SMALL)
    assert (viewer.mouse, viewer.keys, capfd.readouterr().err) == (gb.Mouse(), set(), "")


def test_visitors_have_a_mouse_each_and_let_go_as_they_leave(viewer, visit):
    one, two = visit(viewer), visit(viewer)
    one.does(["move", 10, 10, 0, 0], ["button", "left", True], ["key", "KeyW", "w"])
    two.does(["move", 500, 500, 0, 0])
    one.does(["move", 13, 8, 0.99, 0.5])
    viewer.show(SMALL)
    assert (viewer.mouse, viewer.keys) == (((3, 7), (3, -2), 0, {"left"}), {"w"})
    one.socket.close()
    eventually(lambda: viewer.show(SMALL) and (viewer.mouse, viewer.keys) == (gb.Mouse(), set()), 10)
    two.does(["key", "Escape", "escape"])
    viewer.wait()
    assert not viewer.is_open


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("is_dropped", [False, True], ids=["closed", "dropped"])
def test_the_port_and_the_threads_are_freed_even_beside_a_forked_worker(visit, is_dropped):
    threads, viewer = set(threading.enumerate()), gb.Viewer(display="browser")
    port = urlsplit(viewer.url).port
    viewer.show(SMALL)
    with pytest.raises(gb.UnavailableError, match=f"cannot listen on 127.0.0.1, port {port}"):
        gb.Viewer(display="browser", port=port)
    worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
    worker.start()
    try:
        viewer = None if is_dropped else viewer.close()
        assert set(threading.enumerate()) <= threads
        gb.Viewer(display="browser", port=port).close()
    finally:
        os.kill(worker.pid, 9)
        worker.join()


def test_with_no_display_it_prints_its_address_once():
    program = "import gfxbridge as gb; v = gb.Viewer(); v.show([[1.0]]); v.show([[0.0]]); print(v.url); exit(7)"
    result = python("-c", program)
    *printed, url = result.stdout.splitlines()
    port = urlsplit(url).port
    assert (result.returncode, result.stderr, "".join(printed).count(url)) == (7, "", 1)
    assert f"ssh -L {port}:127.0.0.1:{port} " in printed[1]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"display": "web"}, gb.ArgumentError, "'browser'"),
        ({"port": 65536}, gb.ArgumentError, "65535"),
        ({"host": None}, gb.ArgumentError, "address"),
        ({"display": "notebook"}, gb.UnavailableError, "needs a Jupyter kernel"),
    ],
)
def test_a_display_that_cannot_be_had(options, error, message):
    with pytest.raises(error, match=message):
        gb.Viewer(**options)
