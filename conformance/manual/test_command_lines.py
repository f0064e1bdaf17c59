"""Every command line in the manual is understood, also on the pages that no test can follow."""

import re
import shlex
import subprocess

import botocore.session
import pytest
from botocore import xform_name

from harness.environment import isolated_environment
from harness.tools import nunatak_binary
from manual.pages import PAGES, blocks, code_spans

SHELL_BLOCKS = [block for page in PAGES for block in blocks(page) if block.kind.split()[:1] == ["sh"]]
AWS_OWN_OPTIONS = {"--query", "--output", "--endpoint-url", "--region"}


def calls(program, script):
    """The arguments of each simple command that starts with `program`."""
    # shlex's own comments would swallow the end of their line.
    script = re.sub(r"(^| )# .*", "", script.replace("\\\n", " "), flags=re.MULTILINE)
    words = shlex.shlex(script, posix=True, punctuation_chars="();|&<>\n")
    words.whitespace, words.whitespace_split, words.commenters = " ", True, ""
    commands = [[]]
    for word in words:
        if word and set(word) <= set(words.punctuation_chars):
            commands.append([])
        elif commands[-1] or not re.fullmatch(r"\w+=.*|sudo|\{", word):
            commands[-1].append(word)
    return [command[1:] for command in commands if command[:1] == [program]]


def calls_in_blocks(program):
    return [(block.place, call) for block in SHELL_BLOCKS for call in calls(program, block.text)]


def refusal_by_nunatak(arguments):
    """The parser takes the arguments in order, so it reaches `--help` only if it knows them all."""
    # A variable may stand for a number.
    arguments = ["1" if word.startswith("$") else word for word in arguments]
    command = [nunatak_binary(), *arguments, "--help"]
    result = subprocess.run(command, env=isolated_environment(), capture_output=True, text=True, timeout=60)
    return None if result.returncode == 0 and "Usage:" in result.stdout else result.stderr


@pytest.mark.parametrize("line", ["table compact a.b.c", "ingest x a.b.c --keys id", "connect flink"])
def test_a_wrong_command_line_is_noticed(line):
    (arguments,) = calls("nunatak", f"cat x | A=1 nunatak {line} > out")
    assert arguments == line.split() and refusal_by_nunatak(arguments)


def test_nunatak_parses_each_command_in_a_block():
    found = calls_in_blocks("nunatak")
    assert {"serve", "backup", "pull"} <= {arguments[0] for _, arguments in found}
    assert [(place, why) for place, arguments in found if (why := refusal_by_nunatak(arguments))] == []


def test_nunatak_has_each_command_and_flag_that_the_prose_names():
    mentions = {span for page in PAGES for span in code_spans(page) if span.startswith("nunatak ")}
    assert "nunatak table rollback" in mentions
    unknown = []
    for mention in sorted(mentions):
        command = re.match(r"nunatak((?: [a-z][a-z-]*(?= |$)){0,2})", mention)[1].split()
        help_text = subprocess.run(
            [nunatak_binary(), *command, "--help"], env=isolated_environment(), capture_output=True, text=True
        ).stdout
        if not help_text or set(re.findall(r"--[\w-]+", mention)) - set(re.findall(r"--[\w-]+", help_text)):
            unknown.append(mention)
    assert unknown == []


def test_each_aws_command_fits_the_model_of_its_service():
    session = botocore.session.get_session()
    # `aws s3` is the program's own, and has no model.
    found = [(place, call) for place, call in calls_in_blocks("aws") if call[0] != "s3"]
    assert found
    for place, (service, command, *words) in found:
        model = session.get_service_model(service.removesuffix("api"))
        operations = {xform_name(name, "-"): name for name in model.operation_names}
        assert command in operations, place
        shape = model.operation_model(operations[command]).input_shape
        given = {word for word in words if word.startswith("--")} - AWS_OWN_OPTIONS
        required, known = (
            {f"--{xform_name(name, '-')}" for name in names}
            for names in (shape.required_members, shape.members)
        )
        assert required <= given <= known, place


def test_each_shell_block_is_valid_bash():
    for block in SHELL_BLOCKS:
        result = subprocess.run(["bash", "-n"], input=block.text, capture_output=True, text=True)
        assert result.returncode == 0, f"{block.place}: {result.stderr}"
