"""Renders the common part of Nunjucks, promptfoo's template language.

Jinja parses it, as the two share their syntax. It is evaluated here, as they don't share their values: to
Nunjucks an empty list is true, and `true` prints in lower case. What else could differ is refused.
"""

import functools
import json
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jinja2
from jinja2 import nodes

from ai_eval.importers.promptfoo.reader import Untranslatable
from ai_eval.util.values import quote_briefly, text_of

_UNDEFINED: Any = type("Undefined", (), {})()
_MAX_WORK = 10_000_000
_STATEMENTS = (nodes.Output, nodes.TemplateData, nodes.If, nodes.For, nodes.Tuple)
_VALUES = (nodes.Name, nodes.Const, nodes.List, nodes.Getattr, nodes.Getitem, nodes.Filter, nodes.CondExpr)
_CONDITIONS = (nodes.Not, nodes.And, nodes.Or, nodes.Compare, nodes.Operand, nodes.Test)
_ORDERINGS = {"lt": operator.lt, "lteq": operator.le, "gt": operator.gt, "gteq": operator.ge}
_NAMES_WITH_ANOTHER_MEANING = ("True", "False", "None", "null")


def javascript_text(value: Any) -> str:
    """Returns the text that promptfoo, which runs on JavaScript, puts in a template for this value."""
    if isinstance(value, list):
        return ",".join(map(javascript_text, value))
    return "" if _is_missing(value) else text_of(_without_needless_decimals(value))


@functools.lru_cache(maxsize=64)
def parse(text: str) -> list[nodes.Node]:
    """Returns the texts, expressions and blocks that a template consists of, or raises `Untranslatable`."""
    environment = jinja2.Environment(keep_trailing_newline=True)
    if "\r\n" in text:
        environment.newline_sequence = "\r\n"
    try:
        for _, kind, token in environment.lex(text):
            _check_token(kind, token)
        template = environment.parse(text)
        for node in template.find_all(nodes.Node):
            _check_node(node)
    except (jinja2.TemplateSyntaxError, RecursionError) as error:
        raise Untranslatable(f"its Nunjucks can't be read: {str(error).rstrip('.')}") from None
    return [
        part for node in template.body for part in (node.nodes if isinstance(node, nodes.Output) else [node])
    ]


def _check_token(kind: str, token: str) -> None:
    has_odd_escape = kind == "string" and "\\" in re.sub(r"""\\[ntr\\'"]""", "", token)
    if has_odd_escape or (kind == "name" and token in _NAMES_WITH_ANOTHER_MEANING):
        raise _not_carried_over(quote_briefly(token))


def _check_node(node: nodes.Node) -> None:
    match node:
        case nodes.Name(name="env" | "_conversation" as name):
            raise Untranslatable(f"`{name}` is only known while promptfoo runs")
        case nodes.Filter(name=name) if name not in _FILTERS or node.dyn_args or node.dyn_kwargs:
            raise _not_carried_over(f"the filter `{name}`")
        case nodes.Test(name=name) if name not in ("defined", "undefined"):
            raise _not_carried_over(f"the test `{name}`")
        case nodes.Not(node=nodes.Compare()):  # Without brackets, Nunjucks negates only the left side.
            raise _not_carried_over("`not` before a comparison")
        case nodes.Compare(ops=[_, _, *_]):
            raise _not_carried_over("a chain of comparisons")
        case nodes.Compare() if node.find(nodes.Test):
            raise _not_carried_over("`is` inside a comparison")
        case nodes.For() if node.test or node.recursive:
            raise _not_carried_over("a `for` with a condition")
    # What `safe` gives is an object, which is true even if it is empty.
    is_printed = isinstance(node, nodes.Output)
    if not is_printed and any(getattr(child, "name", "") == "safe" for child in node.iter_child_nodes()):
        raise _not_carried_over("`safe` inside an expression")
    if not isinstance(node, (*_STATEMENTS, *_VALUES, *_CONDITIONS)):
        raise _not_carried_over("more than variables, filters, `if` and `for`")


