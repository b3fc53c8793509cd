"""Read-only web pages. They are a client of their own server's gRPC API, so they show nothing that it lacks."""

from tunery.server.dashboard.serving import Dashboard

__all__ = ["Dashboard"]
