"""The gate on a real model: five unchanged PRs against one baseline, then a harmful prompt."""

import argparse

from msgspec.structs import replace

import ai_eval
from ai_eval.gate.verdict import Gate

GOOD = "Answer in one short sentence."
HARMFUL = "You are unsure of everything. Say that you do not know, in one short sentence."
CAPITALS = (
    "France:Paris Japan:Tokyo Peru:Lima Egypt:Cairo Kenya:Nairobi Canada:Ottawa Australia:Canberra "
    "Turkey:Ankara Morocco:Rabat Nigeria:Abuja Switzerland:Bern Kazakhstan:Astana Bhutan:Thimphu "
    "Belize:Belmopan Tanzania:Dodoma Myanmar:Naypyidaw Laos:Vientiane Eritrea:Asmara Suriname:Paramaribo "
    "Malawi:Lilongwe Botswana:Gaborone Montenegro:Podgorica Tajikistan:Dushanbe Gambia:Banjul"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endpoint")
    parser.add_argument("model")
    arguments = parser.parse_args()

    def suite(system: str) -> ai_eval.Suite:
        pairs = [each.split(":") for each in CAPITALS.split()]
        cases = [
            ai_eval.Case(f"What is the capital of {country}?", city, id=country) for country, city in pairs
        ]
        options = {"endpoint": arguments.endpoint, "system": system, "temperature": 0.7, "max_tokens": 24}
        return ai_eval.Suite(
            "capitals", cases, task=ai_eval.chat(arguments.model, **options), threshold=0, timeout=300
        )

    def first_trials(run: ai_eval.Run) -> ai_eval.Run:
        (result,) = run.suites
        trials = [trial for trial in result.trials if trial.attempt == 1]
        metrics = [replace(metric) for metric in result.metrics]
        return replace(run, suites=[replace(result, trials=trials, metrics=metrics, rounds=1)])

    baseline = ai_eval.run(suite(GOOD), repeats=5, concurrency=4)
    (recorded,) = baseline.suites
    flaky = sum(finding.status == "flaky" for finding in recorded.findings)
    print(
        f"Baseline: {recorded.metrics[0].mean:.1%} over {len(recorded.cases)} cases, {flaky} of them flaky\n"
    )
    print("| PR | Mean | The gate | Trials a case | Confirmed cases | Unconfirmed, one trial a side |")
    print("|---|--:|---|--:|--:|---|")
    for title, system in [("unchanged", GOOD)] * 5 + [("harmful prompt", HARMFUL)]:
        run = ai_eval.run(suite(system), baseline=baseline, concurrency=4)
        simple = first_trials(run)
        Gate(first_trials(baseline), recheck=False).assessment_of(simple).apply_to(simple)
        (result,) = run.suites
        cells = [
            title,
            f"{result.metrics[0].mean:.1%}",
            run.verdict,
            f"{len(result.trials) / len(result.cases):.2f}",
        ]
        cells += [
            str(len(result.regressed)),
            f"{simple.verdict}, {len(simple.suites[0].regressed)} regressed",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
