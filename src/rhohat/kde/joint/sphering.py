"""`Sphering`: the coordinates in which a bandwidth matrix is the identity."""

from __future__ import annotations

import numpy as np

from rhohat.arrays import Floats, Matrix, MatrixOut
from rhohat.engine.jit import jit
from rhohat.engine.threads import in_shares


class Sphering:
    def __init__(self, centre: Floats, root: Matrix, furthest: float = 1e150) -> None:
        """`root` is the matrix's Cholesky factor. A point too far for floats lands merely at `furthest`."""
        units = np.linalg.norm(root, axis=1)  # Taken out first, so that unlike units cost no digits.
        self._unmix = np.ascontiguousarray(np.linalg.inv(root / units[:, None]) / units)
        self.centre, self._furthest = np.ascontiguousarray(centre), furthest

    def __call__(self, x: Matrix) -> Matrix:
        x, z = np.ascontiguousarray(x), np.empty(x.shape)

        def work(start: int, stop: int) -> None:
            _sphere(x[start:stop], self.centre, self._unmix, self._furthest, z[start:stop])

        in_shares(work, len(x), least=2**16)
        return z


@jit
def _sphere(x: Matrix, centre: Floats, unmix: Matrix, furthest: float, z: MatrixOut) -> None:
    """z = unmix (x - centre), for a lower triangular `unmix`."""
    for i in range(len(x)):
        for axis in range(len(centre)):
            total = 0.0
            for k in range(axis + 1):
                total += unmix[axis, k] * (x[i, k] - centre[k])
            z[i, axis] = total if abs(total) < furthest else -furthest if total < 0 else furthest
