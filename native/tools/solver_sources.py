"""Finds the code that a solver depends on, without its comments and layout.

In Python that is every definition under `tunery.native` that its class leads to, name by name. In C++ it is the file
that makes a kernel from each `...Params` among those, with what that includes and links to, and the compiler's flags.
"""

import ast
import functools
import re
from collections.abc import Iterator
from pathlib import Path

_PACKAGE = "tunery.native"
_CPP_TOKEN = re.compile(r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|\w[\w']*|\S)""", re.DOTALL)
_INCLUDE = re.compile(r'^\s*#\s*include "(.+?)"', re.MULTILINE)
_MAKES_KERNEL = re.compile(r"\bmake_kernel \( const (\w+) & \w* ?\) \{")

Definition = tuple[str, str]  # a module, and a name in it


class Sources:
    """`root` is the folder `native/`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._module = functools.cache(self._read_module)
        self._definition = functools.cache(self._read_definition)
        texts = {path.relative_to(root / "src").as_posix(): path.read_text() for path in root.glob("src/*/**/*.*")}
        self.cpp = {name: " ".join(filter(None, _CPP_TOKEN.findall(text))) for name, text in texts.items()}
        self._needs = {name: [each for each in _INCLUDE.findall(text) if each in texts] for name, text in texts.items()}
        self._makers = {name: made for name, code in self.cpp.items() if (made := _MAKES_KERNEL.findall(code))}
        for name in texts:
            if name.endswith(".cpp") and (header := self._header_of(name)):
                self._needs[header].append(name)

    def of(self, solver: type) -> dict[str, str]:
        """The code under the name of each definition and file."""
        code: dict[str, str] = {}
        waiting, files = [(solver.__module__, solver.__name__)], []
        while waiting:
            module, name = waiting.pop()
            if f"{module}.{name}" not in code:
                code[f"{module}.{name}"], named = self._definition(module, name)
                waiting += named
                files += [maker for maker, made in self._makers.items() if name in made]
        if files:
            code["CMakeLists.txt"] = " ".join(re.sub("#.*", "", (self._root / "CMakeLists.txt").read_text()).split())
        while files:
            if (name := files.pop()) not in code:
                code[name] = self.cpp[name]
                files += self._needs[name]
        return code

    def _header_of(self, source: str) -> str | None:
        """Its namesake, or else its nearest header in its folder: one that other folders include, if there is one."""
        if (namesake := source.removesuffix(".cpp") + ".h") in self.cpp:
            return namesake
        if source in self._makers or source.startswith("core/"):
            return None
        folder = _folder_of(source)
        public = {each for name, needs in self._needs.items() if _folder_of(name) != folder for each in needs}
        nearest_first = [source]
        for name in nearest_first:
            if name in public:
                return name
            nearest_first += [
                each for each in self._needs[name] if _folder_of(each) == folder and each not in nearest_first
            ]
        return next(iter(nearest_first[1:]), None)

    def _read_definition(self, module: str, name: str) -> tuple[str, set[Definition]]:
        statements = self._module(module).definitions[name]
        return _spelled(statements), set(self._named_in(module, statements))

    def _named_in(self, module: str, statements: list[ast.stmt]) -> Iterator[Definition]:
        nodes = [node for statement in statements for node in ast.walk(statement)]
        attributes = {id(node.value): node.attr for node in nodes if isinstance(node, ast.Attribute)}
        for node in nodes:
            if isinstance(node, ast.Name):
                yield from self._resolve(module, node.id, attributes.get(id(node)))

    def _resolve(self, module: str, name: str, attribute: str | None) -> Iterator[Definition]:
        known = self._module(module)
        if name in known.definitions:
            yield module, name
        elif name in known.imports:
            origin, original = known.imports[name]
            if not self._path_of(inner := f"{origin}.{original}"):
                yield from self._resolve(origin, original, attribute)
            elif attribute and not attribute.startswith("__"):
                yield from self._resolve(inner, attribute, None)
            else:  # the module is handed on whole
                yield from ((inner, each) for each in self._module(inner).definitions)

    def _path_of(self, module: str) -> Path | None:
        stem = self._root.joinpath(*module.split("."))
        return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.exists()), None)

    def _read_module(self, module: str) -> "_Module":
        path = self._path_of(module)
        return _Module(ast.parse(path.read_text() if path else ""))


class _Module:
    def __init__(self, tree: ast.Module) -> None:
        self.imports = {
            alias.asname or alias.name: (node.module, alias.name)
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith(_PACKAGE)
            for alias in node.names
        }
        self.definitions: dict[str, list[ast.stmt]] = {}
        for statement in tree.body:
            for name in _defined_by(statement):
                self.definitions.setdefault(name, []).append(statement)


def _folder_of(name: str) -> str:
    return name.partition("/")[0]


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    nodes = list(ast.walk(statement))
    stored = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    local = {each for node in nodes if isinstance(node, ast.comprehension) for each in ast.walk(node.target)}
    return {node.id for node in stored if node not in local}


def _spelled(node: object) -> str:
    """Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, list):
        return f"[{','.join(_spelled(each) for each in node if not _is_no_code(each))}]"
    if isinstance(node, ast.AST):
        fields = (f"{name}={_spelled(value)}" for name, value in ast.iter_fields(node) if value not in (None, []))
        return f"{type(node).__name__}({','.join(fields)})"
    return repr(node)


def _is_no_code(node: object) -> bool:
    """A docstring, or a revision itself."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or (isinstance(node, ast.Assign) and _defined_by(node) == {"revision"})
