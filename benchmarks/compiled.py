"""Inside torch.compile, beside PyTorch's own functions."""

from collections.abc import Callable
from typing import Any

import tilefill
from benchmarks.timing import Table, check_bytes, geometric_mean, race

Step = Callable[[Any], Any]
BORDER = (0, 0), (0, 0), (3, 3), (3, 3)


def _steps() -> dict[str, tuple[Step, Step]]:
    """Ours and PyTorch's, for feature maps."""
    import torch

    pad = torch.nn.functional.pad

    def padded(ours: str, theirs: str) -> tuple[Step, Step]:
        return lambda x: tilefill.pad(x, BORDER, ours), lambda x: pad(x, (3,) * 4, theirs)

    def our_model(x: Any) -> Any:
        y = tilefill.repeat(tilefill.pad(x.relu(), BORDER, "reflect"), 2, 1)
        return tilefill.pad(y, BORDER, value=1) + tilefill.full(y.shape[-1] + 6, 2, x.dtype)

    def their_model(x: Any) -> Any:
        y = pad(x.relu(), (3,) * 4, "reflect").repeat_interleave(2, 1)
        return pad(y, (3,) * 4, value=1) + torch.full((y.shape[-1] + 6,), 2, dtype=x.dtype)

    return {
        "pad": padded("constant", "constant"),
        "reflect": padded("reflect", "reflect"),
        "edge": padded("edge", "replicate"),
        "wrap": padded("wrap", "circular"),
        "repeat": (lambda x: tilefill.repeat(x, 4, 1), lambda x: x.repeat_interleave(4, 1)),
        "tile": (lambda x: tilefill.tile(x, (2, 2)), lambda x: x.repeat(1, 1, 2, 2)),
        "full": (lambda x: tilefill.full_like(x, 7), lambda x: torch.full_like(x, 7)),
        "a model with three of them": (our_model, their_model),
    }


def _speed_up(ours: Step, theirs: Step, x: Any, dynamic: bool) -> float:
    import torch

    def contender(step: Step) -> Callable[[], Any]:
        compiled = torch.compile(lambda x: step(x) * 2, fullgraph=True, dynamic=dynamic)
        if not x.requires_grad:
            return lambda: compiled(x)
        ones = torch.ones_like(compiled(x))
        return lambda: torch.autograd.grad(compiled(x), x, ones)[0]

    torch.compiler.reset()
    contenders = {"ours": contender(ours), "theirs": contender(theirs)}
    check_bytes(contenders, oracle="theirs")
    times = race(contenders, rounds=21)
    return times["theirs"] / times["ours"]


def run() -> None:
    import torch

    x = torch.rand(8, 32, 56, 56)
    cases = {
        "fixed shapes": (x, False),
        "dynamic": (x, True),
        "with backward": (x.clone().requires_grad_(), False),
        "both": (x.clone().requires_grad_(), True),
    }
    table, rows = Table("under Inductor, x PyTorch's own", "call", *cases), []
    for name, steps in _steps().items():
        has_gradient = name != "full"
        rows.append(
            [
                _speed_up(*steps, given, dynamic)
                if has_gradient or not given.requires_grad
                else None
                for given, dynamic in cases.values()
            ]
        )
        table.row(name, *rows[-1])
    means = [geometric_mean(filter(None, column)) for column in zip(*rows, strict=True)]
    table.row("**geometric mean**", *means)
