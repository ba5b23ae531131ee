"""The dashboard's pages do not blame a change for the model's drift."""

import json

import pytest
from support.drift import Repository, drift, files


@pytest.mark.slow
def test_the_run_and_its_comparison_with_the_baseline_name_drift(dashboard, project, server):
    repository = Repository(project, server)
    repository.start_with(files())
    drift(server, 1, 2, 3, 4)
    a = dashboard.post("/uploads", **json.loads((repository.outside / "baseline.json").read_text()))["id"]
    b = dashboard.post("/uploads", **repository.check().run)["id"]
    assert "), drift</td>" in dashboard.page(f"/runs/{b}").replace("\n", "")
    compared = dashboard.page("/compare", a=a, b=b)
    assert "), drift</td>" in compared and compared.count("Drift: A's code") == 4
    assert "drift" not in dashboard.page("/compare", a=b, b=a).lower()
