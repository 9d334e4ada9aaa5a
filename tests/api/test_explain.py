import threading

import numpy as np
import pytest
from support.engines import tuned

import tilefill
from tilefill import _tilefill_native

IMAGE = np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)
BEST = _tilefill_native.instruction_sets()[0]


def test_it_runs_the_call_once_with_all_its_arguments():
    out, calls = np.zeros(9), []

    def fill(*args, function, **kwargs):
        calls.append(function(*args, **kwargs))

    text = tilefill.explain(fill, out, value=7, function=tilefill.fill)
    assert (len(calls), out.tolist()) == (1, [7] * 9)
    assert text.startswith(f"back end: cpu, with {_tilefill_native.tuning()[0]}, on 1 thread")
    assert "loops: 9 " in text


@pytest.mark.skipif(BEST in ("sse2", "portable"), reason="this processor has no byte shuffle")
@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tilefill.copy(IMAGE), ["runs", "blocks of rows"]),
        (lambda: tilefill.copy(IMAGE[..., ::-1]), ["boxes", "shuffle", "in registers"]),
        (lambda: tilefill.copy(np.rot90(IMAGE)), ["boxes", "turn"]),
        (lambda: tilefill.copy(np.rot90(IMAGE), std=255), ["turn", "then convert"]),
        (lambda: tilefill.pad(IMAGE, 1), ["5 padded", "runs", "shuffle"]),
        (lambda: tilefill.tile(np.rot90(IMAGE), (4, 1, 1)), ["through a buffer", "turn", "runs"]),
        (lambda: tilefill.pad_batch([np.rot90(IMAGE), IMAGE]), ["2 items", "boxes", "turn"]),
    ],
)
def test_it_names_the_steps_and_kernels(call, words):
    with tuned(BEST):
        text = tilefill.explain(call)
    assert [word for word in words if word not in text] == []


def test_it_counts_threads_and_stays_short():
    items = [IMAGE[:n].T for n in range(100, 200)]
    with tuned(threads=True):
        text = tilefill.explain(tilefill.pad_batch, items)
    assert "on 3 thread" in text and text.endswith("and more") and text.count("\n") <= 10


def test_it_names_another_back_end_also_for_a_launch_that_was_kept():
    with tilefill.use_backend("numpy"):
        for _ in range(2):
            text = tilefill.explain(tilefill.pad, np.ones(3), 1, "edge")
            assert text == "back end: numpy, with its Pad kernel\nplan: 5 edge"


def test_it_says_when_a_library_records_the_call():
    torch = pytest.importorskip("torch")
    assert "recorded" in tilefill.explain(tilefill.tile, torch.ones(3, requires_grad=True), 2)


def test_errors_pass_through_and_other_threads_are_left_out():
    with pytest.raises(ValueError, match="negative"):
        tilefill.explain(tilefill.tile, IMAGE, -1)

    def elsewhere():
        assert "loops" in tilefill.explain(tilefill.copy, IMAGE)
        thread = threading.Thread(target=tilefill.copy, args=[IMAGE])
        thread.start()
        thread.join()

    assert "no bytes to write" in tilefill.explain(elsewhere)
