"""The method in which a model, called the judge, grades the output."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import asdict

from ai_eval.core.findings import is_below
from ai_eval.core.suite import Chat, Evaluator, Score
from ai_eval.evaluators import judge_prompts
from ai_eval.evaluators.files import require_files
from ai_eval.evaluators.judging import ask, judge_model, model_name
from ai_eval.evaluators.method import NonEmpty, SubjectTraits, failure, method, refusal
from ai_eval.models.catalog import Models
from ai_eval.trial.gaps import require_whole_path
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.trial.state import current_conversation
from ai_eval.util.json_schema import TEXT, closed_object
from ai_eval.workdirs import current_workdir
from ai_eval.workdirs.images import image_to_grade
from ai_eval.workdirs.program import Programs

DISAGREEMENT = 0.3
"""A panel disagrees when its highest and lowest grades are at least this far apart."""

# A member of a panel is a model's name, or that name with an endpoint.
_MEMBER = TEXT | closed_object({"model": TEXT, "endpoint": TEXT}, ["model"]) | {"type": ["string", "object"]}
_Panel = Annotated[
    list[Annotated[Any, Meta(extra_json_schema=_MEMBER)]],
    Meta(min_length=1, description="Several models in place of one. Their grades are averaged."),
]
_Shown = Annotated[Literal["output", "diff", "steps", "conversation"], Meta(description="What it is shown.")]
_Prompt = Annotated[
    NonEmpty,
    Meta(
        description="The name of one of openevals' prompts, or a whole prompt with {outputs} in it.",
        examples=list(judge_prompts.READY),
    ),
]


def llm_judge(
    key: str,
    *,
    model: Any = None,
    prompt: str | None = None,
    rubric: str | None = None,
    continuous: bool = False,
    **options: Any,
) -> Evaluator:
    """Returns a metric that a model grades, pass or fail unless `continuous`.

    `model` is a name, a `chat(...)` or a LangChain chat model, and `panel` a list of those. `prompt` is the
    name of one of openevals' prompts, or text that may name `{inputs}`, `{outputs}`, `{reference_outputs}`
    and the case's metadata; a `rubric` needs no placeholders.
    """
    given = {"key": key, "model": model, "prompt": prompt, "rubric": rubric, "continuous": continuous}
    return Evaluator("llm-judge", {**given, **options})


def _members(
    models: Models,
    model: Any = None,
    panel: Sequence[Any] | None = None,
    endpoint: str | None = None,
    defaults: Mapping[str, Any] | None = None,
    **_: Any,
) -> list[Any]:
    """Returns the one judge or each of the panel, as a `Chat` or a LangChain chat model."""
    members = []
    for entry in panel or [model]:
        settings = entry if isinstance(entry, Mapping) else {"model": entry}
        members.append(judge_model(models, settings["model"], settings.get("endpoint", endpoint), defaults))
    return members


def _check(models: Models, rubric: str | None = None, prompt: str | None = None, **options: Any) -> None:
    """Refuses options that contradict each other, and a model that can't be a judge."""
    if (rubric is None) == (prompt is None):
        raise refusal("a judge needs either a `rubric` or a `prompt`")
    if "model" in options and "panel" in options:
        raise refusal("`model` and `panel` exclude each other", "Keep one.")
    if options.get("of") == "diff":
        require_files(options["programs"])
    if options.get("of") == "conversation" and not options["subject"].holds_conversation:
        raise refusal("there is no conversation to judge", "Give the suite `conversation: true`.")
    if prompt is not None:
        judge_prompts.check_prompt(prompt, options["subject"])
    for member in _members(models, **options):
        if isinstance(member, Chat):
            models.prepare(member)
        elif not hasattr(type(member), "with_structured_output") or hasattr(member, "bound"):
            fix = "Give a name, or a LangChain chat model without bind, with_retry or with_config."
            raise refusal(f"a {type(member).__name__} can't be a judge's model", fix)
    if models.live:
        import openevals.llm  # noqa: F401 - now, so that it counts against no trial's time limit

        judge_prompts.template_of(prompt or "")


