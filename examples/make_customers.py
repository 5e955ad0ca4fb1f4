"""Write an invented table of customers, drawn from four kinds, with the flaws of a real export.

python examples/make_customers.py customers.csv [ROWS] [SEED]
"""

import sys

import numpy as np
import pandas as pd

PLANS = ["free", "basic", "pro", "enterprise"]
REGIONS = ["North", "East", "South", "West"]
# Share of customers, median spend, visits a month, days since signing up, and odds of each plan.
KINDS = [
    (0.40, 12, 3, 150, [0.86, 0.12, 0.02, 0.00]),
    (0.30, 45, 6, 1300, [0.05, 0.88, 0.07, 0.00]),
    (0.20, 140, 28, 650, [0.01, 0.09, 0.86, 0.04]),
    (0.10, 900, 14, 1000, [0.00, 0.00, 0.10, 0.90]),
]
BLANK_SHARE = 0.08


def make_customers(height=80_000, seed=0):
    random = np.random.default_rng(seed)
    shares, spend, visits, days, plans = map(np.array, zip(*KINDS, strict=True))
    kind = random.choice(len(KINDS), height, p=shares)
    age = np.abs(random.normal(days[kind], 110)).round().astype("m8[D]")
    plan = (random.random((height, 1)) > plans.cumsum(axis=1)[kind, :-1]).sum(axis=1)
    table = pd.DataFrame(
        {
            "customer_id": 100_001 + np.arange(height),
            "spend": (spend[kind] * random.lognormal(0, 0.25, height)).round(2),
            "visits": pd.array(random.poisson(visits[kind]), "Int64"),
            "signed_up": np.datetime64("2025-12-31") - age,
            "plan": np.take(PLANS, plan),
            "region": random.choice(REGIONS, height, p=[0.4, 0.25, 0.2, 0.15]),
            "postcode": [f"{code:05}" for code in 1000 + 37 * random.integers(900, size=height)],
        }
    )
    blank = random.random(table.shape) < BLANK_SHARE
    blank[:, 0] = False
    return table.mask(blank)


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    make_customers(*map(int, sys.argv[2:])).to_csv(sys.argv[1], index=False)
