"""Collate, against transformers' and PyTorch's own collators."""

import pickle
from collections import UserDict
from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from support.arrays import assert_same
from tokenizers import Tokenizer, models
from torch.utils.data import DataLoader, default_collate
from transformers import DataCollatorForSeq2Seq, PreTrainedTokenizerFast

from tilefill import Collate, Ragged

COLLATE = Collate({"ids": 0}, mask="mask")


def same(ours, theirs):
    torch.testing.assert_close(dict(ours), dict(theirs), rtol=0, atol=0)


def tokenized(count):
    rng = np.random.default_rng(0)
    return [
        {
            "input_ids": rng.integers(1, 99, n).tolist(),
            "attention_mask": [1] * n,
            "labels": rng.integers(1, 99, rng.integers(1, 9)).tolist(),
        }
        for n in rng.integers(1, 20, count)
    ]


FORMS = {
    "dictionaries": lambda samples: samples,
    "other mappings": lambda samples: tuple(map(UserDict, samples)),
    "tensors": lambda samples: [{k: torch.tensor(v) for k, v in s.items()} for s in samples],
    "lists": lambda samples: pa.Table.from_pylist(samples).to_pydict(),
    "Ragged": lambda samples: {
        key: Ragged.from_arrow(pa.array([s[key] for s in samples])) for key in samples[0]
    },
    "pyarrow": pa.Table.from_pylist,
    "Polars": pl.DataFrame,
    "pandas": pd.DataFrame,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(("side", "multiple"), [("right", 1), ("left", 8)])
def test_equals_the_collator_of_transformers(form, side, multiple):
    words = Tokenizer(models.WordLevel({"<pad>": 0}, "<pad>"))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", padding_side=side
    )
    options = {"dtype": torch.int64, "side": side, "multiple_of": multiple}
    ours = Collate({"input_ids": 0, "labels": -100}, mask="attention_mask", **options)
    theirs = DataCollatorForSeq2Seq(tokenizer, pad_to_multiple_of=multiple)
    same(ours(form(tokenized(9))), theirs(tokenized(9)))


def test_it_reaches_a_spawned_worker():
    collate = Collate({"input_ids": 0, "labels": -100}, mask="attention_mask", dtype=torch.int64)
    assert b"tilefill._" not in pickle.dumps(collate)
    options = {"collate_fn": collate, "num_workers": 1, "multiprocessing_context": "spawn"}
    (batch,) = DataLoader(tokenized(4), 4, **options)
    same(batch, collate(tokenized(4)))


def test_a_fields_own_arguments_come_before_the_options():
    fields = {"audio": {"std": 2, "dtype": "f4", "side": "right"}, "ids": {"value": 9}, "other": 7}
    samples = [{"ids": [1], "other": [], "audio": [2, 4]}, {"ids": [], "other": [3], "audio": [6]}]
    batch = Collate(fields, mask="mask", dtype="i2", side="left", shape=2)(samples)
    assert list(batch) == ["ids", "other", "audio", "mask"]
    assert_same(batch["audio"], np.array([[1, 2], [3, 0]], "f4"))
    assert_same(batch["mask"], [[True, True], [True, False]])
    assert_same(batch["ids"], np.array([[9, 1], [9, 9]], "i2"))
    assert_same(batch["other"], np.array([[7, 7], [7, 3]], "i2"))
    assert samples[0] == {"ids": [1], "other": [], "audio": [2, 4]}


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ({"dtype": "u2"}, np.uint16),
        ({"dtype": torch.int32}, torch.int32),
        ({"dtype": torch.bfloat16}, torch.bool),
        ({"mask_dtype": "f4"}, np.float32),
    ],
)
def test_the_masks_dtype(options, dtype):
    assert Collate({"ids": 0}, mask="mask", **options)([{"ids": [1]}])["mask"].dtype == dtype


