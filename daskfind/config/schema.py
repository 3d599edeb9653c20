"""All settings of a search, and the ways in which users give them."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from daskfind.config.output import Measure, Output
from daskfind.config.physical import Physical
from daskfind.config.prepare import Absorption, Continuum, Flag, Flaws, Input, Ripple, Scale
from daskfind.config.presets import DEFAULT_PRESET, PLAIN, PRESETS
from daskfind.config.search import MIN_THRESHOLD, Detect, Filter, Link, Reliability, Select, Threshold
from daskfind.config.section import Section
from daskfind.config.segment import Apertures, Dilate
from daskfind.core.errors import DaskfindError
from daskfind.core.summary import html_summary

Changes = Mapping[str, Any]


class Config(Section):
    """Everything that decides a search's results. Make one with `Config.load`, and vary it with `updated`."""

    input: Input = Field(default_factory=Input)
    flag: Flag = Field(default_factory=Flag)
    flaws: Flaws = Field(default_factory=Flaws)
    continuum: Continuum = Field(default_factory=Continuum)
    scale: Scale = Field(default_factory=Scale)
    ripple: Ripple = Field(default_factory=Ripple)
    detect: Detect = Field(default_factory=Detect)
    threshold: Threshold = Field(default_factory=Threshold)
    link: Link = Field(default_factory=Link)
    filter: Filter = Field(default_factory=Filter)
    absorption: Absorption = Field(default_factory=Absorption)
    reliability: Reliability = Field(default_factory=Reliability)
    select: Select = Field(default_factory=Select)
    apertures: Apertures = Field(default_factory=Apertures)
    dilate: Dilate = Field(default_factory=Dilate)
    measure: Measure = Field(default_factory=Measure)
    physical: Physical = Field(default_factory=Physical)
    output: Output = Field(default_factory=Output)

    @classmethod
    def load(
        cls, preset: str | None = None, *, file: str | PathLike[str] | None = None, changes: Changes | None = None
    ) -> Config:
        """A preset, changed by a TOML file and then by single settings.

        Parameters
        ----------
        preset : {"deep", "serra2012"}, optional
            By default the one that the file names, or else "deep".
        file : path, optional
            TOML, as `daskfind settings` prints it.
        changes : dict, optional
            Such as ``{"detect.threshold": 4.5}``. `daskfind settings --markdown` gives the unit of each setting.
        """
        written = _flattened(_read_toml(Path(file))) if file else {}
        named = written.pop("preset", DEFAULT_PRESET)
        name = str(preset or named).lower()
        if name not in PRESETS:
            raise DaskfindError(f"unknown preset {name!r}: choose from {', '.join(PRESETS)}")
        return cls._validated({**PRESETS[name], **written, **_flattened(changes or {})})

    @classmethod
    def choose(cls, preset: str | None, config: Config | str | PathLike[str] | None, changes: Changes | None) -> Config:
        """The settings that the keywords of a search stand for.

        Parameters
        ----------
        preset, config, changes
            As `preset`, `config` and `settings` of `daskfind.find`.
        """
        if not isinstance(config, Config):
            return cls.load(preset, file=config, changes=changes)
        if preset is not None:
            raise DaskfindError("give a preset or a Config, not both")
        return config.updated(changes or {})

    @classmethod
    def plain(cls, changes: Changes) -> Config:
        """Settings that do nothing unasked: no flaw is removed, no noise scaled and no source segmented.

        Parameters
        ----------
        changes : dict
            What to ask for, by `section.key`.
        """
        return cls._validated({**PLAIN, **_flattened(changes)})

    def files(self) -> list[Path]:
        """The files that the settings name."""
        return [value for _, section in self for _, value in section if isinstance(value, Path)]

    def updated(self, changes: Changes) -> Config:
        """A copy with some settings changed.

        Parameters
        ----------
        changes : dict
            Such as ``{"select.reliability": 0.8}``.
        """
        return self._validated(self.flat() | _flattened(changes))

    def flat(self) -> dict[str, Any]:
        """Every setting by its `section.key`, as plain values."""
        return _flattened(self.model_dump(mode="json"))

    def differences(self, other: Config) -> dict[str, Any]:
        """The settings that differ from another search's, by `section.key`, with the values that they have here.

        Parameters
        ----------
        other : Config
            The settings to compare with.
        """
        theirs = other.flat()
        return {name: value for name, value in self.flat().items() if value != theirs[name]}

    @property
    def preset(self) -> str:
        """The preset from which the fewest settings differ."""
        return min(PRESETS, key=lambda name: len(self.differences(self.load(name))))

    def _repr_html_(self) -> str:
        return html_summary([("Preset", self.preset), *self.differences(self.load(self.preset)).items()])

    @classmethod
    def _validated(cls, flat: Changes) -> Config:
        known = [f"{name}.{key}" for name, section in cls.sections().items() for key in section.model_fields]
        nested: dict[str, dict[str, Any]] = {}
        for name, value in flat.items():
            if name not in known:
                hints = difflib.get_close_matches(name, known, 1)
                raise DaskfindError(f"unknown setting {name!r}" + "".join(f": did you mean {h}?" for h in hints))
            section, key = name.split(".")
            nested.setdefault(section, {})[key] = None if value == "" else value
        try:
            return cls.model_validate(nested)
        except ValidationError as error:
            fault = error.errors()[0]
            rule = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
            name = ".".join(map(str, fault["loc"][:2]))
            raise DaskfindError(f"{name} = {flat[name]!r}: {rule}" if name in flat else rule) from None

    @classmethod
    def sections(cls) -> dict[str, Any]:
        return {name: field.annotation for name, field in cls.model_fields.items()}

    @model_validator(mode="after")
    def _possible(self) -> Self:
        rating, size = self.reliability, self.filter
        by_peaks = rating.method == "peaks" or {"peak_snr", "kernel_xy", "kernel_z"} & set(rating.axes)
        needs_peaks = self.apertures.enable or (rating.enable and by_peaks)
        own_mask = self.input.mask and self.apertures.enable
        faults = {
            "reliability.kernel needs one width for each of reliability.axes": (
                rating.kernel and len(rating.kernel) != len(rating.axes)
            ),
            "reliability.axes names an axis twice": len(set(rating.axes)) < len(rating.axes),
            "apertures and reliability by peaks (preset deep) need smooth-and-clip without detect.replacement:"
            " start from the preset serra2012": (
                needs_peaks and not own_mask and (not self.detect.enable or self.detect.replacement is not None)
            ),
            "reliability by peaks cannot rate the voxels of input.mask": (
                rating.enable and by_peaks and self.input.mask and not own_mask
            ),
            "nothing to search with: enable detect or threshold, or give input.mask": not (
                self.detect.enable or self.threshold.enable or self.input.mask
            ),
            "select.negative needs reliability.enable = false": self.select.negative and rating.enable,
            f"threshold.value must be at least {MIN_THRESHOLD} times the noise": (
                self.threshold.enable and self.threshold.mode == "relative" and self.threshold.value < MIN_THRESHOLD
            ),
            "a minimum in [filter] lies above its maximum": any(
                getattr(size, f"min_{what}") > (getattr(size, f"max_{what}") or float("inf"))
                for what in ("size_xy", "size_z", "pixels", "fill")
            ),
        }
        for message, found in faults.items():
            if found:
                raise ValueError(message)
        return self


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The changes that `--set` gives.

    Parameters
    ----------
    assignments : iterable of str
        Each is `section.key=value`. A value is TOML, or else plain text.
    """
    changes = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise DaskfindError(f"{assignment!r} is not of the form section.key=value")
        try:
            changes[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            changes[name] = text
    return changes


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise DaskfindError(f"{path} is not TOML in UTF-8: {error}") from None


def _flattened(settings: Changes) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        entries = {f"{name}.{key}": v for key, v in value.items()} if isinstance(value, Mapping) else {name: value}
        flat |= {key.lower(): v for key, v in entries.items()}
    return flat
