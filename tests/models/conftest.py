import pytest


@pytest.fixture
def empty_cache(home):
    """This home has no model, and what it downloads reaches no other."""
    (home.path / ".cache/chroma").rename(home.path / "shared-models")
    return home.path / "shared-models"
