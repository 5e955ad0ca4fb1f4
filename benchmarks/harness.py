"""Runs Seedbed and its peers in turn on the same input, and prints the ratios."""

import itertools
import os
import re
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding

OURS = "seedbed"
_LEAST_RUNS, _MOST_RUNS = 3, 2000


class Contest(NamedTuple):
    #: Calls to time, in order. One is OURS. A peer that is not installed raises ImportError.
    entrants: dict[str, Callable[[], Any]]
    #: A figure of quality for an entrant's answer, worked out here and not by the entrant.
    judge: Callable[[Any], float] | None = None
    #: Each call already repeats its work, so one that takes seconds is not run again.
    averages: bool = False
    #: How long each entrant is repeated for.
    seconds: float = 1.0


class Comparison(NamedTuple):
    group: str
    case: str
    target: float  #: the least ratio of the fastest peer's time to ours that we aim for
    prepare: Callable[[], Contest]


class Timing(NamedTuple):
    best: float
    first: float
    quality: float | None


def threads():
    return int(os.environ["OMP_NUM_THREADS"])


def describe_machine(thread_count):
    from seedbed.kernels.target import HAS_VNNI, LANES

    vectors = f"{32 * LANES}-bit vectors{' with VNNI' * HAS_VNNI}"
    return f"{binding.get_host_cpu_name()}, {thread_count} threads, {vectors}"


def measure(call, contest, time_to_beat):
    """The best of several runs. One that is far behind, or takes long, gets fewer."""
    # One thread's processor time is its wall time on an idle machine, and steadier on a busy one.
    alone = threads() == 1 and contest.seconds < 1
    clock = time.process_time if alone else time.perf_counter
    time.sleep(0 if alone else min(0.2, contest.seconds))  # the last one's threads may be spinning
    times = []
    while len(times) < _MOST_RUNS:
        began = clock()
        answer = call()
        times.append(clock() - began)
        hopeless = min(times) > max(2 * time_to_beat, contest.seconds) or min(times) > (
            2 if contest.averages else 30
        )
        enough = len(times) >= (2 if min(times) > 2 else _LEAST_RUNS)
        if hopeless or (enough and sum(times[1:]) > contest.seconds):
            break
    return Timing(min(times), times[0], contest.judge and contest.judge(answer))


def seconds(value):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e6:.3g} us"


def run_one(comparison, peers):
    contest = comparison.prepare()
    timings, missing = {}, []
    for name, call in contest.entrants.items():
        if name == OURS:
            ours = measure(call, contest, float("inf"))
        elif re.search(peers, name):
            fastest = min((timing.best for timing in timings.values()), default=float("inf"))
            try:
                timings[name] = measure(call, contest, fastest)
            except ImportError:
                missing.append(name)

    def cell(name, timing):
        quality = "" if timing.quality is None else f" [{timing.quality:.7g}]"
        return f"{name} {seconds(timing.best)}{quality}"

    ranked = sorted(timings.items(), key=lambda item: item[1].best)
    ratio = ranked[0][1].best / ours.best if ranked else None
    verdict = "no peer"
    if ratio and not comparison.target:
        verdict = f"{ratio:5.2f}x"
    elif ratio:
        outcome = "meets " if ratio >= comparison.target else "MISSES"
        verdict = f"{ratio:5.2f}x {outcome} {comparison.target:g}x"
    notes = [cell(*item) for item in [(OURS, ours), *ranked]]
    if ours.first > 2 * ours.best + 0.5:
        notes.append(f"our first call, with compiling: {seconds(ours.first)}")
    notes += [f"{name} is not installed" for name in missing]
    print(f"  {comparison.case:22}{verdict} | {'; '.join(notes)}", flush=True)
    return ratio


def run_all(comparisons, peers):
    for group, members in itertools.groupby(comparisons, lambda comparison: comparison.group):
        print(group)
        ratios = list(filter(None, (run_one(member, peers) for member in members)))
        if len(ratios) > 1:
            print(f"  {'geometric mean':22}{statistics.geometric_mean(ratios):5.2f}x")
