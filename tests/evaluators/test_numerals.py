"""`number` reads a number whole, or fails it."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.evaluators import score_of

from ai_eval.evaluators import number
from ai_eval.evaluators.numerals import number_in

READ = {
    "0.5": ["½", "about ½ of it", r"\frac{1}{2}", r"$\dfrac12$", "1⁄2", "5×10⁻¹", "5e−1"],
    "2.5": ["2½", "2 ½", r"2\frac{1}{2}", "２．５", "٢٫٥"],
    "-0.5": ["-½", r"-\frac{1}{2}", r"\frac{-1}{2}", "-.5"],
    "1000": ["10³", "10^3", "$10^{3}$", "1k", "1 thousand", "1_000", "1'000", "1千"],
    "1500": ["1.5 × 10³", r"1.5 \times 10^{3}", "1.5k"],
    "3000000": ["3 million", "$3 Million.", "**3** million", "a 3-million deal", "300万", "30,00,000"],
    "300000": ["3 hundred thousand", "3 lakh"],
    "12500": ["12\u2009500", "12\u202f500", "12\u00a0500", "12 500", r"12\,500", r"12,\!500", "１２，５００"],
    "1250": [r"\boxed{1{,}250}", r"\$1,250"],
    "42": ["４２", "٤٢", "४२", "**42**", "- 42", "* **42**", "42 = 42", "42\n\n42", "42!", "42nd", "42%"],
    "-5": ["\u20115", "-**5**", "**-5**", "**-**5", "−\u00a05", "－５", "minus 5", "x = - 5", "-€ 5", "$-5"],
    "5": [
        "5 km",
        "5kg",
        "5 m",
        "5 m²",
        "5m/s",
        "5 K",
        "5 miles",
        "5 millimetres",
        "5千米",
        r"5^\circ",
        "It is—5",
    ],
}
UNREAD = [
    *["2³", "2^2", "42¹", "101₂", "10^3.5", "10^{99999}", "1⁄0", "0xFF", "3i", "e^2", "2x^2"],
    *[
        "3M",
        "3m",
        "3K",
        "$3 B",
        "3 dozen",
        "3 Millionen",
        "3 millones",
        "3 млн",
        "3 hundred and five",
        "3万五",
    ],
    *["2 and a half", "2 thirds", "5 squared", "√2", r"\sqrt{2}", "2π", r"2\pi", "±5", r"\frac{x}{2}"],
    *["5 × 5", "5+5", "5/5", "5-5", "10:10", "5**5", "1/2", "12 50", "3,14", "1.2.3", "3 million 5"],
]


@pytest.mark.parametrize(("value", "text"), [(value, text) for value in READ for text in READ[value]])
def test_a_number_is_read_whole(value, text):
    assert number_in(text) == Decimal(value)


@pytest.mark.parametrize("text", UNREAD)
def test_a_part_of_a_number_is_never_read(text):
    with pytest.raises(ValueError, match=r"is not a number like|several numbers"):
        number_in(text)


@pytest.mark.parametrize(
    ("output", "part", "whole"), [("2½", 2, 2.5), ("10³", 10, 1000), ("3k", 3, "3,000"), ("⅓", 1, 1 / 3)]
)
def test_the_method_passes_the_whole_and_fails_the_part(library, output, part, whole):
    assert score_of(number(whole), output).grade == 1
    assert score_of(number(part), output).grade == 0


@pytest.mark.slow
@settings(max_examples=200, derandomize=True)
@given(st.text("0159.,-−^{}eE×⁄½³⁻k万 \\_'４", max_size=10))
def test_any_text_is_a_number_or_has_a_reason(text):
    try:
        outcome = number_in(text).is_finite()
    except ValueError as error:
        outcome = "number" in str(error)
    assert outcome
