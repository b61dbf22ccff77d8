"""Measure `screen` and `classify` on real books, and on large files.

python -m benchmarks.books quality FOLDER   FOLDER holds beMTPL97, freMPL2 and pg17 from CASdatasets
python -m benchmarks.books classes FOLDER   `classify` on those, and on 1,000,000 made-up policies
python -m benchmarks.books size ROWS        a file of ROWS x 10, file to file
python -m benchmarks.books segments         2,000 segments beside a loop of covMcd
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import robustarray as ra
from benchmarks import r
from benchmarks.timing import clock, heading, row

ROLES = {
    "beMTPL97": {"id": "id", "exposure": "expo", "claims": ["nclaims", "amount"]},
    "freMPL2": {"id": "row_id", "exposure": "Exposure", "claims": ["ClaimInd", "ClaimAmount"]},
    "pg17": {"id": "id_policy", "claims": ["claim_nb", "claim_amount"]},
}
FACTORS = {
    "beMTPL97": ["ageph", "bm", "power", "agec"],
    "freMPL2": ["LicAge", "DrivAge", "BonusMalus", "RiskVar"],
}
AGES = {"beMTPL97": "ageph", "freMPL2": "DrivAge", "pg17": "drv_age1"}
# A young driver with the bonus or the licence of an old one.
IMPOSSIBLE = {
    "beMTPL97": {"ageph": 18, "bm": 0},
    "freMPL2": {"DrivAge": 20, "LicAge": 480},
    "pg17": {"drv_age1": 20, "drv_age_lic1": 40},
}


def with_errors(table, name, columns, rng):
    """Corrupt 0.5% of the rows: a cell times 10, 100 or 0.1, two swapped, or an impossible pair."""
    values, planted = table[columns].to_numpy(float, copy=True), {}
    for k, i in enumerate(rng.choice(len(table), len(table) // 200, replace=False)):
        a, b = rng.choice(np.flatnonzero(values[i] > 0), 2, replace=False)
        if k % 5 < 3:
            values[i, a] *= (10, 100, 0.1)[k % 5]
            planted[i] = [columns[a]]
        elif k % 5 == 3:
            values[i, [a, b]] = values[i, [b, a]]
            planted[i] = [columns[a], columns[b]]
        else:
            planted[i] = list(IMPOSSIBLE[name])
            values[i, [columns.index(c) for c in planted[i]]] = list(IMPOSSIBLE[name].values())
    return table.assign(**dict(zip(columns, values.T, strict=True))), planted


def quality(folder):
    heading("Book", "Isolated", "In groups", "Errors found", "Named first", "3% slip", "10% slip")
    rng = np.random.default_rng(2027)
    for name, roles in ROLES.items():
        table = pd.read_parquet(Path(folder, f"{name}.parquet"))
        clean = ra.screen(table, **roles)
        columns = FACTORS.get(name) or [column.name for column in clean.model.fitted]
        corrupted, planted = with_errors(table, name, columns, rng)
        found = ra.screen(corrupted, **roles).table.iloc[list(planted)].query("outlier")
        named = [
            any(f"{c} is" in text.split(";")[0] for c in planted[i])
            for i, text in found.reason.items()
        ]
        slips = []
        for share in (0.03, 0.1):
            slipped = rng.random(len(table)) < share
            book = table.assign(**{AGES[name]: table[AGES[name]] * np.where(slipped, 10, 1)})
            slips.append(ra.screen(book, **roles).table.outlier[slipped].mean())
        kinds = [(clean.table.kind == kind).mean() for kind in ("isolated", "group")]
        shares = (*kinds, len(found) / len(planted), np.mean(named), *slips)
        row(name, *(f"{share:.1%}" for share in shares))
    impossible = clean.table.query("drv_age_lic1 > drv_age1").outlier
    print(f"\npg17: {impossible.sum()} of {len(impossible)} impossible licence ages flagged.")


def run_and_measure(*command):
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    seconds, (_, status, usage) = clock(lambda: os.wait4(process.pid, 0))
    assert status == 0
    return seconds, usage.ru_maxrss / 2**20


def classes(folder):
    heading("Book", "Rows", "Classes", "Smallest", "File to file, s", "Peak, GiB")
    with tempfile.TemporaryDirectory() as scratch:
        made_up, out = Path(scratch, "made-up.parquet"), Path(scratch, "out.parquet")
        pq.write_table(pa.table(ra.datasets.motor_book(10**6).columns), made_up)
        books = {Path(folder, f"{name}.parquet"): roles for name, roles in ROLES.items()}
        books[made_up] = {"exposure": "exposure", "claims": "claims"}
        for book, roles in books.items():
            named = [
                word for role, names in roles.items() for word in np.append(f"--{role}", names)
            ]
            seconds, peak = run_and_measure(
                "-m", "robustarray", "classify", book, *named, "--out", out
            )
            sizes = pd.read_parquet(out, columns=["risk_class"]).value_counts()
            smallest = f"{sizes.min() / sizes.sum():.1%}"
            row(
                book.stem, f"{sizes.sum():,}", len(sizes), smallest, f"{seconds:.1f}", f"{peak:.2f}"
            )


def size(rows):
    rng, rows = np.random.default_rng(0), int(float(rows))
    mixing = np.eye(10) + 0.3 * rng.standard_normal((10, 10))
    with tempfile.TemporaryDirectory() as folder:
        book, out = Path(folder, "book.parquet"), Path(folder, "out.parquet")
        schema = pa.schema((f"x{j}", pa.float64()) for j in range(10))
        with pq.ParquetWriter(book, schema) as writer:
            for start in range(0, rows, 10**6):
                x = mixing @ rng.standard_normal((10, min(10**6, rows - start)))
                x[:3] = np.exp(x[:3] / 4)
                x[5, ::200] += 30
                writer.write_table(pa.table(list(x), schema=schema))
        seconds, peak = run_and_measure("-m", "robustarray", "screen", book, "--out", out)
        print(f"{rows:,} x 10: {seconds:.1f} s, {peak:.2f} GiB at the peak")
        if rows <= 2 * 10**7:
            copy = "import sys, pyarrow.parquet as q; _, a, b = sys.argv; "
            copy += "q.write_table(q.read_table(a), b)"
            plain = run_and_measure("-c", copy, book, out)[0]
            print(f"A plain read and rewrite: {plain:.1f} s, so {seconds / plain:.1f} times that")


def segments():
    rng = np.random.default_rng(0)
    sizes = np.clip(rng.lognormal(6.3, 0.8, 2000), 30, 20_000).astype(int)
    segment = rng.permutation(np.repeat(np.arange(2000), sizes))
    x = rng.standard_normal((len(segment), 5)) + rng.standard_normal((2000, 5))[segment]
    with tempfile.TemporaryDirectory() as folder:
        book, out = Path(folder, "book.parquet"), Path(folder, "out.parquet")
        pq.write_table(pa.table({"segment": segment, **{f"x{j}": x[:, j] for j in range(5)}}), book)
        ours = run_and_measure(
            "-m", "robustarray", "screen", book, "--by", "segment", "--out", out
        )[0]
    print(f"{len(x):,} rows in 2,000 segments, file to file: {ours:.1f} s")
    if r.is_available():
        loop = "system.time(for (i in split(seq_along(s), s)) covMcd(x[i, ]))[[3]]"
        theirs = r.evaluate(loop, x=x, s=segment)
        print(f"A loop of covMcd, in memory: {theirs:.1f} s, {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    commands = {"quality": quality, "classes": classes, "size": size, "segments": segments}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
