"""From a float32 CHW tensor to JPEG bytes in another process, by the viewer and by its peers.

The client takes each picture from a WebSocket on loopback, and decodes the newest on several threads. The rows of
simplejpeg alone stop at the bytes, with no socket. Every row has quality 85 and 4:2:0, but rendercanvas's own 80.
The peers' rows need viser, and rendercanvas with uvicorn.
"""

import argparse
import contextlib
import importlib.util
import io
import json
import logging
import multiprocessing
import os
import socket
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import simplejpeg
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import gfxbridge as gb

QUALITY = 85
SIZES = {"360p": (640, 360), "1080p": (1920, 1080), "4K": (3840, 2160)}
DECODERS = min(8, os.cpu_count())
processes = multiprocessing.get_context("spawn")


def watch(orders, received, decoded):
    """The client's process. It visits each address that it is sent, and answers with the last picture it got."""
    idle, pool = threading.Semaphore(DECODERS), ThreadPoolExecutor(DECODERS)

    def decode(jpeg):
        simplejpeg.decode_jpeg(jpeg, fastdct=True, fastupsample=True)
        with decoded.get_lock():
            decoded.value += 1
        idle.release()

    while order := orders.recv():
        address, server, options = order
        last = b""
        with connect(address, max_size=None, compression=None, close_timeout=0.1, **options) as link:
            orders.send("connected")
            if server == "rendercanvas":
                link.send(json.dumps({"type": "resize", "pwidth": 64, "pheight": 64, "ratio": 1}))
            while not orders.poll():
                with contextlib.suppress(TimeoutError, ConnectionClosed):
                    message = link.recv(0.1)
                    if isinstance(message, str):
                        if server == "rendercanvas" and "index" in (header := json.loads(message)):
                            link.send(json.dumps(header | {"type": "_framefeedback"}))
                    elif server != "viser" or len(message) > 5000:  # viser wraps its pictures, and says much else.
                        received.value += 1
                        if server == "viewer":
                            link.send("drawn")
                        if simplejpeg.is_jpeg(message):
                            last = message
                            if idle.acquire(blocking=False):
                                pool.submit(decode, message)
        orders.recv()
        orders.send(last)


class Client:
    def __init__(self):
        self.received, self.decoded = processes.Value("q", lock=False), processes.Value("q")
        self._orders, theirs = processes.Pipe()
        self._process = processes.Process(target=watch, args=(theirs, self.received, self.decoded), daemon=True)
        self._process.start()
        self.last = b""

    def close(self):
        self._orders.send(None)
        self._process.join(5)

    @contextlib.contextmanager
    def visiting(self, address, server="viewer", **options):
        self._orders.send((address.replace("http", "ws", 1).replace("/?", "/socket?"), server, options))
        self._orders.recv()
        yield
        self._orders.send("leave")
        self.last = self._orders.recv()

    def rates(self, step, seconds):
        """Pictures received and decoded in a second, once the first few have come."""
        warm, deadline = self.received.value + 5, time.monotonic() + 20
        while self.received.value < warm:
            assert time.monotonic() < deadline, "No picture arrived."
            step()
        start, received, decoded = time.perf_counter(), self.received.value, self.decoded.value
        while time.perf_counter() - start < seconds:
            step()
        elapsed = time.perf_counter() - start
        return (self.received.value - received) / elapsed, (self.decoded.value - decoded) / elapsed

    def round_trip(self, step):
        before, deadline = self.received.value, time.monotonic() + 20
        step()
        while self.received.value == before:
            assert time.monotonic() < deadline, "No picture arrived."
            time.sleep(2e-5)


def median_ms(step, seconds, pause=0.0):
    times, end = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
        time.sleep(pause)
    return 1000 * statistics.median(times)


def ripples(size, device):
    import torch

    y, x = torch.meshgrid(torch.linspace(-9, 9, size[1]), torch.linspace(-16, 16, size[0]), indexing="ij")
    waves = torch.cos(torch.hypot(x - 6, y) + torch.arange(3).view(3, 1, 1)) * torch.cos(torch.hypot(x + 6, y))
    return (0.5 + 0.4 * waves + 0.02 * torch.randn(waves.shape, generator=torch.manual_seed(0))).to(device)


def to_host(tensor, channels=3):
    """Tuned: a quarter of the bytes cross, into pinned memory."""
    packed = tensor.new_full((*tensor.shape[1:], channels), 255).byte()
    pinned = packed.cpu().pin_memory() if tensor.is_cuda else packed

    def pixels():
        packed[..., :3] = (tensor * 255).round_().clamp_(0, 255).permute(1, 2, 0)
        return pinned.copy_(packed).numpy()

    return pixels


def quality(jpeg, exact):
    error = np.mean((simplejpeg.decode_jpeg(jpeg).astype("f4") - exact) ** 2)
    return f"{len(jpeg) / 1000:.0f} kB, {10 * np.log10(255**2 / error):.1f} dB"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def quietly(make, **options):
    with contextlib.redirect_stdout(io.StringIO()):
        return make(**options)


def report(name, row, text):
    print(f"{name:6} {row:42} {text}", flush=True)


