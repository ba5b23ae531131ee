"""`ai-eval suite` imports and lists the dashboard's stored suites."""

import os
from pathlib import Path

from ai_eval.cli.history import open_store
from ai_eval.cli.options import Parser
from ai_eval.cli.output import say
from ai_eval.loading.document import read_text
from ai_eval.loading.project import open_project
from ai_eval.report.words import name
from ai_eval.server.suites import import_suite
from ai_eval.store.suites import StoredSuites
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
            names_in_use = {stored.name for stored in StoredSuites(store).all()}
            suite = import_suite(store, settings, file.name, read_text(file, str(file)))
            say(f"Stored '{suite.name}', with {pluralize(suite.cases, 'case')}. Run it from `ai-eval serve`.")
            if suite.name in names_in_use:
                say("It replaced the stored suite of that name.")
            return 0
        suites = StoredSuites(store).all()
    if not suites:
        say("No suite is stored yet.")
        return 0
    say(f"{'Suite':32}{'Cases':>7}{'Variants':>10}  {'Model':26}Endpoint")
    for suite in suites:
        title = name(suite.name, limit=30).text
        model = name(suite.model or "–", limit=24).text
        say(f"{title:32}{suite.cases:7,}{suite.variants:10,}  {model:26}{suite.endpoint or '–'}")
    return 0
