"""A table in parts is learnt as it is in memory."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parted import Chunks

from seedbed import InputError
from seedbed.core.threads import Threads
from seedbed.estimators.parted import runner_for
from seedbed.tables import learning
from seedbed.tables.encoding import Encoding


def in_parts(table, height):
    return runner_for(Chunks.of(table, height), Threads(), None)


def assert_learnt_alike(table, height, weights=None, **choices):
    expected, encoded = Encoding.learn(table, weights, **choices)
    runner = in_parts(table, height)
    encoding, encode = Encoding.learn_parts(runner, weights, **choices)
    assert encoding.left_out == expected.left_out
    for ours, theirs in zip(encoding.columns, expected.columns, strict=True):
        assert (ours.mean, ours.deviation) == pytest.approx((theirs.mean, theirs.deviation), 1e-9)
        assert dataclasses.replace(ours, mean=theirs.mean, deviation=theirs.deviation) == theirs
    for each in (encode, encoding.part_encoder(runner)):
        parts = list(runner.ask(pickle.loads(pickle.dumps(each))))
        for found, wanted in zip(zip(*parts, strict=True), encoded, strict=True):
            np.testing.assert_array_equal(np.concatenate(found), wanted)
    return encoding


def mixed(height, seed):
    random = np.random.default_rng(seed)

    def of(*values):
        return np.array(values, object)[random.integers(len(values), size=height)]

    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(99, size=height), "D")
    table = {
        "row": np.arange(height),
        "amount": np.where(random.random(height) < 0.2, np.nan, random.normal(1e6, 1, height)),
        "CustomerID": random.permutation(10 * height)[:height],
        "store_id": random.integers(4, size=height),
        "order_no": random.integers(height * random.choice([1, 10, 100]), size=height),
        "email": [f"{n}@example.org" for n in random.integers(10 * height, size=height)],
        "remark": [
            f"called about the bill of day {n}" for n in random.integers(height, size=height)
        ],
        "plan": of("pro", "Pro ", "basic", None, "N/A"),
        "region": of(*["NA"] * 9, "EU"),
        "price": of("1.234,50", "7", "1.000", None),
        "weight": of("5 kg", "7.5 kg", "12 kg", "-"),
        "written": of("01/02/2024", "03/04/2024", "25/04/2024", ""),
        "joined": days,
        "paid": of(True, False, None),
        "size": pd.Categorical(of("s", "l", None), ["s", "m", "l"], ordered=True),
        "one": 0.1,
        "blank": None,
        "tags": [[row] for row in range(height)],
    }
    return pd.DataFrame(table)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from([(40, 7), (40, 40), (700, 233), (700, 90)]), st.integers(0, 99), st.booleans()
)
def test_any_cut_gives_the_encoding_of_the_whole(shape, seed, weighted):
    weights = np.random.default_rng(seed).integers(3, size=shape[0]) * 1.0 if weighted else None
    assert_learnt_alike(mixed(shape[0], seed), shape[1], weights)


def test_choices_apply_to_parts():
    choices = {"categorical": ["price"], "ignore": ["plan"], "keep": ["email"]}
    assert "email" in assert_learnt_alike(mixed(900, 0), 400, keep_constant=True, **choices).names


@pytest.mark.parametrize(
    ("usual", "late", "kind"),
    [
        (["01/02/2024", "03/04/2024"], "25/04/2024", "date"),
        (["1,234", "5,678"], "1,5", "number"),
        (["12345", "54321"], "01234", "category"),
        (["1", "2"], "2.5", "number"),
        (["NA", "Asia"], "EU", "category"),
        ([None, None], "7", "number"),
        (["true", "false"], "maybe", "category"),
    ],
)
def test_one_late_cell_settles_a_column(usual, late, kind):
    cells = pd.Series(usual * 30_000, dtype="str")
    cells[54_000] = late
    table = pd.DataFrame({"x": 0.5, "cells": cells})
    assert assert_learnt_alike(table, 7000, keep_constant=True).columns[1].kind == kind


def test_a_stray_cell_is_placed():
    table = pd.DataFrame({"x": ["1.5", "2"] * 9000, "y": np.arange(18_000.0) % 7})
    table.loc[12_345, "x"] = "lots"
    with pytest.raises(InputError, match="'x' holds numbers, but see 'lots' in row 12345"):
        Encoding.learn_parts(in_parts(table, 1000))
    table.loc[12_345] = ["1", np.inf]
    with pytest.raises(InputError, match="'y' has infinity in row 12345"):
        Encoding.learn_parts(in_parts(table, 1000))


def test_identifiers_send_little(monkeypatch):
    monkeypatch.setattr(learning, "_MOST_HASHES", 5000)
    names = [f"customer-{n}" for n in range(200_000)]
    table = pd.DataFrame({"name": names, "x": np.arange(200_000) % 7})
    runner, sent = in_parts(table, 50_000), []
    ask = runner.ask
    runner.ask = lambda *a, **k: (sent.append(len(pickle.dumps(x))) or x for x in ask(*a, **k))
    assert Encoding.learn_parts(runner)[0].left_out == {"name": "identifier"}
    assert sum(sent) < len(pickle.dumps(table["name"])) / 10
