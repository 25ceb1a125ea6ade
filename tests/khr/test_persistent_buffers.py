"""A buffer that the program maps for good, after its memory object was made."""

import numpy as np
import pyopencl as cl
from support import enums as GL
from support.formats import assert_same_bits, random_array

from khr.helpers import READ_WRITE

FLAGS = GL.MAP_READ_BIT | GL.MAP_WRITE_BIT | GL.MAP_PERSISTENT_BIT | GL.MAP_COHERENT_BIT


def test_the_memory_object_and_the_mapping_both_stay_usable(sharing, objects):
    source = objects.buffer(random_array(999), FLAGS)
    memory = sharing.share(source, READ_WRITE)
    mapping, seen = source.map(FLAGS), np.empty(999, "u1")
    for seed in (1, 2):
        theirs, ours = random_array((2, 999), seed=seed)
        mapping[:] = theirs
        with sharing.holding(memory):
            cl.enqueue_copy(sharing.queue, seen, memory)
            cl.enqueue_copy(sharing.queue, memory, ours)
        objects.gl.Finish()
        assert_same_bits(seen, theirs)
        assert_same_bits(mapping, ours)
        assert_same_bits(source.read(), ours)
