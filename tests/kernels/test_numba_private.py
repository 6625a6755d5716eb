"""If one of these fails, Numba has changed something that `cpu/compiling.py` relies on."""

from pathlib import Path

import numba
import numpy as np

from softdtw.kernels.cpu import compiling
from softdtw.kernels.cpu.compiling import borrowing, entry_point
from softdtw.kernels.cpu.moves import load, store
from softdtw.kernels.cpu.vectors import LANES


def test_vectors_have_operators_and_borrowed_arrays_no_reference_counts():
    @borrowing
    def double(array):
        view = array[:]
        store(view, 0, 2 * load(view, 0))

    numbers = np.arange(float(LANES))
    numba.njit(lambda array: double(array))(numbers)
    assert numbers.tolist() == list(range(0, 2 * LANES, 2))
    code = double.inspect_llvm(double.signatures[0])
    assert "NRT_incref" not in code and "cpython" not in code and "cfunc" not in code


def test_each_variant_has_a_cache_file_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def function(number):
        return number + 1

    assert entry_point(function, "variant")(1) == 2
    assert list(tmp_path.rglob("*function_variant_*.nbi"))


def test_kernels_compile_where_no_cache_folder_is_writable(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", refuse)
    assert entry_point(lambda number: number + 1)(1) == 2


def test_no_other_module_imports_from_numbas_core():
    sources = Path(compiling.__file__).parents[2].rglob("*.py")
    assert [path.name for path in sources if "numba.core" in path.read_text("utf-8")] == [
        "compiling.py"
    ]
