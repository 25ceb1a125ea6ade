"""Kernels kept on disk, with the real NVRTC. None of this needs a GPU."""

import os
import pwd
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import pytest
from cuda.bindings import nvrtc

import gfxbridge as gb
from gfxbridge._compute.cuda import compiler, disk_cache

KERNEL = 'extern "C" __global__ void one(int *number) { *number = 1; }'
IMAGE = bytes(range(256)) * 4


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("GFXBRIDGE_NO_CACHE")
    monkeypatch.setenv("GFXBRIDGE_CACHE_DIR", str(tmp_path / "my kernels"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "usual"))
    return tmp_path / "my kernels"


def is_hit(key):
    made = []
    assert disk_cache.cached(key, lambda: made.append(key) or IMAGE) == IMAGE
    return not made


def test_a_later_run_gets_the_same_image_and_never_loads_nvrtc():
    program = f"""
from gfxbridge._compute.cuda.compiler import compile_for
print(compile_for(90, {KERNEL!r}).hex(), "nvrtc" in open("/proc/self/maps").read())
"""
    first, second = (subprocess.check_output([sys.executable, "-c", program], text=True).split() for _ in range(2))
    assert bytes.fromhex(first[0]).startswith(b"\x7fELF")
    assert (first[1], second) == ("True", [first[0], "False"])


def test_source_architecture_and_version_each_get_their_own_kernel(folder, monkeypatch):
    wanted = [(90, KERNEL), (80, KERNEL), (90, KERNEL.replace("1", "2"))]
    assert len({compiler.compile_for(*each) for each in wanted * 2}) == len(list(folder.iterdir())) == 3
    monkeypatch.setattr(compiler, "_wheel_version", lambda: "99.0")
    compiler.compile_for(90, KERNEL)
    assert len(list(folder.iterdir())) == 4


def test_the_version_is_nvrtcs_own_with_or_without_a_wheel(monkeypatch):
    assert compiler._version() == metadata.version("nvidia-cuda-nvrtc")
    monkeypatch.setattr(compiler, "_wheel_version", lambda: None)
    assert compiler._version() == "{1}.{2}".format(*nvrtc.nvrtcVersion())


def test_a_refused_kernel_is_not_kept(folder):
    with pytest.raises(gb.DriverError, match="NVRTC refused"):
        compiler.compile_for(90, "not a kernel")
    assert not folder.exists()


DAMAGE = {
    "empty": lambda stored: b"",
    "cut in the checksum": lambda stored: stored[:7],
    "cut in the image": lambda stored: stored[:-1],
    "longer": lambda stored: stored + b"\0",
    "zeroed": lambda stored: bytes(len(stored)),
    "one bit": lambda stored: stored[:99] + bytes([stored[99] ^ 1]) + stored[100:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_replaced(folder, damage):
    is_hit("a")
    [path] = folder.iterdir()
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [is_hit("a"), is_hit("a")] == [False, True]


def test_a_sound_file_under_the_wrong_name_is_not_used(folder):
    disk_cache.cached("other", lambda: b"another kernel")
    [other] = folder.iterdir()
    is_hit("a")
    [path] = set(folder.iterdir()) - {other}
    other.replace(path)
    assert not is_hit("a")


def test_a_folder_that_cannot_be_made_does_no_harm(folder):
    folder.write_text("a file")
    assert [is_hit("a"), is_hit("a")] == [False, False]
    assert folder.read_text() == "a file"


def test_a_write_that_runs_out_of_room_leaves_nothing(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        is_hit("a")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(folder.iterdir())


def test_the_longest_unused_kernels_go_first_and_other_files_never(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", int(3.5 * len(IMAGE)))
    folder.mkdir()
    (folder / "notes.txt").write_bytes(IMAGE * 9)
    for key in "abcad":
        is_hit(key)
        for path in folder.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 60))
    assert [is_hit(key) for key in "acdb"] == [True, True, True, False]
    assert (folder / "notes.txt").exists()


def test_many_writers_share_a_folder_that_is_being_trimmed(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 4 * len(IMAGE))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(is_hit, "abcdefg" * 40))
    is_hit("last")
    assert 0 < sum(path.stat().st_size for path in folder.iterdir()) <= disk_cache.MOST_BYTES


def test_it_can_be_turned_off(tmp_path, monkeypatch):
    is_hit("a")
    before = set(tmp_path.rglob("*"))
    monkeypatch.setenv("GFXBRIDGE_NO_CACHE", "1")
    assert [is_hit("a"), is_hit("b")] == [False, False]
    assert set(tmp_path.rglob("*")) == before


def test_the_usual_place_is_the_users_cache_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("GFXBRIDGE_CACHE_DIR")
    is_hit("a")
    assert len(list((tmp_path / "usual" / "gfxbridge").iterdir())) == 1


def test_a_user_with_no_home_keeps_nothing(tmp_path, monkeypatch):
    for name in "GFXBRIDGE_CACHE_DIR", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    assert [is_hit("a"), is_hit("a")] == [False, False]
    assert not list(tmp_path.iterdir())
