"""The fork server's last import: Numba sets itself up at its first call, here for all workers."""

import sys

if "numba" in sys.modules:
    from sfdl_dask.kernels.jit import ordered_kernel

    @ordered_kernel
    def _first_call() -> None:
        pass

    _first_call()
