"""Deciding what a column of text holds: numbers, dates, booleans or just text."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seedbed.core.errors import InputError
from seedbed.tables.frames import is_text

_SAMPLE_ROWS = 1000
_FIRST_SHORT_YEAR, _CENTURY = 1940, pd.DateOffset(years=100)
_GAP = r"|\?|n/a|#n/a|nan|null|<na>|\\n|#(div/0|value|ref|num|null)!|#name\?"
#: These can be real levels, but not real numbers.
_NO_VALUE = _GAP + r"|na|n\.a\.|nat|none|nil|missing|\.{1,3}|[-" + "\u2013\u2014]+"
#: Beside these, NA is Namibia or North America.
_REGION_CODE = re.compile(r"[A-Z]{2}|EMEA|APAC|LATAM")
_SYMBOL = r"[$€£¥₹%]"
_MONEY = r"(?:[A-Z]{3}|[A-Z]{1,2}\$|kr\.?|Rs\.?|Fr\.)\s?"
_AMOUNT = r"[-+]?\d(?:[\d.,' ]*\d)?"
_WITH_UNIT = rf"^(?P<before>{_MONEY})?{_AMOUNT}(?P<after> ?[\pL°][\pL/°]{{0,7}}[23]?\.?)?$"
#: With more distinct values than this, a column is no list of choices.
_FEW = 20
_EXPONENT = r"([eE][-+]?\d+)?"
_POINT = (
    r"[-+]?((\d+|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?|\.\d+)"
    rf"{_EXPONENT}|[-+]?(?i:inf|infinity)"
)
_COMMA = rf"[-+]?((\d+|[1-9]\d{{0,2}}([. ']\d{{3}})+)(,\d+)?|,\d+){_EXPONENT}"
_CODE = r"0\d+|\d{19,}"
_TIME = r"([ T,]+\d{1,2}:\d\d.*)?"
_YEAR_LAST = r"(?P<a>\d{1,2})[-/.](?P<b>\d{1,2})[-/.](?P<year>\d{4}|\d\d)(?P<time>[ ,].*)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(st|nd|rd|th|\.)?"
_DATE = (
    r"[12]\d{3}-(0[1-9]|1[0-2])|(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{4}"
    r"|\d{1,2}/\d{1,2}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d"
    rf"|([A-Z][a-z]{{2,8}}, )?({_DAY}[- ]{_MONTH}|{_MONTH} {_DAY}),?[- ](\d{{4}}|\d\d)"
    rf"|{_MONTH} \d{{4}}){_TIME}"
)
_DAY_FIRST = r"(1[3-9]|[23]\d)[-/.]\d.*|\d{1,2}\.\d.*"
_MONTH_FIRST = r"\d{1,2}[-/.](1[3-9]|[23]\d)[-/.].*"
# Arrow compiles a pattern for every call, which is most of the work on a short column of words.
_CLUE = re.compile(
    rf"\W*(\d|{_MONEY}-?\d|(?i:true|false)\s*$|{_MONTH} \d|[A-Z][a-z]{{2,8}}, \w+\.? \w+,? \d)"
)
_IS_GAP, _IS_NO_VALUE = (re.compile(rf"\s*({each})\s*", re.I) for each in (_GAP, _NO_VALUE))


class Typed(NamedTuple):
    values: Any  #: an Arrow array
    note: str = ""  #: what was assumed, if anything
    plain: bool = False  #: whether `values` says all that the text did
    unit: str = ""  #: what was written beside the numbers
    form: str | None = None  #: the decimal mark, or the order of day and month


class Spelling(NamedTuple):
    """What was decided of a whole column, so that its parts are all read one way."""

    kind: str = "text"  #: or "number", "date" or "boolean"
    form: str | None = None
    unit: str = ""
    note: str = ""
    has_regions: bool | None = None


def kind_held(values: Any) -> str:
    if pa.types.is_timestamp(values.type):
        return "date"
    return "text" if is_text(values.type) else "boolean" if values.type == pa.bool_() else "number"


def _matches(texts: Any, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(texts, f"^(?s:{pattern})$")
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def _cleaned(texts: Any) -> Any:
    return pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFKC"))


def _bare(texts: Any) -> Any:
    """Without currency and per cent signs, and with an accountant's minus as an ordinary one."""
    texts = pc.replace_substring_regex(texts, f" ?{_SYMBOL} ?", "")
    return pc.replace_substring_regex(texts, r"^\((.*)\)$|^\x{2212}(.*)$|^(\d.*)-$", r"-\1\2\3")


