import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse

from seedbed import InputError, KMeans, load
from seedbed.report.drawing import inline_svg

TABLE = pd.DataFrame(
    {
        "name": [f"row{row}" for row in range(12)],
        "plan": ["pro"] * 4 + [None] + ["free"] * 7,
        "spend": [90, 100, 110, None, 100, 1, 2, 3, 1, 2, 3, 2],
    }
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(str(html))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data + "\n"


def test_summary_names_clusters_and_accounts_for_each_column():
    summary = KMeans(2, random_state=0).fit(TABLE).summary()
    assert summary.clusters["name"].tolist() == ["plan: free, low spend", "plan: pro, high spend"]
    assert summary.columns["filled"].to_dict() == {"plan": 1, "spend": 1, "name": 0}
    assert re.search(r"plan +category, 2 levels +1 with free", summary)
    assert re.search(r"name +left out: identifier", summary)


def test_figures_in_the_report_do_not_count_filled_gaps():
    report = KMeans(2, random_state=0).fit(TABLE).report()
    cells = [text.get_text() for text in report.figures["heat_map"].axes[0].texts]
    assert sorted(cells) == sorted(["0%", "100%", "36%", "2", "100", "37.6"])
    assert "row1" in Page(report.html).text


def test_the_page_is_offline_and_users_text_stays_text(tmp_path):
    name, level = "<script>$x_{$</script>", '筏"><img src=x>&'
    table = pd.concat([TABLE] * 100).rename(columns={"spend": name}).replace("pro", level)
    report = KMeans(3, estimate_k=True).fit(table).report(tmp_path / "r.html", title=name)
    page = Page((tmp_path / "r.html").read_text("utf-8"))
    assert not page.tags & {"script", "img", "link"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    drawn = Page(inline_svg(report.figures["heat_map"])).text
    assert name in drawn and level in drawn
    assert set(report.figures) == {
        *("sizes", "heat_map", "map", "silhouettes", "scores_by_k", "convergence")
    }
    assert all(isinstance(figure, Figure) for figure in report.figures.values())
    assert Page(report._repr_html_()).tags == {"iframe"}
    assert matplotlib.rcParams["svg.hashsalt"] is None


def test_rows_that_are_gone_or_changed_are_not_shown(tmp_path):
    KMeans(2, random_state=0).fit(TABLE).save(tmp_path / "m.npz")
    model = load(tmp_path / "m.npz")
    assert "map" not in model.report().figures
    assert "map" in model.report(X=TABLE).figures
    with pytest.raises(InputError, match="rows that the model was fitted to"):
        model.report(X=TABLE[::-1])
    model = KMeans(2).fit(rows := np.array([[0.0], [1], [10], [11]]))
    rows[:] = 0
    assert "map" not in model.report().figures


@pytest.mark.parametrize(
    ("k", "X"),
    [
        (1, np.ones((3, 1))),
        (2, sparse.random_array((50, 5000), density=0.01, rng=0)),
        (120, np.random.default_rng(0).normal(size=(600, 200))),
    ],
)
def test_extreme_shapes_give_a_small_page(k, X):
    model = KMeans(k, init="k-means++", random_state=0).fit(X)
    report = model.report()
    assert "map" in report.figures and len(report.html) < 2e6
    assert len(model.summary().splitlines()) < 130


def test_a_summary_of_many_clusters_lists_the_largest():
    points = np.arange(150.0)[:, None] * [1, 2]
    rows = np.repeat(points, np.where(np.arange(150) == 120, 3, 1), axis=0)
    lines = KMeans(150, init=points).fit(rows).summary().splitlines()
    assert lines[3].split()[:2] == ["120", "3"]
    assert (
        lines[13]
        == "... and 140 more clusters, none larger. The median size is 1, and the least 1."
    )
