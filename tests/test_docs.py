import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_k_means_guide_runs():
    samples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/kmeans.md").read_text("utf-8"), re.S)
    names = {}
    exec("\n".join(samples), names)
    assert names["stream"].cluster_centers_.shape == (8, 32)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]
