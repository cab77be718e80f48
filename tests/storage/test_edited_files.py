"""Every field and array of saved models, edited under a checksum that matches."""

import json

import pytest
from storage.edits import edits_of, rewrite
from storage.old_files import HERE, as_input
from typer.testing import CliRunner

import covey
from covey.cli import app
from covey.tables.example import example_table

pytestmark = pytest.mark.filterwarnings("ignore")  # of overflow and changed units, as is right for such models
FILES = sorted((HERE / "version_1").glob("*.covey"))
MOST_EDITS = 24


def some_edits(original, most):
    """Files that hold the same records take different turns, so that together they cover them."""
    edits = list(edits_of(original))
    step = len(edits) // most + 1
    return edits[sum(original.stem.encode()) % step :: step]


def outcomes(original, path, use, most=MOST_EDITS):
    for name, edit in some_edits(original, most):
        path.write_bytes(original.read_bytes())
        rewrite(path, **edit)
        try:
            yield use(path)
        except ValueError:
            yield None
        except Exception as error:
            error.add_note(f"The edit was {name}.")
            raise


@pytest.mark.parametrize("original", FILES, ids=lambda path: path.stem)
def test_an_edited_file_gives_labels_or_a_value_error(original, tmp_path):
    expected = json.loads(original.with_suffix(".json").read_text())
    rows = as_input(expected["rows"])
    found = outcomes(original, tmp_path / "model.covey", lambda path: covey.load(path).predict(rows).shape)
    assert set(found) - {(len(expected["labels"]),)} == {None}


def test_the_command_labels_the_rows_or_exits_with_status_2(tmp_path):
    original, table = tmp_path / "original.covey", tmp_path / "table.csv"
    covey.save(covey.Segmenter(3, method="agglomerative").fit(example_table(120)), original)
    example_table(40, seed=1).write_csv(table)

    def predict(path):
        arguments = ["predict", str(path), str(table), "--out", str(tmp_path / "labels.csv")]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code

    assert set(outcomes(original, tmp_path / "model.covey", predict, 40)) == {0, 2}
