"""What is particular to the GPU shard: its margins, bounds, streaming and limits."""

import numpy as np
import pytest
import reference
import torch
from pretend_gpu import IS_REAL, OnCard, card, for_gpu, on_card

from seedbed import InputError, KMeans
from seedbed.engine.runners.memory import in_memory
from seedbed.engine.shards.gpu import ledger, pool, screen, shard
from seedbed.engine.shards.gpu.card import Card
from seedbed.kernels.gpu import counters
from seedbed.kmeans.lloyd import Run
from seedbed.kmeans.problem import Problem
from seedbed.kmeans.rules import Means, UnitMeans

pretending = pytest.mark.skipif(IS_REAL, reason="it looks inside the stand-in")


@pytest.mark.parametrize("width", [16, 150])
@pytest.mark.parametrize("on_grid", [False, True])
def test_margins_hold_when_every_addition_errs_its_most(open_engine, monkeypatch, width, on_grid):
    """On the grid, rounding to float16 loses nothing, so the margin for additions stands alone."""
    monkeypatch.setattr(card, "dot_error", 1.9 * 2.0**-23)
    random = np.random.default_rng(0)
    if on_grid:
        far = 500.0 * random.choice([-1, 1], width)
        rows = np.vstack([np.zeros((80, width)), far + random.integers(-1, 2, (48, width))])
        centers = far + random.integers(-1, 2, (9, width))
    else:
        centers = random.standard_normal((9, width))
        left, right = centers[random.integers(9, size=(2, 256))]
        nudge = 10.0 ** random.uniform(-9, -1, (256, 1)) * random.choice([-1, 1], (256, 1))
        rows = (left + right) / 2 + nudge * (left - right)
    engine = open_engine(rows)
    assignment = engine.start_assignment(9)
    assignment.assign(centers)
    np.testing.assert_array_equal(assignment.labels(), in_memory(rows).nearest(centers))
    runners_up = np.sqrt(np.sort(reference.squares(rows, centers), axis=1)[:, 1])
    assert (assignment._bounds.cpu().numpy() / engine.screen.scale <= runners_up).all()


@pytest.mark.parametrize(
    ("row", "point", "dot_error"),
    [(1024.499, 1500.501, 0.0), (1024.0, 1025.0, 1.9 * 2.0**-23), (4e4, 4.1e4, 0.0)],
    ids=["rounded apart", "truncated", "clamped"],
)
def test_the_worst_errors_hide_no_pair(open_engine, monkeypatch, row, point, dot_error):
    monkeypatch.setattr(card, "dot_error", dot_error)
    engine, points = open_engine(np.full((16, 128), row)), np.full((4, 128), point)
    engine.screen = screen.Screen(engine.card, np.outer([-40, 0, 40], np.ones(128)))
    reach = on_card(np.full(16, 128 * (point - row) ** 2 * (1 + 1e-12)))
    assert engine.screen.scale == 1
    assert sum(len(pairs.rows) for pairs in engine.near(points, reach)) == 16 * 4


def test_a_centre_that_creeps_up_takes_its_rows(open_engine, monkeypatch):
    """The centres that move most are far away, and the one that matters moves less."""
    monkeypatch.setattr(screen, "_FEW_CENTERS", 64)
    rows, centers = np.linspace(0, 1, 40)[:, None], 9.0 * np.arange(66)[:, None]
    assignment = open_engine(rows).start_assignment(66)
    assignment._ledger.book = lambda *_: None  # the sums take the interpreter long
    for place in (9, 6, 3, 1):
        centers[1], centers[2:] = place, centers[2:] + 4
        assignment.assign(centers)
    assert assignment.labels().sum() == 20 and assignment.rows_screened < 3 * 40


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int16])
def test_distances_have_the_bits_that_the_cpu_gives(dtype):
    given = on_card(reference.blobs(70, 139, 3) * 1000).to(dtype)
    rows, factors = given.cpu().double().numpy(), np.linspace(0.1, 3, 139)
    centers, labels = reference.blobs(3, 139, 3), np.arange(70, dtype=np.int32) % 3
    found, expected = (
        in_memory(each, None, None, factors, unit_rows=True).squares_to(centers, labels)
        for each in (for_gpu(given), rows)
    )
    np.testing.assert_array_equal(found, expected)


