"""The contract suite's own tests, on wgpu's objects. Those that call GL have their twins in the files beside this."""

import pytest
from contract import test_awkward_input as awkward
from contract import test_bad_input as bad_input
from contract import test_buffers as buffers
from contract import test_conversions as conversions
from contract import test_frames as frames
from contract import test_handoffs as handoffs
from contract import test_misuse as misuse
from contract import test_one_way as one_way
from contract import test_opencl as opencl
from contract import test_parts as parts
from contract import test_video as video
from contract.test_frames import captured  # noqa: F401
from contract.test_handoffs import words  # noqa: F401
from contract.test_one_way import image  # noqa: F401

CONTRACT = {
    awkward: """records a_batch_of_one_fills_a_buffer malformed_options""",
    bad_input: """an_array_that_does_not_fit an_out_that_cannot_be_filled""",
    buffers: """dtype_and_shape_reinterpret structured_elements""",
    conversions: """
        arrays_as_people_bring_them a_result_belongs_to_the_caller an_object_that_speaks_only_dlpack
        each_resource_of_a_read_has_a_dtype_of_its_own""",
    frames: """
        the_route_is_the_source_s a_slot_is_kept_until_it_is_captured_again one_image_of_a_list
        other_parts_of_the_same_size_leave_the_source_in_place read_converts_into_the_caller_s_array
        a_capture_sees_what_compute_has_just_written captures_keep_their_place_among_slow_draws
        a_bad_slot_changes_nothing closed_frames_leave_their_source_open
        a_closed_source_changes_nothing a_source_that_compute_holds_changes_nothing only_a_2d_image_is_a_source""",
    handoffs: """
        compute_sees_a_slow_shader_s_result graphics_sees_a_slow_kernel_s_result
        a_slow_shader_does_not_overwrite_a_later_write closing_under_a_running_kernel_keeps_its_result
        what_compute_leaves_alone_keeps_its_value read_access_sees_each_frame_and_refuses_writes discard
        an_exception_hands_the_resource_back an_exception_under_discard_stores_nothing
        a_batch_of_mixed_kinds_routes_and_access blocks_may_overlap_in_any_order""",
    misuse: """double_acquire a_view_kept_past_its_block""",
    one_way: """
        every_three_steps_in_a_row each_read_sees_its_own_draw_behind_a_slow_kernel
        closing_one_of_a_batch_leaves_the_other_usable""",
    parts: """
        any_box_of_an_image any_rows_and_fields_of_a_buffer a_part_of_a_part conversions_apply_to_the_part
        a_part_that_grows_each_frame the_whole_still_works_after_only_parts_were_used
        parts_and_wholes_in_one_hand_off two_fields_of_the_same_rows_in_one_hand_off
        parts_keep_their_order_behind_slow_work misuse_changes_nothing
        closing_inside_a_part_s_block_keeps_what_was_written a_part_keeps_its_resource_shared
        a_part_of_an_opencl_image_is_an_image_of_its_size a_bad_index_of_a_buffer""",
    video: """an_even_part_of_an_odd_image frames_and_several_resources""",
}
globals().update({f"test_{n}": getattr(page, f"test_{n}") for page, names in CONTRACT.items() for n in names.split()})


class Records:
    """A structured buffer: the bridge's, or the program's with one usage or the other."""

    def __init__(self, side, objects, usage):
        self.contents = parts.noise((40,), parts.RECORD, 0)
        if usage:
            self.shared = side.share(objects.buffer(self.contents, usage), dtype=parts.RECORD)
        else:
            self.shared = side.buffer(40, parts.RECORD)
            self.shared.write(self.contents)
        self._buffer = objects.behind(self.shared)

    def assert_right(self):
        assert self._buffer.read().tobytes() == self.contents.tobytes()


@pytest.fixture(params=["COPY_SRC|COPY_DST", "COPY_SRC|STORAGE", None], ids=["copies", "storage", "new buffer"])
def records(request, side, objects):
    return Records(side, objects, request.param)


@pytest.mark.parametrize(
    ("check", "format", "dtype", "channels", "layout", "flip"),
    [
        (conversions.check_write, "RGBA8", "f4", "RGB", "CHW", True),
        (conversions.check_write, "RGBA16F", "u1", "BGRA", "CHW", False),
        (conversions.check_read, "RGBA8", "f4", "RGB", "CHW", True),
        (conversions.check_read, "RGBA32F", "u1", "BGRA", "HWC", False),
    ],
)
def test_chosen_conversions(side, objects, check, format, dtype, channels, layout, flip):
    check(side, objects.image(format), dtype, channels, layout, flip, side.device_array)


@opencl.on_opencl
def test_opencl_images(side, objects):
    opencl.test_a_kernel_reads_one_image_and_writes_another(side, objects, "RGBA8")
