"""A count for each index. Those of the host are a native Counts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._tilefill_native import Counts
from .views import DeviceArray

_FEW = 2**14  # the host sums as many sooner than a device starts to


class DeviceCounts(NamedTuple):
    """Counts that were checked and summed where they were."""

    ends: DeviceArray  # the running sums, which are ours alone
    total: int

    @property
    def values(self) -> NDArray[np.int64]:
        """The counts on the host. This waits for the device."""
        ends: NDArray[np.int64] = self.ends.device.to_numpy(self.ends.owner)
        return np.diff(ends, prepend=0)


AnyCounts = Counts | DeviceCounts


def length_of(counts: AnyCounts) -> int:
    return counts.ends.shape[0] if isinstance(counts, DeviceCounts) else len(counts.values)


def ends_on(device: Any, counts: AnyCounts) -> DeviceArray:
    """The running sums, for the kernels of an adapter's device."""
    if isinstance(counts, DeviceCounts):
        return counts.ends
    if len(counts.values) <= _FEW:
        return device.upload(np.cumsum(counts.values))  # type: ignore[no-any-return]
    uploaded = device.upload(counts.values)
    with device.making_tables():
        return device.variant(np.int64).view(uploaded.owner.cumsum(0))  # type: ignore[no-any-return]
