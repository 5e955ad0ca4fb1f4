import json

import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy

import seedbed
from seedbed.canopy.records import pair_scores
from seedbed.cli.main import main
from seedbed.estimators.pair_stage import Stage

CONTACTS = """id,name,street,phone,shop,who
1,Jonathan Smith,12 Harbour Road,0113 496 0123,a,0
2,Maria Garcia,7 Elm Close,0114 496 0871,a,1
3,JONATHON SMITH,12 Harbour Rd.,0113 496 0123,b,0
4,Wei Zhang,301 Kingsway,020 7946 0555,a,2
5,María García,7 Elm Close,,b,1
6,,,,b,3
7,Priya Natarajan,88 Station Approach,0161 496 0042,b,4
8,,,,a,5
9,Wei Zhang,301 Kingsway,020 7946 0555,a,2
"""


@pytest.fixture
def contacts(tmp_path):
    (tmp_path / "in.csv").write_text(CONTACTS, encoding="utf-8")
    return tmp_path / "in.csv"


@pytest.fixture
def run(capsys):
    def run(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_dedupe_adds_ids_and_keeps_every_cell(contacts, run):
    out = contacts.with_name("out.csv")
    result = run("dedupe", contacts, "--truth", "WHO", "--ignore", "shop", "--labels", out)
    assert (result["f1"], result["columns"]) == (1, ["name", "street", "phone"])
    written = pd.read_csv(out, dtype=str)
    assert written.pop("entity_id").tolist() == written.who.tolist()
    assert written.equals(pd.read_csv(contacts, dtype=str))
    assert {"rows": [1, 3], "merged": True}.items() <= result["borderline"][-1].items()


def test_dedupe_keeps_one_record_of_each_source(contacts, run):
    result = run("dedupe", contacts, "--truth", "who", "--source", "shop")
    assert (result["n_entities"], result["precision"], result["recall"]) == (7, 1, 2 / 3)


def people(day="%Y-%m-%d", amount="{:g}".format):
    random = np.random.default_rng(0)
    first, last = ["Ann", "Anne", "Bob", "Wei"], ["Lee", "Leigh", "Garcia"]
    born = pd.Timestamp("1980-01-01") + pd.to_timedelta(random.permutation(900)[:24], "D")
    return pd.DataFrame(
        {
            "name": [f"{random.choice(first)} {random.choice(last)}" for _ in born],
            "born": born.strftime(day),
            "paid": [*map(amount, random.integers(2000, 2020, 23) / 2), "ask her"],
        }
    )


@pytest.mark.parametrize(
    "spelling",
    [
        {"day": "%d/%m/%Y"},
        {"day": "%b %d, %Y"},
        {"day": "%Y-%m-%d 00:00:00"},
        {"amount": "${:,.2f}".format},
        {"amount": lambda value: f"{value:.2f}".replace(".", ",")},
    ],
)
def test_the_spelling_of_dates_and_numbers_is_no_matter(spelling, tmp_path, run):
    def outcome(table):
        table.to_csv(tmp_path / "in.csv", index=False)
        result = run("dedupe", tmp_path / "in.csv")
        assert result["columns"] == ["name", "born", "paid"]
        merges = [(pair["rows"], pair["distance"]) for pair in result["borderline"]]
        return merges, result["cut"], run("canopy", tmp_path / "in.csv", "--metric", "text")

    assert outcome(people(**spelling)) == outcome(people())


def test_typed_dates_and_numbers_are_compared_as_their_text():
    text = people().assign(paid=[str(15551234560 + row % 7) for row in range(24)])
    typed = text.astype({"born": "M8[ns]", "paid": float})
    one, other = (seedbed.CanopyAgglomerative(metric="record").fit(t) for t in (text, typed))
    np.testing.assert_array_equal(one.linkage_matrix_, other.linkage_matrix_)


def test_dedupe_asks_about_doubtful_dates_but_takes_impossible_ones(tmp_path, run, capsys):
    file = tmp_path / "in.csv"
    file.write_text("name,born\nAnn Lee,01/02/1990\nAnn Lee,1990-02-01\nBob Ray,03/04/1985\n")
    assert main(["dedupe", str(file)]) == 2
    assert "--dates" in capsys.readouterr().err
    assert run("dedupe", file, "--dates", "dmy")["borderline"][0]["distance"] < 1e-9
    file.write_text("name,born\nAnn Lee,31/02/1990\nAnn Lee,31/02/1990\nBob Ray,13/04/1985\n")
    assert run("dedupe", file)["n_entities"] == 2


def test_a_code_repeated_in_another_case_is_no_serial_number(tmp_path, run):
    codes = ["AB-1234", "ab-1234", *(f"z{row * 7919}" for row in range(20))]
    pd.DataFrame({"code": codes, "name": people().name[:22]}).to_csv(
        tmp_path / "in.csv", index=False
    )
    assert run("dedupe", tmp_path / "in.csv")["columns"] == ["code", "name"]


def test_codes_beside_a_few_levels_keep_records_apart(tmp_path, run):
    phones = np.random.default_rng(0).integers(10**9, 10**10, 40)
    table = pd.DataFrame({"id": range(40), "phone": phones, "city": ["York", "Hull"] * 20})
    table.to_csv(tmp_path / "in.csv", index=False)
    result = run("dedupe", tmp_path / "in.csv")
    assert (result["columns"], result["n_entities"]) == (["phone", "city"], 40)


def test_an_edit_distance_reads_cells_as_written(tmp_path, run):
    (tmp_path / "in.csv").write_text("part\n1.50\n1.5\n27\n2T\n")
    words = "--metric", "levenshtein", "--loose", 0.5, "--tight", 0.5
    assert run("canopy", tmp_path / "in.csv", *words)["k"] == 4


@pytest.mark.parametrize("rows", [["only one"], ["same", "same"], ["**", "!!"]])
def test_dedupe_on_next_to_nothing(rows, tmp_path, run):
    (tmp_path / "in.csv").write_text("\n".join(["name", *rows]))
    assert run("dedupe", tmp_path / "in.csv", "--header")["n_entities"] == len(set(rows))


@pytest.mark.parametrize(
    ("name", "options", "least_f1", "most_compared"),
    [
        ("cora1295", [], 0.83, 0.07),
        ("restaurants", [], 0.83, 0.01),
        ("dblp_acm", [], 0.80, 0.01),
        ("dblp_acm", ["--source", "source"], 0.97, 0.01),
    ],
)
def test_dedupe_on_public_records(name, options, least_f1, most_compared, data_file, run):
    result = run("dedupe", data_file(f"{name}.csv"), "--truth", "entity", *options)
    assert result["f1"] >= least_f1
    assert result["n_compared"] <= most_compared * result["n_rows"] ** 2 / 2


def test_records_score_as_well_as_with_all_pairs(data_file):
    table = pd.read_csv(data_file("restaurants.csv"))
    truth, model = table.pop("entity").to_numpy(), seedbed.CanopyAgglomerative()
    distances = Stage(model, table, keep_copies=True).measure.between(*np.triu_indices(864, 1))
    cut = model.fit(table).distance_threshold_
    labels = hierarchy.fcluster(hierarchy.linkage(distances, "average"), cut, "distance")
    assert pair_scores(model.labels_, truth) == pytest.approx(pair_scores(labels, truth), abs=0.005)


def test_the_order_of_columns_is_no_matter(contacts):
    table = pd.read_csv(contacts)[["name", "street", "phone"]]
    one, other = (seedbed.CanopyAgglomerative().fit(t) for t in (table, table.iloc[:, ::-1]))
    np.testing.assert_allclose(one.linkage_matrix_, other.linkage_matrix_)


def test_the_cut_suits_short_names_and_files_without_copies():
    random = np.random.default_rng(0)
    words = np.array(["".join(random.choice([*"aeioustrnlmdbk"], 6)) for _ in range(900)])
    names = [" ".join(random.choice(words, 2)) for _ in range(2000)]
    assert seedbed.CanopyAgglomerative().fit(names).n_clusters_ > 1980
    mistyped = [name[:3] + "x" + name[4:] for name in names[:600]]
    labels = seedbed.CanopyAgglomerative().fit_predict(names + mistyped)
    assert pair_scores(labels, np.r_[:2000, :600])["f1"] > 0.9


def test_canopy_writes_labels_members_pairs_and_a_model(tmp_path, run):
    (tmp_path / "in.csv").write_text("x\n0\n1\n3\n7\n8\n")
    outputs = {name: tmp_path / f"{name}.csv" for name in ("labels", "membership", "pairs")}
    words = [word for name, path in outputs.items() for word in (f"--{name}", path)]
    words += ["--loose", 3.5, "--tight", 1.5, "--no-shuffle", "--no-standardize"]
    result = run("canopy", tmp_path / "in.csv", *words, "--model", tmp_path / "m.npz")
    assert (result["center_rows"], result["size"]) == ([1, 3, 4], [3, 1, 2])
    labels, membership, pairs = (pd.read_csv(path) for path in outputs.values())
    assert labels.cluster.tolist() == [0, 0, 1, 2, 2]
    assert labels.distance.tolist() == [0, 1, 0, 0, 1]
    assert membership.to_numpy().tolist() == [[1, 0], [2, 0], [3, 0], [3, 1], [4, 2], [5, 2]]
    assert sorted(pairs.to_numpy().tolist()) == [[1, 2], [1, 3], [2, 3], [4, 5]]
    model = seedbed.load(tmp_path / "m.npz")
    assert model.predict(pd.DataFrame({"x": [7.5, 99]})).tolist() == [2, -1]


@pytest.mark.parametrize("absent", ["0", ""])
@pytest.mark.parametrize("metric", ["jaccard", "cosine"])
def test_standardising_leaves_zeros_alone(metric, absent, tmp_path, run):
    absent = absent if metric == "jaccard" else "0"
    rows = ["a,b,c", "1,1,_", "1,1,_", "1,_,_", "_,_,1", "_,_,1"]
    (tmp_path / "in.csv").write_text("\n".join(rows).replace("_", absent))
    words = "--metric", metric, "--loose", 0.6, "--tight", 0.6, "--no-shuffle"
    assert run("canopy", tmp_path / "in.csv", *words)["size"] == [3, 2]


@pytest.mark.parametrize("count", [1, 5])
def test_copies_of_one_record_make_one_canopy(count, tmp_path, run):
    (tmp_path / "in.csv").write_text("name,city\n" + "Ann Lee,York\n" * count)
    assert run("canopy", tmp_path / "in.csv")["size"] == [count]


def test_canopy_on_one_column_of_text(contacts, run):
    result = run("canopy", contacts, "--column", "name")
    assert (result["metric"], result["k"]) == ("text", 6)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["canopy", "--loose", "1", "--tight", "2"], "must not be above loose"),
        (["canopy", "--column", "nmae"], "did you mean 'name'"),
        (["dedupe", "--truth", "nope"], "no column 'nope'"),
        (["dedupe", "--cut", "3"], "between 0 and 1"),
        (["dedupe", "--column", "who", "--truth", "who"], "no column left"),
    ],
)
def test_a_mistake_gets_one_line(words, message, contacts, capsys):
    assert main([*words, str(contacts)]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
