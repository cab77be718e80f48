"""The kernel cache, seen from new processes."""

import ast
import os
import re
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import pytest

import covey
from covey.jit.cache import _describe
from covey.jit.dependencies import _imports, source_digests
from covey.methods import METHODS

COMPILED = ["11 compiled", "20 compiled"]
LOADED = ["11 loaded", "20 loaded"]


def test_an_edit_recompiles_only_what_can_reach_it(installation):
    assert installation.call() == COMPILED
    installation.write("__init__", "NAME = 'toy'\n")
    assert installation.call() == LOADED
    installation.write("constants", "STEP = 2\n")
    assert installation.call() == ["12 compiled", "20 loaded"]


def test_an_upgrade_under_a_running_process_does_not_store_the_old_code_as_new(installation):
    upgrade = f"open({str(installation.package / 'toy' / 'constants.py')!r}, 'w').write('STEP = 2')"
    assert installation.call(before=upgrade) == COMPILED
    assert installation.call() == ["12 compiled", "20 loaded"]


@pytest.mark.skipif(os.name != "posix", reason="this system has no limit on the size of files")
def test_a_failed_write_after_an_upgrade_leaves_no_old_code_behind(installation):
    installation.call()
    stored = set(installation.cache.rglob("*"))
    installation.write("constants", "STEP = 2\n")
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    assert installation.call(before=full_disk) == ["12 compiled", "20 loaded"]
    assert set(installation.cache.rglob("*")) == stored
    assert installation.call() == ["12 compiled", "20 loaded"]


def test_concurrent_writers_keep_each_others_entries(installation):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda dtype: installation.call(dtype=dtype), ["f4", "f8", "f8"]))
    assert installation.call(dtype="f4") == installation.call(dtype="f8") == LOADED


def test_another_processor_numba_or_bounds_setting_has_entries_of_its_own(installation):
    installation.call()
    assert installation.call(NUMBA_CPU_NAME="generic") == COMPILED
    assert installation.call(first="import numba; numba.__version__ += '.1'") == COMPILED
    assert installation.call(NUMBA_BOUNDSCHECK="1") == COMPILED
    assert installation.call(before="import os; os.environ['NUMBA_BOUNDSCHECK'] = '1'") == COMPILED
    assert installation.call() == LOADED


def test_a_warm_cache_is_used_where_it_was_copied_to_and_cannot_be_written(installation):
    installation.call()
    moved = installation.cache.rename(installation.cache.with_name("moved"))
    read_only = """
import os, sys
def refuse(event, arguments):  # permissions would not stop root
    if event in ("os.mkdir", "os.utime") or (event == "open" and arguments[2] & os.O_CREAT):
        raise PermissionError
sys.addaudithook(refuse)
"""
    assert installation.call(first=read_only, NUMBA_CACHE_DIR=str(moved)) == LOADED


def test_kernels_work_uncached_if_numba_packs_its_code_another_way(installation):
    installation.call()
    renamed = "from numba.core.compiler import CompileResult; del CompileResult._rebuild, CompileResult._reduce"
    assert installation.call(before=renamed) == COMPILED


def test_named_tuples_that_differ_only_in_their_fields_have_different_keys():
    one, other = (numba.typeof((namedtuple("Pair", fields)(1, 2), 0)) for fields in ("a b", "b a"))
    assert str(one) == str(other)
    assert _describe((one,)) != _describe((other,))


def test_the_quick_scan_finds_every_import_that_the_parser_finds():
    root = Path(covey.__file__).parent
    for path in root.rglob("*.py"):
        text = path.read_text("utf-8")
        package = ".".join(path.parent.relative_to(root.parent).parts)
        statements = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Import | ast.ImportFrom)]
        assert _imports(text, package) == _imports("\n".join(map(ast.unparse, statements)), package), path


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import os, covey.jit.simd as vectors", {"covey.jit.simd"}),
        ("from . import simd, threads", {"covey.jit.simd", "covey.jit.threads"}),
        ("def late():\n    from ..methods import METHODS", {"covey.methods"}),
        ("from covey.jit import \\\n    simd", {"covey.jit.simd"}),
        ("from covey.jit import TILE", {"covey.jit"}),
    ],
)
def test_each_form_of_import_is_followed(text, expected):
    assert _imports(text, "covey.jit") == expected


def test_one_methods_kernels_do_not_reach_anothers():
    reached = source_digests("covey.lloyd.step_kernels")
    assert {"covey.core.tile", "covey.jit.machine", "covey.jit.compiler"} <= reached.keys()
    assert "covey.som.kernels" not in reached


SHARED = {"jit", "core", "distances", "neighbours"}
METHOD_PACKAGES = sorted({method.home.partition(".")[0] for method in METHODS.values()} | {"network", "evaluation"})


def kernel_modules(package):
    root = Path(covey.__file__).parent
    paths = [
        path for path in (root / package).rglob("*.py") if re.search(r"@kernel|= kernel\(", path.read_text("utf-8"))
    ]
    return [".".join(path.relative_to(root.parent).with_suffix("").parts) for path in paths]


@pytest.mark.parametrize("package", [*METHOD_PACKAGES, "lloyd"])
def test_a_kernel_reaches_only_its_own_package_and_shared_code_and_no_estimator(package):
    reached = source_digests(*kernel_modules(package))
    assert {module.split(".")[1] for module in reached} <= SHARED | {package}
    assert not [module for module in reached if module.endswith(("estimator", "driver", "validation", ".base"))]


def test_an_edit_to_one_method_leaves_the_compiled_code_of_others(installation):
    code = """
import numpy, covey, covey.network.layers
from covey.network.kernels import standardise
from covey.som.kernels import scan_units
from covey.core.row_kernels import sum_rows
X = numpy.arange(40.0).reshape(20, 2)
covey.SelfOrganizingMap((2, 2), n_epochs=0).fit(numpy.where(X == 3, numpy.nan, X))
covey.network.layers._inputs(X, slice(None), numpy.zeros(2), numpy.ones(2))
covey.core.rows.survey(X, numpy.ones(20), True, 0.0, 1)
print(*[bool(each.stats.cache_hits) for each in (scan_units, standardise, sum_rows)])
"""
    assert installation.run(code) == ["False False False"]
    with (installation.package / "som" / "kernels.py").open("a") as source:
        source.write("# edited\n")
    assert installation.run(code) == ["False True True"]
