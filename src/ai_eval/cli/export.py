"""`ai-eval export`."""

import sys
from pathlib import Path

from ai_eval.cli.history import find_run
from ai_eval.cli.options import RUN_HELP, Parser
from ai_eval.cli.output import writing
from ai_eval.core.run import write_file
from ai_eval.report.formats import FORMATS


def main(argv: list[str]) -> int:
    parser = Parser("export", "Write a run to standard output, or to a file.")
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("--format", choices=FORMATS, default="json", help="default: json")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE")
    arguments = parser.parse_args(argv)
    data = FORMATS[arguments.format][1](find_run(arguments.run))
    if arguments.output:
        write_file(arguments.output, data)
    else:
        with writing():
            sys.stdout.buffer.write(data)
    return 0
