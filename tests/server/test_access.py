"""Who is let in. Every server here listens on loopback; the rule for other addresses is tested by disguising it."""

import logging
import ssl
import urllib.error
import urllib.request

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2

from tests.proto.samples import matmul
from tests.server.peers import User, bearer, lookup_request, refused, tune_request
from tunery.primitives.errors import Error
from tunery.proto import dispatch_pb2, tuning_pb2, tuning_pb2_grpc
from tunery.server import Server, Settings, tokens
from tunery.server.listening import Address
from tunery.store.errors import Conflict, NotFound

METHODS = [
    method
    for module in (tuning_pb2, dispatch_pb2, reflection_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]


def scopes_allowed(method):
    if method.containing_service.name == "Dispatch":
        return {"worker", "admin"}
    if method.name in ("ImportResults", "PruneTrials"):
        return {"admin"}
    if method.name in ("Tune", "RetuneStale", "CancelJob", "PutCacheEntry"):
        return {"tune", "admin"}
    assert method.name.startswith(("Get", "List", "Lookup", "Pair", "Watch", "ServerReflection"))
    return {"read", "tune", "admin"}


def status_of(channel, method, metadata):
    """Every kind of call looks the same on the wire, and no bytes are an empty request."""
    call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")(
        iter([b""]), metadata=metadata
    )
    try:
        list(call)
    except grpc.RpcError as error:
        assert "tunery_" not in error.details()
    return call.code().name


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    db = tmp_path_factory.mktemp("guarded") / "tunery.db"
    secrets = {scope: tokens.create(db, scope, [scope]) for scope in tokens.SCOPES}
    secrets["revoked"] = tokens.create(db, "revoked", tokens.SCOPES)
    tokens.revoke(db, "revoked")
    with Server(Settings(db=db, metrics="127.0.0.1:0")) as server:
        yield server, secrets, db


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_every_call_needs_a_live_token_with_its_scope(guarded, method, caplog):
    server, secrets, _ = guarded
    caplog.set_level(logging.DEBUG, "tunery")
    with grpc.insecure_channel(server.address) as channel:
        strangers = [[], bearer(secrets["revoked"]), bearer(secrets["admin"][:-1]), [("authorization", "Bearer ")]]
        assert {status_of(channel, method, metadata) for metadata in strangers} == {"UNAUTHENTICATED"}
        statuses = {scope: status_of(channel, method, bearer(secrets[scope])) for scope in tokens.SCOPES}
    assert {scope for scope, status in statuses.items() if status != "PERMISSION_DENIED"} == scopes_allowed(method)
    assert set(statuses.values()) <= {"OK", "INVALID_ARGUMENT", "NOT_FOUND", "PERMISSION_DENIED"}
    assert "UNAUTHENTICATED" in {record.code for record in caplog.records if hasattr(record, "code")}
    assert not any(secret[:-1] in str(vars(record)) for secret in secrets.values() for record in caplog.records)


def test_health_and_the_local_socket_need_no_token(guarded):
    server, *_ = guarded
    with grpc.insecure_channel(server.address) as channel:
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
    assert User(server.local_address).lookup(matmul()) == []


def test_secrets_are_not_stored(guarded):
    _, secrets, db = guarded
    stored = b"".join(path.read_bytes() for path in db.parent.glob("tunery.db*") if path.is_file())
    assert b"revoked" in stored
    assert not any(secret.removeprefix("tunery_").encode() in stored for secret in secrets.values())
    listed = [(token.name, token.scopes, bool(token.revoked_at)) for token in tokens.list_tokens(db)]
    assert (listed[0], listed[-1]) == (("read", ("read",), False), ("revoked", tokens.SCOPES, True))


def test_mistakes_with_tokens_are_named(guarded):
    *_, db = guarded
    with pytest.raises(Conflict, match="another name"):
        tokens.create(db, "revoked", ["read"])
    with pytest.raises(Error, match="read, tune, worker, admin"):
        tokens.create(db, "new", ["root"])
    with pytest.raises(NotFound):
        tokens.revoke(db, "nobody")


