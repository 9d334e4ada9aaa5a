"""The code of docs/recipes.md, as it stands there, against the libraries whose work it does."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support.processes import run_python

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text("utf-8")
TORCHVISION = Path(sys.prefix) / "torchvision"


def code_of(title):
    opening, *sections = PAGE.split("\n## ")
    (section,) = [text for text in sections if text.startswith(title)]
    return "\n".join(re.findall(r"```python\n(.*?)```", opening + section, re.S))


def recipe(title):
    exec(code_of(title), names := {})
    return names


def same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def token_rows(count, longest):
    rng = np.random.default_rng(count)
    return [rng.integers(2, 99, n).tolist() for n in rng.integers(1, longest, count)]


WITH_TORCHVISION = f"""
import sys
sys.path.append({str(TORCHVISION)!r})
try:
    import torchvision
except RuntimeError:  # its compiled operators need another build of PyTorch, and we use none
    for name in ("nms", "qnms"):
        torch.library.define(f"torchvision::{{name}}", "(Tensor a, Tensor b, float c) -> Tensor")
from torch.nn.utils.rnn import pad_sequence
from torchvision import tv_tensors
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.transforms import v2
from tilefill.torch import shared

def sample(index):
    size, count = rng.integers(100, 300, 2).tolist(), index % 4
    corners = torch.tensor([[10.0, 10, 50, 60]]) + torch.rand(count, 4)
    boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=size)
    target = {{"boxes": boxes, "labels": torch.arange(count), "image_id": index}}
    image = v2.ToImage()(rng.integers(0, 256, (*size, 3), np.uint8))
    return v2.RandomHorizontalFlip()(image, target)

samples = list(map(sample, range(12)))
assert type(samples[0][0]) is tv_tensors.Image
statistics = mean.ravel().tolist(), std.ravel().tolist()
normalise = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(*statistics)])
batched = GeneralizedRCNNTransform(1, 1, *statistics).batch_images
options = {{"num_workers": 1, "multiprocessing_context": "fork", "collate_fn": shared(collate)}}
for i, batch in enumerate(torch.utils.data.DataLoader(samples, 4, **options)):
    images, targets = zip(*samples[4 * i : 4 * i + 4])
    masks = batched([torch.ones(1, *image.shape[1:]) for image in images])[:, 0].bool()
    padded = {{k: pad_sequence([t[k] for t in targets], True, -1) for k in ("boxes", "labels")}}
    others = {{"is_object": padded["labels"] >= 0, "image_id": torch.arange(4) + 4 * i}}
    expected = (batched(list(map(normalise, images))), masks), padded | others
    torch.testing.assert_close(batch, expected, rtol=0, atol=0)
    print(batch[0][0].is_shared())  # PyTorch's own way would have made it so
"""


@pytest.mark.skipif(not TORCHVISION.exists(), reason="needs `make .venv/torchvision`")
def test_detection_equals_torchvisions_transforms():
    assert run_python(code_of("Detection") + WITH_TORCHVISION).split() == ["False"] * 3


def test_patches_equal_those_of_qwens_processor():
    from transformers import Qwen2VLImageProcessorPil

    rng = np.random.default_rng(0)
    images = [
        rng.integers(0, 256, (*size, 3), np.uint8) for size in 28 * rng.integers(1, 9, (5, 2))
    ]
    options = {"do_resize": False, "input_data_format": "channels_last", "return_tensors": "np"}
    expected = Qwen2VLImageProcessorPil()(images, **options)
    pixel_values, offsets = recipe("Qwen2-VL")["qwen_patches"](images)
    np.testing.assert_allclose(pixel_values, expected.pixel_values, 0, 1e-6, strict=True)
    assert np.diff(offsets).tolist() == expected.image_grid_thw.prod(axis=1).tolist()


def test_seq2seq_equals_the_collator_of_transformers():
    import transformers
    from tokenizers import Tokenizer, models

    words = Tokenizer(models.WordLevel({"<pad>": 0}, "<pad>"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
    sizes = {"vocab_size": 99, "d_model": 8, "d_kv": 1, "d_ff": 1, "num_layers": 1}
    config = transformers.T5Config(**sizes, pad_token_id=0, decoder_start_token_id=0)
    model = transformers.T5ForConditionalGeneration(config)
    theirs = transformers.DataCollatorForSeq2Seq(tokenizer, model, pad_to_multiple_of=8)
    for labels in (token_rows(9, 20), [[7] * 8] * 9):
        samples = [
            {"input_ids": ids, "attention_mask": [1] * len(ids), "labels": own}
            for ids, own in zip(token_rows(9, 40)[::-1], labels, strict=True)
        ]
        same(recipe("Sequence to sequence")["seq2seq"](samples), dict(theirs(samples)))


def test_windows_equal_stacked_slices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    windows, starts = recipe("Windows")["windows"], np.array([0, 4935, 17, 17])
    tokens = np.memmap("train.bin", np.uint16, "r+")
    tokens[:] = np.random.default_rng(0).integers(0, 2**16, len(tokens))
    unfolded = torch.from_numpy(tokens.astype(np.int64)).unfold(0, 64, 1)
    same(windows(starts, 64), [unfolded[starts], unfolded[starts + 1]])


def test_packed_rows_equal_those_of_transformers():
    from transformers import DataCollatorWithFlattening

    batch = recipe("Packed rows")["packed"](rows := token_rows(7, 30))
    assert batch.pop("use_cache") is False
    same(batch, dict(DataCollatorWithFlattening()([{"input_ids": row} for row in rows])))


def test_no_packed_token_attends_across_a_boundary():
    from transformers import AutoModelForCausalLM

    try:
        model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    except OSError as error:
        pytest.skip(f"cannot download the model, perhaps because we are offline: {error}")
    packed, rows = recipe("Packed rows")["packed"], token_rows(4, 12)
    with torch.no_grad():
        logits = model(**packed(rows)).logits[0]
        alone = torch.cat([model(torch.tensor([row])).logits[0] for row in rows])
        changed = model(**packed([[token + 1 for token in rows[0]], *rows[1:]])).logits[0]
    torch.testing.assert_close(logits, alone, rtol=0, atol=1e-2)
    torch.testing.assert_close(changed[len(rows[0]) :], logits[len(rows[0]) :])
    assert not torch.allclose(changed[0], logits[0], atol=0.1)
