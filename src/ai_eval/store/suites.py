"""Stored suites, each as the text of its data module, and how the runs of them were started."""

from dataclasses import astuple, dataclass

from ai_eval.store.database import Store


@dataclass(frozen=True)
class StoredSuite:
    """What the lists show of a stored suite."""

    name: str
    cases: int
    variants: int
    model: str | None
    endpoint: str | None
    file_name: str


@dataclass(frozen=True)
class Launch:
    """The choices with which a run of a stored suite was started, kept so that it can be resumed."""

    suite: str
    model: str | None = None
    endpoint: str | None = None
    repeats: int | None = None
    baseline: str | None = None


@dataclass(frozen=True)
class StoredSuites:
    """The tables of stored suites and of their launches."""

    store: Store

    def all(self) -> list[StoredSuite]:
        query = "SELECT name, cases, variants, model, endpoint, file_name FROM suites ORDER BY name"
        return [StoredSuite(*row) for row in self.store.rows(query)] if self.store.exists else []

    def source(self, name: str) -> tuple[str, str] | None:
        """Returns the suite's file name and text."""
        rows = self.store.rows("SELECT file_name, text FROM suites WHERE name = ?", (name,))
        return rows[0] if rows else None

    def put(self, suite: StoredSuite, text: str) -> None:
        self.store.rows("INSERT OR REPLACE INTO suites VALUES (?, ?, ?, ?, ?, ?, ?)", (*astuple(suite), text))

    def remove(self, name: str) -> bool:
        return bool(self.store.rows("DELETE FROM suites WHERE name = ? RETURNING name", (name,)))

    def put_launch(self, run: str, launch: Launch) -> None:
        self.store.rows(
            "INSERT OR REPLACE INTO launches SELECT number, ?, ?, ?, ?, ? FROM runs WHERE id = ?",
            (*astuple(launch), run),
        )

    def launch(self, run: str) -> Launch | None:
        rows = self.store.rows(
            """SELECT suite, model, endpoint, repeats, baseline FROM launches
            WHERE run = (SELECT number FROM runs WHERE id = ?)""",
            (run,),
        )
        return Launch(*rows[0]) if rows else None
