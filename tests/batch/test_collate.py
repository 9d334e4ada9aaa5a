"""Collate, against transformers' and PyTorch's own collators."""

import dataclasses
import pickle
from collections import UserDict, namedtuple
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
from transformers import DataCollatorForSeq2Seq, PreTrainedTokenizerFast, is_torch_available

from tilefill import Collate, Quantization, QuantizedArray, Ragged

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


@pytest.mark.skipif(not is_torch_available(), reason="this transformers needs a newer PyTorch")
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
        ([1, 2], TypeError, "sample 0 is a int, which has no fields"),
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
        ({"ids": {"mask": "b"}, "b": 0}, {}, ValueError, "mask='b' must name a key to add"),
        ({(1, "a"): 0, (1, "b"): 0}, {"mask": "b"}, ValueError, "mask='b' must name a key to add"),
        ({"ids": {"mask": "a"}}, {"mask": "b"}, ValueError, "mask='b' needs a first padded field"),
        ({"ids": list}, {"mask": "b"}, ValueError, "mask='b' needs a first padded field"),
        ({"ids": -100}, {"mode": "edge"}, ValueError, "key 'ids': mode 'edge' takes no value"),
        ({"ids": 0}, {"like": "pt"}, TypeError, "like is 'pt'"),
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


Pair = namedtuple("Pair", "x target")


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    x: object
    target: object = dataclasses.field(kw_only=True)

    def __post_init__(self):
        assert np.ndim(self.x) == 1


KINDS = {
    "dictionary": (lambda x, target: {"x": x, "target": target}, "x", "target"),
    "tuple": (lambda *entries: entries, 0, 1),
    "list": (lambda *entries: list(entries), -2, -1),
    "named tuple": (Pair, "x", "target"),
    "named tuple, by index": (Pair, 0, -1),
    "dataclass": (lambda x, target: Record(x, target=target), "x", "target"),
}


def entry(holder, name):
    return holder[name] if isinstance(holder, dict) or type(name) is int else getattr(holder, name)


