"""What a candidate's magnitude and velocity say, as ratios of likelihoods: counterpart over field object."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from daskfind.core.arrays import Columns

# Objects are classed by the rank of their magnitude in the field, as a normal score. The last class has none.
SCORES = np.arange(-4, 4.01, 0.25)
RANKS = [NormalDist().cdf(edge) for edge in SCORES[:-1] + 0.125]
CLASSES = len(SCORES) + 1
FIELD_SAMPLE = 1_000_000
BAND = 1e8  # km/s

# Velocity differences are a mixture of Gaussians of these widths in km/s, and last, of unrelated velocities.
WIDTHS = 15 * 2 ** np.arange(11, dtype=np.float32)[:, None]
WIDTH_PRIOR = np.array(  # in pairs
    [
        [1, 1.5, 1.5, 0.8, 0.2, 0.05, 0.02, 0.02, 0.02, 0.02, 0.02, 0.15],  # counterparts
        [0, 0, 0.1, 0.2, 0.3, 0.3, 0, 0, 0, 0, 0, 30],  # other neighbours, some of which are companions
    ]
)


def _features() -> np.ndarray:
    """(2 × CLASSES, terms) for the log ratio: a slope and bumps in the score, no magnitude, and having a velocity."""
    bumps = np.exp(-0.5 * ((SCORES[:, None] - np.arange(-4, 4.1)) / 0.8) ** 2)
    by_magnitude = np.vstack([np.column_stack([1.5 * SCORES, bumps]), np.zeros(10)])
    missing = np.arange(CLASSES) == CLASSES - 1
    return np.column_stack([np.tile(np.column_stack([by_magnitude, 2 * missing]), (2, 1)), np.repeat([0, 2], CLASSES)])


FEATURES = _features()


class Field:
    """The magnitudes and velocities of the reference's objects around the sources."""

    def __init__(self, objects: Columns) -> None:
        objects = {name: values[:: len(values) // FIELD_SAMPLE + 1] for name, values in objects.items()}
        known = {name: values[np.isfinite(values)] for name, values in objects.items()}
        self.edges = np.quantile(known["magnitude"], RANKS) if len(known.get("magnitude", ())) else np.zeros(len(RANKS))
        classes = self._classes(objects) if objects else np.zeros(0, np.uint8)
        self.shares = _normalised(np.bincount(classes, minlength=2 * CLASSES) + 1e-3)
        self.velocities = np.sort(known.get("velocity", np.zeros(0)))
        self.by_brightness = np.sort(_band(classes[classes >= CLASSES]) + known.get("velocity", 0))

    def _classes(self, objects: Columns) -> np.ndarray:
        magnitude, velocity = objects.get("magnitude", np.nan), objects.get("velocity", np.nan)
        by_magnitude = np.where(np.isnan(magnitude), CLASSES - 1, np.searchsorted(self.edges, magnitude))
        return (by_magnitude + CLASSES * np.isfinite(velocity)).astype(np.uint8)

    def describe(self, pairs: Columns, source_velocity: np.ndarray | None) -> Columns:
        """The pairs' `class`, their difference in velocity `dv`, and the field's share per km/s there, `field_dv`."""
        if not {"magnitude", "velocity"} & set(pairs):
            return {}
        columns = {"class": self._classes(pairs)}
        if source_velocity is not None and "velocity" in pairs:
            velocity = pairs["velocity"]
            columns["field_dv"] = self._velocity_density(velocity, columns["class"]).astype(np.float32)
            columns["dv"] = (velocity - source_velocity[pairs["source"]]).astype(np.float32)
        return columns

    def _velocity_density(self, velocity: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Among objects of like brightness, since bright galaxies are also near, and that must not count twice."""

        def near(values: np.ndarray, middle: np.ndarray, half: np.ndarray | float) -> np.ndarray:
            return np.searchsorted(values, middle + half) - np.searchsorted(values, middle - half)

        half, band = np.maximum(500, 0.05 * np.abs(velocity)), _band(classes)
        overall = np.maximum(near(self.velocities, velocity, half), 1) / (len(self.velocities) + 5)
        alike = near(self.by_brightness, band + velocity, half) + 10 * overall
        return alike / (near(self.by_brightness, band, BAND / 2) + 10) / (2 * half)


def _band(classes: np.ndarray) -> np.ndarray:
    """An offset that keeps the velocities of each range of brightness apart in one sorted array."""
    return classes // 3 * BAND


@dataclass(frozen=True)
class Priors:
    """How counterparts and chance neighbours divide among the classes, and how well velocities agree."""

    field: np.ndarray  # each class's share of the field
    chance: np.ndarray  # and of the chance neighbours, which can differ: catalogues are odd around bright objects
    coefficients: np.ndarray  # of FEATURES, each with a unit normal prior
    widths: np.ndarray  # weights, laid out like WIDTH_PRIOR
    cost: float = 0.0  # what having fitted these takes off the log-likelihood (Laplace's approximation)

    @classmethod
    def unlearnt(cls, field: Field) -> Priors:
        return cls(field.shares, field.shares, np.zeros(FEATURES.shape[1]), _normalised(WIDTH_PRIOR))

    @property
    def counterparts(self) -> np.ndarray:
        return _normalised(self.field * np.exp(FEATURES @ self.coefficients))

    def ratio(self, pairs: Columns) -> np.ndarray | float:
        if "class" not in pairs:
            return 1.0
        ratio = (self.counterparts / self.chance)[pairs["class"]]
        if "dv" in pairs:
            known, terms = _velocity_terms(pairs)
            ratio[known] *= np.divide(*(self.widths @ terms))
        return ratio

    def chance_likelihood(self, pairs: Columns) -> float:
        """The log-likelihood of the pairs' classes and velocities, were they all chance neighbours."""
        by_class = np.log(self.chance)[pairs["class"]].sum() if "class" in pairs else 0
        return float(by_class + (np.log(self.widths[1] @ _velocity_terms(pairs)[1]).sum() if "dv" in pairs else 0))

    def refitted(self, pairs: Columns, posterior: np.ndarray) -> Priors:
        """One step towards the priors that suit pairs with these probabilities of being true."""
        if "class" not in pairs:
            return self
        true, false = (np.bincount(pairs["class"], p, len(self.field)) for p in (posterior, 1 - posterior))
        chance = self.field * (false + 10) / (self.field * false.sum() + 10)
        shares = self.counterparts
        centred = FEATURES - shares @ FEATURES
        curvature = true.sum() * (centred.T * shares) @ centred + np.eye(len(self.coefficients))
        step = np.linalg.solve(curvature, true @ centred - self.coefficients)
        coefficients = self.coefficients + step / max(1, np.abs(step).max())  # a whole Newton step can overshoot
        widths = self.widths
        if "dv" in pairs:
            known, terms = _velocity_terms(pairs)
            shares = np.array([posterior[known], 1 - posterior[known]]) / (widths @ terms)
            widths = _normalised(WIDTH_PRIOR + widths * (shares @ terms.T))
        cost = (coefficients @ coefficients + np.linalg.slogdet(curvature)[1]) / 2
        return replace(self, chance=_normalised(chance), coefficients=coefficients, widths=widths, cost=cost)


def _velocity_terms(pairs: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The pairs with two velocities, and each width's density over the field's: (widths + 1, those pairs)."""
    known = np.flatnonzero(np.isfinite(pairs["dv"]))
    exponent = np.minimum(0.5 * (pairs["dv"][known] / WIDTHS) ** 2, 60)
    gaussians = np.exp(-exponent) / ((2 * np.pi) ** 0.5 * WIDTHS * pairs["field_dv"][known])
    return known, np.vstack([gaussians, np.ones(len(known))])


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)
