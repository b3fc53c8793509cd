import json
from dataclasses import dataclass

import pytest

from tunery.cli.main import run


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def rows(self):
        assert self.status == 0, self.err
        header, *lines = (line.split("\t") for line in self.out.splitlines())
        return [dict(zip(header, line, strict=True)) for line in lines]

    def assert_refused(self, cause):
        assert self.status != 0 and self.err.startswith("tunery: ") and self.err.count("\n") == 1, self
        assert cause in self.err


@pytest.fixture
def command(capsys):
    """Runs `tunery WORDS` in this process."""

    def call(*words):
        try:
            status = run([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return call
