"""Limits are tried under a cap on memory and time, and each row of the page is accounted for."""

import re

import pytest

from harness.server import Server
from harness.tools import REPOSITORY
from limits import crowd_cases, file_cases, peer_cases, request_cases
from limits.caps import within
from limits.ledger import NOT_TRIED, TRIED_ELSEWHERE
from limits.peers import silent_peer
from limits.trial import REMOTE, Trial

CASES = [*request_cases.CASES, *file_cases.CASES, *peer_cases.CASES, *crowd_cases.CASES]


@pytest.fixture(scope="module")
def config():
    with silent_peer() as url:
        remote = f'[remotes.{REMOTE}]\nurl = "{url}"\naccess_key = "remote"\nsecret_key = "remote-secret"'
        yield f'[maintenance]\nquiet = "24h"\n{remote}'


@pytest.fixture(scope="module")
def shared_trial(tmp_path_factory, config):
    with Server(tmp_path_factory.mktemp("limits"), config=config) as server:
        yield Trial(server)


@pytest.mark.parametrize(
    "case", [pytest.param(case, id=case.subject, marks=[pytest.mark.long] * case.is_long) for case in CASES]
)
def test_beyond_a_limit_the_answer_is_clear_and_cheap(case, shared_trial, new_server, config):
    # Memory that an earlier case has left with the allocator would hide this one's.
    trial = Trial(new_server(config=config)) if case.mib > 128 else shared_trial
    with within(trial.server, mib=case.mib, seconds=60 if case.is_long else 10):
        answer = case.attempt(trial)
    assert re.match(case.answer, answer, re.DOTALL), answer[:1000]
    assert trial.s3("GET", "/key") == "200 x"


def test_every_row_of_the_page_is_accounted_for_once():
    lines = (REPOSITORY / "docs/limits.md").read_text().splitlines()
    rows = [line.split("|")[1].strip() for line in lines if line.startswith("| ")]
    tried_here = {subject for case in CASES for subject in (case.subject, *case.also)}
    elsewhere = [row for tests in TRIED_ELSEWHERE.values() for tried in tests.values() for row in tried]
    accounted = [*tried_here, *elsewhere, *NOT_TRIED]
    assert sorted(row for row in rows if row != "Subject") == sorted(accounted)


def test_the_tests_that_the_ledger_names_exist():
    for path, tests in TRIED_ELSEWHERE.items():
        assert tests.keys() - set(re.findall(r"(?:def|fn) (\w+)", (REPOSITORY / path).read_text())) == set()
