"""CuPy. Selection and factorisation are the portable ones, which the strict namespace tests."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from robustarray._backend.base import Array, Backend


class CupyBackend(Backend):
    name = "cupy"

    def describe(self) -> str:
        import cupy

        runtime = cupy.cuda.runtime
        found = (runtime.getDeviceProperties(i)["name"] for i in range(runtime.getDeviceCount()))
        return f"{cupy.__version__}, on {', '.join(name.decode() for name in found)}"

    def to_host(self, array: Array) -> Any:
        return array.get()

    @contextmanager
    def computing(self) -> Iterator[None]:
        import cupy

        # CuPy allocates results on the current device, not on that of the operands.
        with cupy.cuda.Device(self.device.id):
            yield

    def special(self, name: str, *arrays: Array) -> Array:
        from cupyx.scipy import special

        return self.cast(getattr(special, name)(*arrays), arrays[-1].dtype)
