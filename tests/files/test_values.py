from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopcap.errors import UsageError
from loopcap.files.amounts import currency_of, parse_amounts
from loopcap.files.dates import parse_dates

MOMENT = datetime(2026, 3, 25, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-25T14:30:00Z",
        "2026-03-25 16:30+02:00",
        "2026/03/25 14:30",
        "2026-03-25 14:30:00 UTC",
        "25.03.2026 14:30",
        "3/25/26 2:30 PM",
        "25-Mar-2026 14:30",
        "March 25th, 2026 at 10:30 am EDT",
        "Wed, 25 Mar 2026 14:30:00 GMT",
        "Wed Mar 25 2026 15:30:00 GMT+0100 (Central European Time)",
        "20260325T143000",
        "46106.6041666667",
        "1774449000",
        "1774449000000",
    ],
)
def test_date_spellings(value):
    assert parse_dates([value, "", "N/A"]) == [MOMENT, None, None]


def test_one_date_settles_the_order_of_the_column():
    assert parse_dates(["01/02/2026", "25/03/2026"])[0].month == 2
    assert parse_dates(["01/02/2026", "03/25/2026"])[0].month == 1
    assert parse_dates(["01/02/2026"], day_first=True)[0].month == 2


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["05/05/2026", "01/02/2026"], "Value 2: '01/02/2026' could have the day or the month"),
        (["25/03/2026", "03/25/2026"], "Use one order"),
        (["31/02/2026"], "is not a date"),
        (["March 2026"], "is not a date"),
        (["7"], "is not a date"),
        (["soon"], "is not a date"),
    ],
)
def test_dates_are_never_guessed(values, message):
    with pytest.raises(UsageError, match=message):
        parse_dates(values)


@pytest.mark.parametrize(
    "value", ["1234.5", "$1,234.50", "1.234,50 €", "1\u202f234,50", "CHF 1'234.50", "1.2345E+03"]
)
def test_amount_spellings(value):
    assert parse_amounts([value, "", f"-{value}", f"({value})"]) == [1234.5, None, -1234.5, -1234.5]


def test_one_amount_settles_the_mark_of_the_column():
    assert parse_amounts(["1.234", "0,5"])[0] == 1234
    assert parse_amounts(["1.234", "0.5"])[0] == Decimal("1.234")
    assert parse_amounts(["1.234"], decimal_mark=",") == [1234]
    assert [currency_of(value) for value in ("12 €", "USD 3", "4")] == ["€", "USD", ""]


@pytest.mark.parametrize(
    ("value", "message"),
    [("1,234", "could be 1.234 or 1234"), ("1,2,3", "not a number"), ("free", "not a number")],
)
def test_amounts_are_never_guessed(value, message):
    with pytest.raises(UsageError, match=message):
        parse_amounts([value, "12"])


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_locale_reads_back(amount, marks):
    assert parse_amounts([f"{amount:,.2f}".translate(str.maketrans(",.", marks))]) == [amount]


@given(
    st.text("0123456789-/.,: TZ+eMar$", max_size=24), st.sampled_from([parse_dates, parse_amounts])
)
def test_any_text_gives_a_value_or_a_usage_error(text, parse):
    try:
        assert len(parse([text])) == 1
    except UsageError as error:
        assert str(error).startswith("Value 1: ")
