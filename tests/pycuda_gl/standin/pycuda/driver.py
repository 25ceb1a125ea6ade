from pycuda._driver import *  # noqa: F403
