"""Formulas: named tuples of numbers whose methods compile into the kernels, such as losses.

A user *declares* a class. Kernels see a *frozen* copy of it, whose methods are snapshots and whose
name ends in their digest. That name is part of the Numba type, and so of every cache key.
"""

import collections
import functools
import importlib
import inspect
import operator
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar

import numpy as np
from numba import types
from numba.core.typing import signature, templates
from numba.extending import lower_builtin

from .cache import digest
from .inlining import Code, inlined, refusal
from .simd.scalars import lane_by_lane
from .snapshot import CONSTANTS, Snapshot

DECLARED: dict[type, None] = {}  # in the order of their definitions
FROZEN: set[type] = set()
_by_name: dict[str, Any] = {}
_latest: dict[type, tuple[Snapshot, Any]] = {}  # of each declared class
_NUMBA_TYPES = {int: types.int64, bool: types.boolean, float: types.float64}


class Formula:
    """The base of a family of formulas, which holds the defaults for their methods."""

    __slots__ = ()
    vectorised: ClassVar[bool] = False  # whether its methods compile for SIMD vectors as they stand
    _declared: ClassVar[Any]
    _field_types: ClassVar[tuple[type, ...]]
    _cacheable: ClassVar[bool]
    _last: ClassVar[tuple[Any, Any]] = None, None  # the instance that was frozen last, and its copy

    def __reduce__(self) -> tuple[Any, ...]:
        return frozen, (self._declared._make(self),)

    def __repr__(self) -> str:
        return repr(self._declared._make(self))

    def check_fields(self) -> None:
        """Refuses fields that are out of range. Compiled code calls it too."""


def declare(cls: Any, family: type[Formula], method: str) -> Any:
    """Makes a named tuple class that defines `method` a member of `family`."""
    if not (hasattr(cls, "_fields") and hasattr(cls, "__mro__")):
        raise TypeError(
            f"a custom {family.__name__.lower()} must be a subclass of typing.NamedTuple; got {cls!r}"
        )
    name = cls.__name__
    if not isinstance(getattr(cls, method, None), FunctionType):
        raise TypeError(f"{name} needs a method {method}")
    if taken := [field for field in cls._fields if hasattr(family, field)]:
        raise TypeError(f"{name} has a field {taken[0]!r}, a name that fastgd uses; rename it")
    if any(other.__name__ == name for other in DECLARED):
        # Numba's dispatcher tells named tuples apart by name alone, and would run the earlier one.
        cls.__name__, show = f"{name}_{len(DECLARED)}", cls.__repr__
        cls.__repr__ = lambda self: show(self).replace(cls.__name__, name, 1)
    cls._family, DECLARED[cls] = family, None
    return cls


def is_member(cls: type, family: type[Formula]) -> bool:
    """Whether `cls` was declared as one of `family`."""
    return getattr(cls, "_family", None) is family


def _field_type(cls: Any, name: str) -> type:
    annotation = next(
        (a[name] for base in cls.__mro__ if name in (a := inspect.get_annotations(base))), float
    )
    written = getattr(annotation, "__forward_arg__", getattr(annotation, "__name__", annotation))
    return {"int": int, "bool": bool}.get(str(written), float)


def frozen_class(cls: Any) -> Any:
    """The frozen copy of a declared class, for its methods as they are now."""
    if (latest := _latest.get(cls)) and latest[0].is_current():
        return latest[1]
    snapshot, own = Snapshot(), cls.__module__.partition(".")[0] == "fastgd"
    members = {
        name: inspect.getattr_static(cls, name)
        if own
        else snapshot.take(functools.partial(getattr, cls, name))
        for name in dir(cls)
        if not name.startswith("_") and (isinstance(getattr(cls, name), FunctionType | CONSTANTS | tuple))
    }
    fields = tuple(_field_type(cls, name) for name in cls._fields)
    identity = digest(snapshot.digest, list(members), cls._fields, fields, own)
    name = f"{cls.__qualname__.rpartition('.')[2]}_{identity}"
    if name not in _by_name:
        members |= {"__slots__": (), "_field_types": fields, "_cacheable": snapshot.cacheable}
        _by_name[name] = type(name, (cls._family, collections.namedtuple(name, cls._fields)), members)
        FROZEN.add(_by_name[name])
    _by_name[name]._declared, _latest[cls] = cls, (snapshot, _by_name[name])
    return _by_name[name]


