"""Random programs, checked against a model in NumPy. `--lives` says how many."""

import gc
import itertools
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support import enums as GL
from support.formats import assert_same_bits, random_array
from support.objects import Buffer, Objects, read_buffer
from support.sides import ON_GPU

import gfxbridge as gb

SIDES_ON_GPU = ON_GPU
KINDS = [
    ("buffer", None),
    ("new buffer", None),
    ("2d", "RGBA8"),
    ("2d", "RGB8"),
    ("2d", "DEPTH32F"),
    ("2d-array", "RG16UI"),
    ("renderbuffer", "R32F"),
]
# What a block does at once, if anything.
ENDINGS = ["end", "", "", "raise", "wander and end", "wander and raise"]
picks = st.integers(0, 59)


@dataclass(eq=False)
class Thing:
    """A GL object, and what the model knows of it."""

    object: Any  # None for a buffer that the bridge made
    contents: np.ndarray
    shared: gb.Shared | None = None
    access: str = "rw"
    is_aliased: bool = False
    is_closed: bool = False
    is_stale: bool = False  # deleted or resized since it was shared
    is_deleted: bool = False
    pending: np.ndarray | None = None  # what compute has, while it holds the object
    frames: gb.Frames | None = None
    pictures: np.ndarray | None = None


@dataclass(eq=False)
class Block:
    manager: Any
    views: dict
    discard: bool
    owners: list = field(default_factory=list)


