"""Run the cases, and print Markdown tables."""

import importlib
import multiprocessing
import time

import numpy as np

from benchmarks import r
from benchmarks.case import R
from benchmarks.scatter_cases import GPU_CASES
from robustarray._backend import backend_named, backend_of, tree_leaves, tree_map

GPU_SECONDS_PER_CASE = 45


def clock(function):
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def best_time(function, warm_up=True, patience=0.5):
    """Give the first call's time, the best over `patience` seconds of calls, and the result."""
    first, result = clock(function)
    if first > 3 * patience and not warm_up:
        return first, first, result
    runs = [clock(function)[0]]
    while sum(runs) < patience and len(runs) < 20:
        runs.append(clock(function)[0])
    return first, min(runs), result


def time_ours(case, data, backend):
    be = backend_named(backend)
    resident = [be.adopt(array) if array.dtype.kind == "f" else array for array in data]

    def fit():
        result = case.ours(*resident)
        be.to_host(tree_leaves(result)[-1].ravel()[:1])  # waits for the device
        return result

    first, best, result = best_time(fit)
    return first, best, case.quality(tree_map(lambda a: backend_of(a).to_host(a), result), *data)


def time_peer(peer, data):
    """Give a peer's time and quality, or None if it is not installed or far too slow."""
    if data[0].size > peer.max_cells:
        return None
    if isinstance(peer, R):
        if not r.is_available(peer.library):
            return None
        timed = f"seconds <- best_time(function() fit <<- {peer.call})"
        found = r.evaluate(
            f"library({peer.library}); set.seed(1); {timed}; unname(c(seconds, {peer.quality}))",
            **dict(zip("xy", data, strict=False)),
        )
        return (*np.atleast_1d(found), None)[:2]
    try:
        module = importlib.import_module(peer.module)
    except ImportError:
        return None
    _, seconds, fit = best_time(lambda: peer.call(module, *data), warm_up=False)
    return seconds, peer.quality(fit, *data)


def row(*cells):
    shown = ("" if c is None else c if isinstance(c, str) else f"{c:.6g}" for c in cells)
    print("|", " | ".join(shown), "|", flush=True)


def heading(*titles):
    row(*titles)
    print("|" + "---|" * len(titles))


def label(case):
    return f"`{case.name}` {case.note}".strip(), " x ".join(f"{size:,}" for size in case.shape)


def milliseconds(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.1f}"


def beside_peers(cases, backend):
    heading(
        "Estimator",
        "Shape",
        "Ours, ms",
        "Fastest peer",
        "Its ms",
        "Ratio",
        "Our quality",
        "Its quality",
    )
    for case in cases:
        data = case.arrays()
        _, seconds, quality = time_ours(case, data, backend)
        timed = {
            name: found for name, peer in case.peers.items() if (found := time_peer(peer, data))
        }
        if not timed:
            row(*label(case), milliseconds(seconds), None, None, None, quality, None)
            continue
        name = min(timed, key=lambda name: timed[name][0])
        theirs, their_quality = timed[name]
        times = milliseconds(seconds), name, milliseconds(theirs), f"{theirs / seconds:.1f}x"
        row(*label(case), *times, quality, their_quality)


def one_gpu_case(index, backend):
    case = GPU_CASES[index]
    try:
        if not backend_named(backend).on_gpu:
            raise RuntimeError("no GPU found")
    except (ImportError, RuntimeError) as error:
        return row(*label(case), backend, str(error).split(".")[0], None, None)
    first, best, quality = time_ours(case, [a.astype(np.float32) for a in case.arrays()], backend)
    row(*label(case), backend, milliseconds(first), milliseconds(best), quality)


def on_gpu():
    """Give each case a process of its own, so that it has the whole GPU and can be cut short."""
    heading("Estimator", "Shape", "Backend", "First call, ms", "Warm, ms", "Quality")
    for index, case in enumerate(GPU_CASES):
        for backend in ("cupy", "jax"):
            context = multiprocessing.get_context("spawn")
            process = context.Process(target=one_gpu_case, args=(index, backend))
            process.start()
            process.join(GPU_SECONDS_PER_CASE)
            if process.is_alive():
                process.kill()
                row(*label(case), backend, f"stopped after {GPU_SECONDS_PER_CASE} s", None, None)
