import os
import time
from pathlib import Path

import pytest

from covey.jit import cache_files
from covey.jit.cache_files import Entry, read, write

ENTRY = Entry(module="covey.toy.first", function="run", sources="today's", variant="float64")
DAY = 86_400


@pytest.fixture
def roots(tmp_path, monkeypatch):
    folders = [tmp_path / "first", tmp_path / "second"]
    monkeypatch.setattr(cache_files, "_roots", lambda: iter(folders))
    return folders


@pytest.fixture
def deny(monkeypatch):
    """Refuse new files in a folder as Windows does, where `os.access` still calls it writable."""
    denied = []
    attempts = []
    real_open = os.open

    def guarded_open(path, flags, *arguments, **options):
        if flags & os.O_CREAT and any(Path(path).is_relative_to(folder) for folder in denied):
            attempts.append(path)
            assert len(attempts) < 10
            raise PermissionError(path)
        return real_open(path, flags, *arguments, **options)

    monkeypatch.setattr(os, "open", guarded_open)
    return denied.append


def age(path, days):
    then = time.time() - days * DAY
    os.utime(path, (then, then))


def test_a_read_only_folder_is_read_and_the_next_takes_new_entries(roots, deny):
    other = ENTRY._replace(variant="float32")
    write(ENTRY, b"warm")
    deny(roots[0])
    assert read(other) is None
    write(other, b"new")
    assert (read(ENTRY), read(other)) == (b"warm", b"new")
    assert other.path_in(roots[1]).exists()


def test_with_no_writable_folder_it_warns_once(roots, deny):
    cache_files._warn_of_no_folder.cache_clear()
    deny(roots[0].parent)
    with pytest.warns(UserWarning, match="Set NUMBA_CACHE_DIR"):
        write(ENTRY, b"code")
    write(ENTRY, b"code")
    assert read(ENTRY) is None


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_a_miss(roots, damage):
    write(ENTRY, b"code")
    path = ENTRY.path_in(roots[0])
    path.write_bytes(damage(path.read_bytes()))
    assert read(ENTRY) is None


def test_an_entry_under_anothers_name_is_a_miss(roots):
    other = ENTRY._replace(variant="float32")
    write(ENTRY, b"code")
    ENTRY.path_in(roots[0]).rename(other.path_in(roots[0]))
    assert read(other) is None


def test_entries_get_the_permissions_of_any_new_file(roots):
    write(ENTRY, b"code")
    (roots[0] / "plain").touch()
    assert ENTRY.path_in(roots[0]).stat().st_mode == (roots[0] / "plain").stat().st_mode


def test_a_kernel_keeps_its_three_latest_versions(roots):
    neighbours = [ENTRY._replace(function="walk"), ENTRY._replace(module="covey.other.first")]
    versions = [ENTRY._replace(sources=str(number)) for number in range(5)]
    for number, entry in enumerate(neighbours + versions):
        write(entry, b"code")
        age(entry.path_in(roots[0]), 10 - number)
    assert set(roots[0].glob("*/*")) == {entry.path_in(roots[0]) for entry in neighbours + versions[2:]}


def test_long_unused_entries_go_and_other_programs_files_stay(roots):
    used, unused = (ENTRY._replace(function=name) for name in ("used", "unused"))
    write(used, b"code")
    write(unused, b"code")
    foreign = roots[0] / "covey_notebooks_1f" / "model.fit-12.py311.1.nbc"
    foreign.parent.mkdir()
    foreign.touch()
    for path in roots[0].glob("*/*"):
        age(path, 365)
    read(used)
    write(ENTRY, b"code")
    assert set(roots[0].glob("*/*")) == {foreign, used.path_in(roots[0]), ENTRY.path_in(roots[0])}
