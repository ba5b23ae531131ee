"""Configs, and what promptfoo 0.123.1 does with them when the model echoes the last message."""

OBJECT = {"type": "object", "required": ["a"], "properties": {"a": {"type": "number"}}}

# An assertion, an output that passes it, and outputs that fail it. Its `not-` form does the opposite.
ASSERTIONS = [
    ({"type": "equals", "value": "Lima"}, "Lima", ["lima", "Lima.", " Lima"]),
    ({"type": "equals", "value": 4.0}, "4", ["4.0"]),
    ({"type": "equals", "value": True}, "true", ["True"]),
    ({"type": "equals", "value": "{{ city }}!"}, "Quito!", ["{{ city }}"]),
    ({"type": "equals", "value": {"a": [1, True]}}, '{ "a": [1, true] }', ['{"a": [1, 1]}', "prose"]),
    ({"type": "contains", "value": "Lima"}, "It is Lima.", ["It is lima."]),
    ({"type": "contains", "value": 0}, "10", ["1"]),
    ({"type": "contains", "value": "NO"}, "NO way", ["false"]),
    ({"type": "contains", "value": "1e-3"}, "1e-3", ["0.001"]),
    ({"type": "icontains", "value": "LIMA"}, "It is lima.", ["Quito"]),
    ({"type": "contains-any", "value": ["red", 7]}, "17", ["Red"]),
    ({"type": "contains-any", "value": 'red, "green, blue"'}, "green, blue", ["green", "blue"]),
    ({"type": "icontains-any", "value": ["RED", "{{city}}"]}, "quito", ["green"]),
    ({"type": "contains-all", "value": ["red", "blue"]}, "blue and red", ["red", "neither"]),
    ({"type": "icontains-all", "value": "RED,blue"}, "Blue and red", ["red"]),
    ({"type": "starts-with", "value": "a.b"}, "a.b c", ["axb", "x\na.b"]),
    ({"type": "regex", "value": r"^\d{3}$"}, "123", ["123\n\n", "١٢٣", "x\n123"]),
    ({"type": "regex", "value": r"^[\w$]+\b"}, "$aé", ["é"]),
    ({"type": "regex", "value": r"(?<c>[ab])\k<c>[^]\$"}, "aa\n$", ["ab\n$"]),
    ({"type": "is-json"}, '{"a": 1}', ["{a: 1}", '```json\n{"a": 1}\n```', "NaN"]),
    ({"type": "is-json", "value": OBJECT}, '{"a": 1}', ['{"a": "1"}', "prose"]),
    ({"type": "latency", "threshold": 60_000}, "quick", []),
]
YES, NO = {"type": "contains", "value": "yes"}, {"type": "contains", "value": "no"}
# More of a test, its output, and whether it passes.
WHOLE_TESTS = [
    ({"assert": [{**YES, "weight": 99}, NO]}, "yes", False),
    ({"assert": [YES, {**NO, "weight": 0}]}, "yes", True),
    ({"assert": [{**NO, "weight": 0}]}, "yes", True),
    ({"assert": [YES, NO], "threshold": 0.8}, "yes", False),
    ({"assert": [YES, NO], "threshold": 0.8}, "yes or no", True),
    ({"assert": [{"type": "assert-set", "assert": [YES, NO]}]}, "yes", False),
    ({"assert": [{"type": "assert-set", "assert": [YES, NO]}]}, "yes or no", True),
    ({"assert": [{"type": "is-json", "value": OBJECT}]}, '```json\n{"a": 1}\n```', False),
    ({"assert": [{"type": "equals", "value": {"a": 1}}]}, '```json\n{"a": 1}\n```', False),
    ({}, "anything", True),
]


def verdict_tests():
    """Each test's description is its number, and whether it passes."""
    rows = list(WHOLE_TESTS)
    for assertion, good, bad in ASSERTIONS:
        negated = {**assertion, "type": f"not-{assertion['type']}"}
        for output in (good, *bad):
            rows += [
                ({"assert": [assertion]}, output, output == good),
                ({"assert": [negated]}, output, output != good),
            ]
    return [
        {
            "description": f"{number} {'passes' if passes else 'fails'}",
            "vars": {"text": output, "city": "Quito"},
            **test,
        }
        for number, (test, output, passes) in enumerate(rows)
    ]


FILES = {
    "promptfooconfig.yaml": """
        description: Translation
        prompts:
          - file://prompts/two.txt
          - id: file://prompts/chat.json
            label: As a chat
        providers:
          - id: openai:chat:small
            config: {top_p: 0.5, passthrough: {min_p: 0.1}}
        defaultTest:
          vars: {language: French}
          assert:
            - $ref: '#/assertionTemplates/polite'
        assertionTemplates:
          polite: {type: not-icontains, value: rude}
        tests:
          - vars:
              language: [German, Dutch]
              text: file://texts/*.txt
            assert:
              - {type: contains, value: '{{language}}'}
              - {type: contains, value: 'file://texts/a.txt'}
          - vars: {text: 'Hi {{user}}, {text} {{other}}', user: Ann, sizes: [1, 2.50], who: {age: 3}}
          - vars: {text: Rude but free}
            options: {disableDefaultAsserts: true}
            assert: [{type: contains, value: free}]
          - file://tests.csv
          - file://more.yaml
        scenarios:
          - config: [{vars: {language: Czech}}, {vars: {language: Polish}}]
            tests: [{vars: {text: Ahoj}, assert: [{type: contains, value: Czech}]}]
    """,
    "prompts/two.txt": """
        To {{ language }}: {{text}}
        ---
        As {"to": "{{language}}", "as": "{language}"} {{sizes}}/{{ who.age }}/{{missing}}: {{  text }}
    """,
    "prompts/chat.json": """
        [{"role": "system", "content": "You translate."},
         {"role": "user", "content": "{{text}} in {{language}}"}]
    """,
    "texts/a.txt": "First\n",
    "texts/b.txt": 'Second "line"\n',
    "tests.csv": """
        text,__expected1,__expected2,__description,__metadata:topic
        Plain,To French: Plain,,exact,basics
        "a, b","contains-all: a, b",not-contains:c;,listed,
        RUDE,icontains: rude,latency(60000),rude,
        Note: x,regex:^To,,pattern,
    """,
    "more.yaml": "- {vars: {text: More}, assert: [{type: starts-with, value: More}]}\n",
}
_SECOND = 'As {{"to": "{0}", "as": "{{language}}"}} {2}: {1}'
# The language, the text, and which of the three prompts pass.
_ROWS = [
    ("German", "First", "123"),
    ("German", 'Second "line"', ""),
    ("Dutch", "First", "123"),
    ("Dutch", 'Second "line"', ""),
    ("French", "Hi Ann, {text} {{other}}", "123"),
    ("French", "Rude but free", "123"),
    ("French", "Plain", "1"),
    ("French", "a, b", "123"),
    ("French", "RUDE", ""),
    ("French", "Note: x", "1"),
    ("French", "More", "3"),
    ("Czech", "Ahoj", "123"),
    ("Polish", "Ahoj", ""),
]
FILES_VERDICTS = {
    template.format(language, text, "1,2.5/3/" if "Ann" in text else "//"): number in passing
    for language, text, passing in _ROWS
    for number, template in zip("123", ("To {0}: {1}", _SECOND, "{1} in {0}"), strict=True)
}
FILES_OPTIONS = {"model": "small", "temperature": 0, "max_tokens": 1024, "top_p": 0.5, "min_p": 0.1}


def echo(request):
    return request["messages"][-1]["content"].removeprefix("Say: ")
