import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopcap.evidence import unverified


@pytest.mark.parametrize(
    ("answer", "source", "flagged"),
    [
        ("It costs $1,200.50.", '{"total": 1200.5}', []),
        ("About 44.7%, or 45.", "44.6912", []),
        ("It took 5000ms on the 3rd try.", "timeout of 5000 ms, attempt 3", []),
        ("Allow 3-5 days; 4/6 passed.", "3 to 5 days, 4 of 6", []),
        ("1. Pay\n2. Wait", "", []),
        ("Ships on 2026-03-04.", "2026-03-04T10:00:00Z", []),
        ("Between 100 and 250.", "[100,250]", []),
        ("Order ord-17.", "ORD-17 shipped", []),
        ("Order 17.", "order 1170", ["17"]),
        ("Order ORD-17.", "ORD-171 and 17", ["ORD-17"]),
        ("Parcel 00123.", "123", ["00123"]),
        ("It is 12.50, not 12.5x.", "12.4", ["12.50", "12.5x"]),
        ("Ships on 2026-03-05.", "2026-03-04", ["2026-03-05"]),
        ("From 9:30 to 2:15 PM.", "09:30, 14:15", []),
        ("At 3:15 PM.", "14:15", ["3:15"]),
    ],
)
def test_what_counts_as_backed(answer, source, flagged):
    assert unverified(answer, [source]) == flagged


@given(st.text(alphabet="0123456789,.-/:aT_ ", max_size=30))
def test_a_text_backs_itself(text):
    assert unverified(f"See {text}", ["", text]) == []
