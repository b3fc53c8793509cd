"""What servers and workers agree on about RabbitMQ. This module needs the `fleet` extra.

A message carries a task's id and only says that there is work: the worker then claims the most urgent task that it
can serve, which gives priorities on brokers whose quorum queues have none, and makes a repeated message harmless.
"""

import contextlib
import ssl
from typing import Any
from urllib.parse import urlsplit

from kombu import Exchange, Queue

TASK_NAME = "tunery.task"
DELIVERY_LIMIT = 20

_EXCHANGE = Exchange("tunery", type="topic")
_DEAD_EXCHANGE = Exchange("tunery.dead", type="fanout")

# Messages that took down DELIVERY_LIMIT workers. Servers declare it; nothing consumes it.
DEAD_LETTERS = Queue("tunery.dead", _DEAD_EXCHANGE, queue_arguments={"x-queue-type": "quorum", "x-max-length": 10_000})

CELERY_SETTINGS: dict[str, Any] = {
    "accept_content": ["json"],
    "task_serializer": "json",
    "task_ignore_result": True,
    "task_acks_late": True,
    "task_reject_on_worker_lost": True,
    "task_create_missing_queues": False,
    "task_default_queue_type": "quorum",
    "worker_cancel_long_running_tasks_on_connection_loss": False,  # a task's lease is with the server
    "worker_prefetch_multiplier": 1,
    "worker_enable_remote_control": False,
    "worker_detect_quorum_queues": True,
    "broker_heartbeat": 10,
    "broker_connection_retry_on_startup": True,
    "broker_connection_max_retries": None,
    "broker_transport_options": {"confirm_publish": True},
}


def tls_options(broker: str) -> dict[str, Any] | None:
    """The `ssl` argument for a connection to this URL. A bad URL is a ValueError that does not quote it."""
    with contextlib.suppress(ValueError):
        url = urlsplit(broker)
        # An @ after the host means that a password holds a /, ? or # that is not escaped.
        if url.scheme in ("amqp", "amqps") and url.hostname and url.port != 0 and "@" not in "".join(url[2:]):
            checked = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": url.hostname}
            return checked if url.scheme == "amqps" else None
    raise ValueError("a broker is amqp://USER:PASSWORD@HOST:PORT/VHOST, or amqps://..., with the password URL-encoded")


def queue_for(hardware_name: str, threads: int) -> Queue:
    """The one queue of the workers with this class and thread count. It also gets the tasks for fewer threads."""
    name = f"tunery.{hardware_name}.t{threads}"
    arguments = {
        "x-queue-type": "quorum",
        "x-delivery-limit": DELIVERY_LIMIT,
        "x-dead-letter-exchange": _DEAD_EXCHANGE.name,
    }
    return Queue(name, _EXCHANGE, routing_key=name, queue_arguments=arguments)
