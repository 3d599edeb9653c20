"""Fingerprints: a digest of everything that decides a result, which is the same in every process."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from astropy.units import UnitBase
from pydantic import BaseModel


def fingerprint(*values: object, met: list[object] | None = None) -> str:
    """A digest of plain values, arrays, settings, dataclasses, partial functions and objects with an `identity`.

    Parameters
    ----------
    *values
        What to identify. An object that has an `identity` is represented by that alone.
    met : list, optional
        Collects the objects with an `identity` that the values hold, at any depth.
    """

    def canonical(value: Any) -> object:
        if hasattr(value, "identity"):
            if met is not None:
                met.append(value)
            return value.identity
        match value:
            case np.ndarray():
                return value.dtype.descr, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
            case bytes():
                return hashlib.sha256(value).hexdigest()
            case np.generic():
                return value.item()
            case np.dtype() | PurePath() | UnitBase():
                return str(value)
            case range():
                return value.start, value.stop, value.step
            case Mapping():
                return dict(value)
            case BaseModel():
                return value.model_dump(mode="json")
            case partial():
                return value.func, value.args, value.keywords
            case MethodType():
                return value.__self__, value.__name__
            case FunctionType():
                return value.__name__
            case _ if dataclasses.is_dataclass(value):
                return type(value).__name__, [getattr(value, f.name) for f in dataclasses.fields(value) if f.compare]
        raise TypeError(f"a {type(value).__name__} has no fingerprint")

    return hashlib.sha256(json.dumps(values, default=canonical, sort_keys=True).encode()).hexdigest()[:16]