def test_only_a_token_that_may_tune_queues_its_misses(guarded):
    server, secrets, _ = guarded
    user, local = User(server.address), User(server.local_address)
    for size, scope in enumerate(("read", "tune"), 1):
        user.Lookup(lookup_request(matmul(size), tune_misses=True), metadata=bearer(secrets[scope]))
    local.ListMisses(tuning_pb2.ListMissesRequest())
    assert [(job.owner, job.total) for job in local.jobs() if job.name == "misses"] == [("tune", 1)]


def test_a_job_is_cancelled_only_by_its_owner_or_an_admin(guarded):
    server, secrets, _ = guarded
    user = User(server.address)
    of_admin, of_tune = (user.Tune(tune_request(matmul()), metadata=bearer(secrets[s])) for s in ("admin", "tune"))
    with refused("PERMISSION_DENIED", "another token"):
        user.CancelJob(tuning_pb2.CancelJobRequest(id=of_admin.id), metadata=bearer(secrets["tune"]))
    for scope in ("admin", "tune"):
        job = user.CancelJob(tuning_pb2.CancelJobRequest(id=of_tune.id), metadata=bearer(secrets[scope]))
        assert job.state == tuning_pb2.STATE_CANCELLED


def test_tokens_take_effect_on_a_running_server_and_end_its_streams(start_server, any_db):
    user = User(start_server(db=any_db).address)
    watch = tuning_pb2.WatchJobRequest(id=user.tune(matmul()).id)
    secret = tokens.create(any_db, "only", ["read"])
    with refused("UNAUTHENTICATED", "needs a token"):
        user.jobs()
    updates = user.WatchJob(watch, metadata=bearer(secret))
    next(updates)
    tokens.revoke(any_db, "only")
    with refused("UNAUTHENTICATED", "revoked"):
        list(updates)
    with refused("UNAUTHENTICATED"):
        user.jobs()


def scrape(url, secret=None, context=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    try:
        with opener.open(urllib.request.Request(url, headers=dict(bearer(secret)))) as response:
            return response.status
    except urllib.error.HTTPError as error:
        error.close()
        return error.code


def test_metrics_need_a_token_that_may_read(guarded):
    server, secrets, _ = guarded
    url = f"http://{server.metrics_address}/metrics"
    assert [scrape(url, secrets.get(name)) for name in ("none", "revoked", "worker", "read")] == [401, 401, 403, 200]


def test_with_tls_only_callers_that_use_it_get_through(start_server, certificate):
    server = start_server(metrics="127.0.0.1:0", **certificate)
    credentials = grpc.ssl_channel_credentials(certificate["tls_cert"].read_bytes())
    with grpc.secure_channel(server.address, credentials) as channel:
        assert tuning_pb2_grpc.TuningStub(channel).Tune(tune_request(matmul())).total == 1
    with refused("UNAVAILABLE"):
        User(server.address).jobs()
    trusting = ssl.create_default_context(cafile=certificate["tls_cert"])
    assert scrape(f"https://{server.metrics_address}/metrics", context=trusting) == 200


def test_bad_certificates_are_named(start_server, certificate, tmp_path):
    cases = [(None, "both"), (tmp_path / "absent", "No such file"), (certificate["tls_cert"], "PEM files that match")]
    for key, saying in cases:
        with pytest.raises(Error, match=saying):
            start_server(tls_cert=certificate["tls_cert"], tls_key=key)


def test_only_loopback_addresses_count_as_loopback():
    addresses = ["127.0.0.1:1", "127.8.0.1:1", "[::1]:1", "localhost:1", "0.0.0.0:1", "[::]:1", "0:1"]
    assert [Address.parse(text).is_loopback() for text in addresses] == [True] * 4 + [False] * 3


@pytest.mark.parametrize("where", [{"listen": "127.0.0.1:0"}, {"listen": None, "metrics": "127.0.0.1:0"}])
def test_beyond_loopback_a_server_needs_tls_and_tokens(start_server, certificate, tmp_path, monkeypatch, where):
    monkeypatch.setattr(Address, "is_loopback", lambda _: False)
    with pytest.raises(Error, match=r"needs TLS .* and a token"):
        start_server(**where)
    with pytest.raises(Error, match="needs a token"):
        start_server(**where, **certificate)
    start_server(**where, insecure=True)
    tokens.create(tmp_path / "tunery.db", "first", ["admin"])
    with pytest.raises(Error, match=r"needs TLS [^;]*key\);"):
        start_server(**where)
    start_server(**where, **certificate)
