"""Working copies are private, and go however the process ends."""

import os
import shutil
import signal
import subprocess
import sys
import time
import weakref

import numpy as np
import pytest

from covey.tables.io.disk import scratch_folder
from covey.tables.io.outputs import replacing, replacing_file

posix_only = pytest.mark.skipif(os.name == "nt", reason="modes and signals differ there")
WRITING = """
import pathlib, sys, time
from covey.cli import _unwind_on_signals
from covey.tables.io.outputs import replacing
_unwind_on_signals()
with replacing(pathlib.Path(sys.argv[1])) as scratch:
    (scratch / "labels.csv").write_text("rows")
    print(flush=True)
    sys.stdin.read()
"""


@posix_only
def test_scratch_folders_are_private_and_outputs_keep_their_mode(tmp_path):
    (tmp_path / "old").write_text("old")
    (tmp_path / "old").chmod(0o640)
    (tmp_path / "usual").write_text("")
    with scratch_folder() as folder, replacing(tmp_path) as scratch, replacing_file(tmp_path / "old") as path:
        assert {each.stat().st_mode & 0o777 for each in (folder, scratch, path.parent)} == {0o700}
        path.write_text("new")
        (scratch / "new").write_text("new")
    assert ((tmp_path / "old").read_text(), (tmp_path / "old").stat().st_mode & 0o777) == ("new", 0o640)
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


@posix_only
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM", "SIGKILL"])
def test_a_signal_leaves_no_rows(name, tmp_path):
    number = getattr(signal, name)
    program = "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)" + WRITING
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, tmp_path], **pipes) as process:
        process.stdout.readline()
        assert list(tmp_path.glob(".covey-*/labels.csv"))
        process.send_signal(number)
        assert process.wait() == (-number if name == "SIGKILL" else 128 + number)
    for _ in range(600 * (name == "SIGKILL")):  # Another process removes them.
        time.sleep(0.05 * any(tmp_path.iterdir()))
    assert not list(tmp_path.iterdir())


def test_an_interrupted_pass_lets_go_of_its_mapped_file(monkeypatch):
    maps = weakref.WeakValueDictionary()

    def remove_as_windows_does(folder, remove=shutil.rmtree, **options):
        if not maps:
            remove(folder, **options)

    def interrupted_pass(folder):
        maps["rows"] = rows = np.memmap(folder / "rows", np.uint8, "w+", shape=8)
        raise KeyboardInterrupt(len(rows))

    monkeypatch.setattr(shutil, "rmtree", remove_as_windows_does)
    with pytest.raises(KeyboardInterrupt), scratch_folder() as folder:
        interrupted_pass(folder)
    assert not folder.exists()
