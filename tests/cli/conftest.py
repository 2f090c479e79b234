import json
from types import SimpleNamespace

import pytest

from carrylens.cli import main


@pytest.fixture
def cli(capsys):
    """Run a command. Any exception but an exit, which would be a traceback, fails the test."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stopped.value.code, out=out, err=err)

    return run


@pytest.fixture
def cli_json(cli):
    """Run a command that must succeed, and print one strict JSON document and nothing else."""

    def run(*arguments):
        done = cli(*arguments, "--json")
        assert done.status == 0, done.err
        return json.loads(done.out, parse_constant=pytest.fail)

    return run
