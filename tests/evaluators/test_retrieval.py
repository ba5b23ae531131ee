"""The retrieval methods, the judge's context, and how documents are recorded, stored and shown."""

import math
import random
from types import SimpleNamespace

import pytest
from support.evaluators import error_of, judgement, refusal_of, score_of, suite_of, trial_of

import ai_eval
from ai_eval import Case, Run, Suite, chat, llm_judge
from ai_eval.evaluators import mrr, ndcg, precision_at_k, recall_at_k
from ai_eval.integrity.privacy import as_private

pytestmark = pytest.mark.usefixtures("library")
METHODS = [recall_at_k, precision_at_k, mrr, ndcg]


def finding(*searches):
    def task(question, trial):
        for documents in searches:
            trial.retrieved(documents)
        return "an answer"

    return task


def ids_of(trial):
    return [[document.ids[0] for document in retrieval.documents] for retrieval in trial.retrievals]


@pytest.mark.slow
def test_the_four_methods_agree_with_trec_eval():
    import pytrec_eval

    chance = random.Random(7)
    cases, relevance, rankings = [], {}, {}
    for number in range(60):
        ranking = chance.choices(range(12), k=chance.randint(1, 9))
        gains = {id: chance.randint(1, 3) if number % 2 else 1 for id in chance.sample(range(12), 3)}
        cases.append(Case(ranking, gains if number % 2 else list(gains), id=str(number)))
        relevance[str(number)] = {str(id): gain for id, gain in gains.items()}
        # trec_eval takes no repeats, so there each is another document, which is not relevant.
        names = [f"again{rank}" if id in ranking[:rank] else str(id) for rank, id in enumerate(ranking)]
        rankings[str(number)] = {name: -float(rank) for rank, name in enumerate(names)}
    assert any(len(set(case.input)) < len(case.input) for case in cases)

    evaluators = [mrr(key="recip_rank"), ndcg(), recall_at_k(key="set_recall"), precision_at_k(key="set_P")]
    for k in (1, 3, 20):
        evaluators += [recall_at_k(k=k, key=f"recall_{k}"), precision_at_k(k=k, key=f"P_{k}")]
        evaluators.append(ndcg(k=k, key=f"ndcg_cut_{k}"))
    evaluators.append(mrr(k=1, key="success_1"))
    suite = Suite("s", cases, task=lambda ids, trial: trial.retrieved(ids), evaluators=evaluators)
    (result,) = ai_eval.run(suite).suites
    measures = {metric.key for metric in result.metrics}
    theirs = pytrec_eval.RelevanceEvaluator(relevance, measures).evaluate(rankings)
    for trial in result.trials:
        assert {grade.key: grade.grade for grade in trial.scores} == pytest.approx(theirs[trial.case])


@pytest.mark.parametrize("expected", [[7, 9], ["7", "9"], [7.0, 9.0], "[7, 9]", "7, 9", "['7', '9']", {7, 9}])
def test_ids_match_however_they_are_written(expected):
    score = score_of(recall_at_k, expected=expected, task=finding([{"id": 3}, {"id": "7"}]))
    assert (score.grade, score.comment) == (0.5, "among 2 retrieved: missed 9; found 7 at 2")


def test_documents_may_come_with_their_scores():
    hits = [(SimpleNamespace(id=id, page_content="A text"), 0.5) for id in ("a", "b")]
    assert score_of(mrr(), expected=["b"], task=lambda _, trial: trial.retrieved(hits)).grade == 0.5


def test_a_later_search_adds_only_what_is_new():
    assert score_of(mrr("c"), task=finding(["a", "b"], ["b", "c"])).grade == pytest.approx(1 / 3)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_nothing_recorded_is_an_error_and_nothing_found_is_zero(method):
    assert "no retrieval was recorded" in error_of(method("a"))
    assert "no retrieval was recorded" in error_of(method("a", negate=True))
    assert score_of(method("a"), task=finding([])).grade == 0


def test_what_cannot_be_graded_is_refused_or_an_error():
    assert "nothing to find" in refusal_of(recall_at_k, expected=[])
    assert "not a list of documents' ids" in refusal_of(recall_at_k, expected={"answer": "Lima"})
    assert "only a subject in Python" in refusal_of(mrr("a"), task=chat("m"))
    assert "have no ids" in error_of(mrr("a"), task=finding([{"text": "a"}]))
    for documents in ("a", {"id": "a"}, [{"content": "a"}], [("a", 0.9)]):
        assert "takes a list like" in trial_of(mrr("a"), task=finding(documents)).error


def test_a_retried_try_leaves_no_documents():
    tries = iter([["relevant"], ["other"]])

    def task(question, trial):
        trial.retrieved(documents := next(tries))
        if documents == ["relevant"]:
            raise ConnectionResetError

    trial = trial_of(mrr("relevant"), task=task)
    assert (trial.retries, ids_of(trial), trial.scores[0].grade) == (1, [["other"]], 0)


def test_an_evaluator_may_name_what_was_retrieved_unless_the_name_is_its_own():
    task = finding([{"id": 1, "text": "Lima"}])
    assert score_of(lambda retrieved: retrieved == [{"id": "1", "text": "Lima"}], task=task).grade == 1
    assert score_of(
        lambda output, retrieved=3, conversation=4: retrieved + conversation == 7, task=task
    ).grade


