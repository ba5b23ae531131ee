"""`ai-eval import` turns another tool's files into a module or a dataset."""

import argparse
import os
from pathlib import Path

from ai_eval.cli.history import find_run
from ai_eval.cli.options import RUN_HELP, Parser
from ai_eval.cli.output import say, warn
from ai_eval.importers.checking import check_dataset, check_modules
from ai_eval.importers.promptfoo.modules import SUFFIX, import_promptfoo
from ai_eval.importers.promptfoo.providers import Provider
from ai_eval.importers.traces import import_run, import_traces
from ai_eval.importers.writing import ImportResult, as_yaml, create_files
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.secrets import MASK, Masker
from ai_eval.util.values import pluralize, to_json

_MAX_SHOWN = 50


def _parser() -> Parser:
    parser = Parser("import", "Bring over what another tool has. No file is overwritten.")
    add = parser.add_argument
    add("kind", choices=("promptfoo", "traces"), help="a config becomes a module; traces become a dataset")
    add("file", metavar="FILE", help=f"the config; or a LangSmith or Langfuse export, or {RUN_HELP}")
    add("-o", "--output", type=Path, metavar="FILE", help=f"default: promptfoo{SUFFIX} or FILE.cases.yaml")
    add("--model", help="in place of the providers of a promptfoo config")
    add("--endpoint", help="that model's: a name from the config, or a base URL")
    return parser


def main(argv: list[str]) -> int:
    arguments = _parser().parse_args(argv)
    imported = _promptfoo(arguments) if arguments.kind == "promptfoo" else _traces(arguments)
    mask = Masker(os.environ)
    contents = [content for content in imported.files.values() if not isinstance(content, str)]
    if to_json(contents, mask) != to_json(contents):
        imported.notes.append(Problem(f"some text held a secret, which is written as {MASK}"))
    remarks = imported.remarks()
    comments = [f"Imported from {Path(arguments.file).name}.", *remarks]
    create_files(
        {
            path: content if isinstance(content, str) else as_yaml(content, comments, mask)
            for path, content in imported.files.items()
        }
    )
    for remark in remarks[:_MAX_SHOWN]:
        warn(mask(remark))
    if len(remarks) > _MAX_SHOWN:
        warn(f"… and {len(remarks) - _MAX_SHOWN:,} more, which are listed at the top of the file.")
    say(f"Wrote {pluralize(imported.cases, 'case')} to {', '.join(map(str, imported.files))}.")
    if imported.left_out:
        say(f"{pluralize(len(imported.left_out), 'part')} could not be translated; see the top of the file.")
    _check_what_was_written(arguments.kind, imported, mask)
    if arguments.kind == "traces":
        say(f"Next: name {next(iter(imported.files))} as the `dataset` of a module.")
    return 0


def _check_what_was_written(kind: str, imported: ImportResult, mask: Masker) -> None:
    """Says whether the files load. They are kept if they don't, since an edit is the quickest way on."""
    try:
        if kind == "traces":
            check_dataset(next(iter(imported.files)))
        else:
            check_modules(imported.files)
    except EvalError as error:
        for problem in error.cleaned(mask).problems:
            warn(f"still to mend: {problem}")
        say("Checked what was written: it does not load until that is mended.")
        return
    if any(path.suffix == ".py" for path in imported.files):
        say("Checked what was written, without running Python code. `ai-eval --check` imports that too.")
    else:
        say("Checked what was written: it loads.")


def _target(output: Path | None, default: str, suffix: str) -> Path:
    """Returns the file to write. Its name must end in `suffix`, and have no `.eval.` before that."""
    if output is None:
        return Path(default)
    if not output.name.endswith(suffix) or ".eval." in f"{output.name.removesuffix(suffix)}.":
        raise EvalError(Problem(f"--output can't be '{output}'", fix=f"Give a name like {default}."))
    return output


def _promptfoo(arguments: argparse.Namespace) -> ImportResult:
    if arguments.endpoint and not arguments.model:
        raise EvalError(Problem("--endpoint needs a model", fix="Name it with --model."))
    provider = Provider(arguments.model, arguments.endpoint) if arguments.model else None
    target = _target(arguments.output, f"promptfoo{SUFFIX}", SUFFIX)
    return import_promptfoo(Path(arguments.file), target, provider)


def _traces(arguments: argparse.Namespace) -> ImportResult:
    if arguments.model or arguments.endpoint:
        raise EvalError("--model and --endpoint are for `import promptfoo`")
    path = Path(arguments.file)
    target = _target(arguments.output, f"{path.name.partition('.')[0] or 'traces'}.cases.yaml", ".yaml")
    return import_traces(path, target) if path.suffix else import_run(find_run(arguments.file), target)
