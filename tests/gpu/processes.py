"""Triton is an interpreter or a compiler for the life of a process, so each test runs in a process of its kind."""

import dataclasses
import functools
import importlib
import importlib.util
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")


def interpreted(test):
    return needs_triton(needs_torch(_elsewhere(test, interpret=True)))


def compiled(test):
    return needs_triton(_elsewhere(test, interpret=False))


def _elsewhere(test, interpret):
    @functools.wraps(test)
    def run(**arguments):
        settings = {name: value for name, value in os.environ.items() if name.startswith("TUNERY_")}
        _process(interpret).submit(_call, test.__module__, test.__name__, arguments, settings).result()

    return run


@functools.cache
def _process(interpret):
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), prepare, (interpret,))


def prepare(interpret):
    os.environ["TRITON_INTERPRET"] = str(int(interpret))
    if interpret:
        from triton.runtime.interpreter import InterpretedFunction, interpreter_builder

        # It would compute every integer again in 64 bits, for an assertion that is switched off.
        interpreter_builder.options = dataclasses.replace(interpreter_builder.options, sanitize_overflow=False)
        # Most of the rest of its time goes to patching triton.language again on each call between our functions.
        patching = InterpretedFunction.__call__

        def call(self, *arguments, **options):
            function = self.rewrite() if self.fn.__module__.startswith("tunery.") else patching.__get__(self)
            return function(*arguments, **options)

        InterpretedFunction.__call__ = call


def _call(module, name, arguments, settings):
    os.environ.update(settings)
    try:
        getattr(importlib.import_module(module), name).__wrapped__(**arguments)
    except pytest.fail.Exception as failure:  # it cannot be pickled
        raise AssertionError(str(failure)) from None
