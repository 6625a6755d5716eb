"""A cheaper search for starting patterns."""

import pytest


@pytest.fixture
def small_search(monkeypatch):
    """Few candidates and no second look, for tests of anything but accuracy."""
    monkeypatch.setattr("softdtw.estimators.patterns.candidates.CANDIDATES", 24)
    monkeypatch.setattr("softdtw.estimators.patterns.discovery.ROUNDS", 0)
