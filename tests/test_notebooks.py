"""Run each notebook's cells, and see that its stored pictures are all there."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import robustarray as ra

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs(path):
    cells = [c for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == "code"]
    names = {}
    with ra.config(progress=None), plt.rc_context():
        for cell in cells:
            exec("".join(cell["source"]), names)
            stored = sum("image/png" in output.get("data", {}) for output in cell["outputs"])
            assert len(plt.get_fignums()) == stored
            plt.close("all")
