"""What an address means. Nothing here connects."""

import pytest

import tunery
from tunery.transport.channel import Endpoint


@pytest.mark.parametrize(
    ("address", "token", "uses_tls"),
    [
        ("tunery.invalid:1", None, False),
        ("tunery.invalid:1", "secret", True),
        ("grpc://tunery.invalid:1", "secret", False),
        ("GRPCS://localhost:1/", None, True),
        ("localhost:1", "secret", False),
        (" [::1]:1\n", "secret", False),
        ("unix:/run/tunery", "secret", False),
    ],
)
def test_a_token_leaves_the_machine_readable_only_on_request(address, token, uses_tls):
    assert Endpoint(address, token).uses_tls == uses_tls


@pytest.mark.parametrize(("address", "token"), [("me:hunter2@localhost:1", None), ("localhost:1", "hunter2\nx")])
def test_a_refusal_does_not_repeat_a_secret(address, token):
    with pytest.raises(tunery.Error) as caught:
        Endpoint(address, token)
    assert "hunter2" not in str(caught.value)


def test_a_token_may_come_with_the_end_of_its_line():
    assert Endpoint("localhost:1", "secret\r\n").metadata == (("authorization", "Bearer secret"),)
