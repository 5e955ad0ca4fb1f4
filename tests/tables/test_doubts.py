"""Cells that could be read in two ways."""

import pytest

from seedbed import InputError, read_table


@pytest.fixture
def column(tmp_path):
    def read(*cells, **options):
        lines = [f"{cell}\t{'ab'[row % 2]}\n" for row, cell in enumerate(cells)]
        (tmp_path / "t.tsv").write_text("x\tkind\n" + "".join(lines))
        return read_table(tmp_path / "t.tsv", **options)["x"]

    return read


@pytest.mark.parametrize("pattern", ["25/12/{}", "25.12.{}", "25-Dec-{}", "Dec 25, {} 10:30"])
def test_two_digit_years_fall_in_one_century_however_they_are_spelt(column, pattern):
    dates = column(*map(pattern.format, ["46", "55", "69", "85", "00", "34", "2055"]))
    assert dates.dt.year.tolist() == [1946, 1955, 1969, 1985, 2000, 2034, 2055]
    assert (dates.dt.day == 25).all()


def test_years_across_the_divide_are_refused(column):
    with pytest.raises(InputError, match=r"either century.*25/12/41.*four digits"):
        column("25/12/38", "25/12/41", "25/12/85")


def test_points_that_may_group_thousands_are_asked_about(column):
    with pytest.raises(InputError, match=r"decimals or thousands.*1\.200"):
        column("850", "1.200", "12.345")
    assert column("850", "1.200", "12.345", decimal=",").tolist() == [850, 1200, 12345]


@pytest.mark.parametrize("cells", [("0", "1.200", "2.500"), ("3", "1.234"), ("3", "1.200", "1.5")])
def test_decimals_as_programs_write_them_are_not(column, cells):
    assert column(*cells).tolist() == list(map(float, cells))
