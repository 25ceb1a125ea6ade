from support.matrix import *  # noqa: F403
