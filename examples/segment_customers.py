"""Segment a messy table, and later score next month's file with the saved model.

python examples/make_customers.py january.csv 80000 1
python examples/make_customers.py february.csv 5000 2
python examples/segment_customers.py january.csv february.csv
"""

import sys

import seedbed

if len(sys.argv) != 3:
    sys.exit(__doc__)

# Dates, categories and gaps need no preparing, and the identifier is left out by itself.
customers = seedbed.read_table(sys.argv[1])
model = seedbed.KMeans(12, estimate_k=True).fit(customers)
print(model.summary())
model.report("segments.html")
model.save("segments.npz")

# A month later, in another process.
model = seedbed.load("segments.npz")
newcomers = seedbed.read_table(sys.argv[2])
names = model.summary().clusters["name"].to_numpy()
scored = newcomers.assign(
    segment=names[model.predict(newcomers)], distance=model.distances(newcomers)
)
scored.to_csv("scored.csv", index=False)

# Rows that lie much further from their centres than before call for a new fit.
before = model.inertia_ / len(customers)
now = model.evaluate(newcomers).tot_withinss / len(newcomers)
print(f"\nMean squared distance: {before:.2f} in training, {now:.2f} now")
