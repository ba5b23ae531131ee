"""The statements that build each version of the database. Add to the end; never edit a released one."""

MIGRATIONS = (
    (
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, started TEXT NOT NULL,
            finished INTEGER NOT NULL, verdict TEXT, suites TEXT NOT NULL, document BLOB NOT NULL)""",
        """CREATE TABLE trials (
            run INTEGER NOT NULL REFERENCES runs, suite INTEGER NOT NULL, case_id TEXT NOT NULL,
            attempt INTEGER NOT NULL, document BLOB NOT NULL, UNIQUE (run, suite, case_id, attempt))""",
    ),
    (
        "CREATE INDEX runs_by_time ON runs (started)",
        """CREATE TABLE summaries (
            run INTEGER NOT NULL REFERENCES runs, position INTEGER NOT NULL, suite TEXT NOT NULL,
            whole INTEGER NOT NULL, judged INTEGER NOT NULL, branch TEXT, revision TEXT,
            summary BLOB NOT NULL, tally BLOB NOT NULL, PRIMARY KEY (run, position))""",
        "CREATE INDEX summaries_by_suite ON summaries (suite, whole, run)",
        "CREATE TABLE endpoints (name TEXT PRIMARY KEY, base_url TEXT NOT NULL, sealed_key BLOB)",
        """CREATE TABLE suites (
            name TEXT PRIMARY KEY, cases INTEGER NOT NULL, variants INTEGER NOT NULL, model TEXT,
            endpoint TEXT, file_name TEXT NOT NULL, text TEXT NOT NULL)""",
        """CREATE TABLE launches (
            run INTEGER PRIMARY KEY REFERENCES runs, suite TEXT NOT NULL, model TEXT, endpoint TEXT,
            repeats INTEGER, baseline TEXT)""",
        """CREATE TABLE votes (
            ballot TEXT PRIMARY KEY, suite TEXT NOT NULL, case_id TEXT NOT NULL,
            left_run INTEGER NOT NULL REFERENCES runs, left_position INTEGER NOT NULL,
            right_run INTEGER NOT NULL REFERENCES runs, right_position INTEGER NOT NULL,
            choice TEXT NOT NULL, cast_at TEXT NOT NULL)""",
        "CREATE INDEX votes_by_suite ON votes (suite)",
    ),
)

# These delete a run, by its number. A number can be given out again, so no row may stay behind.
DELETE_RUN = (
    "DELETE FROM trials WHERE run = :number",
    "DELETE FROM summaries WHERE run = :number",
    "DELETE FROM launches WHERE run = :number",
    "DELETE FROM votes WHERE :number IN (left_run, right_run)",
    "DELETE FROM runs WHERE number = :number",
)
