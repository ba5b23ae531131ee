"""The rows of the score table."""

import json

import pytest


@pytest.mark.slow
def test_the_baseline_keeps_its_mean_when_every_case_newly_errors(project):
    cases = "[Case('a', 'a'), Case('b', 'b'), Case('c', 'c'), Case('d', 'x')]"
    project.write("ai-eval.toml", "threshold = 0.5\n[gate]\nmax_latency_rise = 1\n")
    project.module(f"suite = Suite('s', {cases}, task=lambda text: text)")
    project.write("main.json", json.dumps(project.run().run))
    project.module(f"suite = Suite('s', {cases}, task=lambda text: text.missing)")
    markdown = project.run("--baseline", "main.json").markdown
    assert "| 75.0% | 0.0% | not comparable |" in markdown
    assert "can't check" not in markdown


@pytest.mark.slow
def test_an_unchanged_mean_has_no_interval(project):
    project.module("suite = Suite('s', [Case('a', 'a'), Case('b', 'b')], task=str)")
    project.run("--repeats", 5, save="main.json")
    assert "| 100.0% | 100.0% | 0.0 |" in project.run("--baseline", "main.json").markdown
