"""Reads benchdnn's lines, and expands each shape over the cross product of its options."""

import itertools

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.problem import Problem
from tunery.readers.benchdnn import options, shapes
from tunery.readers.benchdnn.script import Refusal, Request, Script
from tunery.readers.benchdnn.settings import Settings
from tunery.readers.benchdnn.words import Statements
from tunery.readers.collector import Collector, Place
from tunery.readers.reader import LineReader, Source


class BenchdnnReader(LineReader):
    def __init__(self, source: Source, collector: Collector, in_log: bool) -> None:
        super().__init__(source, collector, in_log)
        self._statements = Statements(in_log)
        self._script = Script(source, collector)

    def concerns(self, block: str) -> bool:
        return self._statements.may_be_in(block)

    def read_line(self, number: int, line: str) -> bool:
        if self._statements.may_be_in(line) and self._statements.add(number, line):
            self._run_statements()
            return True
        if line and not self.in_log:
            self._script.pass_over(Place(self.source.name, number), line)
        return False

    def finish(self) -> None:
        self._statements.close()
        self._run_statements()
        requests = self._script.requests
        matched = sum(self._expand(request) for request in requests)
        if not requests and self._script.first_option and self.collector.is_empty and not self.in_log:
            raise self._script.first_option.error(
                "no shape follows the options; one looks like mb1ic64ih56oc64kh3 or 8x16"
            )
        if requests and not matched and not self.in_log:
            raise requests[0].place.error("--match leaves none of the problems")

    def _run_statements(self) -> None:
        for statement in self._statements.take():
            try:
                self._script.run(statement, self.source.name)
            except Refusal as refusal:
                text = " ".join(word for _, word in statement.words)
                self.collector.reject(refusal.place, text, refusal.error, self.in_log).count += 1

    def _expand(self, request: Request) -> bool:
        """Returns whether anything was left after `--match`."""
        sizes, name, count = shapes.split_name(request.word)
        written_matches = not request.match or request.match(request.word)
        problems: dict[Problem, list[str]] = {}
        failures: list[tuple[Settings, InvalidProblem]] = []
        for combination in itertools.product(*request.options.values()):
            settings = Settings(dict(zip(request.options, combination, strict=True)))
            try:
                problem = options.build(request.op, sizes, settings)
            except InvalidProblem as error:
                if written_matches:
                    failures.append((settings, error.with_traceback(None)))
                continue
            if written_matches or (request.match and request.match(f'{problem}n"{name}"')):
                problems.setdefault(problem, settings.assumed)
        for problem, assumed in problems.items():
            self.collector.tally(problem, request.position, name, assumed).count += count
        # A cross product may have invalid corners, but a shape that no combination makes valid is a mistake.
        excused = self.in_log or bool(problems) or any(isinstance(error, Unsupported) for _, error in failures)
        for settings, failure in failures:
            given = (f"--{option}={value}" for option, value in settings.options.items() if value)
            text = " ".join((f"--{request.op}", *given, request.word))
            self.collector.reject(request.place, text, failure, excused).count += count
        return bool(problems or failures)
