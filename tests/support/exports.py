"""Real runs of small suites, for the tests of records and exports."""

import ai_eval
from ai_eval import Case, Score, Suite, scorer
from ai_eval.report.page import html_pieces

HOSTILE = [
    "</script><script>window.attacked = 1</script>",
    '<img src=x onerror="window.attacked = 1"><!--',
    "</details></summary></code>``` ]]> &amp; \"'",
    "[link](javascript:window.attacked=1) ![i](x.png) | `",
    "\x00\x1b[31m\x0b\ufffe\uffff\ud800\u202e\u2028",
]


def router(wrong=(), raising=(), cases=10, name="router", **fields):
    def route(input):
        if input in raising:
            raise ValueError(f"secret question {input} was refused")
        return "general" if input in wrong else f"queue {input}"

    def right(output, expected):
        return Score("right", output == expected, comment=f"got {output}")

    dataset = [Case(input=n, expected=f"queue {n}", id=f"c{n}", label=f"label {n}") for n in range(cases)]
    return Suite(name=name, task=route, dataset=dataset, evaluators=[scorer("right", right)], **fields)


def against_main(*suites, main=None):
    return ai_eval.run(suites, baseline=ai_eval.run(main or router(), repeats=5))


def saying(text, grade=0):
    """A run that has this text in every place that a user or a model can fill."""

    def task(input):
        print(text)
        if input == "raise":
            raise ValueError(text)
        return text

    dataset = [Case(input=text, expected=text, id=f"a{text}", label=text), Case(input="raise", id="b")]
    evaluators = [lambda: Score(f"k{text}", grade, comment=text)]
    return ai_eval.run(Suite(name=f"s{text}", task=task, dataset=dataset, evaluators=evaluators))


def command(capsys, *arguments):
    """The command line, in this process."""
    from ai_eval.cli.main import main

    capsys.readouterr()
    code = main([*map(str, arguments)])
    return code, "".join(capsys.readouterr())


def exported(run, format):
    from ai_eval.report.formats import FORMATS

    return b"".join(FORMATS[format][1](run))


def render_html(run):
    return "".join(html_pieces(run))
