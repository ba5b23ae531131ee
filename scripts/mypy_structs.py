"""A mypy plugin that refuses the helpers of `dataclasses` on a msgspec struct.

To mypy a struct looks like a dataclass, so such a call would pass, and then fail at run time.
"""

from collections.abc import Callable
from functools import partial

from mypy.plugin import FunctionContext, Plugin
from mypy.types import Instance, Type, TypeVarType, flatten_nested_unions, get_proper_type

_HELPERS = {f"dataclasses.{name}" for name in ("replace", "asdict", "astuple", "fields")}


def _refuse_struct(helper: str, context: FunctionContext) -> Type:
    for member in map(get_proper_type, flatten_nested_unions(context.arg_types[0])):
        given = get_proper_type(member.upper_bound) if isinstance(member, TypeVarType) else member
        if isinstance(given, Instance) and given.type.has_base("msgspec.Struct"):
            instead = helper.replace("dataclasses", "msgspec.structs")
            context.api.fail(f'"{given.type.name}" is a msgspec struct; use {instead}', context.context)
    return context.default_return_type


class StructPlugin(Plugin):
    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        return partial(_refuse_struct, fullname) if fullname in _HELPERS else None


def plugin(version: str) -> type[Plugin]:
    return StructPlugin
