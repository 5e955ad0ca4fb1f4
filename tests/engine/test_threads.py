import os
import platform
import weakref
from functools import partial

import numpy as np
import pytest
import reference

from seedbed.core.threads import Threads, helpers
from seedbed.kernels import target


def test_answers_come_back_in_order():
    assert Threads(3).map(pow, [(base, 2) for base in range(50)], 3) == [n * n for n in range(50)]


def test_a_helpers_failure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Threads(3).map(divmod, [(1, divisor) for divisor in range(-20, 20)], 3)


def test_passes_give_the_same_bits_on_any_number_of_threads(open_engine):
    rows, answers = reference.blobs(9000, 26, 30, spread=1), []
    for threads in (1, 2, 5):
        assignment, centers = (
            open_engine(rows, threads=threads).start_assignment(40),
            rows[:40].copy(),
        )
        for _ in range(6):
            sums = assignment.assign(centers)
            sums.move_to_means(centers, np.ones(40, bool))
        answers.append((centers.tobytes(), sums.inertia, assignment.removal_costs().tobytes()))
    assert answers[0] == answers[1] == answers[2]


def test_vector_width_follows_the_processor_compiled_for():
    name = os.environ.get("NUMBA_CPU_NAME")
    if name not in ("haswell", "generic") or platform.machine() != "x86_64":
        pytest.skip("only under `make test-processors`")
    assert ({"haswell": 8, "generic": 4}[name], False) == (target.LANES, target.HAS_VNNI)


def test_an_offer_that_no_helper_took_keeps_no_data_alive(monkeypatch):
    queued = []
    monkeypatch.setattr(helpers, "offer", lambda job, count: queued.append(job) or [])
    data = np.zeros(3)
    watched = weakref.ref(data)
    assert len(Threads(2).map(partial(np.reshape, data), [(3,), (3,)], 2)) == 2
    del data
    assert queued and watched() is None
