"""Whatever a release made public stays so. Additions pass; add a sample for each new release."""

import json

import pytest
from support import REPOSITORY, SAMPLES
from support.public_surface import breaks, public_surface


def test_nothing_that_was_released_is_lost():
    current = public_surface(REPOSITORY)
    releases = sorted(SAMPLES.glob("public-surface-*.json"))
    assert releases
    for release in releases:
        assert list(breaks(json.loads(release.read_bytes()), current)) == [], release.name


@pytest.mark.parametrize(
    ("current", "expected"),
    [
        ({"run": "0:suites= 1:more= 2:repeats= timeout=", "plan": "0:suites"}, []),
        ({}, ["run is gone"]),
        ({"run": "0:suites"}, ["run no longer takes repeats="]),
        ({"run": "0:suites repeats"}, ["run no longer takes repeats="]),
        ({"run": "0:config= 1:suites= repeats="}, ["run no longer takes 0:suites"]),
        ({"run": "0:suites repeats= config"}, ["run now needs config"]),
    ],
)
def test_a_loss_is_found_and_an_addition_passes(current, expected):
    assert list(breaks({"run": "0:suites repeats="}, current)) == expected
