"""`ai-eval suite`."""

import os
from pathlib import Path

from ai_eval.cli.history import open_store
from ai_eval.cli.options import Parser
from ai_eval.cli.output import say
from ai_eval.loading.document import read_text
from ai_eval.loading.project import open_project
from ai_eval.report.words import name
from ai_eval.server.suites import import_suite
from ai_eval.store.suites import Suites
from ai_eval.util.values import pluralize


def main(argv: list[str]) -> int:
    parser = Parser("suite", "The stored suites, which the dashboard can run.")
    parser.add_argument("action", choices=("import", "list"))
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="the data module to import")
    arguments = parser.parse_args(argv)
    if (arguments.action == "import") != bool(arguments.file):
        parser.error("`import` takes a FILE, and `list` takes none")
    with open_store() as store:
        if file := arguments.file:
            settings = open_project(Path.cwd(), os.environ).settings
            suite = import_suite(store, settings, file.name, read_text(file, str(file)))
            say(f"Stored '{suite.name}', with {pluralize(suite.cases, 'case')}. Run it from `ai-eval serve`.")
            return 0
        suites = Suites(store).all()
    say(
        f"{'Suite':32}{'Cases':>7}{'Variants':>10}  {'Model':26}Endpoint"
        if suites
        else "No suite is stored yet."
    )
    for each in suites:
        title, model = name(each.name, limit=30).text, name(each.model or "–", limit=24).text
        say(f"{title:32}{each.cases:7,}{each.variants:10,}  {model:26}{each.endpoint or '–'}")
    return 0
