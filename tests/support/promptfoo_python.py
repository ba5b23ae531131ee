"""Configs with Python and Nunjucks, and what promptfoo 0.121.20 does with them when the model echoes."""

FILES = {
    "checks.py": """
        import json

        from helper import LIMIT

        def get_assert(output, context):
            return len(output) <= LIMIT

        async def returns(output, context):
            return json.loads(output)

        def configured(output, context):
            return {"pass_": context["config"]["word"] in output, "score": 0.6, "reason": "looked"}

        class Checks:
            @staticmethod
            def exits(output, context):
                raise SystemExit(0)

        def get_transform(output, context):
            return json.loads(output)[context["vars"]["field"]]

        def shout(output, context):
            return output.upper()
    """,
    "helper.py": "LIMIT = 3",
    "body.txt": "words = output.split()\nreturn len(words) == 2\n",
}


def python(value, **more):
    return {"type": "python", "value": value, **more}


def contains(value, **more):
    return {"type": "contains", "value": value, **more}


def result(passes, score):
    return f'{{"pass": {str(passes).lower()}, "score": {score}, "reason": "so"}}'


RETURNS = "file://checks.py:returns"
OBJECT = {"type": "object", "required": ["a"]}
# An assertion, outputs that pass it, outputs that fail it, and outputs that fail its `not-` form too.
ASSERTIONS = [
    (python("len(output) > 3"), ["long"], ["no"], []),
    (python("'{{ field | upper }}' in output"), ["A"], ["a"], []),
    (python("json.loads(output)['a'] == context['vars']['n']"), ['{"a": 3}'], ['{"a": "3"}'], ["prose"]),
    (python("import re\nif re.match('a', output):\n  return True\nreturn False\n"), ["ab"], ["ba"], []),
    (python("context['prompt'] == 'Say: 3 ' + output and 'gone' not in context['vars']"), ["x"], [], []),
    (python("context['test']['metadata']['topic'] == output"), ["t"], ["u"], []),
    (python("file://body.txt"), ["a b"], ["a"], []),
    (python("file://checks.py"), ["abc"], ["abcd"], []),
    (
        python(RETURNS),
        ["true", "0.1", "7", '"TRUE"', '"0.5 or so"', result(True, 0)],
        ["false", "0", "-1", '"false"', result(False, 1)],
        ["null", '"yes"', "[1]", '{"pass": true}', '{"pass": 1, "score": 1, "reason": "so"}', "NaN"],
    ),
    (
        python(RETURNS, threshold=0.5),
        ["0.5", "true", result(True, 0.5)],
        ["0.4", "false", result(True, 0.4), result(False, 0.9)],
        [],
    ),
    (python("file://checks.py:configured", config={"word": "hi"}), ["oh hi"], ["oh"], []),
    (python("file://checks.py:Checks.exits"), [], [], ["any"]),
    (contains("x", transform="file://checks.py"), ['{"a": "x"}'], ['{"a": "y", "b": "x"}'], []),
    (python("output == [1]", transform="file://checks.py"), ['{"a": [1]}'], ['{"a": "[1]"}'], []),
    ({"type": "contains-json"}, ['So:\n```json\n{"a": 1}\n```'], ["[1]", "prose"], []),
    ({"type": "contains-json", "value": OBJECT}, ['{"b": 1} {"a": 1}'], ['{"b": {"a": 1}}'], []),
    ({"type": "levenshtein", "value": "abcdefg"}, ["ab"], ["a"], []),
    ({"type": "levenshtein", "value": "ab", "threshold": 1}, ["abc"], ["ab😀", "AB"], []),
    ({"type": "word-count", "value": 2}, [" a\n b"], ["a", "a b c"], []),
    ({"type": "word-count", "value": {"min": 2, "max": 3}}, ["a b", "a b c"], ["a", "a b c d"], []),
]
A, B, C = map(contains, "abc")
ANY_OF = {"type": "assert-set", "threshold": 0.5, "assert": [A, B]}
OTHER_KINDS = [
    {"type": "icontains-any", "value": ["Q", "z"]},
    {"type": "not-contains-all", "value": ["q", "r"]},
    {"type": "regex", "value": r"^\w$"},
    {"type": "equals", "value": "q"},
    {"type": "is-json"},
    {"type": "word-count", "value": 1},
    {"type": "latency", "threshold": 60_000},
]
# More of a test, outputs that pass it, and outputs that fail it.
WHOLE_TESTS = [
    ({"assert": [A, B], "threshold": 0.5}, ["a", "b"], ["c"]),
    ({"assert": [contains("a", weight=3), B, contains("c", weight=0)], "threshold": 0.7}, ["a"], ["bc"]),
    ({"assert": [A], "threshold": 0}, ["z"], []),
    ({"assert": [A], "threshold": 1.5}, [], ["a"]),
    ({"assert": [ANY_OF, C]}, ["ac", "bc"], ["c", "ab"]),
    ({"assert": [ANY_OF, C], "threshold": 0.75}, ["ac"], ["ab", "c"]),
    (
        {"assert": [{"type": "assert-set", "weight": 3, "assert": [A, B]}, C], "threshold": 0.7},
        ["ab"],
        ["ac"],
    ),
    ({"assert": [python(RETURNS), contains("0")], "threshold": 0.8}, ["0.7"], ["0.5", "prose0"]),
    (
        {"assert": [{**python(RETURNS), "type": "not-python"}], "threshold": 0.5},
        ["0.7", "false"],
        ["0", "true"],
    ),
    ({"assert": [python("json.loads(output)", weight=0), A]}, ["a"], ["true"]),
    ({"assert": OTHER_KINDS, "threshold": 0.85}, ["q"], ["Q", "qr"]),
    ({"assert": [contains("A")], "options": {"transform": "file://checks.py:shout"}}, ["a"], ["b"]),
    (
        {
            "assert": [{"type": "equals", "value": "X", "transform": "file://checks.py:shout"}],
            "options": {"transform": "file://checks.py"},
        },
        ['{"a": "x"}'],
        ['{"a": "y"}'],
    ),
    ({"assert": [contains("a", config={"ignoreCase": True}, note="x")], "name": "n"}, ["a"], ["A"]),
]
PROMPT = "Say: {{ n }}{{ gone }} {{ text }}"