@method("llm-judge", check=_check, check_case=judge_prompts.check_case)
def judge(
    context: EvaluatorContext,
    rubric: Annotated[NonEmpty, Meta(description="What a good output is.")] | None = None,
    *,
    prompt: _Prompt | None = None,
    of: _Shown = "output",
    model: Annotated[NonEmpty, Meta(description="By default the suite's.")] | None = None,
    panel: _Panel | None = None,
    endpoint: NonEmpty | None = None,
    defaults: Annotated[dict[str, Any], Meta(description="Options of the judge's request.")] | None = None,
    continuous: Annotated[bool, Meta(description="Grade from 0 to 1, not pass or fail.")] = True,
    judge_empty: Annotated[bool, Meta(description="Ask about an empty output too, not give it 0.")] = False,
    negate: bool = False,
    models: Models,
    programs: Programs,
    subject: SubjectTraits,
) -> Score:
    """A model, or a panel of them, grades the output, the diff or the steps by a rubric or a prompt."""
    if image := image_to_grade(context.output):
        context = replace(context, output=image)
    if of == "diff":
        context = replace(context, output=current_workdir().changes.diff)
    elif of == "steps":
        context = replace(context, output=_trajectory(context))
    needs_output = not judge_empty and not judge_prompts.grades_only_retrieval(prompt)
    if needs_output and (context.output is None or not judge_prompts.judged_text(context.output).strip()):
        # This fails a negated judge too, or saying nothing would be a way to pass.
        what = {"steps": "path", "conversation": "last answer"}.get(of, of)
        return failure(f"the {what} is empty, so no judge was asked")
    ready_prompt = judge_prompts.ready_prompt(prompt)
    expects_conversation = of == "output" and ready_prompt is not None and ready_prompt.reads_conversation
    if of == "conversation" or (expects_conversation and subject.holds_conversation):
        context = replace(context, output=current_conversation().messages)
    if prompt is None:
        question = judge_prompts.rubric_question(context, rubric or "", continuous)
    else:
        question = judge_prompts.prompt_question(context, prompt, continuous, subject)
    members = _members(models, model, panel, endpoint, defaults)
    # One after another, since `concurrency` caps the judges' calls too.
    scores = [ask(question, member, models) for member in members]
    finds_fault = ready_prompt is not None and ready_prompt.finds_fault
    if negate != finds_fault:  # each of the two turns the grade around, so together they cancel
        why = "negated" if negate else f"1 − {prompt}"
        scores = [_inverted(score, why) for score in scores]
    return _averaged(members, scores) if panel else scores[0]


def _inverted(score: Score, why: str) -> Score:
    return Score("", 1 - (score.grade or 0), f"{why}: {score.comment or score.grade}")


def _trajectory(context: EvaluatorContext) -> Any:
    """Returns the request, the steps and the answer for openevals' prompts, or None if none was seen."""
    steps = [
        {name: part for name, part in asdict(step).items() if part is not None}
        for step in context.trial.steps
    ]
    if not steps and not context.trial.usage:
        return None
    require_whole_path()
    return [{"request": context.case.input}, *steps, {"final_answer": context.output}]


def _averaged(members: list[Any], scores: list[Score]) -> Score:
    """Returns the mean of a panel's scores, with each judge's comment and whether they disagree."""
    grades = [float(score.grade or 0) for score in scores]
    spread = max(grades) - min(grades)
    lines = [
        f"{model_name(member)} gave {grade:.3g}" + (f": {score.comment}" if score.comment else "")
        for member, grade, score in zip(members, grades, scores, strict=True)
    ]
    label = None if is_below(spread, DISAGREEMENT) else "the judges disagree"
    details = {"grades": grades, "spread": round(spread, 9)}
    return Score("", fmean(grades), "\n".join(lines), label=label, details=details)
