"""Two back ends that the package has never heard of. Importing this adds them to the table."""

from gfxbridge._api import backends

backends.GRAPHICS.append("toys.graphics")
backends.COMPUTE.insert(0, "toys.compute")
