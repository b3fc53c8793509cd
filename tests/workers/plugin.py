"""For `TUNERY_PLUGINS`. A test's own process must not import it, or its solver set would change for good."""

from tests.workers.solvers import SOLVERS
from tunery.native.registry import register

register(*SOLVERS)
