"""Puts the variables of the config's `env_file` into the environment, for as long as a project is in use."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack

from ai_eval.patches.process import environment_variables
from ai_eval.patches.scope import SharedPatch

_patches: dict[frozenset[tuple[str, str]], SharedPatch] = {}


def default_variables(values: Mapping[str, str]) -> AbstractContextManager[None]:
    """Sets those of the variables that the environment lacks. Runs that overlap share them."""

    def apply(undo: ExitStack) -> None:
        missing = {name: value for name, value in values.items() if name not in os.environ}
        undo.enter_context(environment_variables(missing))

    return _patches.setdefault(frozenset(values.items()), SharedPatch(apply))
