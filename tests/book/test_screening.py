import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import robustarray as ra
from robustarray._backend import backend_named
from robustarray.book import findings, reading, sampling
from robustarray.book.model import Transform
from robustarray.book.transforms import bent, original_units

ROLES = {"id": "policy", "exposure": "exposure", "claims": "claims"}
ADDED = ["distance", "p_value", "outlier", "kind", "rank", "reason"]


def motor(n=8000, seed=0, **options):
    book = ra.datasets.motor_book(n, seed=seed, **options)
    return pd.DataFrame(book.columns), book.errors


def correlated(n, p, seed=0):
    covariance = 0.7 ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    x = np.random.default_rng(seed).multivariate_normal(np.zeros(p), covariance, n)
    return pd.DataFrame(x).add_prefix("c"), covariance


def uses(found):
    return {column.name: (column.role, column.why) for column in found.model.columns}


def test_planted_errors_are_found_ranked_and_blamed_on_their_column():
    book, errors = motor()
    book.index = book.index[::-1] // 2
    table = ra.screen(book, **ROLES).table
    pd.testing.assert_frame_equal(table[book.columns], book)
    assert list(table.columns[-6:]) == ADDED
    assert table.outlier[errors != ""].all()
    assert table.outlier[errors == ""].mean() < 0.003
    assert sorted(table["rank"].dropna()) == list(range(1, table.outlier.sum() + 1))
    assert set(table.kind[~table.outlier]) == set(table.reason[~table.outlier]) == {""}
    for row in table[errors == "value times 10"].itertuples():
        assert row.reason.startswith(f"value is {row.value:.0f} where the rest of the row suggests")
        assert_allclose(float(row.reason.split(";")[0].split()[-1]), row.value / 10, rtol=0.35)


def test_columns_are_audited_without_any_option():
    book, _ = motor(error_share=0)
    rng = np.random.default_rng(0)
    book["second_age"] = np.where(rng.random(8000) < 0.7, 0, rng.integers(20, 70, 8000))
    book.loc[:79, "second_age"], book.loc[80, "second_age"] = 999, 450
    book.loc[100:399, "weight_kg"] = 0
    book["total"] = book.driver_age + book.power_kw
    book["mileage"] = rng.lognormal(9, 0.6, 8000).round().astype(object)
    book.loc[[7, 9], "mileage"] = "ask broker", "n/a"
    found = ra.screen(book)
    roles = {name: role for name, (role, _) in uses(found).items()}
    assert roles["policy"] == roles["region"] == "set aside"
    assert roles["second_age"] == roles["total"] == roles["claims"] == "checked"
    assert roles["mileage"] == roles["weight_kg"] == "fitted"
    summary = found.summary()
    assert "999 is a code for unknown (80 rows)" in summary
    assert "0 is a code for unknown (300 rows)" in summary
    assert "1 missing; 1 not a number, read as missing ('ask broker' in row 8)" in summary
    assert found.table.reason[80].startswith("second_age is 450")
    assert found.table.outlier[:400].sum() <= 4


def test_a_row_with_missing_cells_is_scored_on_the_others():
    book, _ = correlated(3000, 4)
    book = book.mask(np.random.default_rng(1).random(book.shape) < 0.1)
    book.iloc[0], book.iloc[1] = np.nan, [9, np.nan, -9, np.nan]
    found = ra.screen(book)
    model, distances = found.model, found.table.distance
    scores = (book - [c.transform.centre for c in model.fitted]) / [
        c.transform.scale for c in model.fitted
    ]
    for row in range(1, 60):
        known = scores.iloc[row].notna().to_numpy()
        offset = (scores.iloc[row] - model.locations[0])[known]
        covariance = model.covariances[0][np.ix_(known, known)]
        assert_allclose(distances[row] ** 2, offset @ np.linalg.solve(covariance, offset))
    assert np.isnan(distances[0])
    assert found.table.outlier[:2].tolist() == [False, True]


@pytest.mark.parametrize("share", [0.03, 0.1])
def test_a_slip_in_many_rows_is_one_group(share):
    book, _ = motor(error_share=0)
    slipped = np.arange(8000) < share * 8000
    book.loc[slipped, "driver_age"] *= 10
    found = ra.screen(book, **ROLES)
    assert (found.table.kind[slipped] == "group").all()
    assert found.table.reason[slipped].str.contains("driver_age is").all()
    assert found.summary().count(f"Group 1: {slipped.sum()} rows, driver_age around") == 1


@pytest.mark.parametrize("share", [0.02, 0.1, 0.2])
@pytest.mark.parametrize("p", [3, 12])
def test_a_cluster_along_a_minor_axis_is_found(share, p):
    book, covariance = correlated(10_000, p)
    values, vectors = np.linalg.eigh(covariance)
    moved = np.arange(10_000) < share * 10_000
    book.loc[moved] += 8 * values[0] ** 0.5 * vectors[:, 0]
    table = ra.screen(book).table
    assert (table.kind[moved] == "group").mean() >= 0.9
    assert table.outlier[~moved].mean() <= 0.005


def test_textbook_rules():
    book, _ = correlated(20_000, 3)
    assert 0.02 < ra.screen(book, rule="chi2").table.outlier.mean() < 0.03
    book.iloc[:100] += [4, -4, 4]
    ra.screen(book, rule="fdr", alpha=0.05).save("model.json")
    table = ra.load("model.json").score(book).table
    assert_array_equal(table.outlier, stats.false_discovery_control(table.p_value) <= 0.05)


