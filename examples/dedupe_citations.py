"""Reduce a list of citations, one to a line and in any style, to one line for each work.

python examples/dedupe_citations.py examples/citations.txt
"""

import sys
from pathlib import Path

import pandas as pd

from seedbed import CanopyAgglomerative

if len(sys.argv) != 2:
    sys.exit(__doc__)

lines = Path(sys.argv[1]).read_text("utf-8").splitlines()
citations = pd.DataFrame({"citation": [line for line in lines if line.strip()]})
model = CanopyAgglomerative(metric="record").fit(citations)

for _, copies in citations["citation"].groupby(model.labels_):
    print(f"{len(copies)}x  {max(copies, key=len)}")
print(f"\n{len(citations)} citations of {model.n_clusters_} works. The closest calls:")
print(model.borderline(3))