@pytest.mark.parametrize("inner", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("outer", KINDS.values(), ids=KINDS)
def test_the_batch_is_of_the_samples_kind(outer, inner):
    (make, first, second), (make_inner, boxes, label) = outer, inner
    samples = [make([1, 2], make_inner([5], 7)), make([3], make_inner([6, 6], 8))]
    collate = pickle.loads(pickle.dumps(Collate({first: 9, (second, boxes): -1})))
    batch = collate(samples)
    target = entry(batch, second)
    assert (type(batch), type(target)) == (type(samples[0]), type(entry(samples[0], second)))
    assert_same(entry(batch, first), [[1, 2], [3, 9]])
    assert_same(entry(target, boxes), [[5, -1], [6, 6]])
    assert_same(entry(target, label), [7, 8])
    assert entry(entry(samples[0], second), boxes) == [5]


@pytest.mark.parametrize("make", [KINDS[name][0] for name in ("dictionary", "list", "named tuple")])
def test_with_nothing_to_pad_it_gives_what_default_collate_gives(make):
    def sample(i):
        target = {"class": i, "weight": i / 2, "flag": i > 0, "id": np.int16(i), "name": str(i)}
        return make(np.full((3, 2), i, "f4"), target | {"boxes": torch.full((2, 4), i)})

    samples = list(map(sample, range(3)))
    first, second = ("x", "target") if isinstance(samples[0], dict) else (0, 1)
    for fields in ({first: 0, (second, "boxes"): -1}, {(second, "class"): 0}):
        ours, theirs = Collate(fields, like=torch.Tensor)(samples), default_collate(samples)
        assert type(ours) is type(theirs) and ours[second].pop("name") == theirs[second].pop("name")
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    pairs = [(np.ones(2, "u1") * i, i) for i in range(3)]
    ours = Collate({}, like=torch.Tensor)(pairs)
    torch.testing.assert_close(ours, tuple(default_collate(pairs)), rtol=0, atol=0)


def test_only_what_a_path_enters_is_collated_through():
    samples = [
        {"a": {"b": {"c": [i] * i, "n": i}, "other": {"n": i}}, "t": (i, "s")} for i in (1, 2)
    ]
    batch = Collate({("a", "b", "c"): 0})(samples)
    assert_same(batch["a"]["b"]["c"], [[1, 0], [2, 2]])
    assert_same(batch["a"]["b"]["n"], [1, 2])
    assert (batch["a"]["other"], batch["t"]) == ([{"n": 1}, {"n": 2}], [(1, "s"), (2, "s")])
    assert_same(
        Collate({("a", "b", "c"): 0})(pa.table({"a": [s["a"] for s in samples]}))["a"]["b"]["n"],
        [1, 2],
    )
    assert Collate({("a", "b", "c"): 0})([])["a"]["b"]["c"].shape == (0, 0)


def test_a_tuple_that_is_a_key_names_that_key():
    batch = Collate({("a", "b"): 0})([{("a", "b"): [1]}, {("a", "b"): []}])
    assert_same(batch["a", "b"], [[1], [0]])


@pytest.mark.parametrize(
    "fields",
    [
        {("a", "x"): {"mask": "k"}, ("b", "x"): {"mask": "k"}},
        {"m": 7, ("a", "x"): {"mask": "m"}},
        {("a", "x"): {"mask": "m"}, "m": 0},
    ],
)
def test_a_mask_beside_a_tuple_key_overwrites_nothing(fields):
    columns = {("a", "x"): [[1, 2], [3]], ("b", "x"): [[1], [2, 3, 4]], "m": [[1, 1], [1]]}
    with pytest.raises(ValueError, match="is named twice"):
        Collate(fields)(columns)


@pytest.mark.parametrize("column", [list, tuple])
def test_a_column_may_be_a_tuple(column):
    ones = column([torch.ones(2)] * 2)
    batch = Collate({"s": list})({"s": column("ab"), "x": ones, "n": column([1, 2])})
    assert batch["s"] == ["a", "b"] and torch.equal(batch["n"], torch.tensor([1, 2]))
    batch = Collate({"a": 0}, mask="m")({"a": column([[1, 2], [3]]), "m": column([None, None])})
    assert_same(batch["m"], [[1, 1], [1, 0]])


def test_an_error_in_the_samples_own_masks_names_their_key():
    offsets = np.array([0, 2, 6])
    masks = Ragged(np.ones(6, int), offsets)
    offsets[2] = 60
    with pytest.raises(ValueError, match=r"^Collate: key 'a': key 'm': row 1"):
        Collate({"a": 0}, mask="m")({"a": [[1, 2], [1, 2, 3, 4]], "m": masks})


def test_a_list_field_is_always_a_list():
    boxes = [torch.ones(2, 4), torch.zeros(2, 4)]
    batch = Collate({"boxes": list})([{"boxes": x, "same": x, "n": 1} for x in boxes])
    assert type(batch["boxes"]) is list and list(map(id, batch["boxes"])) == list(map(id, boxes))
    assert torch.equal(batch["same"], torch.stack(boxes))
    assert torch.equal(batch["n"], torch.tensor([1, 1]))
    batch = Collate({"boxes": list, "ids": 0}, mask="m")({"boxes": np.eye(2), "ids": [[1], []]})
    assert type(batch["boxes"]) is list and batch["m"].tolist() == [[1], [0]]


@pytest.mark.parametrize("options", [{}, {"at": [0, 0], "shape": 2}], ids=["native", "general"])
def test_a_mask_for_each_field(options):
    fields = {0: {"return_mask": True}, (1, "a"): {"mask": "m"}, (1, "b"): {"mask": "own"}}
    samples = [
        ([1, 2], {"a": [1], "b": [1, 1], "own": [0, 1]}),
        ([3], {"a": [2, 2], "b": [1], "own": [1]}),
    ]
    (rows, mask), target = Collate(fields, **options)(samples)
    assert_same(rows, [[1, 2], [3, 0]])
    assert_same(mask, [[True, True], [True, False]])
    assert_same(target["m"], [[1, 0], [1, 1]])
    assert_same(target["own"], [[0, 1], [1, 0]])
    batch = Collate({"x": {"mask": "target"}}, **options)([Pair([1], None), Pair([2, 3], None)])
    assert_same(batch.target, [[1, 0], [1, 1]])


@pytest.mark.parametrize(
    "like", [torch.Tensor, torch.ones(1, device="meta"), jnp.ones(1), np.ones(1)]
)
def test_like_holds_for_fields_masks_and_stacked_keys(like):
    samples = [
        {
            "ids": [1] * n,
            "x": torch.ones(n, dtype=torch.int16),
            "same": np.ones(2, "u1"),
            "n": n,
            "s": "a",
        }
        for n in (1, 2)
    ]
    batch = Collate({"ids": 0, "x": 0}, mask="mask", like=like)(samples)
    model = torch.ones(1) if like is torch.Tensor else like
    assert batch.pop("s") == ["a", "a"]
    assert {(type(x), str(x.device)) for x in batch.values()} == {(type(model), str(model.device))}
    assert [str(batch[key].dtype)[-5:] for key in ("x", "same")] == ["int16", "uint8"]


@pytest.mark.parametrize(
    ("fields", "samples", "error", "message"),
    [
        ({0: 0}, [([1], 1), ([1],)], ValueError, "sample 1 has 1 entries but sample 0 has 2"),
        ({2: 0}, [([1], 1)], ValueError, r"sample 0 has no key 2, only \[0, 1\]"),
        (
            {0: 0},
            [Pair([1], 1), ([1], 1)],
            TypeError,
            "sample 1 is a tuple, but sample 0 is a Pair",
        ),
        ({"y": 0}, [Record([1], target=1)], ValueError, "sample 0 has no key 'y'"),
        ({(1, "a"): 0}, [(1, {"a": []}), (1, {})], ValueError, "key 1: sample 1 has no key 'a'"),
        ({(1, "a"): 0}, [(1, {"b": []})], ValueError, r"sample 0 has no key \(1, 'a'\)"),
        ({(1, "a"): 0}, [(1, {"a": []}), (1, None)], TypeError, "key 1: sample 1 is a NoneType"),
        ({(0, 0): 0}, [([[1]],), ([["a"]],)], TypeError, r"key \(0, 0\): item 1"),
        ({0: {"mask": "m"}}, [([1],)], TypeError, "key 0: a tuple cannot take the mask 'm'"),
        ({0: 0, -1: 0}, [([1],)], ValueError, "key 0 is named twice"),
        ({0: list, (0, 0): 0}, [([[1]],)], ValueError, "key 0 is named twice"),
        (
            {"a": {"mask": "m"}, "b": {"mask": "m"}},
            [{"a": [1], "b": [1]}],
            ValueError,
            "key 'b': key 'm' is named twice",
        ),
    ],
)
def test_errors_name_the_field_and_the_sample(fields, samples, error, message):
    with pytest.raises(error, match=f"^Collate: {message}"):
        Collate(fields)(samples)


def test_like_keeps_the_quantization_of_a_stacked_key():
    x = QuantizedArray(np.array([2**30 + 1], "i4"), Quantization(0.1, 3))
    for batch in Collate({0: 0}, like=torch.Tensor)([(x, x)]):
        assert batch.quantization == x.quantization
        assert torch.equal(batch.data, torch.tensor([[2**30 + 1]], dtype=torch.int32))


def test_a_field_of_a_dataclass_may_be_unset():
    lazy = dataclasses.make_dataclass("Lazy", ["x", ("y", int, dataclasses.field(init=False))])
    samples = [lazy([1]), lazy([])]
    assert vars(Collate({"x": 0})(samples)).keys() == {"x"}
    samples[0].y = 1
    with pytest.raises(ValueError, match="sample 1 has no key 'y'"):
        Collate({"x": 0})(samples)