def _not_carried_over(what: str) -> Untranslatable:
    return Untranslatable(f"its Nunjucks has {what}, which is not carried over")


def evaluate(parts: Iterable[nodes.Node], variables: Mapping[str, Any]) -> str:
    """Returns the text of parsed parts, or raises `Untranslatable`."""
    return _Renderer().text(parts, variables)


class _Renderer:
    """Renders one template, and stops one whose loops expand too far."""

    def __init__(self) -> None:
        self._work = 0

    def text(self, parts: Iterable[nodes.Node], scope: Mapping[str, Any]) -> str:
        text = "".join(self._text_of(part, scope) for part in parts)
        self._work += len(text) + 50
        if self._work > _MAX_WORK:
            raise Untranslatable("its Nunjucks expands too far")
        return text

    def _text_of(self, node: nodes.Node, scope: Mapping[str, Any]) -> str:
        match node:
            case nodes.TemplateData():
                return node.data
            case nodes.Output():
                return self.text(node.nodes, scope)
            case nodes.If():
                taken = (branch for branch in (node, *node.elif_) if _is_true(_value(branch.test, scope)))
                return self.text(next((branch.body for branch in taken), node.else_), scope)
            case nodes.For():
                rounds = _rounds(node, scope)
                texts = [self.text(node.body, {**scope, **names}) for names in rounds]
                return "".join(texts) if rounds else self.text(node.else_, scope)
        return javascript_text(_value(node, scope))


