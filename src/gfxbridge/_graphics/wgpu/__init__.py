"""wgpu: its buffers and textures, and the Vulkan layer through which they reach compute with no host copy."""
