import pytest

import tunery


@pytest.fixture
def address(start_server):
    return start_server().address


@pytest.fixture
def client(address):
    with tunery.Client(address, timeout=60) as client:
        yield client
