"""Decides whether a kernel is right. docs/numerics.md has the bounds, and why they hold."""

from tunery.workers.check.checker import Checker, Verdict, required_bytes

__all__ = ["Checker", "Verdict", "required_bytes"]
