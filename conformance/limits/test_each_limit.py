"""Each limit is tried under a cap on memory and time, and each row of the page is accounted for."""

import re

import pytest

from harness.server import Server
from harness.tools import REPOSITORY
from limits import file_cases, request_cases
from limits.caps import within
from limits.ledger import NOT_TRIED, TRIED_ELSEWHERE
from limits.trial import Trial

CASES = [*request_cases.CASES, *file_cases.CASES]
CONFIG = '[maintenance]\nquiet = "24h"'


@pytest.fixture(scope="module")
def shared_trial(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("limits"), config=CONFIG) as server:
        yield Trial(server)


@pytest.mark.parametrize(
    "case", [pytest.param(case, id=case.subject, marks=[pytest.mark.long] * case.is_long) for case in CASES]
)
def test_beyond_a_limit_the_answer_is_clear_and_cheap(case, shared_trial, new_server):
    # Memory that an earlier case has left with the allocator would hide this one's.
    trial = Trial(new_server(config=CONFIG)) if case.mib > 128 else shared_trial
    with within(trial.server, mib=case.mib, seconds=60 if case.is_long else 15):
        answer = case.attempt(trial)
    assert re.match(case.answer, answer, re.DOTALL), answer[:1000]
    assert trial.s3("GET", "/key") == "200 x"


def test_every_row_of_the_page_is_accounted_for():
    rows = [
        line.split("|")[1].strip()
        for line in (REPOSITORY / "docs/limits.md").read_text().splitlines()
        if "|" in line
    ]
    subjects = set(rows) - {"Subject", "---"}
    tried = {case.subject for case in CASES} | TRIED_ELSEWHERE.keys()
    assert sorted(subjects ^ (tried | NOT_TRIED)) == []
    assert sorted(tried & NOT_TRIED) == []


def test_the_tests_that_the_ledger_names_exist():
    for place in TRIED_ELSEWHERE.values():
        path, name = place.split("::")
        assert f"def {name}(" in (REPOSITORY / "conformance" / path).read_text(), place
