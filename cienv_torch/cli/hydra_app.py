"""Hydra at the edge: composing a config and handing it on as plain values."""

import os
from collections.abc import Callable
from typing import Any, cast

from ..configs import CONF
from ..errors import UsageError
from . import guarded


def run_hydra(config_name: str, job: Callable[[Any], Any], group: str = "") -> int:
    """Runs ``job`` on the config that the command line composes, once or as a sweep."""
    import hydra
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException

    def launch() -> None:
        try:
            hydra.main(str(CONF / group), config_name, version_base="1.3")(job)()
        except (HydraException, OmegaConfBaseException) as error:
            cause = str(error).partition("Config search path")[0].strip() or str(error.__cause__)
            raise UsageError(cause) from None

    # Hydra then hands errors on, where it would print their tracebacks itself.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    return guarded(launch)


def plain(config: Any) -> dict[str, Any]:
    from omegaconf import OmegaConf

    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
