"""How Direct3D's formats lie in mapped memory. Nothing here calls a device."""
