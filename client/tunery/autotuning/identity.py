"""Names a kernel, its code and its arguments, alike in every process."""

import ast
import contextlib
import copy
import functools
import hashlib
import linecache
import numbers
import re
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tunery.autotuning.arrays import is_tensor
from tunery.primitives.user_kernel import UserKernel, as_word

_LIBRARIES = sys.stdlib_module_names | {"numba", "numpy", "scipy", "torch", "triton", "tunery"}
_PLAIN = (type(None), numbers.Number, str, bytes, np.dtype)
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def problem_of(function: Any, digest: str, arguments: Mapping[str, str]) -> UserKernel:
    module = str(function.__module__).replace("__mp_main__", "__main__")  # its name in a spawned process
    words = tuple(as_word(f"{name}={text}") for name, text in arguments.items())
    return UserKernel(name=as_word(f"{module}.{function.__qualname__}"), digest=digest, arguments=words)


def spell(value: Any) -> str:
    """An array by its type, its shape and any unusual strides. Anything else by its value."""
    if isinstance(value, np.ndarray):
        return _spell_array(value, value.flags.c_contiguous, [step // value.itemsize for step in value.strides])
    if is_tensor(value):
        return _spell_array(value, value.is_contiguous(), value.stride())
    if isinstance(value, tuple | list):
        return f"({','.join(map(spell, value))})"
    return _ADDRESS.sub("", str(getattr(value, "__name__", value)))


def _spell_array(array: Any, is_contiguous: bool, strides: Any) -> str:
    text = f"{str(array.dtype).removeprefix('torch.')}[{','.join(map(str, array.shape))}]"
    return text if is_contiguous else f"{text}/{','.join(map(str, strides))}"


def digest_of(*parts: object) -> str:
    """Of plain values, and of functions with the functions and constants that they name."""
    texts = "\0".join(_texts(parts, set()))
    return hashlib.sha256(texts.encode(errors="backslashreplace")).hexdigest()[:16]


def _texts(value: Any, seen: set[FunctionType]) -> Iterator[str]:
    kind = type(value)
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif isinstance(value, tuple):
        yield f"({len(value)}"
        for each in value:
            yield from _texts(each, seen)
    elif isinstance(value, functools.partial):
        yield from _texts((value.func, value.args, tuple(value.keywords.items())), seen)
    elif isinstance(value, MethodType):
        yield from _texts(value.__func__, seen)
    elif isinstance(value, FunctionType) and not _is_library(value.__globals__.get("__name__")):
        yield from _function_texts(value, seen)
    elif kind.__module__.startswith("triton.") and kind.__name__ in ("constexpr", "dtype"):
        yield spell(value)
    elif callable(value):  # wrapped by Triton, Numba or functools
        attributes = getattr(value, "__dict__", {})
        for name in ("fn", "py_func", "__wrapped__"):
            if name in attributes:
                yield from _texts(attributes[name], seen)
    elif kind.__module__.startswith("triton.") and kind.__name__ == "Heuristics":
        yield from _texts((value.fn, *value.values.items()), seen)


def _function_texts(function: FunctionType, seen: set[FunctionType]) -> Iterator[str]:
    if function in seen:
        return
    seen.add(function)
    code = function.__code__
    yield _source(code) or _bytecode(code)
    names = list(dict.fromkeys(_names(code)))
    named = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is not yet bound
            named.append(cell.cell_contents)
    for module in [each for each in named if isinstance(each, ModuleType) and not _is_library(each.__name__)]:
        named += [vars(module)[name] for name in names if name in vars(module)]
    for value in (*named, function.__defaults__, tuple((function.__kwdefaults__ or {}).items())):
        yield from _texts(value, seen)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _names(code: CodeType) -> Iterator[str]:
    """Those like `__file__` say where the code is, and not what it does."""
    yield from (name for name in code.co_names if not name.startswith("__"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _source(code: CodeType) -> str:
    """Without comments, layout or decorators. Empty for code that has no file."""
    found = []
    for node in _functions_by_line("".join(linecache.getlines(code.co_filename))).get(code.co_firstlineno, ()):
        if isinstance(node, ast.FunctionDef):
            node = copy.copy(node)
            node.decorator_list = []
        if getattr(node, "name", "<lambda>") == code.co_name:
            found.append(ast.unparse(node))
    return "\n".join(found)


@functools.lru_cache(maxsize=16)
def _functions_by_line(text: str) -> dict[int, list[ast.FunctionDef | ast.Lambda]]:
    found: dict[int, list[ast.FunctionDef | ast.Lambda]] = {}
    with contextlib.suppress(SyntaxError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
                found.setdefault(first, []).append(node)
    return found


def _bytecode(constant: object) -> str:
    if isinstance(constant, CodeType):
        return f"{constant.co_code.hex()} {constant.co_names} {[_bytecode(each) for each in constant.co_consts]}"
    return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
