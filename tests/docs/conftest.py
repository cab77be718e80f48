import os
import sysconfig

import matplotlib.pyplot as plt
import pytest


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """Where a reader starts: no files, this environment's commands on the path, and no window for plots."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    plt.switch_backend("agg")
    yield tmp_path
    plt.close("all")
