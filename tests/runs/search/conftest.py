import pytest
from tests.runs.search.shop import PROJECT
from tests.support.app import App
from tests.support.streams import chat_connector


@pytest.fixture(scope="module")
def deployed(stack, tmp_path_factory):
    """One deploy for a file. Tests keep apart by their customers."""
    with App(stack, tmp_path_factory.mktemp("search")) as app:
        yield app, app.deploy(PROJECT, chat_connector())


@pytest.fixture
def app(deployed, provider):
    return deployed[0]
