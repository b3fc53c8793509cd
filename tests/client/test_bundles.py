"""Bundles and CSV."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tunery
from tests.client.answers import assert_multiplies, matmul, of_an_older_build, winner
from tests.client.processes import descendants
from tests.proto.samples import PROBLEMS, TARGET
from tunery.client import bundle
from tunery.native.machine import local_target
from tunery.reports.records import write_csv

ANSWER = winner(matmul())
TEXT = bundle.bundle_text([ANSWER])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bundle.json"


def test_every_kind_of_problem_survives(path):
    answers = [replace(ANSWER, problem=problem, target=TARGET, baseline="torch", spread=0.25) for problem in PROBLEMS]
    tunery.write_bundle(answers, path)
    assert tunery.read_bundle(path) == sorted(answers, key=lambda answer: str(answer.problem))
    assert path.read_text() == bundle.bundle_text(reversed(answers))


def test_version_1_stays_readable():
    (answer,) = tunery.read_bundle(Path(__file__).with_name("bundle_v1.json"))
    assert answer.problem == tunery.Matmul(src_shape=(24, 40), weights_shape=(40, 72))
    assert (answer.target, answer.microseconds, answer.config) == (TARGET, 12.5, {"order": "mn", "rows": 6})
    assert (answer.toolchain.compiler, answer.measured_at.isoformat()) == ("gcc", "2024-05-06T07:08:09+00:00")


def test_a_client_runs_from_a_bundle_with_no_server(path, monkeypatch):
    stale = of_an_older_build(winner(matmul(m=5)))
    cold = winner(matmul(m=7), local_target(cold_weights=True))
    elsewhere = replace(ANSWER, problem=matmul(m=9), target=TARGET)
    tunery.write_bundle([of_an_older_build(replace(ANSWER, microseconds=1)), ANSWER, stale, cold, elsewhere], path)
    monkeypatch.setenv("TUNERY_BUNDLE", str(path))
    before = descendants()
    with tunery.Client() as client:
        answers = client.lookup_many(each.problem for each in (ANSWER, stale, cold, elsewhere))
        assert_multiplies(client.kernel(ANSWER.problem))
        assert descendants().keys() <= before.keys()
    assert [answer.match for answer in answers] == ["exact", "stale", "nearest", "default"]
    assert answers[0] == ANSWER and answers[2].config == cold.config


def test_a_bundle_for_other_machines_warns(path):
    tunery.write_bundle([replace(ANSWER, target=TARGET)], path)
    with pytest.warns(tunery.ServiceWarning, match=f"no answers for {ANSWER.target.hardware.name}"):
        assert tunery.Client(bundle=path).lookup(ANSWER.problem).match == "default"


def test_an_unmeasured_answer_is_refused_and_the_old_file_stays(path):
    path.write_text(TEXT)
    with pytest.raises(tunery.InvalidBundle, match="this one is default"):
        tunery.write_bundle([replace(ANSWER, match="default", microseconds=None)], path)
    assert path.read_text() == TEXT


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bundle_saved_on_windows_reads_the_same(path, encoding):
    path.write_text(f"\n{TEXT}\n", encoding, newline="\r\n")
    assert tunery.read_bundle(path) == [ANSWER]


def test_whole_numbers_may_have_a_point(path):
    path.write_text(json.dumps(json.loads(TEXT, parse_int=float)))
    assert tunery.read_bundle(path) == [ANSWER]
    assert_multiplies(tunery.Client(bundle=path).kernel(ANSWER.problem))


def _edited(**fields):
    document = json.loads(TEXT)
    document["answers"][0].update(fields)
    return json.dumps(document)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not a bundle"),
        ("[" * 100_000, "is not a bundle"),
        (TEXT[:-50], r"is not a bundle.*line \d+"),
        ('{"answers": []}', 'lacks "format"'),
        (TEXT.replace('"version": 1', '"version": 2'), "version 2.*upgrade"),
        (_edited(microseconds="12"), 'answer 1: "microseconds" must be a number'),
        (_edited(microseconds=float("nan")), "answer 1: .*microseconds"),
        (_edited(config={"rows": 1.5}), '"rows" must be an integer'),
        (_edited(problem="--matmul 2x3:4x5"), "3 columns"),
        (_edited(problem="--matmul 2x2:2x2 3x3:3x3"), "not one problem"),
        (_edited(problem="--conv --batch=shapes"), "cannot include files"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_bundle_names_its_fault(path, text, cause):
    path.write_text(text)
    with pytest.raises(tunery.InvalidBundle, match=cause):
        tunery.read_bundle(path)


def test_a_bundle_past_the_limit_is_refused(path, monkeypatch):
    path.write_text(TEXT)
    monkeypatch.setattr(bundle, "MAX_BYTES", len(TEXT) - 1)
    with pytest.raises(tunery.InvalidBundle, match="past the limit"):
        tunery.read_bundle(path)


def _places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


_SCALARS = (
    st.sampled_from([None, True, 0, -1, 2**31, 2**63, 10**400, "", "\ud800", "0001-01-01T00:00+23:00", "--matmul"])
    | st.integers(1, 64)
    | st.floats()
    | st.text(max_size=4)
)
_VALUES = _SCALARS | st.lists(_SCALARS, max_size=1) | st.dictionaries(st.sampled_from(["", "\ud800", "a"]), _SCALARS)


@settings(max_examples=300)
@given(st.data())
@pytest.mark.filterwarnings("ignore::tunery.ServiceWarning")
def test_a_damaged_bundle_is_refused_in_one_line_or_gives_a_right_kernel(path, data):
    document = json.loads(TEXT)
    node, key = data.draw(st.sampled_from(list(_places(document))))
    if data.draw(st.integers(0, 5)):
        node[key] = data.draw(_VALUES)
    else:
        del node[key]
    path.write_text(json.dumps(document))
    try:
        client = tunery.Client(bundle=path)
    except tunery.InvalidBundle as error:
        assert str(error).isprintable()
    else:
        assert_multiplies(client.kernel(ANSWER.problem))


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", '=A1&",x"'])
def test_csv_cells_stay_text(name):
    write_csv([replace(ANSWER, worker=name)], file := io.StringIO())
    (row,) = csv.DictReader(io.StringIO(file.getvalue()))
    assert row["worker"] == f"'{name}"
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in row.values())
    assert list(tunery.parse(row["problem"])) == [ANSWER.problem]
    assert float(row["gflops"]) == pytest.approx(2 * 24 * 40 * 72 / 12.5e3)