def verdict_tests():
    """Each test's description is its number, and whether it passes."""
    rows = [(test, output, output in good) for test, good, bad in WHOLE_TESTS for output in good + bad]
    for assertion, good, bad, broken in ASSERTIONS:
        negated = {**assertion, "type": f"not-{assertion['type']}"}
        for output in good + bad + broken:
            rows += [
                ({"assert": [assertion]}, output, output in good),
                ({"assert": [negated]}, output, output in bad),
            ]
    return [
        {
            "description": f"{number} {'passes' if passes else 'fails'}",
            "vars": {"text": output, "field": "a", "n": 3},
            "metadata": {"topic": "t"},
            **test,
        }
        for number, (test, output, passes) in enumerate(rows)
    ]


def echo(request):
    return request["messages"][-1]["content"].removeprefix("Say: 3 ")


VARS = {"s": " Hé ", "empty": "", "items": [], "n": 2.0, "no": False, "o": {"k": [1.0, "é"], "b": True}}
VARS |= {"rows": [{"name": "a"}, {"name": "b"}]}
# A template, and its text with those vars.
TEMPLATES = [
    (
        "{{ gone | default('x') }}{{ empty | default('y') }}{{ empty | d('z', true) }}{{ no | default(1) }}",
        "xzfalse",
    ),
    ("{% if items %}list{% endif %}{% if empty %}a{% elif not gone %}b{% else %}c{% endif %}", "listb"),
    ("{% for r in rows %}{{ loop.index }}{{ r.name }}{{ ',' if not loop.last }}{% endfor %}", "1a,2b"),
    (
        "{% for r in gone %}a{% else %}b{% endfor %}{% for k, v in o %}{{ k }}={{ v }};{% endfor %}",
        "bk=1,é;b=true;",
    ),
    ("{{ s | trim | upper }}{{ s | lower | replace('é', 'e') }}{{ s | length }}", "HÉ he 4"),
    (
        "{{ o | dump }} {{ o.k | join('+') }} {{ o['k'][1] }} {{ o.k | first }}",
        '{"k":[1,"é"],"b":true} 1+é é 1',
    ),
    ("{{ n == 2 and s != 'x' }} {{ empty or n }} {{ 'H' in s }} {{ rows.length > 2 }}", "true 2 true false"),
    (
        "a\n  {%- if gone is defined %}b{% endif -%}\n c\n{# note #}\n{% if n %}\nd\n{% endif %}\n.",
        "ac\n\n\nd\n\n.",
    ),
    ("a {% raw %}{{ n }} {n}{% endraw %} {{ n }} {n}", "a {{ n }} {n} 2 {n}"),
]
