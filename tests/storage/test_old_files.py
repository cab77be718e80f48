import json

import pytest
from storage.old_files import ESTIMATORS, HERE, answers, as_input

import covey
from covey.methods import METHODS

FILES = sorted(HERE.glob("version_*/*.covey"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_old_file_gives_its_old_labels(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    assert answers(covey.load(path), as_input(expected["rows"])).tolist() == expected["labels"]


def test_every_estimator_and_method_has_one():
    wanted = {*ESTIMATORS, *(f"Segmenter-{method}" for method in METHODS)}
    assert wanted <= {path.stem for path in FILES}, "run python tests/storage/old_files.py"