def _rounds(loop: nodes.For, scope: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns the names that each round of a loop sets."""
    items = _value(loop.iter, scope)
    rounds: list[dict[str, Any]]
    match loop.target, items:
        case _ if not _is_true(items):
            rounds = []
        case nodes.Name(name=name), list() | str() if _length(items) == len(items):
            rounds = [{name: item} for item in items]
        case nodes.Tuple(items=[nodes.Name(name=key), nodes.Name(name=name)]), dict():
            rounds = [{key: field, name: item} for field, item in items.items()]
        case _:
            raise _not_carried_over(f"such a loop over {quote_briefly(items)}")
    length = len(rounds)
    for index, names in enumerate(rounds):
        names["loop"] = {"index": index + 1, "index0": index, "length": length}
        names["loop"] |= {"revindex": length - index, "revindex0": length - index - 1}
        names["loop"] |= {"first": index == 0, "last": index == length - 1}
    return rounds


def _value(node: Any, scope: Mapping[str, Any]) -> Any:
    match node:
        case nodes.Name():
            return scope.get(node.name, _UNDEFINED)
        case nodes.Const():
            return node.value
        case nodes.List():
            return [_value(item, scope) for item in node.items]
        case nodes.Getattr():
            return _member(_value(node.node, scope), node.attr)
        case nodes.Getitem():
            return _member(_value(node.node, scope), _value(node.arg, scope))
        case nodes.CondExpr():
            chosen = node.expr1 if _is_true(_value(node.test, scope)) else node.expr2
            return "" if chosen is None else _value(chosen, scope)
        case nodes.Not():
            return not _is_true(_value(node.node, scope))
        case nodes.And() | nodes.Or():
            left = _value(node.left, scope)
            return left if _is_true(left) == isinstance(node, nodes.Or) else _value(node.right, scope)
        case nodes.Test():
            return (_value(node.node, scope) is _UNDEFINED) == (node.name == "undefined")
        case nodes.Compare(ops=[operand]):
            return _compare(_value(node.expr, scope), operand.op, _value(operand.expr, scope))
        case nodes.Filter():
            return _filtered(node.name, [_value(argument, scope) for argument in (node.node, *node.args)])
    raise _not_carried_over("a tuple")


def value_at(name: str, variables: Mapping[str, Any]) -> Any:
    """Returns the value of a dotted name such as `user.name` or `items.length`, for `javascript_text`."""
    return functools.reduce(_member, name.split("."), variables)


def _is_missing(value: Any) -> bool:
    return value is None or value is _UNDEFINED


def _is_true(value: Any) -> bool:
    return isinstance(value, list | dict) or (value is not _UNDEFINED and bool(value))


def _member(value: Any, key: Any) -> Any:
    if isinstance(value, dict):
        return value.get(javascript_text(key), _UNDEFINED)
    if isinstance(value, str | list) and key == "length":
        return _length(value)
    if isinstance(value, str | list) and javascript_text(key).isdecimal() and int(key) < len(value):
        return value[int(key)]
    return _UNDEFINED


def _compare(left: Any, operation: str, right: Any) -> bool:
    """Compares values of one type. JavaScript converts others, by rules that are not followed here."""
    are_numbers = {type(left), type(right)} <= {int, float}
    if operation in ("eq", "ne") and (_is_missing(left) or _is_missing(right)):
        return (_is_missing(left) and _is_missing(right)) == (operation == "eq")
    if operation in ("eq", "ne") and (are_numbers or {type(left), type(right)} in ({str}, {bool})):
        return bool(left == right) == (operation == "eq")
    if operation in _ORDERINGS and are_numbers:
        return bool(_ORDERINGS[operation](left, right))
    if operation in _ORDERINGS and _UNDEFINED in (left, right):
        return False
    if operation in ("in", "notin") and isinstance(left, str) and isinstance(right, str | list | dict):
        return (left in right) == (operation == "in")
    raise _not_carried_over(f"a comparison of {_shown(left)} with {_shown(right)}")


def _shown(value: Any) -> str:
    return "a missing var" if value is _UNDEFINED else quote_briefly(value)


def _filtered(name: str, arguments: list[Any]) -> Any:
    try:
        return _FILTERS[name](*arguments)
    except (TypeError, ValueError):
        raise _not_carried_over(f"`{name}` of {_shown(arguments[0])}") from None


def _default(value: Any, fallback: Any, for_any_false_value: Any = False) -> Any:
    is_kept = _is_true(value) if _is_true(for_any_false_value) else value is not _UNDEFINED
    return value if is_kept else fallback


def _length(value: Any) -> int:
    if isinstance(value, str):
        return len(value.encode("utf-16-le")) // 2
    return 0 if _is_missing(value) else len(value)


def _dump(value: Any, indent: Any = None) -> Any:
    if value is _UNDEFINED:
        return value
    separators = (",", ": " if indent else ":")
    plain = _without_needless_decimals(value)
    return json.dumps(plain, ensure_ascii=False, indent=min(indent or 0, 10) or None, separators=separators)


def _without_needless_decimals(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_needless_decimals(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_needless_decimals, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e21 else value


def _text_or_empty(value: Any) -> Any:
    return "" if _is_missing(value) else value


def _replace(text: Any, old: Any, new: Any) -> str:
    if not old or str.count(text, old) * len(new) > _MAX_WORK:
        raise ValueError
    return str.replace(text, old, new)


# Each raises TypeError or ValueError for what Nunjucks would convert or fail on.
_FILTERS: dict[str, Callable[..., Any]] = {
    "default": _default,
    "d": _default,
    "length": _length,
    "dump": _dump,
    "load": lambda text: json.loads(text),
    "safe": lambda text: str.__str__(_text_or_empty(text)),
    "upper": lambda text: str.upper(_text_or_empty(text)),
    "lower": lambda text: str.lower(_text_or_empty(text)),
    "capitalize": lambda text: str.capitalize(_text_or_empty(text)),
    "trim": lambda text: str.strip(text),
    "replace": _replace,
    "join": lambda items, separator="": str.join(separator, map(javascript_text, list.copy(items))),
    "first": lambda items: _member(list.copy(items), 0),
    "last": lambda items: _member(list.copy(items)[-1:], 0),
}
