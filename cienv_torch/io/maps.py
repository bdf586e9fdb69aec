"""Maps from presets and YAML files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError
from ..implant.map import PRESETS, Map, make_map
from .files import read_text

MapChoice = str | Path | Map | Sequence["str | Path | Map"] | None
FORMAT_VERSION = 1
MAX_BYTES = 2**16
MAX_DEPTH = 4
_EARS = ("left", "right")


class _Loader(yaml.BaseLoader):
    """Leaves values as text for `Map` to read, so that 070 is not octal and "no" not false."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        settings = {}
        for key_node, value_node in node.value:
            key = re.sub(r"[\s-]+", "_", str(self.construct_object(key_node)).strip().lower())
            if key in settings:
                raise InputError(f"{key}: given twice")
            value = self.construct_object(value_node, True)
            settings[key] = value.lower() if isinstance(value, str) else value
        return settings


def _parse(text: str) -> dict[str, Any]:
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(
            event, yaml.CollectionEndEvent
        )
        if depth > MAX_DEPTH:
            raise InputError(f"nested deeper than the limit of {MAX_DEPTH} levels")
    settings = yaml.load(text, _Loader)
    if not isinstance(settings, dict):
        raise InputError("expected lines of the form key: value")
    return settings


def _ear(settings: dict[str, Any]) -> Map:
    for key, value in settings.items():
        if isinstance(value, str) and "," in value:
            raise InputError(f"{key}: write decimals with a point, and lists as [1, 2, 3]")
    if settings.get("analysis_rate") in ("", "null", "none", "~"):
        settings["analysis_rate"] = None
    return make_map(**settings)


def read_maps(path: Path) -> list[Map]:
    """One map, or two where the file has ``left`` and ``right``; keys outside these serve both."""
    text = read_text(path, MAX_BYTES)
    try:
        settings = _parse(text)
        if (version := settings.pop("format_version", "1")) != str(FORMAT_VERSION):
            raise InputError(f"format_version: {str(version)[:20]} is unknown; upgrade cienv_torch")
        ears = [settings.pop(ear) for ear in _EARS if ear in settings]
        if ears and (len(ears) < 2 or not all(isinstance(ear, dict) for ear in ears)):
            raise InputError("left, right: give both, each with its own keys, or neither")
        return [_ear(settings | ear) for ear in ears or [{}]]
    except (InputError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None


def load_maps(choice: MapChoice) -> list[Map]:
    if choice is None:
        return []
    if isinstance(choice, Map):
        return [choice]
    if isinstance(choice, str | Path):
        if choice in PRESETS:
            return [make_map(str(choice))]
        if not Path(choice).exists():
            raise InputError(f"no map {str(choice)!r}; choose {', '.join(PRESETS)} or a YAML file")
        return read_maps(Path(choice))
    maps = [each for item in choice for each in load_maps(item)]
    if len(maps) > len(_EARS):
        raise InputError("give one map, or one for each of two ears")
    return maps
