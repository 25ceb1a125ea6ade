from pycuda import _driver

if not _driver.have_gl_ext():
    raise ImportError("This PyCUDA has no GL.")


def __getattr__(name):
    return getattr(_driver, {"make_context": "make_gl_context", "init": "gl_init"}.get(name, name))
