from support.gl_back_end import calls, graphics  # noqa: F401
from support.matrix import *  # noqa: F403
