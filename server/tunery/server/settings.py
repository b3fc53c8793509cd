"""How a server is set up, and the limits that it holds requests to."""

import os
from dataclasses import dataclass, field

MAX_PROBLEMS_PER_REQUEST = 10_000
MAX_TARGETS_PER_REQUEST = 100
MAX_TRIALS_PER_REPORT = 1000
MAX_SECONDS = 3600.0
MAX_TENSOR_BYTES = 256 << 30
MAX_CONCURRENT_CALLS = 4096

DEFAULT_SECONDS = 3.0
_HEARTBEATS_PER_LEASE = 5

Location = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """URLs may hold passwords, so `repr` leaves them out."""

    db: Location = field(repr=False)  # a file's path, sqlite:///PATH or postgresql://...
    listen: str | None = "127.0.0.1:0"  # HOST:PORT, unix:PATH, or None for the `local_address` alone
    broker: str | None = field(default=None, repr=False)  # amqp://...
    tls_cert: Location | None = None
    tls_key: Location | None = None
    insecure: bool = False  # allows listening beyond loopback without both TLS and tokens
    dashboard: str | None = None  # HOST:PORT for the web pages
    metrics: str | None = None  # HOST:PORT for Prometheus
    # For one program: no tokens, no tuning of misses, and its jobs end with it. Its workers get only their tasks.
    private: bool = False
    miss_seconds: float = DEFAULT_SECONDS  # the budget of a task that a miss queues; 0 queues none
    lease_seconds: float = 15.0
    max_queued_tasks: int = 100_000  # for each token

    @property
    def heartbeat_seconds(self) -> float:
        return self.lease_seconds / _HEARTBEATS_PER_LEASE
