import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seedbed import InputError, scan


def whole(source, most_bytes=1000):
    pieces = source.cut(most_bytes)
    read = [pickle.loads(pickle.dumps(piece)).read() for piece in pieces]
    assert [len(rows) for rows in read] == [piece.height for piece in pieces]
    assert all(rows.dtype == source.sample.dtype and rows.flags.c_contiguous for rows in read)
    assert all(len(rows) == 1 or 0 < rows.nbytes <= most_bytes for rows in read)
    return np.concatenate(read)


SHARD = st.tuples(
    st.integers(0, 40), st.sampled_from(["<f2", "<f4", ">f4", "u1", ">i2", "?"]), st.booleans()
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(SHARD, max_size=12), st.integers(1, 900))
def test_shards_of_any_layout_are_their_concatenation(tmp_path_factory, shards, most_bytes):
    folder, random, arrays = tmp_path_factory.mktemp("shards"), np.random.default_rng(0), []
    for number, (height, dtype, by_column) in enumerate([*shards, (3, "u1", False)]):
        arrays.append((random.random((height, 5)) * 99).astype(dtype, "F" if by_column else "C"))
        np.save(folder / f"part-{number}.npy", arrays[-1])
    (folder / "_SUCCESS").touch()
    expected = np.concatenate([array for array in arrays if len(array)])
    for where in (folder, f"{folder}/*", [folder / f"part-{n}.npy" for n in range(len(arrays))]):
        assert np.array_equal(whole(scan(where), most_bytes), expected)


@pytest.fixture
def shards(tmp_path):
    for name in "abc":
        np.save(tmp_path / f"{name}.npy", np.ones((10, 4)))
    return tmp_path


def test_a_row_is_placed_in_its_file(shards):
    assert scan(shards).place(10) == f"row 0 of {shards / 'b.npy'}"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: os.truncate(path, 200), "b.npy: it is cut short"),
        (lambda path: os.truncate(path, 20), "b.npy: EOF"),
        (lambda path: os.truncate(path, 0), "b.npy: EOF"),
        (lambda path: path.write_bytes(path.read_bytes() * 2), "b.npy: it goes on past"),
        (lambda path: np.save(path, np.ones((10, 5))), "b.npy has 5 columns, but .*a.npy has 4"),
        (lambda path: np.save(path, np.array([["a"]])), "b.npy: it must hold rows of numbers"),
    ],
)
def test_a_bad_shard_is_named(shards, spoil, message):
    spoil(shards / "b.npy")
    with pytest.raises(InputError, match=message):
        scan(shards)


@pytest.mark.parametrize("spoil", [lambda p: os.truncate(p, 200), os.remove, os.utime])
def test_a_change_after_scanning_is_named(shards, spoil):
    os.utime(shards / "b.npy", (0, 0))
    (piece,) = scan(shards).cut(10**6)
    spoil(shards / "b.npy")
    for action in (piece.read, piece.check):
        with pytest.raises(InputError, match=r"b\.npy: (it has changed|No such file)"):
            action()


def test_no_match_is_named(tmp_path):
    for where in (tmp_path, tmp_path / "*.npy", tmp_path / "a.npy"):
        with pytest.raises(InputError, match=tmp_path.name):
            scan(where)
