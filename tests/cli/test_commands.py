import csv
import gzip
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import robustarray as ra
from robustarray.book import screening
from robustarray.cli import main

HOSTILE = "<img src=x onerror=document.title=1><script>document.write('ran')</script>"


@pytest.fixture
def book():
    table = pd.DataFrame(ra.datasets.motor_book(700, error_share=0.02).columns)
    table["policy"] = table.policy.map("{:06d}".format)
    table["value"] = (table.value / 7).round(2)
    table.loc[5, "weight_kg"] = np.nan
    table.to_csv("book.csv", index=False)
    return table


def flags(name, *options):
    assert main(["screen", name, "--out", "out.parquet", *options]) == 0
    return pd.read_parquet("out.parquet")[["distance", "outlier", "rank"]]


def test_demo_and_info(capsys):
    assert main(["demo", "--rows", "5000"]) == main(["info"]) == 0
    out = capsys.readouterr().out
    assert "synthetic" in out
    assert [line.split()[-2:] for line in out.splitlines() if "older" in line] == [["200", "200"]]
    assert "numpy " in out


def test_rows_come_out_as_they_went_in(book):
    assert main(["screen", "book.csv", "--out", "out.csv", "--save", "m.json"]) == 0
    assert main(["score", "m.json", "book.csv", "--out", "again.csv.gz"]) == 0
    written = Path("out.csv").read_text()
    assert gzip.decompress(Path("again.csv.gz").read_bytes()).decode() == written
    before, after = (
        list(csv.reader(t.splitlines())) for t in (Path("book.csv").read_text(), written)
    )
    assert [row[:-6] for row in after] == before
    flags("book.csv")
    pd.testing.assert_frame_equal(
        pd.read_parquet("out.parquet")[book.columns], book, check_dtype=False
    )


def written(book, **options):
    return book.to_csv(index=False, **options)


FORMS = {
    "semicolons and decimal commas": lambda b: written(b, sep=";", decimal=","),
    "tabs": lambda b: written(b, sep="\t"),
    "title": lambda b: "Motor book, March\n\n" + written(b, sep=";", decimal=","),
    "padded title": lambda b: "Motor book" + "," * 8 + "\n" + written(b),
    "blank rows": lambda b: written(b).replace("\n000009", "\n\n,,,,,,,,\n  \n000009") + "\n\n",
    "other missing": lambda b: written(b, na_rep="#N/A"),
    "mark and line ends": lambda b: "\ufeff" + written(b, lineterminator="\r\n"),
    "grouped digits": lambda b: written(b.assign(value=b.value.map("\u20ac {:,.2f}".format))),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(book, form):
    Path("other.csv").write_bytes(FORMS[form](book).encode())
    pd.testing.assert_frame_equal(flags("other.csv"), flags("book.csv"))


def test_decimal_commas_in_every_column(book):
    decimals = book[["power_kw", "weight_kg", "value"]] + 0.25
    decimals.to_csv("points.csv", index=False)
    decimals.to_csv("commas.csv", index=False, sep=";", decimal=",")
    pd.testing.assert_frame_equal(flags("commas.csv"), flags("points.csv"))


def test_other_formats(book):
    book.to_csv("book.csv.gz", index=False)
    book.to_excel("book.xlsx", index=False, startrow=2)
    for part in range(12):
        Path(f"parts/batch={part}").mkdir(parents=True)
        book[part * 60 : part * 60 + 60].to_parquet(f"parts/batch={part}/data.parquet", index=False)
    chosen = ("--columns", "DRIVER_AGE,licence_years", "value", "weight_kg")
    for name in ("book.csv.gz", "book.xlsx", "parts"):
        pd.testing.assert_frame_equal(flags(name, *chosen), flags("book.csv", *chosen))


def test_a_doubtful_comma_is_asked_about(capsys):
    rng = np.random.default_rng(0)
    pd.DataFrame({"a": [f"{v:,}" for v in rng.integers(1000, 3000, 99)]}).assign(
        b=rng.integers(0, 50, 99)
    ).to_csv("a.csv", index=False)
    assert main(["screen", "a.csv"]) == 2
    assert "--decimal" in capsys.readouterr().err
    assert main(["screen", "a.csv", "--decimal", "."]) == 0


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("screen none.csv", "no file"),
        ("screen empty.csv", "is empty"),
        ("screen header.csv", "no rows"),
        ("screen cut.csv", "cut off"),
        ("screen cut.parquet", "Cannot read cut.parquet"),
        ("screen cut.csv.gz", "Cannot read cut.csv.gz"),
        ("screen cut.xlsx", "Cannot read cut.xlsx"),
        ("screen wide.csv", "limit is 100"),
        ("screen book.csv --columns drivers_age", "Did you mean driver_age"),
        ("screen book.csv --columns region", "do not hold numbers: region"),
        ("screen book.csv --columns claims", "claims (tied"),
        ("screen book.csv --method best", "method must be"),
        ("screen book.csv --out book.csv", "would change"),
        ("screen book.csv --out nowhere/out.csv", "no folder"),
        ("score book.csv book.csv", "not a saved model"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(book, capsys, command, cause):
    text = Path("book.csv").read_bytes()
    book.to_excel("cut.xlsx")
    files = {
        "empty.csv": b"",
        "header.csv": text.splitlines()[0],
        "cut.csv": text[:-20],
        "cut.parquet": book.to_parquet()[:-50],
        "cut.csv.gz": gzip.compress(text)[:-2000],
        "cut.xlsx": Path("cut.xlsx").read_bytes()[:-500],
        "wide.csv": pd.DataFrame(np.random.default_rng(0).random((30, 101)))
        .to_csv(index=False)
        .encode(),
    }
    for name, content in files.items():
        Path(name).write_bytes(content)
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert sorted(os.listdir()) == sorted([*files, "book.csv"])
    assert Path("book.csv").read_bytes() == text


def test_a_failure_leaves_earlier_outputs_as_they_were(book, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    Path("out.csv").write_text("last month")
    monkeypatch.setattr(screening.Screening, "save", full_disk)
    assert main(["screen", "book.csv", "--out", "out.csv", "--save", "m.json"]) == 2
    assert (sorted(os.listdir()), Path("out.csv").read_text()) == (
        ["book.csv", "out.csv"],
        "last month",
    )


def test_formulas_stay_text_in_csv_and_numbers_stay_numbers(book):
    book["=note"] = ["=1+1", "@x", "-5.5", "+cmd", "-"] * 140
    book.to_csv("book.csv", index=False)
    assert main(["screen", "book.csv", "--out", "out.csv"]) == 0
    assert pd.read_csv("out.csv")["'=note"][:5].tolist() == ["'=1+1", "'@x", "-5.5", "'+cmd", "-"]


def test_report_in_a_browser(book, tmp_path):
    book = book.assign(policy=HOSTILE, region=HOSTILE).rename(columns={"value": HOSTILE + " $a$"})
    ra.screen(book, id="policy", by="region").report("report.html")
    page = Path("report.html").read_text()
    assert "<script" not in page
    assert "http" not in page.replace("http-equiv", "").split("base64")[0]
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("no Chromium")
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={tmp_path}/profile",
    ]
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [
        browser,
        "--headless",
        *quiet,
        *as_root,
        "--dump-dom",
        (tmp_path / "report.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<title>Screening of the table</title>" in shown
    assert shown.count("<img") == shown.count('src="data:image/png') == 3
    assert all(f"<h2>{title}</h2>" in shown for title in ("Queue", "Columns", "Segments", "Plots"))
    assert "&lt;script&gt;" in shown
