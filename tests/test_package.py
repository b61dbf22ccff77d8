import subprocess
import sys
from importlib.util import find_spec

import jax
import pytest

import robustarray as ra
from tests.generated_docs import DOCS, PAGES
from tests.methods import EVERY_METHOD, table


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    assert (DOCS / name).read_text() == PAGES[name](), "run python -m tests.generated_docs"


@pytest.mark.parametrize(
    "method", [m for m in EVERY_METHOD if m.jit], ids=lambda method: method.name
)
def test_the_table_of_derivatives_is_true(method):
    def change(rows):
        return jax.jvp(lambda rows: method.results(method(rows))[0], (rows,), (rows,))[1]

    if method.grad:
        assert jax.eval_shape(change, table()).dtype == "float64"
    else:
        with pytest.raises(NotImplementedError, match="sensitivity_curve"):
            jax.eval_shape(change, table())


WITHOUT = """import sys
class Absent:
    def find_spec(name, *_):
        if name == "{}":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
"""


def run(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=DOCS.parent
    )


def test_importing_loads_nothing_optional_or_slow():
    loaded = set(run("import sys, robustarray; print(*sys.modules)").stdout.split())
    slow = {
        "jax",
        "cupy",
        "torch",
        "pandas",
        "pyarrow",
        "matplotlib",
        "sklearn",
        "narwhals",
        "tqdm",
    }
    assert "robustarray.regression" in loaded
    assert not loaded & {*slow, "scipy.stats", "scipy.optimize", "scipy.cluster", "scipy.spatial"}


@pytest.mark.parametrize(
    ("missing", "use", "extra"),
    [
        ("sklearn", "ra.sklearn", "sklearn"),
        ("matplotlib", "ra.plot", "plot"),
        ("pyarrow", "ra.risk_classes", "book"),
        ("jax", "ra.mcd([1, 2, 3], backend='jax')", "jax"),
        ("pandas", "ra.classical([1, 2]).to_frame(library='pandas')", "frames"),
    ],
)
def test_a_missing_library_names_its_extra(missing, use, extra):
    failed = run(WITHOUT.format(missing) + f"import robustarray as ra; {use}")
    assert f'pip install "robustarray[{extra}]"' in failed.stderr


def test_no_module_hides_a_function():
    assert [
        n for n in ra.__all__ if callable(getattr(ra, n)) and find_spec(f"robustarray.{n}")
    ] == []
