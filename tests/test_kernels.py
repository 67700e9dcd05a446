"""The kernels that everything else stands on, against numpy, scipy and Python's own."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from geocnn.kernels.hashing import KeyIndex, keys_of
from geocnn.kernels.int16_table import Int16Table
from geocnn.kernels.ragged import Ragged, offsets_of
from geocnn.kernels.sparse import Sparse
from geocnn.kernels.top_k import top_columns
from tests.conftest import ROOT

randoms = st.integers(0, 2**32).map(np.random.default_rng)
widths = st.sampled_from([1, 15, 16, 17, 63, 64, 65, 129, 700, 5000])


@given(
    randoms, widths, st.sampled_from([1, 5, 33, 200]), st.sampled_from([1, 3, 10**6]), st.sampled_from([0, 0.5, 0.99])
)
def test_the_top_columns_are_those_of_a_stable_sort(random, width, count, levels, barred):
    values = random.integers(-levels, levels, (9, width)).astype(np.float32)
    values[random.random(values.shape) < barred] = -np.inf
    order = np.argsort(-values, axis=1, kind="stable")
    order[np.isinf(np.take_along_axis(values, order, 1))] = -1
    expected = np.pad(order, ((0, 0), (0, count)), constant_values=-1)[:, :count]
    np.testing.assert_array_equal(top_columns(values, count), expected)


@given(randoms, st.sampled_from([0, 1, 3, 4095]))
def test_an_index_is_a_dict(random, size):
    keys = random.permutation(9000).astype(np.uint64) << np.uint64(random.integers(50))
    numbers = {key: number for number, key in enumerate(keys[:size])}
    asked = random.permutation(keys)
    assert KeyIndex(keys[:size]).find(asked).tolist() == [numbers.get(key, -1) for key in asked]


@given(randoms, widths, st.sampled_from([0.002, 0.05, 0.9]), st.sampled_from([0.0, 2.0]))
def test_sparse_operations_are_the_dense_ones(random, width, density, bar):
    left, right, less = (
        random.integers(1, 4, shape) * (random.random(shape) < share)
        for shape, share in (((6, 20), 0.3), ((20, width), density), ((6, width), density))
    )
    a, b, c = (Sparse.of(csr_array(matrix)) for matrix in (left, right, less))
    expected = (left @ right - less) * (left @ right - less > bar)
    found = a.product(b, c, above=bar)
    np.testing.assert_array_equal(found.scipy().toarray(), expected)
    np.testing.assert_array_equal(
        found.at(np.array([[-1, 0, width]], np.int32)), np.pad(expected[:, :1], ((0, 0), (1, 1)))
    )
    weights = random.standard_normal(width, np.float32)
    held = (less > 0) * weights
    plain = [less @ weights, held.max(axis=1, initial=0), held.min(axis=1, initial=0)]
    np.testing.assert_allclose(c.summary(weights), plain, atol=1e-3)
    np.testing.assert_array_equal(found.at(c.columns), expected[less > 0])
    for (columns, values), total in (
        (Sparse.summed(found, c).largest(min(4, width)), expected + less),
        (Sparse.largest_of_sum([found, c], [2, 0.5], min(4, width)), 2 * expected + less / 2),
    ):
        np.testing.assert_array_equal(values, -np.sort(-total)[:, :4])
        np.testing.assert_array_equal(np.take_along_axis(total, columns, 1) * (columns >= 0), values)


@given(st.lists(st.lists(st.integers(-1, 5)), min_size=1), st.slices(6))
def test_ragged_rows_are_lists(rows, chosen):
    def as_lists(ragged):
        return [part.tolist() for part in np.split(ragged.values, ragged.offsets[1:])[:-1]]

    ragged = Ragged(
        np.array([value for row in rows for value in row], np.int32), offsets_of(np.array([*map(len, rows)]))
    )
    assert as_lists(ragged[chosen]) == rows[chosen]
    assert as_lists(ragged.head(2)) == [row[:2] for row in rows]
    assert as_lists(Sparse.containing(ragged, 6).columns) == [
        [*dict.fromkeys(x for x in row if x >= 0)] for row in rows
    ]


@given(randoms, widths)
def test_compact_weights_are_off_by_half_a_step_at_most(random, width):
    rows = random.standard_normal((3, 2, width), np.float32) * np.float32([0, 1e-6, 1e6])[:, None, None]
    table = Int16Table.zeros(4, 2, width)
    table.put(1, rows)
    errors = np.abs(table.numbers[1:, :, :width] * table.scales[1:, None, None] - rows)
    assert (errors.max(axis=(1, 2)) <= np.abs(rows).max(axis=(1, 2)) / 65_000).all()


def test_narrow_vectors_give_the_same_and_stay_in_bounds(tmp_path):
    chosen = "top_columns or sparse_operations or conv1d or fusions_kernel or svm_is or pruned_search"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen],
        cwd=ROOT,
        capture_output=True,
        text=True,
        env=os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)},
    )
    assert result.returncode == 0 and "11 passed" in result.stdout, result.stdout


def test_a_blanked_string_has_no_key():
    blanked = pl.Series(["ann", "a much longer user id", "bo"]).scatter(1, None)
    assert keys_of(blanked).tolist() == keys_of(pl.Series(["ann", None, "bo"])).tolist()
