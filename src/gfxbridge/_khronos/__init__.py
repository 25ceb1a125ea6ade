"""The Khronos sharing calls on integer handles. `gfxbridge.khr` and the layer both translate to this."""
