import pytest

from tunery.native import _core, machine
from tunery.native.contraction import amx


@pytest.fixture
def pretend(monkeypatch):
    """Makes this processor report other instruction sets."""

    def forget():
        machine._classes.cache_clear()
        amx._is_sound.cache_clear()

    def report(isas):
        monkeypatch.delenv("TUNERY_MAX_ISA", raising=False)
        monkeypatch.setattr(_core, "supported_isas", lambda: isas)
        forget()

    yield report
    forget()
