import pytest
from tests.connectors.approvals.desk import Desk
from tests.connectors.bots import slack  # noqa: F401
from tests.connectors.email.conftest import smtp  # noqa: F401


@pytest.fixture
def desk(app, slack, smtp, receiver, connect):  # noqa: F811
    return Desk(app, connect, slack, smtp, receiver)
