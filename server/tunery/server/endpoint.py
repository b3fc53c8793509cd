"""One gRPC listener with both services, health checks and reflection."""

import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2, reflection_pb2_grpc

from tunery.primitives.errors import Error
from tunery.proto import (
    dispatch_pb2,
    dispatch_pb2_grpc,
    tuning_pb2,
    tuning_pb2_grpc,
    user_kernels_pb2,
    user_kernels_pb2_grpc,
)
from tunery.server import dispatch, tuning, user_kernels
from tunery.server.calls import Guard
from tunery.server.listening import UNIX, Address
from tunery.server.settings import MAX_CONCURRENT_CALLS
from tunery.server.tokens import READ
from tunery.transport.channel import MAX_MESSAGE_BYTES, keepalive

_TUNING = tuning_pb2.DESCRIPTOR.services_by_name["Tuning"]
_DISPATCH = dispatch_pb2.DESCRIPTOR.services_by_name["Dispatch"]
_USER_KERNELS = user_kernels_pb2.DESCRIPTOR.services_by_name["UserKernels"]
_REFLECTION = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]
_SERVICES = (_TUNING.full_name, _DISPATCH.full_name, _USER_KERNELS.full_name)
_PING_SECONDS = 30  # a peer must notice first, as it is the one that can dial again
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A fleet comes back all at once, and by default gRPC cancels calls when 1,000 wait for their turn.
    ("grpc.server.max_pending_requests", MAX_CONCURRENT_CALLS),
    ("grpc.server.max_pending_requests_hard_limit", MAX_CONCURRENT_CALLS + 1),
    ("grpc.so_reuseport", 0),  # else a second server would silently share the port
    # Peers may ping, with or without a call under way.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
)


class Endpoint:
    def __init__(
        self,
        listen: str,
        users: tuning.Tuning,
        workers: dispatch.Dispatch,
        callers: user_kernels.UserKernels,
        guard: Guard,
        key_and_certificate: tuple[bytes, bytes] | None = None,
    ) -> None:
        # A worker or a watcher keeps a thread for as long as its stream lasts. Threads start only when needed.
        self._threads = ThreadPoolExecutor(MAX_CONCURRENT_CALLS, "tunery call")
        options = _OPTIONS if listen.startswith(UNIX) else (*_OPTIONS, *keepalive(_PING_SECONDS))
        self._server = grpc.server(self._threads, options=options, maximum_concurrent_rpcs=MAX_CONCURRENT_CALLS)
        self._health = health.HealthServicer()
        mirror = reflection.ReflectionServicer((*_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME))
        tuning_pb2_grpc.add_TuningServicer_to_server(guard.around(_TUNING, users, tuning.SCOPES), self._server)
        dispatch_pb2_grpc.add_DispatchServicer_to_server(
            guard.around(_DISPATCH, workers, dispatch.SCOPES), self._server
        )
        user_kernels_pb2_grpc.add_UserKernelsServicer_to_server(
            guard.around(_USER_KERNELS, callers, user_kernels.SCOPES), self._server
        )
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(
            guard.around(_REFLECTION, mirror, {"ServerReflectionInfo": READ}), self._server
        )
        # Load balancers have no token.
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        self.address = self._bind(listen, key_and_certificate)
        self.set_healthy(True)
        self._server.start()

    def _bind(self, listen: str, key_and_certificate: tuple[bytes, bytes] | None) -> str:
        address = None if listen.startswith(UNIX) else _free(Address.parse(listen))
        where = str(address or listen)
        try:
            if key_and_certificate:
                port = self._server.add_secure_port(where, grpc.ssl_server_credentials([key_and_certificate]))
            else:
                port = self._server.add_insecure_port(where)
        except RuntimeError:
            raise Error(f"cannot listen on {listen}") from None
        return str(Address(address.host, port)) if address else listen

    def set_healthy(self, healthy: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for service in ("", *_SERVICES):
            self._health.set(service, statuses.SERVING if healthy else statuses.NOT_SERVING)

    def stop(self, grace: float) -> None:
        """Refuses new calls, gives those under way `grace` seconds, and returns once their threads have ended."""
        self._health.enter_graceful_shutdown()
        self._server.stop(grace).wait()
        self._threads.shutdown()


def _free(address: Address) -> Address:
    """gRPC does not say why it cannot bind, and takes one of a name's addresses for all of them."""
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        socket.create_server((address.host, address.port), family=family).close()
    except OSError as error:
        raise Error(f"cannot listen on {address}: {str(error.strerror).partition(' (')[0]}") from None
    return address
