import json
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from support.dashboard import GEOGRAPHY, geographer, run_of

from ai_eval import Case
from ai_eval.integrity.privacy import as_private
from ai_eval.server.ratings import fit

PAIRS = st.permutations("abcde").map(lambda players: players[:2])
GAMES = st.lists(
    st.builds(lambda pair, result: (*pair, result), PAIRS, st.sampled_from([0, 0.5, 1])), min_size=1
)


def vote_for(client, a, b, words):
    ballot = client.post("/ballots", 201, a=a, b=b)
    choice = "tie" if not words else "left" if words in ballot["left"] else "right"
    return ballot, client.post(f"/ballots/{ballot['id']}/vote", choice=choice)


@pytest.mark.slow
def test_a_ballot_is_blind_and_in_random_order_and_the_vote_names_its_sides(stocked):
    good, poor = stocked.run()["id"], stocked.run(model="poor")["id"]
    votes = [vote_for(stocked, good, poor, "It is") for _ in range(32)]
    assert {ballot["case"] for ballot, _ in votes[:4]} == {"Peru", "Kenya", "Norway", "Ghana"}
    assert [ballot["voted"] for ballot, _ in votes[:6]] == [0, 1, 2, 3, 4, 4]
    assert {reveal["choice"] for _, reveal in votes} == {"left", "right"}
    for ballot, reveal in votes:
        assert good not in str(ballot) and poor not in str(ballot)
        assert reveal[reveal["choice"]]["run"] == good
    ((first, second),) = stocked.get("/leaderboard", suite="geography")["people"]["groups"]
    assert (first["contender"]["run"], first["wins"], first["votes"], second["losses"]) == (good, 32, 32, 32)
    assert second["high"] < 1000 < first["low"]


@pytest.mark.slow
def test_a_ballot_counts_once_and_tells_nothing_before(stocked):
    a, b = stocked.run()["id"], stocked.run(model="poor")["id"]
    id = stocked.post("/ballots", a=a, b=b)["id"]
    assert stocked.request("GET", "/vote", params={"a": a, "b": b, "last": id}).status_code == 404
    assert stocked.post(f"/ballots/{id}/vote", choice="tie") == stocked.post(
        f"/ballots/{id}/vote", choice="tie"
    )
    assert "cast already" in stocked.refusal(f"/ballots/{id}/vote", 409, choice="left")
    assert "lapsed" in stocked.refusal("/ballots/other/vote", 404, choice="left")
    assert stocked.get("/leaderboard", suite="geography")["people"]["votes"] == 1


@pytest.mark.slow
def test_only_two_answers_to_one_question_make_a_ballot(dashboard):
    a = dashboard.upload(run_of({"same": "x", "differs": "x", "errs": "x", "edited": "x"}))
    after = {"same": "x", "differs": "y", "errs": OSError(), "edited": "y"}
    b = dashboard.upload(
        run_of(after, cases=[Case(id, id if id == "edited" else "yes", id=id) for id in after])
    )
    ballot = dashboard.post("/ballots", a=a, b=b)
    assert (ballot["case"], ballot["cases"]) == ("differs", 1)
    for other, cause in [
        (a, "two runs or variants of one suite"),
        (dashboard.upload(run_of(after, name="other")), "of one suite"),
        (dashboard.upload(run_of({"same": "x"})), "no case on which"),
        (dashboard.upload(as_private(run_of(after))), "private"),
    ]:
        assert cause in dashboard.refusal("/ballots", 422, a=a, b=other)


@pytest.mark.slow
def test_people_and_the_judge_are_kept_apart_and_their_agreement_is_counted(stocked, server):
    def answer(request):
        if request["model"] != "judge":
            return geographer(request)
        first = request["messages"][-1]["content"].partition("<B-")[0]
        return json.dumps({"reasoning": "It is modest.", "score": "Perhaps" in first})

    server.answer = answer
    stocked.store(
        {**GEOGRAPHY, "matrix": {"model": ["good", "poor"]}, "pairwise": {"rubric": "r", "model": "judge"}}
    )
    id = stocked.run()["id"]
    for words in ["It is"] * 5 + ["Perhaps"] * 2 + [""]:
        vote_for(stocked, f"{id}.1", f"{id}.0", words)
    board = stocked.get("/leaderboard", suite="geography")

    def ranking(voters):
        return [
            (each["contender"]["name"], each["wins"], each["ties"]) for each in board[voters]["groups"][0]
        ]

    assert ranking("people") == [("model=good", 5, 1), ("model=poor", 2, 1)]
    assert ranking("judge") == [("model=poor", 4, 0), ("model=good", 0, 0)]
    assert board["agreement"] == {"compared": 8, "same": 2, "opposite": 5}
    assert "25%" in stocked.page("/votes")


@given(GAMES, st.randoms())
@pytest.mark.slow
def test_neither_the_order_of_votes_nor_their_sides_matter(games, chance):
    other = [(b, a, 1 - result) if chance.random() < 0.5 else (a, b, result) for a, b, result in games]
    chance.shuffle(other)
    assert fit(other) == fit(games)


@given(GAMES)
@pytest.mark.slow
def test_the_fit_is_the_optimum_that_scipy_finds(games):
    ratings = {each.player: each.rating for group in fit(games) for each in group}

    def loss(values):
        lead = dict(zip(ratings, values, strict=True))
        chances = [(1 / (1 + 10 ** (lead[b] - lead[a])), result) for a, b, result in games]
        return sum(values**2) / 2 - sum(r * math.log(p) + (1 - r) * math.log(1 - p) for p, r in chances)

    best = minimize(loss, [0.0] * len(ratings), method="L-BFGS-B", bounds=[(-5, 5)] * len(ratings)).x
    assert list(ratings.values()) == pytest.approx(1000 + 400 * best, abs=0.5)


def test_the_scale_is_elo_and_players_who_never_met_are_kept_apart():
    (a, b), others = fit([("a", "b", 1)] * 10_000 + [("a", "b", 0)] * 1000 + [("c", "d", 0.5)])
    assert a.rating - b.rating == pytest.approx(400, abs=1)
    assert [(each.player, each.rating) for each in others] == [("c", 1000), ("d", 1000)]


def test_intervals_hold_the_true_rating_about_95_times_in_100():
    chance, truth = random.Random(1), {"a": 1150, "b": 1000, "c": 850}
    held = []
    for _ in range(300):
        pairs = [chance.sample(sorted(truth), 2) for _ in range(60)]
        games = [
            (a, b, float(chance.random() < 1 / (1 + 10 ** ((truth[b] - truth[a]) / 400)))) for a, b in pairs
        ]
        held += [each.low < truth[each.player] < each.high for each in fit(games)[0]]
    assert 0.93 < sum(held) / len(held) < 0.98


@pytest.mark.slow
def test_prune_keeps_the_runs_that_started_last_and_those_with_votes(stocked, project):
    older = run_of({"a": "yes"})
    voted = [stocked.run()["id"], stocked.run(model="poor")["id"]]
    vote_for(stocked, *voted, "It is")
    newest = stocked.run()["id"]
    stocked.upload(older)
    assert "Keeping 2 older runs with votes" in project.cli("prune", "--keep", 1).out
    assert [line.split()[0] for line in project.cli("runs").out.splitlines()[1:]] == [newest, *voted[::-1]]