@pytest.mark.parametrize(
    "entries",
    [
        [1, 2],
        [0.5, 2.0],
        [True, False],
        [np.float32(1), np.float32(2)],
        [np.ones((2, 3), "u1"), np.zeros((3, 2), "u1").T],
        [torch.tensor(1), torch.tensor(2)],
        [torch.ones(2, dtype=torch.float16)] * 2,
    ],
    ids=lambda entries: type(entries[0]).__name__,
)
def test_other_keys_are_stacked_in_the_first_fields_library(entries):
    expected = default_collate(entries)
    for ids, own in [(torch.ones(1), expected), (np.ones(1), expected.numpy())]:
        for samples in (
            [{"ids": ids, "other": entry} for entry in entries],
            {"ids": [ids] * 2, "other": entries},
            {"ids": [ids] * 2, "other": expected.numpy()},
        ):
            stacked = COLLATE(samples)["other"]
            assert type(stacked) is type(own)
            assert_same(np.asarray(stacked), own)
    stacked = COLLATE([{"ids": jnp.ones(1), "other": entry} for entry in entries])["other"]
    assert isinstance(stacked, jax.Array) and stacked.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "entries",
    [
        ["a", "b"],
        [np.str_("a"), np.str_("b")],
        [b"a", b"b"],
        [1, None],
        [1, "a"],
        [2**70, 1],
        [Decimal(1), Decimal(2)],
        [{"a": 1}, {"a": 2}],
        [[1], [2, 3]],
        [["a"], ["b"]],
        [np.ones(1), np.ones(2)],
        [np.ones(1), None],
    ],
    ids=repr,
)
def test_the_rest_are_left_as_lists(entries):
    left = COLLATE([{"ids": [1], "other": entry} for entry in entries])["other"]
    assert type(left) is list and list(map(id, left)) == list(map(id, entries))


@pytest.mark.parametrize("table", [lambda t: t, pl.DataFrame], ids=["pyarrow", "Polars"])
def test_the_other_columns_of_a_table(table):
    columns = {"ids": [[1], []], "n": pa.array([1, 2], "i2"), "text": ["a", "b"], "gap": [1, None]}
    batch = COLLATE(
        table(pa.table(columns | {"box": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32()))}))
    )
    assert_same(batch["n"], np.array([1, 2], "i2"))
    assert_same(batch["box"], np.array([[1, 2], [3, 4]], "f4"))
    assert (batch["text"], batch["gap"]) == (["a", "b"], [1, None])


def test_a_stacked_key_keeps_its_gradient():
    x = torch.ones(2, requires_grad=True)
    COLLATE([{"ids": [1], "other": x}] * 3)["other"].sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_no_samples():
    assert {key: value.shape for key, value in COLLATE([]).items()} == {
        "ids": (0, 0),
        "mask": (0, 0),
    }


@pytest.mark.parametrize(
    ("samples", "error", "message"),
    [
        ([{"ids": [1]}, {"idz": [1]}], ValueError, "sample 1 has no key 'ids'"),
        ([{"text": "a"}], ValueError, r"sample 0 has no key 'ids', only \['text'\]"),
        ([{"ids": [1]}, {"ids": [1], "n": 1}], ValueError, "sample 0 has no key 'n'"),
        ([{"ids": [1]}, [1]], TypeError, "sample 1 is a list"),
        ([{"ids": [1]}, {"ids": ["a"]}], TypeError, "key 'ids': item 1"),
        ({"text": ["a"]}, ValueError, "there is no column 'ids'"),
        ({"ids": [[1]], "n": [1, 2]}, ValueError, "the columns differ in length"),
        ({"ids": [1], "text": "a"}, TypeError, "key 'text' holds a str, which is no column"),
    ],
)
def test_wrong_samples(samples, error, message):
    with pytest.raises(error, match=f"^Collate: {message}"):
        COLLATE(samples)


@pytest.mark.parametrize(
    ("fields", "options", "error", "message"),
    [
        (["ids"], {}, TypeError, "fields is a list"),
        ({}, {}, ValueError, "fields is empty"),
        ({"ids": 0}, {"mask": "ids"}, ValueError, "mask='ids' must name a key to add"),
        ({"ids": 0}, {"mask": True}, ValueError, "mask=True"),
        ({"ids": 0}, {"return_mask": True}, TypeError, "'return_mask' is not an option"),
        ({"ids": {"padding": 1}}, {}, TypeError, "'padding' is not an option"),
    ],
)
def test_wrong_arguments(fields, options, error, message):
    with pytest.raises(error, match=f"^Collate: {message}"):
        Collate(fields, **options)


