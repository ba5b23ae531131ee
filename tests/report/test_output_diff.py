import pytest

from ai_eval.report.output_diff import output_diff


@pytest.mark.parametrize(
    ("before", "now", "diff"),
    [
        ("a b", "a c", "- a b\n+ a c"),
        ("a b", "a\tb ", "- a·b\n+ a→b·"),
        ("a b", "a\xa0b", "- a·b\n+ a\\xa0b"),
        ("a", "a\n", "  a\n+ ↵"),
        ("a\nb", "a\r\nb", "- a\n+ a␍\n  b"),
    ],
)
def test_a_change_of_whitespace_shows(before, now, diff):
    assert output_diff(before, now) == diff


def test_what_is_left_out_is_counted():
    before = "\n".join(map(str, range(1000)))
    assert output_diff(before, before.replace("900", "x")).splitlines() == [
        "… 898 unchanged lines …",
        *("  898", "  899", "- 900", "+ x", "  901", "  902"),
        "… 97 unchanged lines …",
    ]
    assert output_diff(before, f"x{before}").endswith("… the rest is not compared …")