def frozen(formula: Any) -> Any:
    """The frozen copy of an instance of a declared class."""
    cls = frozen_class(type(formula))
    if (last := cls._last)[0] is not formula:  # a loop passes the same one again and again
        fields = map(_field, formula, cls._field_types, cls._fields, (cls,) * len(formula))
        cls._last = last = formula, tuple.__new__(cls, fields)
    return last[1]


def _field(value: Any, kind: type, name: str, cls: Any) -> Any:
    if type(value) is kind:
        return value
    try:
        if not isinstance(value, str | bytes | complex):
            return (
                kind(value) if kind is float or isinstance(value, np.bool_) else kind(operator.index(value))
            )
    except (TypeError, ValueError):
        pass
    needed = {float: "a real number", int: "a whole number", bool: "True or False"}[kind]
    raise TypeError(f"{cls._declared.__qualname__}'s {name} must be {needed}; got {value!r}")


# The same, for Numba's types


def _type_of(cls: Any) -> Any:
    return types.BaseTuple.from_types([_NUMBA_TYPES[kind] for kind in cls._field_types], cls)


def frozen_type(kind: Any) -> Any:
    """The type of `frozen(value)` for a value of a declared class. Other types come back as they are."""
    if not hasattr(getattr(kind, "instance_class", None), "_family") or not isinstance(kind, types.BaseTuple):
        return kind
    result = _type_of(frozen_class(kind.instance_class))
    for name, given, wanted in zip(kind.fields, kind, result, strict=True):
        if not isinstance(given, types.Integer | types.Boolean | type(wanted)):
            raise refusal(
                f"{kind.instance_class.__qualname__}'s {name} must be a number like {wanted}; got {given}"
            )
    return result


def is_cacheable(kind: Any) -> bool:
    return getattr(getattr(kind, "instance_class", None), "_cacheable", True)


def to_reference(kind: Any) -> Any:
    """A type in a form that can be pickled. A formula goes by name, so that it comes back as it then is."""
    cls = getattr(kind, "instance_class", None)
    if cls not in FROZEN:
        return kind
    return cls._declared.__module__, cls._declared.__qualname__, cls.__name__, cls._field_types


def from_reference(reference: Any) -> Any:
    if not isinstance(reference, tuple):
        return reference
    module_name, qualname, name, field_types = reference
    if name not in _by_name:
        module = importlib.import_module(module_name)
        found = [
            frozen_class(cls)
            for cls in list(DECLARED)
            if cls.__qualname__ == qualname and sys.modules.get(cls.__module__) is module
        ]
        if name not in _by_name:  # it has been edited
            if not found or found[-1]._field_types != field_types:
                raise TypeError(
                    f"a cached function uses {module_name}.{qualname}, which is gone or has other fields; "
                    "delete that function's .nbi and .nbc files"
                )
            return _type_of(found[-1])
    return _type_of(_by_name[name])


@functools.cache
def _method_code(name: str, kinds: tuple[Any, ...]) -> Code:
    cls = kinds[0].instance_class
    function = getattr(cls, name)

    def plan(*kinds: Any) -> Code:
        call = inspect.signature(function).bind(*kinds).arguments
        return inlined(function, tuple(call.items()), allocates=not cls.vectorised)

    # A helper of the user's own keeps the types that it returns.
    return (
        plan(*kinds)
        if cls.vectorised or not hasattr(cls._declared._family, name)
        else lane_by_lane(plan, kinds)
    )


@functools.cache
def _method_template(name: str) -> type:
    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        if not len(sig.args[0]):  # Numba takes a tuple with no fields for no receiver at all
            args = [context.make_tuple(builder, sig.args[0], []), *args]
        return _method_code(name, sig.args).emit(context, builder, args)

    def generic(self: Any, args: Any, kws: Any) -> Any:
        kinds = tuple(map(types.unliteral, args))
        return (
            None
            if kws
            else signature(_method_code(name, (self.this, *kinds)).return_type, *kinds, recvr=self.this)
        )

    key: Callable[..., Any] = lower_builtin(lower, types.VarArg(types.Any))(lower)
    return type(name, (templates.AbstractTemplate,), {"key": key, "generic": generic})


@templates.infer_getattr
class _Methods(templates.AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, kind: Any, name: str) -> Any:
        if kind.instance_class in FROZEN and isinstance(
            getattr(kind.instance_class, name, None), FunctionType
        ):
            return types.BoundFunction(_method_template(name), kind)
        return None