class Program(RuleBasedStateMachine):
    def __init__(self, rig, home, elsewhere, steps):
        super().__init__()
        self.rig, self.home, self.elsewhere, self.steps = rig, home, elsewhere, steps
        self.things, self.blocks, self.stranded = [], [], []
        self.is_home = True
        # GL reuses names. Sizes that never repeat let gfxbridge tell an object from its successor.
        self.numbers = itertools.count(1)
        self.stack = ExitStack()
        self.objects = self.stack.enter_context(closing(Objects(home)))
        self.ledger = self.stack.enter_context(rig.audit())
        self.side = rig.connect()

    @invariant()
    def no_gl_error_is_pending(self):
        next(self.steps)
        assert not (self.is_home and self.home.gl.unchecked.GetError())

    def choose(self, pick, condition):
        eligible = [thing for thing in self.things if condition(thing)]
        return eligible[pick % len(eligible)] if eligible else None

    def random(self, thing):
        seed = next(self.numbers)
        if hasattr(thing.object, "random"):
            return thing.object.random(seed)
        return random_array(thing.contents.shape, seed=seed)

    def refusals(self, things, needs=""):
        """The errors of which a hand-off must raise one."""
        causes = {
            gb.ContextError: not self.is_home,
            gb.ResourceError: any(thing.is_stale for thing in things),
            gb.OwnershipError: any(t.is_closed or t.pending is not None or needs not in t.access for t in things),
        }
        return tuple(error for error, applies in causes.items() if applies)

    # Graphics

    def is_free(self, thing):
        return self.is_home and thing.object and thing.pending is None and not thing.is_deleted

    @initialize(kinds=st.lists(st.sampled_from(KINDS), min_size=2, max_size=4))
    def start(self, kinds):
        for kind in kinds:
            self.create(kind, "rw")

    @precondition(lambda self: self.is_home)
    @rule(kind=st.sampled_from(KINDS), access=st.sampled_from(["rw", "r", "w"]))
    def create(self, kind, access):
        (target, format), width = kind, 2 * next(self.numbers) + 1
        if target == "new buffer":
            shared = self.side.bridge.buffer(width, "u1", route=self.rig.route)
            self.things.append(Thing(None, np.zeros(width, "u1"), shared))
            return
        if target == "buffer":
            made = self.objects.buffer(random_array(width))
        else:
            made = self.objects.image(format, target, (2, 3, width) if target == "2d-array" else (3, width))
        self.things.append(Thing(made, made.read()))
        self.link(self.things[-1], access)

    @rule(pick=picks)
    def draw(self, pick):
        if thing := self.choose(pick, self.is_free):
            thing.contents = self.random(thing)
            thing.object.fill(thing.contents)

    @rule(pick=picks)
    def look(self, pick):
        if thing := self.choose(pick, lambda each: self.is_home and each.pending is None):
            self.compare(thing)

    def compare(self, thing):
        if thing.object and not thing.is_deleted:
            assert_same_bits(thing.object.read(), thing.contents)
        elif not thing.object and not thing.is_closed:
            assert_same_bits(read_buffer(self.home, thing.shared.name, thing.contents.shape, "u1"), thing.contents)

    @rule(pick=picks, delete=st.booleans())
    def resize_or_delete(self, pick, delete):
        if not (thing := self.choose(pick, self.is_free)):
            return
        made, width = thing.object, 2 * next(self.numbers) + 1
        thing.is_stale, thing.is_deleted = True, delete
        if delete:
            made.delete()
            return
        if isinstance(made, Buffer):
            made.shape = (width,)
            made.gl.BindBuffer(GL.ARRAY_BUFFER, made.name)
            made.gl.BufferData(GL.ARRAY_BUFFER, width, np.zeros(width, "u1"), GL.DYNAMIC_DRAW)
        else:
            made.extents = (*made.extents[:-1], width)
            made.shape = (*made.extents, made.format.channels)
            made.define(made.extents)
            made.fill(made.random(width))
        thing.contents = made.read()

    @precondition(lambda self: self.is_home)
    @rule(pick=picks)
    def leave_the_context(self, pick):
        self.is_home = False
        [self.home.release, *(other.make_current for other in self.elsewhere)][pick % 3]()

    @precondition(lambda self: not self.is_home)
    @rule()
    def come_back(self):
        self.home.make_current()
        self.is_home = True
        # Any call completes what had to wait for the context.
        self.side.bridge.buffer(1, "u1", route=self.rig.route).close()
        while self.stranded:
            self.hand_back(*self.stranded.pop())

    # Sharing

    def link(self, thing, access):
        thing.shared = self.side.bridge.share(thing.object.handle, access=access, route=self.rig.route)
        thing.access, thing.is_closed, thing.is_stale = access, False, False
        thing.frames = None

    @rule(pick=picks, access=st.sampled_from(["rw", "r", "w"]))
    def share_again(self, pick, access):
        if thing := self.choose(pick, lambda each: self.is_free(each) and (each.is_closed or each.is_stale)):
            if thing.shared:
                thing.shared.close()
            self.link(thing, access)

    @rule(pick=picks, collect=st.booleans())
    def close_or_collect(self, pick, collect):
        thing = self.choose(pick, lambda each: each.shared)
        if thing and collect and not any(thing in block.owners for block in self.blocks):
            thing.shared, thing.frames, thing.is_closed = None, None, True
            gc.collect()
        elif thing:
            thing.shared.close()
            self.note_closed(thing)

    def note_closed(self, thing):
        thing.is_closed = True
        for block in self.blocks if self.is_home else ():
            if block.views.pop(thing, None) is not None:
                self.hand_back(thing)

    @precondition(lambda self: self.is_home and len(self.things) > 5)
    @rule()
    def reconnect(self):
        self.close_the_bridge()
        self.side = self.rig.connect()

    def close_the_bridge(self):
        self.side.bridge.close()
        for thing in self.things:
            self.note_closed(thing)
            thing.shared = thing.frames = None

    # Compute

    @rule(batch=st.lists(picks, min_size=1, max_size=3), discard=st.booleans(), then=st.sampled_from(ENDINGS))
    def acquire(self, batch, discard, then):
        things = list(dict.fromkeys(filter(None, (self.choose(pick, lambda each: each.shared) for pick in batch))))
        manager = self.side.bridge.acquire(*(thing.shared for thing in things), discard=discard)
        if things and (errors := self.refusals(things, "w" if discard else "")):
            with pytest.raises(errors):
                manager.__enter__()
            return
        self.blocks.append(Block(manager, dict(zip(things, manager.__enter__(), strict=True)), discard, things))
        for thing, view in self.blocks[-1].views.items():
            if not discard:
                assert_same_bits(self.side.get(view), thing.contents)
            thing.pending, thing.is_aliased = thing.contents.copy(), thing.shared.route.copies == "none"
            self.change(thing, view, None if discard else 1)
        if "wander" in then and self.is_home:
            self.leave_the_context(batch[0])
        if then:
            self.leave_a_block(len(self.blocks) - 1, "raise" in then)

    def change(self, thing, view, rows):
        if "w" in thing.access:
            thing.pending[:rows] = self.random(thing)[:rows]
            self.side.put(view, thing.pending[:rows])

    @precondition(lambda self: self.blocks)
    @rule(pick=picks, rows=st.integers(1, 3))
    def compute(self, pick, rows):
        for thing, view in self.blocks[pick % len(self.blocks)].views.items():
            assert_same_bits(self.side.get(view), thing.pending)
            self.change(thing, view, rows)

    @precondition(lambda self: self.blocks)
    @rule(pick=picks, fails=st.booleans())
    def leave_a_block(self, pick, fails):
        block = self.blocks.pop(pick % len(self.blocks))
        outcome = (KeyError, KeyError(), None) if fails else (None, None, None)
        if block.views and not self.is_home and not fails:
            with pytest.raises(gb.ContextError):
                block.manager.__exit__(*outcome)
        else:
            assert not block.manager.__exit__(*outcome)
        for thing in block.views:
            if self.is_home:
                self.hand_back(thing, fails and block.discard)
            else:
                self.stranded.append((thing, fails and block.discard))

    def hand_back(self, thing, abandoned=False):
        """What an abandoned block wrote stays only where compute had the object's own memory."""
        if not abandoned or thing.is_aliased:
            thing.contents = thing.pending
        thing.pending = None
        if abandoned:
            self.compare(thing)

    @rule(pick=picks, flip=st.booleans(), on_host=st.booleans())
    def read(self, pick, flip, on_host):
        if not (thing := self.choose(pick, lambda each: each.shared)):
            return
        shared, flip = thing.shared, flip and thing.contents.ndim > 1
        out = np.empty(shared.shape, shared.dtype) if on_host else None
        if errors := self.refusals([thing], "r"):
            with pytest.raises(errors):
                shared.read(out)
            return
        result = shared.read(out, flip=flip)
        expected = np.flip(thing.contents, -3) if flip else thing.contents
        assert_same_bits(result if on_host else self.side.get(result), expected)

    @rule(pick=picks, on_host=st.booleans())
    def write(self, pick, on_host):
        if not (thing := self.choose(pick, lambda each: each.shared)):
            return
        shared = thing.shared
        if errors := self.refusals([thing], "w"):
            with pytest.raises(errors):
                shared.write(np.zeros(shared.shape, shared.dtype))
            return
        thing.contents = self.random(thing)
        shared.write(thing.contents if on_host else self.side.device_array(thing.contents))

    def some_rows(self, thing, pick):
        return slice(pick % len(thing.contents), pick // 7)

    @rule(pick=picks, rows=picks, use=st.sampled_from(["read", "write", "acquire", "discard"]))
    def use_a_part(self, pick, rows, use):
        if not (thing := self.choose(pick, lambda each: each.shared and not each.is_stale)):
            return
        index = self.some_rows(thing, rows)
        part, new = thing.shared[index], self.random(thing)[index]

        def step():
            if use == "read":
                assert_same_bits(part.read(np.empty_like(new)), thing.contents[index])
                return
            if use == "write":
                part.write(new)
            else:
                with part.acquire(discard=use == "discard") as view:
                    if use == "acquire" and new.size:
                        assert_same_bits(self.side.get(view), thing.contents[index])
                    if "w" not in thing.access or not new.size:
                        return
                    self.side.put(view, new)
            thing.contents = thing.contents.copy()
            thing.contents[index] = new

        if errors := self.refusals([thing], {"read": "r", "acquire": ""}.get(use, "w")):
            with pytest.raises(errors):
                step()
        else:
            step()

    @rule(pick=picks, slot=st.integers(0, 2), reads=st.booleans())
    def capture(self, pick, slot, reads):
        thing = self.choose(pick, lambda each: each.shared and each.contents.ndim == 3 and "r" in each.access)
        if not thing:
            return
        if errors := self.refusals([thing]):
            with pytest.raises(errors):
                thing.frames.capture(slot) if thing.frames else self.side.bridge.frames(thing.shared, 3)
            return
        if not thing.frames:
            thing.frames = self.side.bridge.frames(thing.shared, 3)
            thing.pictures = np.zeros(thing.frames.shape, thing.frames.dtype)
        thing.frames.capture(slot)
        thing.pictures[slot] = thing.contents
        if reads:
            assert_same_bits(self.side.get(thing.frames.read()), thing.pictures)

    def teardown(self):
        with self.stack:
            if not self.is_home:
                self.come_back()
            self.close_the_bridge()
            for thing in self.things:
                self.compare(thing)
            self.blocks = self.side = None
            gc.collect()
            assert not self.ledger.leaks()


def test_random_programs(rig, context, pytestconfig, count):
    steps, elsewhere = itertools.count(), [context.another(), context.another(shared=True)]
    options = settings(
        max_examples=pytestconfig.option.lives or (5 if rig.gpu else 12),
        stateful_step_count=80,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate] if rig.gpu else [Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(lambda: Program(rig, context, elsewhere, steps), settings=options)
    for other in elsewhere:
        other.destroy()
    count("steps of random programs", next(steps))
