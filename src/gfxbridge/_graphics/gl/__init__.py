"""OpenGL and OpenGL ES, in whatever context the host program has made current."""
