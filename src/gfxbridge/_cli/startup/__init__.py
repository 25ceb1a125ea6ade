"""The folder that `gfxbridge run` puts first in PYTHONPATH. It must hold nothing but `sitecustomize`."""
