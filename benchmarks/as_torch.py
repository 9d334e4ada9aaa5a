"""tilefill.torch beside the functions that it stands in for, on one thread."""

import functools

from benchmarks.timing import Table, check_bytes, race


def run() -> None:
    import torch

    import tilefill.torch

    pads = tilefill.torch.pad, torch.nn.functional.pad
    batches = tilefill.torch.pad_sequence, torch.nn.utils.rnn.pad_sequence
    image, maps = torch.randint(255, (3, 480, 640), dtype=torch.uint8), torch.rand(8, 64, 56, 56)
    last = maps.contiguous(memory_format=torch.channels_last)
    lengths = torch.randint(20, 512, (64,), generator=torch.Generator().manual_seed(0)).tolist()
    tokens, frames = [torch.arange(n) for n in lengths], [torch.rand(n, 80) for n in lengths]
    cases = {
        "pad (8, 8)": (pads, torch.rand(8, 8), (1, 1)),
        "pad (128, 128)": (pads, torch.rand(128, 128), (1, 1), "constant", 2.0),
        "pad an image": (pads, image, (0, 0, 80, 80), "constant", 114),
        "pad feature maps": (pads, maps, (1,) * 4),
        "the same, channels last": (pads, last, (1,) * 4),
        "reflect an image": (pads, image, (4,) * 4, "reflect"),
        "reflect a clip": (pads, torch.rand(1, 160_000), (200, 200), "reflect"),
        "circular feature maps": (pads, maps, (2,) * 4, "circular"),
        "pad_sequence of tokens": (batches, tokens, True),
        "tokens, time first": (batches, tokens, False),
        "pad_sequence of frames": (batches, frames, True),
        "frames, time first": (batches, frames, False),
        "pad_sequence of two": (batches, tokens[:2], True),
    }
    table = Table("tilefill.torch (µs)", "call", "tilefill", "PyTorch's", "speed-up")
    for name, (functions, *arguments) in cases.items():
        ours, theirs = (functools.partial(function, *arguments) for function in functions)
        contenders = {"ours": ours, "theirs": theirs}
        check_bytes(contenders, oracle="theirs")
        times = race(contenders)
        table.row(name, times["ours"], times["theirs"], times["theirs"] / times["ours"])
