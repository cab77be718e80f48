"""The paths in docs/architecture.md are those that the methods take."""

import pkgutil
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import covey

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["GaussianMixture", "KMedoids", "HDBSCAN"])
def test_a_fit_takes_the_documented_path(name):
    cells = re.search(rf"^\| `{name}` \|(.*)\|(.*)\|$", PAGE, re.MULTILINE).groups()
    calls, kernels = ([pkgutil.resolve_name(f"covey.{each}") for each in re.findall("`(.*?)`", cell)] for cell in cells)
    path = [call.__code__ for call in calls]
    stacks = []

    def watch(frame, event, argument):
        if event == "call" and frame.f_code is path[-1]:
            stacks.append([])
            while frame is not None:
                stacks[-1].insert(0, frame.f_code)
                frame = frame.f_back

    earlier = sys.getprofile()
    sys.setprofile(watch)
    try:
        getattr(covey, name)().fit(np.random.default_rng(0).random((60, 2)))
    finally:
        sys.setprofile(earlier)
    assert [code for code in stacks[0] if code in path] == path
    assert all(kernel.signatures for kernel in kernels)
