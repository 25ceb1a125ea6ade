"""What GL stores behind a texture, a renderbuffer or a window, and making objects of our own."""
