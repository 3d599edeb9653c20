"""Imported only by the process from which a local cluster's workers are forked, so that they start ready to work."""

import gc
import os
from importlib import import_module

# Dask sets these for each worker, which is too late for libraries that are loaded before the fork.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))

gc.disable()
for module in ("distributed", "dask.dataframe", "daskfind.search"):
    import_module(module)
gc.freeze()  # the collector would touch every object, and so give each worker its own copy
gc.enable()