def _only(texts: Any, kept: np.ndarray) -> Any:
    return pc.if_else(kept, texts, None)


def _sample(cells: Any) -> Any:
    step = len(cells) // _SAMPLE_ROWS
    if step < 2:
        return cells.drop_null()
    runs = [cells.slice(start, 100) for start in range(0, len(cells), 100 * step)]
    chunks = [chunk for run in runs for chunk in getattr(run, "chunks", [run])]
    return pa.concat_arrays(chunks).drop_null()


def are_values(texts: list[str]) -> np.ndarray:
    """Which of these are numbers or dates."""
    return _matches(_bare(_cleaned(pa.array(texts, pa.string()))), f"{_POINT}|{_COMMA}|{_DATE}")


def are_gaps(texts: list[str]) -> np.ndarray:
    return _matches(_cleaned(pa.array(texts, pa.string())), f"(?i:{_NO_VALUE})")


def telling_cells(cells: Any) -> list[np.ndarray]:
    """Masks of the sorts of cell of which a few can change how a whole column is read."""
    masks = [_matches(cells, _REGION_CODE.pattern)]
    if _may_hold_values(_sample(cells)):
        texts = _cleaned(cells)
        bare, present = _bare(texts), ~_matches(texts, f"(?i:{_NO_VALUE})")
        point, comma, date = _matches(bare, _POINT), _matches(bare, _COMMA), _matches(texts, _DATE)
        masks += [present, point & ~comma, comma & ~point, present & ~(point | comma | date)]
        masks += [date & _matches(texts, each) for each in (_DAY_FIRST, _MONTH_FIRST)]
        masks += [_matches(texts, each) for each in (_CODE, f".*{_SYMBOL}.*", r".*\d[.,]\d.*")]
        masks.append(present & ~_matches(texts, r"\d+|(?i:true|false)"))
    return masks


def _may_hold_values(sample: Any) -> bool:
    texts = pc.unique(sample).to_pylist()
    return any(map(_CLUE.match, texts)) or all(map(_IS_NO_VALUE.fullmatch, texts))


def has_regions(texts: Iterable[str]) -> bool:
    return any(_REGION_CODE.fullmatch(text) for text in texts if text != "NA")


def text_or_gap(cells: Any, regions: bool | None = None) -> Any:
    """The cells as text, with nulls for those that only say that there is no value."""
    distinct = pc.unique(cells)
    if len(distinct) > _SAMPLE_ROWS:
        distinct = distinct.filter(_matches(pc.utf8_trim_whitespace(distinct), f"(?i:{_GAP})|.."))
    texts = distinct.drop_null().to_pylist()
    gaps = [text for text in texts if _IS_GAP.fullmatch(text)]
    named_na = [text for text in texts if text.strip() == "NA"]
    if named_na and not (has_regions(texts) if regions is None else regions):
        gaps += named_na
    return pc.if_else(pc.is_in(cells, pa.array(gaps, cells.type)), None, cells) if gaps else cells


