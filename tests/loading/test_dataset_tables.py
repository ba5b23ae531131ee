import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.datasets import pairs, read, refusal

from ai_eval.loading.tables import read_table
from ai_eval.util.errors import EvalError

pytestmark = pytest.mark.usefixtures("library")

ROWS = [
    ["id", "input", "expected"],
    ["a", 'Who said "veni, vidi; vici"?', "César"],
    ["b", "Two\nlines | here", "01234"],
    ["c", "1.10", "NO"],
]
CLEAN = [(row[1], row[2]) for row in ROWS[1:]]


def table(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


SAVED = {
    "clean": table(),
    "excel": "\ufeff" + table(delimiter=";").replace("\n", "\r\n") + ";;\r\n;;\r\n",
    "old mac": table().replace("\n", "\r"),
    "tabs": table(delimiter="\t"),
    "pipes": table(delimiter="|"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "sep line": "sep=;\n" + table(delimiter=";"),
    "sep line with an odd separator": '"sep=^"\n' + table(delimiter="^"),
    "title": "Geography cases,,\n" + table(),
    "title with a comma, over semicolons": "Cases, May\n" + table(delimiter=";"),
    "title that is a column's name": "Input\n" + table(),
    "title with a stray quote": '"Hard" cases\n' + table(),
    "wide title, set apart": "Exported,2024-01-01,by the team\n\n" + table(),
    "comments": "# one, two, three\n# four\n" + table(),
    "empty rows": "\n\n" + table([ROWS[0], [], ROWS[1], ["", " ", ""], *ROWS[2:]]) + "\n\n",
    "no last line break": table().rstrip(),
    "header in other cases": table([["ID", " Input ", "EXPECTED"], *ROWS[1:]]),
    "empty columns": table([["", *row, "", ""] for row in ROWS]),
    "a separator after each row": table([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "row numbers": table([[number or "", *row] for number, row in enumerate(ROWS)]),
    "optional cells left off": table([[*ROWS[0], "notes"], *ROWS[1:]]),
    "two files joined": table(ROWS[:2]) + "\ufeff" + table([ROWS[0], *ROWS[2:]]),
    "typed with spaces": 'id, input, expected\na, "Who said ""veni, vidi; vici""?", César\n'
    'b, "Two\nlines | here", 01234 \nc,   1.10, NO\n',
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_gives_the_same_cases_however_it_was_saved(how):
    assert pairs("cases.csv", SAVED[how]) == CLEAN


def test_cases_keep_the_line_on_which_they_start():
    assert [case["line"] for case in read("cases.TSV", "sep=\t\nTitle\n\n" + SAVED["tabs"])] == [5, 6, 8]


def test_a_cell_of_200_kb():
    long = 'A line, with "quotes".\n' * 9000
    assert pairs("cases.csv", table([["input", "expected"], [long, "x"]])) == [(long, "x")]


def test_one_column_is_never_split():
    text = 'input\nHello, world\n"Quoted, too"\na;b\tc\ninput, again\ninput\n'
    wanted = ["Hello, world", "Quoted, too", "a;b\tc", "input, again", "input"]
    assert [input for input, _ in pairs("cases.csv", text)] == wanted
    assert [input for input, _ in pairs("cases.csv", "My cases\ninput\nHi, you\n")] == ["Hi, you"]


def test_spaces_in_a_cell_are_kept_but_not_in_an_id():
    (case,) = read("cases.csv", "id,input,expected\n a ,  indented,x \n")
    assert (case["id"], case["input"], case["expected"]) == ("a", "  indented", "x ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "input,expected\na,1\nHello, world,hi\n",
            ":3: this row has 3 cells, and the header has 2. Put quotes",
        ),
        ("input,expected\na,1\nHello, world,\n", ":3: this row has 3 cells"),
        ("id,input,expected,notes\n1,broken\nline,x,y\n", ":2: this row has 2 cells, and the header has 4"),
        ('input,expected\na,1\n"b,2\nc,3\n', ":3: a cell that starts with a quote is never closed"),
        ('input,expected\n"b,2\n"c",3\n', ":2: a cell that starts with a quote does not end at its closing"),
        ('input\texpected\n"Hi" she said\t1\n', ":2: a cell that starts with a quote does not end"),
        ("input,expected,Expected\na,1,2\n", ":1: columns 2 and 3 are both named 'Expected'"),
        ("input,expected,\nHello, world,hi\n", ':2: column 3 has no name, but holds "hi"'),
        ("a,1\ninput,expected\nz,2\n", ":1: this row is above the header on line 2"),
        ("a\nb\ninput\nz\n", ":2: this row is above the header on line 3"),
        ("input,expected\na,1\n,3\n", ":3: this row has no input"),
        ("Title\nquestion;answer\na;1\n", """:2: there is no 'input' among ["question", "answer"]"""),
        ("input,expcted\na,1\n", ":1: 'expcted' looks like 'expected'"),
        ("input,Expected Output\na,1\n", "add `columns: {expected: Expected Output}`"),
        ("input,expected\na,1\na,2\n", ':3: two cases have the input "a" (the other is on line 2)'),
        ("input\n\"[{'role': 'user', 'content': 'Hi'}]\"\n", ":2: the input cell: not valid JSON"),
        ("input,scoring\na,contains\n", ":2: the scoring cell: not valid JSON"),
        ("input,expected\n", "the dataset of 's' is empty"),
        ("", "the dataset of 's' is empty"),
        (
            "input\ncafé\n".encode("cp1252"),
            ":2: the file is not UTF-8 text. Save it as UTF-8. In Excel, that is",
        ),
        ("input\na\n".encode("utf-16"), "the file is not UTF-8 text"),
        ("input\na\n".encode("utf-16-le"), "the file is not UTF-8 text"),
        ("```csv\ninput\na\n```\n", ":1: the file starts with a Markdown fence"),
        ("input," + ",".join(f"c{n}" for n in range(1000)) + "\n", "more columns than the limit of 1,000"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(text, message):
    assert message in refusal("cases.csv", text)


def test_a_workbook_is_told_how_to_be_saved():
    assert 'Save the sheet as "CSV UTF-8"' in refusal("cases.xlsx", b"PK\x03\x04")


CELLS = st.text(',;\t|"\n aé\u2028\x85#=\\', min_size=1).filter(str.strip)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(CELLS, CELLS), max_size=5), st.sampled_from(",;\t|"), st.integers(1, 2))
@pytest.mark.slow
def test_whatever_a_spreadsheet_writes_is_read_back(rows, separator, width):
    header, rows = ["input", "expected"][:width], [list(row[:width]) for row in rows]
    found = read_table(table([header, *rows], delimiter=separator), "f", header, header)
    assert [list(row.values()) for _, row in found.rows] == rows


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*',;\t"\n\n #a', "input", "expected", "sep=", '""'])).map("".join))
@pytest.mark.slow
def test_any_text_is_read_or_refused_with_a_line(text):
    try:
        assert all(1 < line <= text.count("\n") + 1 for line, _ in read_table(text, "f", ["input"]).rows)
    except EvalError as error:
        assert all(problem.line for problem in error.problems)
