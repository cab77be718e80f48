"""The two steps under "Adding a method" in docs/architecture.md are all that a new method needs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import covey

USE = """
import covey
from covey.cli import app

for command in (
    "example customers.csv",
    "fit customers.csv -k 3 --method bands --out out",
    "predict out/model.covey customers.csv --out again.csv",
):
    assert not app(command.split(), standalone_mode=False)
first, again = (covey.read_table(name)["cluster"] for name in ("out/labels.csv", "again.csv"))
assert first.n_unique() == 3 and first.equals(again)
assert "Bands" in covey.__all__ and covey.Bands(2).fit_predict([[0], [1]]).sum() == 1
"""


def test_one_package_and_one_row(tmp_path):
    steps = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8").partition("## Adding a")[2]
    estimator, row = re.findall(r"```\w+\n(.*?)```", steps, re.DOTALL)
    source = shutil.copytree(Path(covey.__file__).parent, tmp_path / "src" / "covey")  # with its compiled code
    (source / "bands").mkdir()
    (source / "bands" / "__init__.py").write_text(estimator, "utf-8")
    table = source / "methods.py"
    table.write_text(table.read_text("utf-8").replace("METHODS = {\n", f"METHODS = {{\n{row}"), "utf-8")

    environment = os.environ | {"PYTHONPATH": str(source.parent)}
    subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, env=environment, check=True)
    assert "equal bands along the longest axis" in (tmp_path / "out" / "report.html").read_text("utf-8")
