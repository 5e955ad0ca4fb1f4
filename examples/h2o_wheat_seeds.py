"""An H2O script for the UCI wheat seeds data, with only its imports changed.

python examples/h2o_wheat_seeds.py PATH_OR_URL_OF/seeds_dataset.txt
"""

import sys

from seedbed import h2o
from seedbed.h2o.estimators.kmeans import H2OKMeansEstimator
from seedbed.h2o.grid.grid_search import H2OGridSearch

if len(sys.argv) != 2:
    sys.exit(__doc__)

h2o.init()
seeds = h2o.import_file(sys.argv[1])
predictors = seeds.columns[0:7]
train, valid = seeds.split_frame(ratios=[0.8], seed=1234)

model = H2OKMeansEstimator(k=3, init="Furthest", seed=1234)
model.train(x=predictors, training_frame=train, validation_frame=valid)
print(model.tot_withinss(valid=True))

grid = H2OGridSearch(
    model=H2OKMeansEstimator(k=3, seed=1234),
    hyper_params={"init": ["PlusPlus", "Furthest", "Random"]},
    search_criteria={"strategy": "Cartesian"},
)
grid.train(x=predictors, training_frame=train, validation_frame=valid)
sorted_grid = grid.get_grid(sort_by="tot_withinss", decreasing=False)
print(sorted_grid)
