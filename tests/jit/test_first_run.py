import os
import tempfile

import pytest

from covey.jit.first_run import private_folder

pytestmark = pytest.mark.skipif(not hasattr(os, "geteuid"), reason="Windows gives each user a cache folder")


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    tmp_path.chmod(0o1777)
    return tmp_path.resolve() / f"covey-{os.geteuid()}"


def test_it_is_made_for_this_user_alone_and_found_again(place):
    assert private_folder() == private_folder() == place
    assert place.stat().st_mode & 0o777 == 0o700


def test_a_folder_that_others_can_write_to_is_refused(place):
    place.mkdir()
    place.chmod(0o777)
    assert private_folder() is None


def test_a_link_is_refused(place):
    (place.parent / "elsewhere").mkdir(0o700)
    place.symlink_to("elsewhere")
    assert private_folder() is None


def test_a_parent_in_which_others_could_swap_it_is_refused(place):
    place.parent.chmod(0o777)
    assert private_folder() is None


def test_another_users_folder_is_refused(place, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: place.parent.stat().st_uid + 1)
    assert private_folder() is None