def segmented():
    book, _ = correlated(6000, 3)
    book["fleet"] = np.repeat(["vans", "cars", "tiny", "tied"], [2500, 2900, 100, 500])
    book.loc[book.fleet == "vans", "c0"] += 3
    book.loc[book.fleet == "tied", "c1"] = 0.5
    book.loc[0, ["c0", "c1", "c2"]] = -1.5, 0.5, 0.5
    return book.sample(frac=1, random_state=0)


def test_segments_get_their_own_fits_or_borrow_and_are_listed():
    book = segmented()
    found = ra.screen(book, by="fleet")
    assert set(found.model.borrowed) == {"tiny", "tied"}
    assert found.table.outlier[0]
    assert not ra.screen(book).table.outlier[0]
    later = found.score(book.replace({"fleet": {"tiny": "bikes"}}))
    assert "bikes: new, so it uses the pooled fit" in later.summary()
    assert_array_equal(later.table.distance, found.table.distance)


def test_weights_move_the_fit():
    book, _ = correlated(4000, 2)
    book["w"] = np.where(book.c0 > 0, 1.0, 0.0)
    assert ra.screen(book, weights="w").model.locations[0, 0] > 0.5
    with pytest.raises(ValueError, match="cannot be negative"):
        ra.screen(book.assign(w=-1), weights="w")


def test_a_saved_model_reproduces_its_flags_and_reports_drift():
    book, _ = motor()
    book.loc[:399, "driver_age"] *= 10
    found = ra.screen(book, by="region", **ROLES)
    found.save("model.json")
    loaded = ra.load("model.json")
    again = loaded.score(pl.from_pandas(book[book.columns[::-1]]))
    assert isinstance(again.table, pl.DataFrame)
    for name in ("distance", "kind", "reason"):
        assert again.table[name].to_list() == found.table[name].tolist()
    assert not any(drift.is_notable for drift in again.drift)
    later = loaded.score(book.assign(value=book.value * 1.3))
    assert [drift.column for drift in later.drift if drift.is_notable] == ["value"]
    with pytest.raises(ValueError, match="no column 'power_kw'"):
        loaded.score(book.drop(columns="power_kw"))
    Path("new.json").write_text(json.dumps({**json.loads(found.model.to_json()), "version": 99}))
    with pytest.raises(ValueError, match="version 99"):
        ra.load("new.json")


def test_a_model_of_format_1_still_opens():
    loaded = ra.load(Path(__file__).with_name("model_format_1.json"))
    rows = {"region": ["north", "mars"], "driver_age": [40, 400], "licence_years": [18, 18]}
    assert loaded.score(rows).table["kind"].to_pylist() == ["", "group"]


def test_our_columns_take_a_prefix_on_a_clash():
    book, _ = motor(500)
    table = ra.screen(book.rename(columns={"value": "Distance"})).table
    assert list(table.columns[-6:]) == [f"robust_{name}" for name in ADDED]


@pytest.mark.parametrize("by", [None, "region"])
def test_streaming_in_small_batches_changes_nothing(monkeypatch, by):
    book, errors = motor(20_000)
    book.to_parquet("book.parquet", row_group_size=3000)
    monkeypatch.setattr(sampling, "MAX_ROWS", 5000)
    whole = ra.screen(book, by=by, **ROLES).table
    monkeypatch.setattr(reading, "BATCH_ROWS", 700)
    monkeypatch.setattr(findings, "MAX_BYTES_IN_MEMORY", 1000)
    streamed = ra.screen("book.parquet", by=by, **ROLES).table.to_pandas()
    pd.testing.assert_frame_equal(streamed[ADDED], whole[ADDED], check_dtype=False)
    assert whole.outlier[errors != ""].all()


def test_every_backend_gives_the_same_flags(eager):
    if eager.name not in ("jax", "cupy"):
        pytest.skip("screen takes backends by name, and NumPy is the reference")
    book, _ = motor(2000)
    book.loc[::9, "value"] = np.nan
    ours, theirs = (ra.screen(book, backend=name, **ROLES).table for name in (eager.name, "numpy"))
    assert_allclose(ours.distance, theirs.distance, rtol=1e-6)


def test_a_cluster_agrees_though_a_worker_dies(monkeypatch):
    from distributed import Client, LocalCluster

    book, _ = motor(30_000)
    monkeypatch.setattr(reading, "BATCH_ROWS", 1000)
    expected = ra.screen(book, by="region", **ROLES).table
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        victim, submit, submitted = min(client.run(os.getpid).values()), client.submit, []

        def submit_then_kill(*arguments, **options):
            submitted.append(arguments)
            if len(submitted) == 12:
                os.kill(victim, signal.SIGKILL)
                time.sleep(0.1)
            return submit(*arguments, **options)

        monkeypatch.setattr(client, "submit", submit_then_kill)
        pd.testing.assert_frame_equal(
            ra.screen(book, by="region", client=client, **ROLES).table, expected
        )
        assert len(submitted) > 20
        by_address = ra.screen(book, by="region", client=cluster.scheduler_address, **ROLES)
        pd.testing.assert_frame_equal(by_address.table, expected)


@pytest.mark.parametrize("power", [0.02, 0.5, 1.0, 1.7])
def test_transform_is_yeo_johnson_inside_its_knots_and_can_be_undone(power):
    x = np.linspace(-9, 9, 37)
    y = bent(backend_named("numpy"), x, power, -2.0, 3.0)
    assert_allclose(y[14:25], stats.yeojohnson(x[14:25], power))
    assert_allclose(np.diff(y[25:], 2), 0, atol=1e-12)
    assert_allclose(
        original_units(Transform(5.0, 2.0, power, (-2.0, 3.0)), y), 5 + 2 * x, atol=1e-9
    )
