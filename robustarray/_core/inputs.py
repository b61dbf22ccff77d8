"""Users' arrays, lists and tables, turned into floating-point arrays on one backend."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import array_api_compat as compat
import numpy as np

from robustarray._backend import Array, Backend, backend_named, backend_of, default_backend

Names = tuple[str, ...] | None


class Input(NamedTuple):
    be: Backend
    values: Array
    columns: Names


def column_labels(columns: Names, count: int) -> tuple[str, ...]:
    return columns or tuple(f"x{j}" for j in range(count))


def _from_frame(data: Any, wanted: Sequence[str] | None) -> tuple[Any, Names]:
    import narwhals as nw

    frame = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("A lazy table has no rows yet. Collect it first.")
    names: Names
    if isinstance(frame, nw.Series):
        series, names = [frame], (str(frame.name),) if frame.name else None
    elif isinstance(frame, nw.DataFrame):
        by_name = {str(column.name): column for column in frame.iter_columns()}
        names = tuple(wanted or by_name)
        if missing := [name for name in names if name not in by_name]:
            raise ValueError(f"The table lacks the fitted columns {', '.join(missing)}.")
        series = [by_name[name] for name in names]
    else:
        return data, None
    if not series:
        raise ValueError("The table has no columns.")
    if text := [s for s in series if not (s.dtype.is_numeric() or s.dtype == nw.Boolean)]:
        listed = ", ".join(f"{s.name} ({s.dtype})" for s in text)
        raise ValueError(f"These columns are not numeric: {listed}. Select the numeric ones.")
    narrow = all(s.dtype == nw.Float32 for s in series)
    stacked = np.empty((len(series), len(series[0])), np.float32 if narrow else np.float64)
    for target, s in zip(stacked, series, strict=True):
        target[:] = (s if s.dtype.is_float() else s.cast(nw.Float64)).to_numpy()
    return stacked[0] if isinstance(frame, nw.Series) else stacked.T, names


def _from_host(data: Any, name: str) -> Any:
    if np.ma.isMaskedArray(data):
        return np.where(data.mask, np.nan, data.data)
    try:
        array = np.asarray(data)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    if array.dtype.kind == "f":
        return array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
    return array


def _is_on_device(data: Any) -> bool:
    return not isinstance(data, np.ndarray | np.generic) and compat.is_array_api_obj(data)


def _as_float(be: Backend, array: Array, name: str) -> Array:
    xp = be.xp
    if array.dtype in (xp.float32, xp.float64):
        return array
    if xp.isdtype(array.dtype, "complex floating"):
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    is_half = xp.isdtype(array.dtype, "real floating")
    return be.cast(array, xp.float32 if is_half else be.default_float)


def convert(
    data: Any, be: Backend, name: str, *, dtype: Any = None, wanted: Sequence[str] | None = None
) -> Input:
    """Bring data to a backend. Tables give their `wanted` columns, in that order."""
    columns = None
    if isinstance(data, Input):
        return data if dtype is None else data._replace(values=be.cast(data.values, dtype))
    if _is_on_device(data):
        # PyTorch's own gradient would hold the subset fixed, and be wrong.
        source, data = backend_of(data), data.detach() if compat.is_torch_array(data) else data
        if source.xp is be.xp:
            array = _as_float(be, data, name)
            return Input(be, array if dtype is None else be.cast(array, dtype), None)
        if source.is_traced(data):
            raise ValueError(f"{name} is traced by JAX, so it cannot move to another backend.")
        data = source.to_host(data)
    elif not isinstance(data, np.ndarray | list | tuple):
        data, columns = _from_frame(data, wanted)
    host = _from_host(data, name)
    # Python's numbers name no precision, so they take the backend's.
    if dtype is None and isinstance(data, list | tuple | float) and host.dtype == np.float64:
        dtype = be.default_float
    array = _as_float(be, be.adopt(host), name) if dtype is None else be.asarray(host, dtype)
    return Input(be, array, columns)


def choose_backend(backend: str | None, *arrays: Any) -> Backend:
    """Take the named backend, else that of an array on a device, else the default."""
    if read := next((a for a in arrays if isinstance(a, Input)), None):
        return read.be
    resident = next((backend_of(array) for array in arrays if _is_on_device(array)), None)
    if backend is None:
        return resident or default_backend()
    return resident if resident and resident.name == backend else backend_named(backend)


def read_rows(x: Any, weights: Any, backend: str | None) -> tuple[Input, Array | None]:
    """Read data as ``(..., n, p)`` and case weights as ``(..., n)``, batched alike."""
    be, values, columns = convert(x, choose_backend(backend, x, weights), "x")
    if values.ndim == 0:
        raise ValueError("x is a single number; it must have shape (..., rows, columns).")
    if values.ndim == 1:
        values = values[:, None]
    if 0 in values.shape:
        raise ValueError(f"x is empty: its shape is {tuple(values.shape)}.")
    if weights is not None:
        weights = convert(weights, be, "weights", dtype=values.dtype).values
        shape = common_shape(weights, tuple(values.shape[:-1]))
        weights = be.xp.broadcast_to(weights, shape)
        values = be.xp.broadcast_to(values, (*shape, values.shape[-1]))
    return Input(be, values, columns), weights


def common_shape(weights: Array, rows: tuple[int, ...]) -> tuple[int, ...]:
    """Broadcast the batch axes of weights and rows; their last axes must be equal."""
    if weights.ndim > 0 and weights.shape[-1] == rows[-1]:
        try:
            return np.broadcast_shapes(tuple(weights.shape), rows)
        except ValueError:
            pass
    raise ValueError(
        f"weights must have one entry per row, shape {rows}, not {tuple(weights.shape)}."
    )
