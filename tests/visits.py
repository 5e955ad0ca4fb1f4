"""Calls for a runner to take to its parts. Workers import them by this module's name."""

import os
import signal
import time
import weakref

import numpy as np

from seedbed import InputError

tallies = weakref.WeakSet()


def rows(part):
    return part.rows()


def span(part, *more):
    return part.first, part.height, *more


def sums(part, factor):
    return part.height, factor * part.rows().sum(axis=0), np.ones(2, np.int64), [part.first]


def scaled(part, factor):
    return part.rows() * factor


def in_runs(part):
    yield from np.array_split(part.rows(), 2)


def refuse_from(part, row):
    if part.first + part.height > row:
        raise InputError(f"bad row {max(row, part.first)}")
    return (part.first,)


def dawdle(part):
    time.sleep(0.6)


def die(part):
    os.kill(os.getpid(), signal.SIGKILL)


def live_tallies():
    return len(tallies)


def tallies_made():
    return Tally.made


class Tally:
    """A running figure for each row, in which the order and number of changes both show."""

    made = 0

    def __init__(self, part, start):
        Tally.made += 1
        self.part, self.values = part, part.zeros(part.height, np.float64)
        self.values[:] = start
        tallies.add(self)

    def __reduce__(self):
        raise AssertionError("a keeper must stay where it was made")

    def step(self, factors):
        self.values[:] = factors[0] * self.values + self.part.rows()[:, 0]
        return (self.values.sum(),)

    def step_or_refuse(self, factors, row):
        return self.step(factors) and refuse_from(self.part, row)

    def step_and_die_once(self, factors, row, marker):
        answer = self.step(factors)
        if self.part.first <= row < self.part.first + self.part.height and not marker.exists():
            marker.touch()
            die(self.part)
        return answer

    def read(self):
        return self.values.copy()
