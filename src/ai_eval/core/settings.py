"""The config as frozen values. `schema/config.schema.json` is generated from them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from ai_eval.core.fields import Public

Share = Annotated[float, Meta(ge=0, le=1)]
Reference = Annotated[str, Meta(pattern=r"^\w[\w.]*:[\w.]+$", examples=["package.module:name"])]
SliceKey = Annotated[
    str, Meta(pattern=r"^(tags|expected|metadata\..+)$", examples=["tags, expected or metadata.language"])
]
Tag = Annotated[str, Meta(min_length=1)]
RiseLimit = Annotated[float, Meta(ge=0, le=1000)]
MAX_CONCURRENCY = 1000
MAX_REPEATS = 1000


class _Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the config. An unknown key in it is an error."""


class ReportSettings(_Table, frozen=True):
    """The [report] table: what reports show. Each run stores it."""

    dumps: Annotated[Public[bool], Meta(description="Show the input and output of failing cases.")] = True
    logs: Annotated[Public[bool], Meta(description="Show in a dump what the trial printed or logged.")] = True
    max_dumps: Annotated[Public[int], Meta(ge=0, description="The most dumps shown for each suite.")] = 5
    requests: Annotated[
        Public[bool], Meta(description="Store the subject's requests, and show how they changed.")
    ] = False


class GateSettings(_Table, frozen=True):
    """The [gate] table: the rules that decide the verdict. Each run stores it."""

    regression_threshold: Annotated[
        Public[float],
        Meta(ge=-1, le=0, description="A case regressed when its grade changed by less than this."),
    ] = -0.1
    regression_rate: Annotated[
        Public[Share], Meta(description="The share of a suite's cases that may break.")
    ] = 0.05
    mean_drop: Annotated[Public[Share], Meta(description="How far a metric may fall, beyond noise.")] = 0.05
    baseline_repeats: Annotated[
        Public[int],
        Meta(ge=1, le=MAX_REPEATS, description="Trials for each case in the Action's run on main."),
    ] = 5
    recheck: Annotated[
        Public[bool], Meta(description="Run a suspect case again before blaming the change.")
    ] = True
    max_errors: Annotated[Public[int], Meta(ge=0, description="How many trials may error.")] = 0
    confirm_on_base: Annotated[
        Public[bool], Meta(description="Before going red, run the base commit too, and excuse what drifted.")
    ] = False
    slice_by: Annotated[
        Public[tuple[SliceKey, ...]],
        Meta(description="Apply the rules to the cases that share each of these."),
    ] = ()
    critical_tags: Annotated[
        Public[tuple[Tag, ...]], Meta(description="One broken case with such a tag is red.")
    ] = ()
    critical_repeats: Annotated[
        Public[int], Meta(ge=1, le=MAX_REPEATS, description="Trials for each critical case in a baseline.")
    ] = 30

    max_cost_rise: Annotated[
        Public[RiseLimit | None], Meta(description="How far the cost of a case may rise. 0.25 is a quarter.")
    ] = None
    max_latency_rise: Annotated[
        Public[RiseLimit | None], Meta(description="How far the latency of a case may rise.")
    ] = None


class Endpoint(_Table, frozen=True):
    """An OpenAI-compatible API, and the environment variable that holds its key."""

    base_url: Annotated[str, Meta(pattern="^https?://", examples=["http://127.0.0.1:8080/v1"])]
    api_key_env: Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", examples=["STAGING_KEY"])] = ""


class Price(_Table, frozen=True):
    """What a model's tokens cost."""

    input: Annotated[float, Meta(ge=0, le=1e6, description="Dollars for a million input tokens.")]
    output: Annotated[float, Meta(ge=0, le=1e6, description="Dollars for a million output tokens.")]


class BraintrustSettings(_Table, frozen=True):
    """The [braintrust] table: what is sent to Braintrust."""

    project: Annotated[str, Meta(description="Send each run to this project.")] = ""
    send: Annotated[
        tuple[Literal["input", "output", "expected", "metadata"], ...],
        Meta(description="What may leave the machine besides the scores."),
    ] = ()
    max_bytes: Annotated[int, Meta(ge=16, le=10**7, description="Each value sent is cut at this size.")] = (
        4096
    )


class RecordingSettings(_Table, frozen=True):
    """The [recording] table: which requests a recorded reply may answer."""

    live: Annotated[
        tuple[Annotated[str, Meta(pattern="^https?://", examples=["http://127.0.0.1:8000/"])], ...],
        Meta(description="The starts of URLs that are under test. Their calls are counted, never reused."),
    ] = ()
    volatile: Annotated[
        tuple[Annotated[str, Meta(min_length=1)], ...],
        Meta(description="Regular expressions for text in a request that changes on every run."),
    ] = ()


class Settings(_Table, frozen=True):
    """The whole config: ai-eval.toml, or [tool.ai-eval] in pyproject.toml."""

    threshold: Annotated[Share, Meta(description="The mean that a metric needs by default.")] = 0.8
    concurrency: Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY, description="Trials that run at once.")] = 5
    timeout: Annotated[
        float, Meta(gt=0, le=86400, description="Seconds for each call of a subject or evaluator.")
    ] = 30
    retries: Annotated[
        int,
        Meta(
            ge=0, le=20, description="Retries after a time-out, a lost connection or a malformed judgement."
        ),
    ] = 2
    max_cost: Annotated[float, Meta(gt=0, description="Dollars at which a run stops.")] | None = None
    requests_per_minute: Annotated[float, Meta(ge=0.1, description="The rate limit for the run.")] | None = (
        None
    )
    outage_timeout: Annotated[
        float, Meta(ge=0, le=86400, description="Seconds that calls wait for an endpoint that is down.")
    ] = 120
    fail: Annotated[bool, Meta(description="Exit 1 when the verdict is not a pass.")] = True
    pythonpath: Annotated[tuple[str, ...], Meta(description="Folders to import from.")] = (".", "src")
    exclude: Annotated[tuple[str, ...], Meta(description="Patterns of paths that hold no modules.")] = ()
    env_file: Annotated[
        str, Meta(description="A file of environment variables to load, if it exists.", examples=[".env"])
    ] = ""
    setup: Annotated[Reference, Meta(description="Runs once, before any module loads.")] = ""
    teardown: Annotated[Reference, Meta(description="Runs at the end, after a failure too.")] = ""
    tracing: Annotated[Reference, Meta(description="Gives LangChain callbacks for every call.")] = ""
    report: ReportSettings = ReportSettings()
    gate: GateSettings = GateSettings()
    braintrust: BraintrustSettings = BraintrustSettings()
    endpoints: Annotated[dict[str, Endpoint], Meta(description="OpenAI-compatible APIs, by name.")] = field(
        default_factory=dict
    )
    prices: Annotated[
        dict[str, Price], Meta(description="Prices by model, which override built-in ones.")
    ] = field(default_factory=dict)
    methods: Annotated[dict[str, Reference], Meta(description="The project's own methods, by name.")] = field(
        default_factory=dict
    )
    recording: RecordingSettings = RecordingSettings()
