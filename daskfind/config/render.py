"""The schema as a TOML template and as the reference page."""

import json
import textwrap
from typing import Any

from daskfind.config.presets import PRESETS
from daskfind.config.schema import Config
from daskfind.config.section import choices


def as_toml(config: Config) -> str:
    """Every setting with its value and its meaning. An empty string is a setting that is not set."""
    values = config.flat()
    lines = [f"preset = {_toml(config.preset)}  # for the settings that this file lacks, such as later ones", ""]
    for name, section in Config.sections().items():
        lines += [f"[{name}]  # {section.__doc__}"]
        for key, field in section.model_fields.items():
            lines += textwrap.wrap(_meaning(field), 100, initial_indent="# ", subsequent_indent="# ")
            lines += [f"{key} = {_toml(values[f'{name}.{key}'])}"]
        lines += [""]
    return "\n".join(lines)


def as_markdown() -> str:
    """A table for each section, with every preset's values."""
    presets = [Config.load(name).flat() for name in PRESETS]
    lines = []
    for name, section in Config.sections().items():
        lines += [f"## [{name}]", "", section.__doc__, "", _row("Key", *PRESETS, "Meaning")]
        lines += [_row(*["---"] * (len(presets) + 2))]
        for key, field in section.model_fields.items():
            values = (f"`{_toml(preset[f'{name}.{key}'])}`" for preset in presets)
            lines += [_row(f"`{key}`", *values, _meaning(field))]
        lines += [""]
    return "\n".join(lines)


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _toml(value: Any) -> str:
    return json.dumps("" if value is None else value, ensure_ascii=False)


def _meaning(field: Any) -> str:
    words = ", ".join(choices(field.annotation))
    return " ".join(field.description.split()) + (f" Choices: {words}." if words else "")
