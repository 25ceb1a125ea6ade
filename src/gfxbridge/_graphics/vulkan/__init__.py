"""Vulkan, which every vendor has, as a source of exportable memory and semaphores."""
