import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import robustarray as ra
from robustarray.book import reading
from robustarray.book.class_learning import adjusted_rand
from robustarray.cli import main

EXPERIENCE = {"exposure": "years", "claims": ["cost", "count"]}


def two_kinds(n=1500, gap=2.8, seed=0):
    """Draw two kinds of policy, the second with four times the claims, and a few keying errors."""
    rng = np.random.default_rng(seed)
    kind, years = rng.random(n) < 0.4, rng.uniform(0.1, 1, n).round(2)
    factors = (rng.normal(size=(n, 3)) + gap * kind[:, None]) * [5, 10, 100] + [40, 90, 1200]
    count = rng.poisson(years * np.where(kind, 0.8, 0.2))
    table = pd.DataFrame(factors.round(2), columns=["age", "power", "weight"])
    table.loc[:4, "weight"] *= 100
    return table.assign(
        years=years, count=count, cost=(count * rng.gamma(2, 500, n)).round(2)
    ), kind


@pytest.mark.parametrize("clustering", ["pam", "kmeans", "tclust"])
def test_real_classes_are_found_and_described(clustering):
    table, kind = two_kinds()
    found = ra.risk_classes(
        table, 2 if clustering == "tclust" else None, clustering=clustering, **EXPERIENCE
    )
    assert adjusted_rand_score(found.labels, kind) > 0.9
    assert found.table.outlier[:5].all()
    assert found.stability > 0.9
    assert found.lift > 0.05
    for profile, (_, own) in zip(found.profiles, found.table.groupby("risk_class"), strict=True):
        claims, years = own["count"].sum(), own.years.sum()
        assert_allclose(
            [profile.rows, profile.frequency, profile.severity],
            [len(own), claims / years, own.cost.sum() / claims],
        )
        low, high = np.array(profile.frequency_interval) * years
        assert_allclose([stats.poisson.sf(claims - 1, low), stats.poisson.cdf(claims, high)], 0.025)
        assert_allclose(found.centers[profile.number], own[list(found.columns)].median())


def test_cuts_through_one_cloud_are_called_weak_and_none_is_tiny():
    table = two_kinds(gap=0)[0]
    found = ra.risk_classes(table, **EXPERIENCE)
    assert found.summary().count("Weak") == 3
    assert found.to_frame().share.min() > 0.01


def test_every_row_gets_a_class_however_the_book_is_cut(monkeypatch):
    table, kind = two_kinds()
    table.loc[10:300, "age"], table.loc[7, ["age", "power", "weight"]], table.loc[20, "years"] = (
        np.nan,
        np.nan,
        np.nan,
    )
    whole = ra.risk_classes(table, 2, **EXPERIENCE)
    assert np.mean((whole.labels == 1)[10:300] == kind[10:300]) > 0.93
    monkeypatch.setattr(reading, "BATCH_ROWS", 200)
    streamed = ra.risk_classes(table, 2, **EXPERIENCE)
    assert_array_equal(streamed.labels, whole.labels)
    assert_allclose(streamed.to_frame(), whole.to_frame())


def test_the_commands_save_score_and_report(capsys):
    table = two_kinds()[0].rename(columns={"age": "<i>age"})
    table.to_csv("book.csv", sep=";", decimal=",", index=False)
    table.iloc[:, :3].to_parquet("new.parquet")
    named = ["--exposure", "YEARS", "--claims", "count", "cost", "-k", "2"]
    assert (
        main(
            [
                "classify",
                "book.csv",
                *named,
                "--save",
                "m.json",
                "--out",
                "a.csv",
                "--report",
                "a.html",
            ]
        )
        == 0
    )
    assert main(["score", "m.json", "new.parquet", "--out", "b.csv", "--report", "b.html"]) == 0
    expected = ra.risk_classes(table, 2, **EXPERIENCE)
    for name in ("a.csv", "b.csv"):
        assert_array_equal(pd.read_csv(name).risk_class, expected.labels)
    assert f"{expected.profiles[0].frequency:.4g}" in capsys.readouterr().out
    assert "severity" in Path("a.html").read_text()
    assert "severity" not in Path("b.html").read_text()
    assert "<i>" not in Path("a.html").read_text()


def test_arrays_and_bad_experience():
    table = two_kinds(400)[0]
    found = ra.risk_classes(x := table.to_numpy()[:, :3], 2)
    assert_array_equal(found.predict(x[:50]), found.labels[:50])
    with pytest.raises(ValueError, match="years cannot be negative"):
        ra.risk_classes(table.assign(years=table.years - 0.5), 2, **EXPERIENCE)
    with pytest.raises(ValueError, match="does not hold numbers"):
        ra.risk_classes(table.assign(years="one"), 2, **EXPERIENCE)


def test_a_model_of_format_2_opens_and_a_damaged_one_does_not():
    saved = Path(__file__).with_name("model_format_2.json")
    rows = {"age": [40, 54], "power": [90, 118], "weight": [1200, 1480]}
    assert_array_equal(ra.load(saved).predict(rows), [0, 1])
    content = json.loads(saved.read_text())
    content["classes"]["means"].pop()
    Path("cut.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match="damaged"):
        ra.load("cut.json")


def test_the_adjusted_rand_index():
    first = np.random.default_rng(0).integers(4, size=300)
    second = np.where(np.arange(300) < 200, first // 2, 2)
    assert_allclose(adjusted_rand(first, second), adjusted_rand_score(first, second))