def time_streams(client, tensors, seconds):
    with quietly(gb.Viewer, display="browser") as viewer:
        for name, tensor in tensors.items():
            pixels = to_host(tensor)

            def encode(pixels=pixels):
                return simplejpeg.encode_jpeg(pixels(), QUALITY, "RGB", "420", fastdct=True)

            def show(tensor=tensor):
                viewer.show(tensor)

            theirs = median_ms(encode, seconds / 2)
            report(name, "simplejpeg, tuned", f"{theirs:6.2f} ms  {quality(encode(), pixels())}")
            with client.visiting(viewer.url):
                received, decoded = client.rates(show, seconds)
                time.sleep(0.05)
                one = median_ms(lambda: client.round_trip(show), seconds / 2)
            gain = f"{theirs * received / 1000:.1f}×, {received:.0f} a second, {decoded:.0f} decoded"
            report(name, "viewer, streaming", f"{1000 / received:6.2f} ms  {quality(client.last, pixels())}, {gain}")
            report(name, "viewer, each frame waited for", f"{one:6.2f} ms  {theirs / one:.1f}×")
            with client.visiting(viewer.url):
                received, _ = client.rates(lambda t=tensor: viewer.show(t[0], range="auto", colormap="turbo"), seconds)
            report(name, "viewer, automatic range and colour map", f"{1000 / received:6.2f} ms")


def time_show(client, tensors, seconds):
    """What the caller pays, at about 60 frames a second. The two viewers take turns, so that drift favours neither."""
    name, tensor = next(iter(tensors.items()))
    with gb.Viewer(display="none") as alone, quietly(gb.Viewer, display="browser") as served:
        times = {alone: [], served: []}
        for viewer in (alone, served) * 6:
            times[viewer].append(median_ms(lambda viewer=viewer: viewer.show(tensor), seconds / 6, 0.002))
        none, unwatched = map(statistics.median, times.values())
        report(name, 'show, display="none"', f"{none:6.2f} ms")
        report(name, "show, no visitor", f"{unwatched:6.2f} ms  {unwatched / none:.2f}×")
        with client.visiting(served.url):
            client.rates(lambda: served.show(tensor), 0.1)
            for row, pause in ("show, a visitor", 1 / 60), ("show, a visitor, with no pause", 0):
                report(name, row, f"{median_ms(lambda: served.show(tensor), seconds, pause):6.2f} ms")


def time_viser(client, tensors, seconds):
    import viser

    server = quietly(viser.ViserServer, host="127.0.0.1", port=free_port(), verbose=False)
    with client.visiting(f"ws://127.0.0.1:{server.get_port()}", "viser", subprotocols=[f"viser-v{viser.__version__}"]):
        for name, tensor in tensors.items():
            pixels = to_host(tensor)

            def show(pixels=pixels):
                server.scene.set_background_image(pixels(), format="jpeg", jpeg_quality=QUALITY)
                server.flush()

            received, _ = client.rates(show, seconds)
            report(name, "viser", f"{1000 / received:6.2f} ms  {median_ms(show, seconds / 4):.2f} ms in the caller")
    quietly(server.stop)


def time_rendercanvas(client, tensors, seconds):
    from rendercanvas.http import RenderCanvas, loop

    logging.getLogger("rendercanvas").setLevel(logging.ERROR)
    canvas, port, pixels = RenderCanvas(update_mode="fastest"), free_port(), None
    context = canvas.get_bitmap_context()
    canvas.request_draw(lambda: pixels and context.set_bitmap(pixels()))
    threading.Thread(target=loop.run, args=("127.0.0.1", port), daemon=True).start()  # It never returns.
    time.sleep(1)
    with client.visiting(f"ws://127.0.0.1:{port}/ws", "rendercanvas"):
        for name, tensor in tensors.items():
            pixels = to_host(tensor, 4)
            report(name, "rendercanvas", f"{1000 / client.rates(lambda: time.sleep(0.01), seconds)[0]:6.2f} ms")
    pixels = None
    time.sleep(0.2)  # Its thread must be out of torch before Python ends.


def soak(client, tensor, frames):
    """A visitor comes and goes every 500 frames. While it is there, every frame is encoded and sent."""
    with quietly(gb.Viewer, display="browser") as viewer:
        for visit in range(frames // 500):
            with client.visiting(viewer.url):
                for _ in range(400):
                    client.round_trip(lambda: viewer.show(tensor))
            for _ in range(100):
                viewer.show(tensor)
            if (visit + 1) % max(1, frames // 5000) == 0:
                resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
                held = (
                    f"{resident:.1f} MiB, {len(os.listdir('/proc/self/fd'))} files, {threading.active_count()} threads"
                )
                print(f"{500 * (visit + 1):7} frames: {held}", flush=True)


JOBS = {"stream": time_streams, "show": time_show, "viser": time_viser, "rendercanvas": time_rendercanvas}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["1080p", "4K"])
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seconds", type=float, default=1, help="for each row")
    parser.add_argument("--soak", type=int, metavar="FRAMES", help="watch memory instead; an hour is 216000")
    arguments = parser.parse_args()
    with contextlib.closing(Client()) as client:
        run(client, arguments)


def run(client, arguments):
    import torch  # The client's process imports this file, and has no use for it.

    device = "cuda" if torch.cuda.is_available() else "cpu"
    print(torch.cuda.get_device_name() if device == "cuda" else "No CUDA device: these are the CPU's figures.")
    if arguments.soak:
        return soak(client, ripples((192, 144), device), arguments.soak)
    tensors = {name: ripples(SIZES[name], device) for name in arguments.sizes}
    for job in arguments.only:
        if job in ("stream", "show") or importlib.util.find_spec(job):
            JOBS[job](client, tensors, arguments.seconds)
        else:
            print(f"{job} is not installed.")


if __name__ == "__main__":
    main()
