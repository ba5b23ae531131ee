"""The fields that the run document had in the first release, by the name of their struct.

Stored runs and their records depend on this list, so it never changes. A field that is not in it is a
"later field": it is written, and enters the run's records, only when it differs from its default.
"""

FIRST_RELEASE_FIELDS = {
    "Origin": "commit branch pull_request",
    "BaselineRef": "id started origin",
    "Selection": "everything cases tags shard",
    "Run": (
        "format id verdict started seconds finished stopped answers origin selection plan_digest gate "
        "report fail baseline rechecked excuse errors lost_suites edits notes private source controls "
        "regrading suites"
    ),
    "Usage": "calls input_tokens output_tokens cost",
    "Grade": "key grade comment passed label details error flagged by unkeyed steps labelled",
    "Reply": "digest value seconds usage served overlap judge partial masked",
    "Step": "output tool args result",
    "FileChange": "path change kind lines_added lines_removed text data",
    "Work": "start changed files diff",
    "Trial": (
        "case attempt output error scores seconds usage judge_usage paid served retries logs traceback "
        "fields replies call_failed steps exit_status stderr work loss"
    ),
    "CaseRecord": (
        "id input input_digest index expected expected_digest scoring_digest metadata_digest label file line"
    ),
    "Change": (
        "compared baseline_cases before after interval beyond_noise fell lost under_before visible_drop"
    ),
    "Metric": "key mean n threshold gate evaluator_digest by under change",
    "Finding": "case metric status after before output_before",
    "Comparison": (
        "compared baseline_rounds new gone changed skipped too_many_broke lost_metrics served_before "
        "regraded not_regraded"
    ),
    "SuiteResult": (
        "name variant regressed metrics cases trials repeats rounds module line gate findings comparison "
        "replayed pairwise preferences subject_digest record"
    ),
    "Edit": "kind suite name before after cases",
    "GateSettings": "regression_threshold regression_rate mean_drop baseline_repeats recheck max_errors",
    "ReportSettings": "dumps logs max_dumps",
}