@pytest.mark.parametrize("form", [list, np.array, torch.tensor, lambda x: torch.tensor(x).float()])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"side": "left", "multiple_of": 4, "dtype": torch.int32},
        {"shape": 2, "truncate": "left", "side": "center"},
        {"shape": 3, "at": [-1, 1, 0]},
    ],
    ids=str,
)
def test_the_samples_own_mask_is_padded_as_the_first_field_is(form, options):
    masks = [[0, 1, 0, 1], [1], []]
    samples = [{"ids": np.array(mask, int) * 7, "mask": form(mask)} for mask in masks]
    batch = Collate({"ids": 0}, mask="mask", **options)(samples)
    assert type(batch["mask"]) is type(batch["ids"])
    assert_same(np.asarray(batch["mask"]), np.asarray(batch["ids"]) // 7)


def test_an_images_own_mask():
    masks = [np.eye(3, dtype=bool), np.eye(1, 5, dtype=bool)]
    samples = [{"image": np.stack([mask * 1.0] * 2), "mask": mask} for mask in masks]
    batch = Collate({"image": {"axis": (2, 1), "side": ("left", "right")}}, mask="mask")(samples)
    assert_same(batch["mask"], batch["image"][:, 0] == 1)


@pytest.mark.parametrize(
    ("ids", "mask", "message"),
    [
        ([1, 2], [1], r"sample 0 has shape \(1,\), but the field needs \(2,\)"),
        ([1], [[1]], r"sample 0 has shape \(1, 1\)"),
        ([1], [0.5], "int64 cannot hold these masks"),
        ([0.5], [2], "bool cannot hold these masks"),
    ],
)
def test_an_own_mask_that_does_not_suit(ids, mask, message):
    with pytest.raises(ValueError, match=f"key 'mask': .*{message}"):
        COLLATE([{"ids": ids, "mask": mask}])


FIELD_FORMS = [
    lambda rows: rows,
    lambda rows: list(map(np.array, rows)),
    lambda rows: list(map(torch.tensor, rows)),
    lambda rows: [np.array(rows[0]), rows[1]],
    pa.array,
]


@pytest.mark.parametrize("form", FIELD_FORMS, ids=range(len(FIELD_FORMS)))
@pytest.mark.parametrize(
    ("dtype", "suits", "is_changed"),
    [
        (torch.int64, 3, 0.5),
        (torch.bool, 1, 2),
        (torch.bfloat16, 255, 257),
        (torch.float32, 0.1, 2**24 + 1),
    ],
    ids=str,
)
def test_a_dtype_for_all_fields_refuses_one_that_it_would_change(form, dtype, suits, is_changed):
    collate = pickle.loads(pickle.dumps(Collate({"ids": 0, "gain": 0}, dtype=dtype)))
    assert collate({"ids": [[1], []], "gain": form([[suits], [suits]])})["gain"].dtype == dtype
    columns = {"ids": [[1], []], "gain": form([[is_changed * 0], [is_changed]])}
    with pytest.raises(TypeError, match=r"key 'gain': .*a dtype of its own"):
        collate(columns)
    own = Collate({"ids": 0, "gain": {"dtype": dtype}}, dtype=dtype)(columns)["gain"]
    assert own[1] == torch.tensor(is_changed).to(dtype)
    assert collate({"ids": [[], []], "gain": [np.array([]), []]})["gain"].shape == (2, 0)


@pytest.mark.parametrize("column", [np.array([[1], [2]], ">i4"), list(np.array([[1], [2]], ">i4"))])
def test_big_endian_numbers_are_stacked_beside_tensors(column):
    other = COLLATE({"ids": [torch.ones(1)] * 2, "other": column})["other"]
    assert (other.dtype, other.tolist()) == (torch.int32, [[1], [2]])