def test_bounds_skip_settled_rows_even_when_a_centre_jumps(open_engine, monkeypatch):
    monkeypatch.setattr(screen, "_FEW_CENTERS", 64)
    rows = reference.blobs(400, 8, 130, spread=20)
    assignment, centers = open_engine(rows).start_assignment(130), rows[:130].copy()
    assignment._ledger.book = lambda *_: None
    assignment.assign(centers)
    assert assignment.rows_screened == 400 and assignment.rechecks < 40
    centers += 0.001
    centers[5], centers[77] = rows[399], np.inf
    assignment.assign(centers)
    np.testing.assert_array_equal(assignment.labels(), reference.nearest(rows, centers))
    assert assignment.rows_screened < 400 + 80


@pytest.mark.parametrize(
    ("moved", "expected"), [(0, 0), (65, 128), (200, 256), (201, 64), (600, 64)]
)
def test_movers_are_the_centres_that_moved_most(open_engine, moved, expected):
    random, shifts = np.random.default_rng(0), np.zeros(600, np.float32)
    shifts[random.permutation(600)[:moved]] = random.integers(1, 50, moved)
    found = open_engine(np.zeros((1, 2))).screen.movers(on_card(shifts))
    order = np.argsort(-shifts, kind="stable")
    assert found.centers.tolist() == order.tolist() and int(found.number) == expected
    assert shifts[order[expected]] <= float(found.drift) <= shifts[order[expected]] + 1e-9


def test_a_cluster_spans_many_slots_and_huge_rows_leave_no_trace(open_engine, monkeypatch):
    monkeypatch.setattr(ledger, "_LEAST_STRETCH", 3)
    rows, weights = np.full((120, 2), 0.1), np.random.default_rng(0).random(120)
    rows[7], weights[7] = 1e40, 1e30
    assignment = open_engine(rows, weights).start_assignment(2)
    centers = np.array([[0.0, 0], [-5, -5]])
    assignment.assign(centers)
    centers[1] = 1e40
    sums = assignment.assign(centers)
    sums.move_to_means(centers, np.ones(2, bool))
    assert sums.mended and centers.tolist() == [[0.1, 0.1], [1e40, 1e40]]


