"""The array functions: from arguments as users bring them to jobs. The stub has their types."""

from .._batch.collate import Collate  # noqa: F401
from .._batch.padding import pad_batch  # noqa: F401
from .._batch.ragged import Ragged, pack, unpad  # noqa: F401
from .create import fill, full, full_like, ones, ones_like, zeros, zeros_like  # noqa: F401
from .gather import expand, repeat, tile  # noqa: F401
from .padding import copy, pad, pad_to  # noqa: F401
