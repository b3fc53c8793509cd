"""The gRPC server. It keeps nothing that matters in memory, so servers may restart and run side by side."""

from tunery.server.server import Server
from tunery.server.settings import Settings

__all__ = ["Server", "Settings"]
