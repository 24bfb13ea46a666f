import pytest
from tests.features.tracing.collector import Collector

from stretto_infra.local.connectors import LocalConnectors


@pytest.fixture
def collector(app):
    """With the outbound queue's poller, as under `stretto dev`."""
    collector = Collector()
    with LocalConnectors(app.stack) as connectors:
        connectors.use([])
        yield collector
        collector.is_answering.set()
    app.forget_deliveries()
    collector.stop()
