"""What the workers' fork server runs when it starts. Never import it anywhere else."""

import atexit
import gc
import os
import signal
from importlib import import_module

from sfdl_dask.runtime.cluster.launch import ONE_THREAD
from sfdl_dask.runtime.stopping import STOP_SIGNALS


def _in_worker() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # collections would copy the pages that the workers share
    gc.enable()


# Terminals and Slurm signal every process. The one that started the workers stops them.
for _number in STOP_SIGNALS:
    signal.signal(_number, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
os.register_at_fork(after_in_child=_in_worker)
os.environ.update(ONE_THREAD)
gc.disable()

for _module in ("sfdl_dask.runtime.cluster.worker", "sfdl_dask.runtime.tasks", "scipy.linalg"):
    import_module(_module)

# The server holds the caller's output pipes open for as long as it takes to unload its modules.
atexit.register(os._exit, 0)
