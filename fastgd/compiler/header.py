"""The C declarations of exported functions, and the names and types that C can take."""

import inspect
import re
import textwrap
from typing import Any

from numba import types

KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
MATHS = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs floor fma
    fmax fmin fmod frexp hypot ldexp lgamma llrint llround log log10 log1p log2 lrint lround modf nearbyint
    nextafter pow remainder rint round sin sincos sinh sqrt tan tanh tgamma trunc
"""
# What an exported object may need from the C and maths libraries.
C_LIBRARY = {"calloc", "free", "malloc", "memcmp", "memcpy", "memmove", "memset"} | {
    name + suffix for name in MATHS.split() for suffix in ("", "f")
}
_NAMES = {types.float64: "double", types.float32: "float", types.boolean: "bool", types.voidptr: "void *"}


def _checked_name(name: str, what: str, taken: set[str]) -> str:
    reserved = name in KEYWORDS.split() or re.match(r"__|_[A-Z]|u?int\w*_t$", name)
    if reserved or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"{what} {name!a} is no identifier that C and C++ allow; rename it")
    if name in taken:
        raise ValueError(f"{what} {name!a} is repeated, or is a name that the C code needs; rename it")
    taken.add(name)
    return name


def _declared(kind: Any, name: str, function: str) -> str:
    if isinstance(kind, types.CPointer):
        return _declared(kind.dtype, f"*{name}", function)
    if not (kind in _NAMES or isinstance(kind, types.Integer)):
        raise TypeError(
            f"{function} has the type {kind}, which C cannot take; use numbers, and pointers to them"
        )
    return f"{_NAMES.get(kind, f'{kind}_t')} {name}".replace("* ", "*")


def header(functions: list[tuple[Any, Any]], processor: tuple[str, str, str]) -> str:
    """For pairs of a Python function and its signature."""
    names, lines = {"main", *C_LIBRARY}, []
    for function, signature in functions:
        name, taken = _checked_name(function.__name__, "the function", names), {"result"}
        parameters = [
            _declared(kind, _checked_name(parameter, f"{name}'s parameter", taken), name)
            for parameter, kind in zip(inspect.signature(function).parameters, signature.args, strict=True)
        ]
        result = (
            [] if signature.return_type == types.void else [_declared(signature.return_type, "*result", name)]
        )
        lines.append(f"int32_t {name}({', '.join(result + parameters) or 'void'});")
    triple, cpu, features = processor
    needs = [
        triple,
        cpu or "generic",
        *(feature[1:] for feature in features.split(",") if feature.startswith("+")),
    ]
    notes = [
        "Exported by fastgd. Each function returns 1 if it raised, and else 0. Link with the maths library.",
        *textwrap.wrap(
            "It needs this system and processor: " + re.sub(r"[^\w .-]", "", " ".join(needs)), 100
        ),
    ]
    return "\n".join(
        [
            *(f"// {note}" for note in notes),
            "#pragma once\n#include <stdbool.h>\n#include <stdint.h>\n",
            '#ifdef __cplusplus\nextern "C" {\n#endif\n',
            *lines,
            "\n#ifdef __cplusplus\n}\n#endif\n",
        ]
    )
