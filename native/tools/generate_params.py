"""Writes native/src/params/, the C++ half of tunery.native.params. With --check, it only says what is out of date."""

import argparse
import dataclasses
import enum
import importlib
import inspect
import pkgutil
import re
import sys
import types
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tunery.native import params

FOLDER = Path(__file__).parents[1] / "src" / "params"
SCALARS = {int: "std::int64_t", float: "float", bool: "bool", str: "std::string"}
STANDARD_HEADERS = {
    "array": "std::array",
    "cstdint": "std::int64_t",
    "memory": "std::unique_ptr",
    "optional": "std::optional",
    "string": "std::string",
    "variant": "std::variant",
    "vector": "std::vector",
}


def cpp_type(hint: Any, used: set[type]) -> str:
    """Adds the package's own classes that the type mentions to `used`."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        sequence, length = arguments
        return f"std::array<{cpp_type(typing.get_args(sequence)[0], used)}, {length}>"
    if origin is Sequence:
        return f"std::vector<{cpp_type(arguments[0], used)}>"
    if origin in (types.UnionType, typing.Union) and arguments[1:] == (types.NoneType,):
        return f"std::optional<{cpp_type(arguments[0], used)}>"
    if hint in SCALARS:
        return SCALARS[hint]
    if not hint.__module__.startswith(f"{params.__name__}."):
        raise SystemExit(f"a kernel's parameter cannot be a {hint}")
    used.add(hint)
    return str(hint.__name__)


def doc_comment(definition: type) -> Iterator[str]:
    if written := re.search(r':\n +"""(.*?)"""', inspect.getsource(definition), re.DOTALL):
        yield from (f"// {line}".rstrip() for line in inspect.cleandoc(written[1]).splitlines())


def enum_lines(definition: type[enum.Enum]) -> Iterator[str]:
    name, members = definition.__name__, [member.name for member in definition]
    yield from doc_comment(definition)
    yield f"enum class {name} {{ {', '.join(members)} }};"
    yield f'constexpr const char* member_names({name}) {{ return "{" ".join(members)}"; }}'


def struct_lines(definition: type, used: set[type]) -> Iterator[str]:
    """The fields, and a template that hands each with its name to core/plan.cpp, which alone instantiates it."""
    fields = dataclasses.fields(definition)
    comments = dict(re.findall(r"^    (\w+): .*  # (.*)$", inspect.getsource(definition), re.MULTILINE))
    yield from doc_comment(definition)
    yield f"struct {definition.__name__} {{"
    for field in fields:
        comment = f"  // {comments[field.name]}" if field.name in comments else ""
        yield f"  {cpp_type(field.type, used)} {field.name};{comment}"
    yield from ("", "  template <class Visit>", "  void for_each_field(Visit&& visit) {")
    yield from (f'    visit("{field.name}", {field.name});' for field in fields)
    yield from ("  }", "};")


def header(source: str, includes: set[str], body: list[str]) -> str:
    text = "\n".join(body)
    standard = [f"#include <{name}>" for name, symbol in STANDARD_HEADERS.items() if symbol in text]
    own = [f'#include "params/{name}.h"' for name in sorted(includes)]
    opening = [f"// Written by native/tools/generate_params.py from {source}. Do not edit.", "// clang-format off"]
    paragraphs = [[*opening, "#pragma once"], standard, own, ["namespace tunery {"], body, ["}  // namespace tunery"]]
    return "\n\n".join("\n".join(lines).strip() for lines in paragraphs if lines) + "\n"


def family(definition: type) -> str:
    return definition.__module__.rpartition(".")[2]


def is_kernel(definition: type) -> bool:
    return issubclass(definition, params.KernelParams)


def family_header(name: str, definitions: list[type]) -> str:
    used: set[type] = set()
    body: list[str] = []
    for definition in definitions:
        body += enum_lines(definition) if issubclass(definition, enum.Enum) else struct_lines(definition, used)
        body.append("")
    if kernels := list(filter(is_kernel, definitions)):
        body += ["#ifdef TUNERY_ISA", "class Kernel;", "namespace TUNERY_ISA {"]
        body += [f"std::unique_ptr<Kernel> make_kernel(const {kernel.__name__}& params);" for kernel in kernels]
        body += ["}", "#endif"]
    return header(f"tunery/native/params/{name}.py", set(map(family, used)) - {name}, body)


def kernels_header(kernels: list[type]) -> str:
    body = ["struct AnyKernelParams {", "  std::variant<"]
    body.append(",\n".join(f"      {kernel.__name__}" for kernel in kernels))
    body += ["  > params;", "};", "", "constexpr const char* kKernelParamsNames ="]
    body += [f'    "{kernel.__name__} "' for kernel in kernels]
    return header("tunery/native/params/", set(map(family, kernels)), [*body, '    "";'])


def headers() -> dict[Path, str]:
    families = {}
    for found in pkgutil.iter_modules(params.__path__):
        module = importlib.import_module(f"{params.__name__}.{found.name}")
        classes = filter(inspect.isclass, vars(module).values())
        families[found.name] = [each for each in classes if each.__module__ == module.__name__]
    kernels = [each for definitions in families.values() for each in definitions if is_kernel(each)]
    texts = {name: family_header(name, definitions) for name, definitions in families.items()}
    return {FOLDER / f"{name}.h": text for name, text in (texts | {"kernels": kernels_header(kernels)}).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    wanted, present = headers(), {path: path.read_text() for path in FOLDER.glob("*.h")}
    outdated = sorted(path for path in wanted.keys() | present.keys() if wanted.get(path) != present.get(path))
    if parser.parse_args().check and outdated:
        sys.exit(f"out of date: {', '.join(path.name for path in outdated)}; run native/tools/generate_params.py")
    for path in outdated:  # The others keep their dates, so that they cause no recompiling.
        if path in wanted:
            path.write_text(wanted[path])
        else:
            path.unlink()


if __name__ == "__main__":
    main()