@pytest.mark.slow
def test_langchain_retrievers_are_seen_and_nested_ones_count_once():
    from langchain_core.documents import Document
    from langchain_core.embeddings import DeterministicFakeEmbedding
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.vectorstores import InMemoryVectorStore

    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=8))
    store.add_documents(
        [Document(text, metadata={"source": f"{text}.md"}) for text in ("question", "b", "c")]
    )
    inner = store.as_retriever(search_kwargs={"k": 3})

    class Reranker(BaseRetriever):
        def _get_relevant_documents(self, query):
            return inner.invoke(query)[:1]

    def twice(question):
        return len(Reranker().invoke(question) + Reranker().invoke("b"))

    def reports_its_own(question, trial):
        trial.retrieved(inner.invoke("c")[:1])

    assert ids_of(trial_of(mrr("b.md"), task=twice)) == [["question.md"], ["b.md"]]
    assert ids_of(trial_of(mrr("b.md"), task=None, runnable=Reranker())) == [["question.md"]]
    assert ids_of(trial_of(mrr("b.md"), task=reports_its_own)) == [["c.md"]]
    assert score_of(mrr(next(iter(store.store))), task=None, runnable=inner).grade == 1
    assert trial_of(lambda output: bool(inner.invoke("b"))).retrievals == ()


@pytest.mark.slow
def test_openevals_prompts_get_the_retrieved_texts_as_context(server):
    from openai import OpenAI
    from openevals import create_llm_as_judge, prompts

    server.answer = lambda request: judgement(True)
    model = chat("judge", endpoint=server.url)
    task = finding([{"id": "peru", "text": "Lima is the capital."}])
    client = OpenAI(base_url=server.url, api_key="none")
    for judge in (
        llm_judge("a", model=model, prompt="rag_groundedness"),
        llm_judge("a", model=model, prompt="rag_retrieval_relevance"),
        llm_judge("a", model=model, prompt=prompts.RAG_GROUNDEDNESS_PROMPT),
        llm_judge("a", model=model, prompt=prompts.RAG_RETRIEVAL_RELEVANCE_PROMPT),
        create_llm_as_judge(prompt=prompts.RAG_GROUNDEDNESS_PROMPT, judge=client, model="judge"),
    ):
        server.requests.clear()
        assert score_of(judge, task=task).grade == 1
        assert "Lima is the capital." in str(server.requests)
        assert "no retrieval was recorded" in error_of(judge, "an answer")

    grounded = llm_judge("a", model=model, prompt="rag_groundedness")
    server.requests.clear()
    score_of(grounded, task=task, metadata={"context": "The case's own."})
    assert "The case's own." in str(server.requests)
    assert "Lima" not in str(server.requests)
    assert "have no `text`" in error_of(grounded, task=finding(["peru"]))


def test_documents_are_masked_cut_and_regraded(monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", secret := "sk-0123456789abcdefghij")
    task = finding([{"id": "a", "text": f"key {secret}"}, {"id": "b", "text": "x" * 1_000_000}])
    run = ai_eval.run(suite_of(mrr("a"), task=task))
    stored = str(run.suites[0].trials[0].retrievals)
    assert secret not in stored
    assert len(stored) < 300_000

    def regraded(evaluator):
        return ai_eval.regrade(run, suite_of(evaluator, task=lambda _: 1 / 0)).suites[0].trials[0]

    assert regraded(ndcg("b")).scores[0].grade == pytest.approx(1 / math.log2(3))
    assert "can't be regraded" in regraded(lambda retrieved: True).error


APP = """
import json, os

def answer(question, trial):
    trial.retrieved([{"id": id, "text": f"all about {id}"} for id in json.loads(os.environ["FOUND"])])
    return os.environ.get("SAID", "Yes")
"""
MODULE = """
name: rag
task: app:answer
evaluators: [{method: recall_at_k}, {method: contains, value: "Yes"}]
cases: [{id: q, input: "Refunds?", expected: [refunds]}]
controls:
  - {name: ideal, expect: pass, output: "Yes", retrieved: [refunds]}
  - {name: lost, expect: fail, output: "No", retrieved: [prices]}
"""


@pytest.mark.slow
def test_a_dump_tells_a_retrieval_fault_from_a_generation_fault(project):
    project.write("app.py", APP)
    project.write("a.eval.yaml", MODULE)
    main = {"FOUND": '["refunds", "shipping"]'}
    assert project.run("--repeats", 3, env=main, save="main.json").code == 0

    lost = project.run("--baseline", "main.json", env={"FOUND": '["shipping", "prices"]'})
    assert lost.code == 1
    for line in ("lost 1 document", "- 1. refunds: all about refunds", "shipping (was 2)", "+ 2. prices"):
        assert line in lost.out
    private = str(as_private(Run.load(project.root / "run.json")))
    assert ("all about" in private, "shipping" in private) == (False, False)
    kept = project.run("--baseline", "main.json", env={**main, "SAID": "No"})
    assert (kept.code, "Retrieved (the same on" in kept.out) == (1, True)

    assert project.run("--controls", env=main).code == 0