def test_streamed_rows_give_what_rows_in_memory_give(open_engine, small_card):
    random = np.random.default_rng(0)
    rows, weights = reference.blobs(300, 7, 4), random.integers(0, 3, 300) / 2
    rows[100] = 0
    rows.flags.writeable = False
    answers = []
    for engine in (in_memory(rows, weights), open_engine(np.asfortranarray(rows), weights)):
        engine = engine.with_unit_rows()
        centers, covering = engine.take(np.array([299, 3, 70])), engine.start_cover(4)
        covering.add(centers[:2])
        surveyed = covering.survey(engine.take(np.arange(60, 66)))
        surveyed.adopt(surveyed.best_of(np.arange(1, 6)))
        assignment = engine.start_assignment(3)
        assignment.assign(centers).move_to_means(centers, np.ones(3, bool))
        inertia = assignment.assign(centers).inertia
        answers.append(
            [
                *(centers, inertia, assignment.labels(), assignment.widths()),
                *(covering.squares_of(np.arange(300)), covering.weights_owned()),
                *(covering.mean_square(), engine.deviations(), *assignment.describe()),
                *(engine.distances(centers, np.dtype(float)), engine.nearest(centers)),
                assignment.split(0, 2, 1).counts,
            ]
        )
    assert isinstance(engine._cells, np.ndarray) and len([*engine.blocks()]) == 3
    for expected, found in zip(*answers, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("trials", [1, 3, 10])
def test_a_pool_takes_the_turns_of_greedy_k_means_plus_plus(open_engine, monkeypatch, trials):
    monkeypatch.setattr(pool, "_ACROSS", 2)
    monkeypatch.setattr(shard, "_MOST_ROWS", 384)
    random = np.random.default_rng(0)
    rows, weights = reference.blobs(600, 3, 9), random.random(600)
    covering, drawn = open_engine(rows, weights).start_cover(9), random.permutation(600)[:70]
    covering.add(rows[:1])
    near, squares = covering.squares_of(np.arange(600)), reference.squares(rows, rows[drawn])
    hurdles, tried, expected = random.random(70) * near[drawn] / 2, np.arange(trials), []
    while len(tried) == trials and len(expected) < 7:
        expected.append(tried[(weights @ np.minimum(squares[:, tried].T, near).T).argmin()])
        near = np.minimum(near, squares[:, expected[-1]])
        tried = np.flatnonzero((near[drawn] > hurdles) & (np.arange(70) > tried[-1]))[:trials]
    found = covering.survey(rows[drawn]).take_turns(drawn, hurdles, trials, 7)
    assert found == expected and len(expected) > 1
    np.testing.assert_array_equal(covering.squares_of(np.arange(600)), near)
    owners = reference.nearest(rows, rows[[0, *drawn[expected]]])
    np.testing.assert_allclose(covering.weights_owned(), np.bincount(owners, weights))


def test_streamed_rows_are_seeded_alike_in_a_pass_for_each_pool(small_card, monkeypatch):
    rows, passes, stream_in = reference.blobs(300, 3, 9), [], Card.stream_in
    monkeypatch.setattr(Card, "stream_in", lambda *given: passes.append(1) or stream_in(*given))
    options = dict(init="k-means++", n_local_trials=2, max_iter=1, random_state=0)
    found, expected = (KMeans(12, device=on, **options).fit(rows) for on in ("cuda", "cpu"))
    np.testing.assert_array_equal(found.labels_, expected.labels_)
    assert len(passes) < 12


def test_centres_are_renumbered_once_after_a_step(open_engine):
    rows = reference.blobs(60, 3, 3)
    runs = [Run(Problem(make(rows)), rows[:3]) for make in (open_engine, in_memory)]
    for run in runs:
        run.step(every=True)
        run.renumber(np.array([1, 2, 0]))
    np.testing.assert_array_equal(runs[0].centers, runs[1].centers)


def test_a_centre_that_is_not_a_number_has_a_shift_that_can_be_ranked(open_engine):
    assignment = open_engine(np.eye(2)).start_assignment(2)
    assignment.assign(np.array([[0.0, 0], [1, 1]]))
    assignment._centers.propose(np.array([[0.0, 0], [1, np.nan]]))
    assignment._centers.move(2, False)
    assert assignment._centers.shifts.tolist() == [0, np.inf]


def test_only_the_assignment_in_use_keeps_its_scratch(open_engine):
    rows = reference.blobs(60, 3, 3)
    engine, host = open_engine(rows), in_memory(rows)
    first, second = engine.start_assignment(3), engine.start_assignment(3)
    for turn, assignment in enumerate((first, second, first, first)):
        assignment.assign(centers := rows[turn : turn + 3])
        np.testing.assert_array_equal(assignment.labels(), host.nearest(centers))
        assert list(engine.recorded) == [assignment._ledger]
    del first, assignment
    assert not engine.recorded


def test_more_doubts_than_there_is_room_for(open_engine, monkeypatch):
    monkeypatch.setattr(screen, "_MOST_MARKS", 16 * 64)
    rows = np.column_stack([1e-9 * (np.arange(50) % 3 - 1), np.arange(50.0)])
    engine, centers = open_engine(rows), np.array([[-1.0, 0], [1, 0]])
    assignment, expected = engine.start_assignment(2), np.arange(50) % 3 == 2
    assert assignment.assign(centers).counts.tolist() == [34, 16]
    assert assignment.assign(centers[::-1].copy()).moved == 33 and assignment.rechecks == 100
    np.testing.assert_array_equal(engine.nearest(centers).tolist(), expected)


@pytest.mark.parametrize("unit_length", [False, True])
def test_the_card_moves_centres_as_the_host_does(open_engine, unit_length):
    rows = np.vstack([reference.blobs(80, 5, 3) + 30, [[-1.0] * 5, [1.0] * 5]])
    centers = np.vstack([rows[:3], np.zeros(5), np.full(5, np.inf), np.full(5, 1e3)])
    rule, found = UnitMeans() if unit_length else Means(), np.empty_like(centers)
    host, assignment = (make(rows).start_assignment(6) for make in (in_memory, open_engine))
    assignment.assign(centers)
    expected_shift = rule.place(host.assign(centers), centers, np.arange(6) >= 1)
    (sums, shift), expected = assignment.advance(1, unit_length), host.assign(centers)
    assignment.fetch_centers(found)
    np.testing.assert_allclose(found, centers, rtol=1e-15 * unit_length)
    np.testing.assert_allclose(sums.errors, expected.errors, rtol=1e-9)
    assert shift == pytest.approx(expected_shift) and sums.moved == expected.moved


@pytest.mark.parametrize("row", [0, 70])  # of which only one is in the frame's sample
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_named(open_engine, small_card, row, value, name):
    rows = reference.blobs(130, 5, 2).astype(np.float16)
    centers, rows[row, 3], weights = rows[1:3].astype(float), value, np.arange(130.0) % 70
    for use in (
        lambda engine: engine.nearest(centers),
        lambda engine: engine.start_assignment(2).assign(centers),
        lambda engine: engine.distances(centers, np.dtype("f4")),
        lambda engine: engine.check(),
    ):
        with pytest.raises(InputError, match=f"{name} at row {row}, column 3"):
            use(open_engine(rows, weights))


@pretending
def test_an_iteration_waits_for_the_card_once(open_engine):
    rows = reference.blobs(100, 4, 3)
    assignment = open_engine(rows).start_assignment(3)
    assignment.assign(rows[:3] * 0.1)
    card.waits = 0
    assert assignment.advance(0, False)[0].moved and card.waits == 1


@pretending
def test_cells_past_two_to_the_31_are_found(open_engine, tmp_path):
    """Only the last row is looked at, so the files stay nearly empty."""
    height, points = 27_000_000, np.arange(160.0).reshape(2, 80)
    small = open_engine(points.astype(np.uint8))
    (last,) = small.blocks()

    def stretched(number, short):
        dtype, shape = short.cpu().numpy().dtype, (height, *short.shape[1:])
        array = np.memmap(tmp_path / str(number), dtype, "w+", shape=shape)
        array[-1] = short.cpu()[-1]
        return torch.from_numpy(array).as_subclass(OnCard)

    parts = last.rows.cells, *small.records(last), on_card(np.float32([0, 1]))
    cells, *records, reach = (stretched(*pair) for pair in enumerate(parts))
    rows, bank = last.rows._replace(cells=cells), small.screen.bank(on_card(points + 0.0625))
    (found,) = small.screen.near(rows, screen.Records(*records), bank, reach, 99)
    assert [part.tolist() for part in found] == [[height - 1], [1], [80 / 256]]
    book, entries = ledger.Ledger(small.card, 2, 80), on_card(np.int32([height - 1]))
    book._sort = lambda *_: (entries, on_card(np.int32([0, 0, 0, 0, 0, 1, 0, 1])), found.points)
    book.counters[counters.SLOTS.value] = 1
    book.book(rows, small.masses, bank.points, found.points, found.points)
    np.testing.assert_array_equal(book.sums[1, 0].cpu(), points[1])
