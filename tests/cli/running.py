"""Running the command within the test's process."""

from typer.testing import CliRunner

from covey.cli import app


def run(command, status=0):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def refused(command):
    """The one line with which the command stops."""
    *_, last = run(command, status=2).stderr.splitlines()
    assert last.startswith("Error: ")
    return last
