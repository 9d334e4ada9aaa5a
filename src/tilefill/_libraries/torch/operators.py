"""Our operators. Only programs saved with version 0.1 name the first two."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._errors import named
from ..._plan import Axis, Map, Plan, rules
from ..._run.execute import execute
from ..._run.job import gather_job
from ..._tilefill_native import Counts
from ..lookup import adapt
from ..operands import operand
from .adapter import CPU, plain_adapter
from .versions import CUDA_GRAPH_UNSAFE, register_vmap

_FIELDS = 6  # integers for each axis

torch.library.define(
    "tilefill::gather",
    "(Tensor x, Tensor? constant, Tensor? counts, str kernel, SymInt[] axes, bool sided, bool flat)"
    " -> Tensor",
)
torch.library.define(
    "tilefill::pad_batch", "(Tensor[] items, Tensor constant, SymInt[] shape, bool left) -> Tensor"
)
torch.library.define(
    "tilefill::cast",
    "(Tensor x, ScalarType dtype, str name) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag, *CUDA_GRAPH_UNSAFE),
)


@torch.library.impl("tilefill::gather", "CompositeImplicitAutograd")
def _gather(
    x: Tensor,
    constant: Tensor | None,
    counts: Tensor | None,
    kernel: str,
    axes: Sequence[int],
    sided: bool,
    flat: bool,
) -> Any:
    rows = [axes[i : i + _FIELDS] for i in range(0, len(axes), _FIELDS)]
    maps = tuple(Axis(Map(int(kind)), *rest) for kind, *rest in rows)
    plan = Plan(kernel, maps, sided, joined=len(maps) - 1 if flat else 0)
    adapter, x = adapt(x)
    value = None if constant is None else operand(constant, adapter)
    table = None if counts is None else Counts(counts.contiguous().numpy())
    return execute(gather_job((rules.given, (plan,)), adapter, x, value, table))


@torch.library.impl("tilefill::pad_batch", "CompositeImplicitAutograd")
def _pad_batch(items: list[Tensor], constant: Tensor, shape: list[int], left: bool) -> Tensor:
    batch, sizes = items[0].new_empty(shape), shape[1:]
    batch[...] = constant
    for i, item in enumerate(items):
        kept = item[tuple(slice(size) for size in sizes)]
        pairs = zip(sizes, kept.shape, strict=True)
        batch[i, *[slice(size - n, size) if left else slice(n) for size, n in pairs]] = kept
    return batch


@torch.library.impl("tilefill::cast", "CompositeExplicitAutograd")
def _cast(x: Tensor, dtype: torch.dtype, name: str) -> Tensor:
    """By the casting rule. Compiled and transformed code calls it once there are values. It waits
    for the device, which a CUDA graph cannot do."""
    own, result = (plain_adapter(each, CPU) for each in (x.dtype, dtype))
    values = own.to_numpy(x.resolve_conj().resolve_neg().cpu())
    return result.from_numpy(named(name, result.cast, values).copy()).to(x.device)


cast = torch.ops.tilefill.cast.default
torch.library.register_fake(cast, lambda x, dtype, _: x.new_empty(x.shape, dtype=dtype))
register_vmap(cast, lambda _, axes, *arguments: (cast(*arguments), axes[0]))
