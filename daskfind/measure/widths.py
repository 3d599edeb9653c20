"""Line widths that hold at low signal-to-noise ratio, with their errors.

Noise moves the place where a spectrum first crosses a level, and raises the peak that the level is taken from. So the
widths are those of a fitted profile: a box with Gaussian edges, times a parabola, which runs from a Gaussian to a
lopsided double horn. Where the spectrum departs from it by more than the noise, the departure is added back.
"""

import numpy as np

from daskfind.core.arrays import Columns
from daskfind.measure.parameters import line_widths

NAMES = ("w50", "w20")
EDGE_KMS, EDGE_SCATTER = 12.0, 0.8
"""The σ of a profile's edges, and the scatter of its logarithm. With the next two, it settles only faint lines."""
SLOPE_SCATTER = 0.3
TROUGH, TROUGH_SCATTER = 0.5, 1.0
CHANNEL_VARIANCE = 1 / 12
"""What averaging over a channel adds to the variance of a line, in channels²."""
MODEL_ERROR = 0.01
"""No profile follows a real line more closely than this share of its height."""
LINEAR_SNR = 7.0
"""At this S/N the fit's curvature gives half of the true variance of a width, in simulations."""
_STEPS, _SAMPLES = 14, 128
_HEIGHT, _CENTRE, _HALF, _EDGE, _SLOPE, _TROUGH = range(6)
_LOWEST = np.array([1e-3, -np.inf, 0.05, np.log(0.3), -1, 0])
_HIGHEST = np.array([np.inf, np.inf, np.inf, 10, 1, 8])


def fit_widths(spectra: np.ndarray, noise: np.ndarray, channel_kms: np.ndarray) -> Columns:
    """The widths at 50% and 20% of the peak, without the channel's own width, and their errors.

    Parameters
    ----------
    spectra : ndarray of shape (lines, channels)
        Positive lines, with NaN for blanks and padding.
    noise : ndarray of shape (lines,)
        The σ of a channel.
    channel_kms : ndarray of shape (lines,)
        A channel's width.

    Returns
    -------
    dict of ndarray
        `w50`, `w20`, `err_w50` and `err_w20`, in km/s. NaN where a spectrum has no line.
    """
    valid, z = np.isfinite(spectra), np.arange(spectra.shape[1], dtype=float)
    with np.errstate(all="ignore"):
        height, centre, half = _best_box(np.nan_to_num(spectra))
        usable = height > 0
        data = np.where(valid & usable[:, None], spectra / height[:, None], 0)
        noise = np.hypot(np.nan_to_num(np.where(usable, noise / height, 1)), MODEL_ERROR)[:, None]
        scale = np.column_stack([centre, half])
        prior = np.column_stack(
            [half * 0 + 1, centre, half, np.log(EDGE_KMS / channel_kms), half * 0, half * 0 + TROUGH]
        )
        scatter = np.column_stack(
            [half * 0 + 10, half, half, *np.outer([EDGE_SCATTER, SLOPE_SCATTER, TROUGH_SCATTER], half * 0 + 1)]
        )
        fitted, curvature = _fit(data, valid / noise, scale, prior, scatter)

        model = _profile(fitted, z, scale)[0] * valid
        misfit, count = data - model, np.maximum(valid.sum(1, keepdims=True) - 4, 1)
        variance = (misfit**2).sum(1, keepdims=True) / count
        real = (1 - 3 * noise**2 / variance).clip(0, 1)
        lengths = np.full(len(data), len(z))
        plain, mended = line_widths(model, lengths), line_widths(model + np.nan_to_num(real) * misfit, lengths)

        # In a smoothed cube, neighbouring channels share their noise.
        shared = (misfit[:, 1:] * misfit[:, :-1]).sum(1, keepdims=True) / count / variance
        inflation = np.fmin(variance / noise**2, 2) * np.where(shared > 2 / np.sqrt(count), 1 + 2.5 * shared, 1)
        inflation = np.fmax(inflation, 0.5) * (1 + (LINEAR_SNR * noise) ** 2 / (model**2).sum(1, keepdims=True))
        steps = np.linalg.cholesky(np.linalg.inv(curvature)) * np.sqrt(inflation)[..., None]
        widths = _widths(fitted, scale)
        errors = np.sqrt(sum((_widths(fitted + step, scale) - widths) ** 2 for step in np.moveaxis(steps, 2, 0)))
    kms = np.where(usable, channel_kms, np.nan)
    columns = {name: np.maximum(widths[n] + mended[name] - plain[name], 0) * kms for n, name in enumerate(NAMES)}
    return columns | {f"err_{name}": errors[n] * kms for n, name in enumerate(NAMES)}


