"""A pytest plugin that puts tilefill.numpy's functions in the place of NumPy's."""

import numpy as np

import tilefill.numpy

tilefill.numpy._FEW = 2  # so that small arrays reach our kernels too
for name in tilefill.numpy.__all__:
    setattr(np, name, getattr(tilefill.numpy, name))