class Typist:
    """Types the text columns of one table, which may settle each other's doubts."""

    def __init__(
        self,
        columns: Iterable[Any],
        decimal: str | None = None,
        dates: str | None = None,
        separator: str | None = None,
        name_row: Callable[[int], str] = "row {}".format,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ','; got {decimal!r}")
        if dates not in (None, "dmy", "mdy"):
            raise InputError(f"dates must be 'dmy' or 'mdy'; got {dates!r}")
        self._columns, self._decimal, self._dates = list(columns), decimal, dates
        self._separator, self._name_row = separator, name_row

    def read(self, name: Any, cells: Any, expected: bool = False) -> Typed:
        """`expected` says that the column has to hold numbers or dates."""
        sample = _sample(cells)
        if not (expected or _may_hold_values(sample)):
            return Typed(text_or_gap(cells))
        return self.read_plain(cells, sample) or self._read_distinct(
            _Distinct(name, cells, self._name_row), expected
        )

    @classmethod
    def read_as(cls, name: Any, cells: Any, how: Spelling, name_row: Callable[[int], str]) -> Typed:
        """A part of a column, as was decided for the whole."""
        if how.kind == "text":
            return Typed(text_or_gap(cells, how.has_regions))
        forms = (None, how.form) if how.kind == "date" else (how.form or ".", None)
        typist = cls([cells], forms[0], forms[1], name_row=name_row)
        if (typed := typist.read_plain(cells)) and kind_held(typed.values) == how.kind:
            return typed
        column = _Distinct(name, cells, name_row)
        if how.kind == "date":
            return typist._read_dates(column, _matches(column.texts, _DATE))
        if how.kind == "boolean":
            column.require(_matches(column.texts, "(?i:true|false)"), "true and false")
            return Typed(column.truths())
        bare = _bare(column.stripped_of(how.unit))
        by_point, by_comma = _matches(bare, _POINT), _matches(bare, _COMMA)
        column.require(by_point | by_comma, "numbers")
        typed = typist._read_numbers(column, bare, by_point, by_comma, "")
        if typed.unit not in ("", how.unit):
            other = np.asarray(pc.match_substring(column.texts, typed.unit))
            column.refuse(other, f"is in {how.unit or 'plain numbers'}", "use one unit")
        return typed

    def read_plain(self, cells: Any, sample: Any = None) -> Typed | None:
        """The quick way, for columns spelt as a program would spell them."""
        sample = _sample(cells) if sample is None else sample
        for dtype in (pa.int64(), pa.float64(), pa.timestamp("us")):
            try:
                pc.cast(sample, dtype)
                if dtype == pa.float64() and self._may_be_thousands(sample):
                    return None
                values = pc.cast(cells, dtype)
            except pa.ArrowInvalid:
                continue
            if dtype == pa.int64():
                from_zero = pc.starts_with(cells, "0")
                if pc.any(pc.and_(from_zero, pc.not_equal(values, 0))).as_py():
                    return None
            elif dtype == pa.float64() and _matches(sample, _CODE).any():
                return None
            return Typed(values, plain=True)
        return None

    def _may_be_thousands(self, sample: Any) -> bool:
        if self._decimal or self._separator == ",":
            return self._decimal == ","
        return bool(_matches(sample, _COMMA).all()) and not _matches(sample, r"[^.]*").all()

    def _read_distinct(self, column: _Distinct, expected: bool) -> Typed:
        texts, present = column.texts, column.present
        if not present.any():
            return Typed(text_or_gap(column.cells) if not expected else column.spread(texts, "f8"))
        if (_matches(texts, "(?i:true|false)") | ~present).all():
            return Typed(column.truths())
        dates = _matches(texts, _DATE)
        if column.mostly(dates):
            return self._read_dates(column, dates)
        texts, unit = column.without_unit()
        bare = _bare(texts)
        by_point, by_comma = _matches(bare, _POINT), _matches(bare, _COMMA)
        numbers = by_point | by_comma
        if not expected:
            if not column.mostly(numbers):
                return Typed(text_or_gap(column.cells))
            if not unit and column.holds_codes(numbers):
                return Typed(text_or_gap(column.cells), "codes, so read as text")
        column.require(numbers, "numbers")
        return self._read_numbers(column, bare, by_point, by_comma, unit)

    def _read_numbers(
        self, column: _Distinct, bare: Any, by_point: np.ndarray, by_comma: np.ndarray, unit: str
    ) -> Typed:
        found = pc.extract_regex(column.texts, f"(?P<symbol>{_SYMBOL})")
        symbols = pc.unique(pc.struct_field(found, "symbol")).drop_null().to_pylist()
        if len(symbols) > 1:
            other = pc.match_substring(column.texts, symbols[1]).to_numpy(zero_copy_only=False)
            column.refuse(other, f"is in {symbols[0]}", "use one unit")
        mark = self._decimal or _clear_mark(by_point, by_comma, column.counts)
        if mark is None:
            marked = column.present & _matches(bare, ".*[.,].*")
            mark = (self._table_mark if marked.any() else ".") or self._usual_mark(bare)
            if mark is None:
                fix = "say which with --decimal (decimal= in read_table)"
                column.refuse(marked, "may have decimals or thousands", fix)
        column.require(by_point if mark == "." else by_comma, f"numbers with {mark!r} for decimals")
        digits = pc.replace_substring_regex(bare, "[, ']" if mark == "." else "[. ']", "")
        unit = unit or "".join(symbols)
        notes = [f"without {unit}"] if unit else []
        if not digits.equals(bare):
            notes.append("with thousands separators")
        if mark == ",":
            digits = pc.replace_substring(digits, ",", ".")
            notes.append("with decimal commas")
        whole = (_matches(digits, r"-?\d{1,18}") | ~column.present).all()
        values = column.spread(digits, "i8" if whole else "f8")
        note = f"read as numbers {', '.join(notes)}" if notes else ""
        return Typed(values, note, unit=unit, form=mark)

    def _usual_mark(self, bare: Any) -> str | None:
        if self._separator == ",":
            return "."
        # Whatever wrote 850 without decimals would have written 1.2, not 1.200.
        padded = _matches(bare, r".*\.\d\d0").any() and _matches(bare, r"-?[1-9]\d*").any()
        return None if self._separator == ";" or padded or _matches(bare, ".*,.*").any() else "."

    def _read_dates(self, column: _Distinct, dates: np.ndarray) -> Typed:
        column.require(dates, "dates")
        texts, note, order = _only(column.texts, dates), "", None
        parts = pc.extract_regex(texts, f"^{_YEAR_LAST}$")
        if parts.null_count < len(parts):
            a, b, year, time = parts.flatten()
            order = self._dates or _clear_order(texts) or self._table_order
            if order is None and (doubtful := pc.not_equal(a, b).fill_null(False)).true_count:
                fix = "say which with --dates dmy or mdy (dates= in read_table)"
                column.refuse(np.asarray(doubtful), "may have the day or the month first", fix)
            year = pc.replace_substring_regex(year, r"^(\d\d)$", r"20\1")
            month, day = (a, b) if order == "mdy" else (b, a)
            dash, nothing = pa.scalar("-", year.type), pa.scalar("", year.type)
            date = pc.binary_join_element_wise(year, month, day, dash)
            texts = pc.coalesce(pc.binary_join_element_wise(date, time, nothing), texts)
            note = f"read as dates with the {'month' if order == 'mdy' else 'day'} first"
        spelt = texts.to_pandas()
        moments = pd.to_datetime(spelt, format="ISO8601", utc=True, errors="coerce")
        # The lenient parser would swap an impossible month with the day.
        others = moments.isna() & dates & ~_matches(texts, r"\d{4}\D(1[3-9]|[2-9]\d).*")
        moments = moments.dt.as_unit("us")
        if others.any():
            late = pd.to_datetime(spelt[others], format="mixed", utc=True, errors="coerce")
            moments[others] = late.dt.as_unit("us")
        column.require(moments.notna().to_numpy(), "dates")
        moments = _with_centuries(column, moments, dates)
        return Typed(column.spread(pa.array(moments.dt.tz_localize(None))), note, form=order)

    @functools.cached_property
    def _samples(self) -> Any:
        samples = [pc.unique(_sample(cells)).cast(pa.large_string()) for cells in self._columns]
        return _cleaned(pa.concat_arrays(samples))

    @functools.cached_property
    def _table_mark(self) -> str | None:
        bare = _bare(self._samples)
        return _clear_mark(_matches(bare, _POINT), _matches(bare, _COMMA), np.ones(len(bare)))

    @functools.cached_property
    def _table_order(self) -> str | None:
        return _clear_order(self._samples.filter(_matches(self._samples, _DATE)))


def _with_centuries(column: _Distinct, moments: pd.Series, dates: np.ndarray) -> pd.Series:
    """Two-digit years as 1940 to 2039. The rule is fixed, so that two files always agree."""
    short = dates & ~_matches(column.texts, r"[^:]*\d{4}.*")
    if not short.any():
        return moments
    years = moments.dt.year.to_numpy()
    since = (years - _FIRST_SHORT_YEAR) % 100
    if (earliest := short & (since < 5)).any() and (short & (since >= 95)).any():
        column.refuse(earliest, "may have years of either century", "write them with four digits")
    return moments.mask(short & (years != _FIRST_SHORT_YEAR + since), moments - _CENTURY)


def _clear_mark(by_point: np.ndarray, by_comma: np.ndarray, counts: np.ndarray) -> str | None:
    """The decimal mark, judged by the cells that can be read only one way."""
    points, commas = counts[by_point & ~by_comma].sum(), counts[by_comma & ~by_point].sum()
    return "," if commas > points else "." if points else None


def _clear_order(dates: Any) -> str | None:
    day_first = _matches(dates, _DAY_FIRST).sum()
    month_first = _matches(dates, _MONTH_FIRST).sum()
    return "mdy" if month_first > day_first else "dmy" if day_first else None


class _Distinct:
    """A column's distinct cells, so that each is examined once."""

    def __init__(self, name: Any, cells: Any, name_row: Callable[[int], str]) -> None:
        self.name, self.cells, self._name_row = name, cells, name_row
        encoded = cells.dictionary_encode()
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        self._places, self.texts = encoded.indices, _cleaned(encoded.dictionary)
        self.present = ~_matches(self.texts, f"(?i:{_NO_VALUE})")
        self.counts = np.bincount(self._places.drop_null(), minlength=len(self.texts))

    def mostly(self, chosen: np.ndarray) -> bool:
        by_cells = 2 * self.counts[chosen].sum() > self.counts[self.present].sum()
        return bool(by_cells or 2 * chosen.sum() > self.present.sum())

    def without_unit(self) -> tuple[Any, str]:
        """The texts as numbers and their unit, if they are amounts such as 5kg or USD 1.50."""
        before, after = pc.extract_regex(self.texts, _WITH_UNIT).flatten()
        nothing = pa.scalar("", before.type)
        units = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, nothing))
        marked = np.asarray(pc.not_equal(units, "").fill_null(False))
        if not self.mostly(marked):
            return self.texts, ""
        counts = pc.value_counts(units.filter(marked))
        unit = counts.field("values")[int(np.argmax(counts.field("counts")))].as_py()
        same = np.asarray(pc.equal(units, unit).fill_null(False))
        # Without decimals, INV001 and 12A are likelier to be labels.
        fractions = (marked & _matches(self.texts, r".*\d[.,]\d.*")).any()
        if (
            not fractions
            and not _matches(self.texts.filter(same), r"[-+\d ']+( \pL|[^\d ]{2}).*").all()
        ):
            return self.texts, ""
        if (self.present & ~same).any():
            if marked.sum() <= _FEW or (len(counts) > 1 and not fractions):
                return self.texts, ""
            if len(counts) > 1:
                self.refuse(marked & ~same, f"is in {unit}", "use one unit")
        return pc.if_else(same, self.stripped_of(unit), self.texts), unit

    def stripped_of(self, unit: str) -> Any:
        ends = f"^{re.escape(unit)}|{re.escape(unit)}$"
        bare = pc.replace_substring_regex(self.texts, ends, "") if unit else self.texts
        return pc.utf8_trim_whitespace(bare)

    def truths(self) -> Any:
        return self.spread(_only(pc.equal(pc.utf8_lower(self.texts), "true"), self.present))

    def holds_codes(self, numbers: np.ndarray) -> bool:
        """Whether the digits are labels: padded with zeros, or among many that have letters."""
        if (numbers & ~_matches(self.texts, r"\d+")).any():
            return False
        words = self.present & ~numbers
        many_words = words.sum() > _FEW and 10 * self.counts[words].sum() > self.counts.sum()
        padded = self.counts[_matches(self.texts, _CODE)].sum()
        # One "007" among numbers of every length is a slip, not a postcode.
        lengths = np.asarray(pc.utf8_length(self.texts))[numbers]
        alike = lengths.min() == lengths.max() or 20 * padded > self.counts.sum()
        return bool(many_words or (padded and alike))

    def spread(self, values: Any, dtype: str | None = None) -> Any:
        """A value for each row, from one for each distinct cell."""
        if dtype:
            values = pc.cast(_only(values, self.present), dtype)
        return values.take(self._places)

    def require(self, readable: np.ndarray, what: str) -> None:
        if (stray := self.present & ~readable).any():
            fix = "correct or empty the cell, or make the column categorical or ignore it"
            self.refuse(stray, f"holds {what}", fix)

    def refuse(self, faulty: np.ndarray, claim: str, fix: str) -> NoReturn:
        row = pc.index(pa.array(faulty).take(self._places), True).as_py()
        cell = self.cells[row].as_py()[:60]
        link = "as in" if claim.startswith("may") else "but see"
        raise InputError(
            f"column {self.name!r} {claim}, {link} {cell!r} in {self._name_row(row)}; {fix}"
        )