def _best_box(spectra: np.ndarray) -> np.ndarray:
    """The height, centre and half width of a box to start from. It favours wide ones, which hold both horns."""
    running = np.cumulative_sum(spectra, axis=1, include_initial=True)
    best, scores = np.ones((3, len(spectra))) * [[0], [0], [1]], np.zeros(len(spectra))
    for width in np.unique(np.rint(1.15 ** np.arange(np.log(spectra.shape[1]) / np.log(1.15) + 1e-9)).astype(int)):
        sums = running[:, width:] - running[:, :-width]
        highest = sums.max(1)
        box = np.array([highest / width, sums.argmax(1) + (width - 1) / 2, np.full(len(sums), width / 2)])
        best, scores = np.where(highest / width**0.35 > scores, box, best), np.maximum(highest / width**0.35, scores)
    return best


def _profile(p: np.ndarray, z: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The profile in channels `z`, and its derivatives by each parameter. `scale` is where the parabola is 0 and 1."""
    height, centre, half, log_edge, slope, trough = p.T[:, :, None]
    edge, t = np.exp(log_edge), ((z - scale[:, :1]) / scale[:, 1:]).clip(-1, 1)
    low, high = (z - centre + half) / edge, (z - centre - half) / edge
    (rise, d_rise), (fall, d_fall) = _step(low), _step(high)
    middle = 2 * _step(half / edge)[0]  # keeps the height apart from the width as a box shrinks to a Gaussian
    box, parabola = (rise - fall) / middle, 1 + slope * t + trough * t * t
    widening = 2 * _step(half / edge)[1] * box
    shaped = height * parabola / middle
    derivatives = [
        box * parabola,
        shaped * (d_fall - d_rise) / edge,
        shaped * (d_rise + d_fall - widening) / edge,
        shaped * (high * d_fall - low * d_rise + widening * half / edge),
        height * box * t,
        height * box * t * t,
    ]
    return height * box * parabola, derivatives


def _step(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """erf(x / √2) to within 0.0004, without the import of SciPy, and its derivative."""
    value = np.tanh(x * (0.79788 + 0.035677 * x * x))
    return value, (1 - value * value) * (0.79788 + 0.107031 * x * x)


def _fit(
    data: np.ndarray, weights: np.ndarray, scale: np.ndarray, prior: np.ndarray, scatter: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The most probable parameters by Levenberg and Marquardt's method, and half the curvature of χ² there."""
    z, count = np.arange(data.shape[1]), len(data)
    trial = prior.copy()
    trial[:, _EDGE] = np.log(np.maximum(prior[:, _HALF] / 4, 0.5))
    best, least, damping = trial.copy(), np.full(count, np.inf), np.full(count, 0.1)
    curvature, gradient = np.tile(np.eye(6), (count, 1, 1)), np.zeros((count, 6, 1))
    for _ in range(_STEPS):
        model, derivatives = _profile(trial, z, scale)
        misfit, pull = (data - model) * weights, (prior - trial) / scatter
        chi2 = (misfit**2).sum(1) + (pull**2).sum(1)
        better = chi2 < least
        slopes = np.stack(derivatives, axis=1)[better] * weights[better, None]
        best[better], least[better] = trial[better], chi2[better]
        curvature[better] = slopes @ slopes.swapaxes(1, 2) + np.eye(6) / scatter[better, None] ** 2
        gradient[better] = slopes @ misfit[better, :, None] + (pull / scatter)[better, :, None]
        damping *= np.where(better, 0.25, 8)
        # A parameter that presses against its limit stays out of the step.
        held = ((best <= _LOWEST) & (gradient[..., 0] < 0)) | ((best >= _HIGHEST) & (gradient[..., 0] > 0))
        stiffness = 1 + np.eye(6) * (damping[:, None] + 1e12 * held)[:, None]
        trial = (best + np.linalg.solve(curvature * stiffness, gradient)[..., 0]).clip(_LOWEST, _HIGHEST)
    return best, curvature * (1 + 1e-9 * np.eye(6))


def _widths(p: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Those of the profile as it was before channels averaged it, in channels, as shape (2, lines)."""
    p = p.clip(_LOWEST, _HIGHEST)
    p[:, _EDGE] = np.log(np.exp(2 * p[:, _EDGE]) - CHANNEL_VARIANCE) / 2
    reach = p[:, _HALF] + 3 * np.exp(p[:, _EDGE])
    z = p[:, _CENTRE, None] + reach[:, None] * np.linspace(-1, 1, _SAMPLES)
    found = line_widths(_profile(p, z, scale)[0], np.full(len(p), _SAMPLES))
    return np.array([found[name] for name in NAMES]) * 2 * reach / (_SAMPLES - 1)
