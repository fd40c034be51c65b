"""Reads the `check` dialect of StableHLO's interpreter tests, which jaxlib cannot parse.

Each op is respelled, in place, as the custom call by which StableHLO's other tests say the same.
"""

import itertools
import re

_VALUE = r"%[\w$.#-]+"
_TYPE = r"tensor<(?:[^<>]|<[^<>]*>)*>"
_NUMBER = r"[-+.\w]+"
_CHECK = re.compile(
    rf"""
    "(?:[^"\\\n]|\\.)*+" | //[^\n]* |
    (?<![@\w.]) check\.(?P<name> expect_(?:eq|almost_eq|close)) (?:_const)?
    \s* (?P<got> {_VALUE}) \s*,\s*
    (?: (?P<want> {_VALUE}) | (?P<constant> dense<[^<>]*>) )
    (?P<options> (?: \s*,\s* \w+ \s*=\s* {_NUMBER} )* (?: \s* \{{[^{{}}]*\}} )? )
    \s*:\s* (?: \{{[^{{}}]*\}} \s* )? (?P<type> {_TYPE}) (?: \s*,\s* {_TYPE} )?
    (?P<more> (?: \s*,\s* \w+ \s*=\s* {_NUMBER} )* (?: [ \t]* \{{[^{{}}]*\}} )? )
    """,
    re.VERBOSE,
)
_OPTION = re.compile(rf"(tolerance|max_ulp_difference)\s*=\s*({_NUMBER})")
# The dialect's own default, which is stricter than the custom call's.
_DEFAULTS = {"expect_almost_eq": {"tolerance": "1.0e-4"}}


def has_check_ops(text: str) -> bool:
    return "check.expect" in text and any(found["name"] for found in _CHECK.finditer(text))


def respell_checks(text: str) -> str:
    """Every line keeps its number."""
    numbers = itertools.count()

    def respelled(found: re.Match[str]) -> str:
        if not (name := found["name"]):
            return found[0]
        start, want, tensor, constant = found.start(), found["want"], found["type"], ""
        line, column = text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start)
        place = f'loc("-":{line}:{column})'
        if want is None:
            want = f"%check.expected{next(numbers)}"
            constant = f"{want} = stablehlo.constant {found['constant']} : {tensor} {place} "
        options = _DEFAULTS.get(name, {}) | dict(_OPTION.findall(found["options"] + found["more"]))
        marks = "".join(f', check.{key} = "{value}"' for key, value in options.items())
        call = (
            f"{constant}stablehlo.custom_call @check.{name}({found['got']}, {want}) "
            f"{{has_side_effect = true{marks}}} : ({tensor}, {tensor}) -> () {place}"
        )
        return call + "\n" * (found[0].count("\n") - call.count("\n"))

    return _CHECK.sub(respelled, text) if "check.expect" in text else text
