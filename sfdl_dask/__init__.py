"""Face recognition from image sets and video, trained on Dask."""

import lazy_loader

__version__ = "0.3.0"

# __init__.pyi lists the public names. Each is imported on first use, so that the command line and
# the workers load only what they run.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
