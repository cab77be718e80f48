import os
import subprocess
import sys

import numpy as np

import covey


def test_a_first_run_says_why_it_is_slow_in_a_log_unless_it_is_quiet(tmp_path):
    rows = np.eye(2)
    np.save(tmp_path / "rows.npy", rows)
    covey.save(covey.KMeans(2, init=rows).fit(rows), tmp_path / "model.covey")

    def log(cache, *options):
        command = [sys.executable, "-m", "covey", "predict", "model.covey", "rows.npy", *options]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / cache)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        assert any((tmp_path / cache).rglob("*.nbc"))
        assert "compiling" not in done.stdout
        return done.stderr

    assert log("one").count("compiling") == 1
    assert log("other", "--quiet") == ""
