"""Write a number with only the digits that it has earned."""

import numpy as np


def rounded(value: float, spread: float | None, error: float = 0.0) -> str:
    """A number to the third digit of its `spread`, or to the first digit of a larger `error`.

    So 1e9 with an sd of 0.001 still shows what matters, and no digit is pure noise.
    """
    if not np.isfinite(value):
        return "undefined" if np.isnan(value) else "infinite" if value > 0 else "-infinite"
    if spread is None:
        return f"{value:.6g}"
    decimals = 2 - int(np.floor(np.log10(spread)))
    if 0 < error < np.inf:
        decimals = min(decimals, -int(np.floor(np.log10(error))))
    step = 10.0 ** -min(decimals, 300)
    # A value far below the last digit is noise, unless it is known without error.
    if abs(value) < step / 2 and (error > 0 or abs(value) < 1e-9 * spread):
        return f"{0:.{decimals}f}" if 0 < decimals <= 7 and error > 0 else "0"
    if -6 <= decimals <= 7 and step / 2 <= abs(value) < 1e12:
        return f"{round(value, decimals):.{max(decimals, 0)}f}"
    digits = decimals + int(np.floor(np.log10(abs(value)))) + 1
    return f"{value:.{int(np.clip(digits, 1 if error > 0 else 3, 17))}g}"
