"""exp, log and log1p of a vector, to 3 ulp. LLVM's own call libm once for each lane."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from .vector import llvm, prefer

multiply_add = llvm("fmuladd")


def _horner(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    constants = [ir.Constant(x.type, value) for value in reversed(coefficients)]
    return functools.reduce(lambda total, term: multiply_add(builder, total, x, term), constants)


def _estrin(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """A few more operations than Horner's rule, and a third of its latency."""
    terms = [ir.Constant(x.type, value) for value in coefficients[1:]]
    power = x
    while len(terms) > 1:
        paired = [multiply_add(builder, terms[k + 1], power, terms[k]) for k in range(0, len(terms) - 1, 2)]
        terms, power = paired + terms[2 * len(paired) :], builder.fmul(power, power)
    return multiply_add(builder, terms[0], x, ir.Constant(x.type, coefficients[0]))


def _format(x: Any) -> tuple[Any, Any]:
    """The facts of the lanes' float type, and the vector type of their bits."""
    facts = np.finfo(np.float64 if x.type.element == ir.DoubleType() else np.float32)
    return facts, ir.VectorType(ir.IntType(facts.bits), x.type.count)


def exp(builder: Any, x: Any) -> Any:
    """eˣ = 2ᵏ·eʳ for |r| ≤ ½ ln 2. A result within twice the least normal number may be 0."""
    (facts, bits), constant = _format(x), functools.partial(ir.Constant, x.type)
    x = prefer(">")(builder, x, constant(facts.minexp * math.log(2)))
    x = prefer("<")(builder, x, constant((facts.maxexp + 0.25) * math.log(2)))
    # Adding this rounds x / ln 2 to a whole k, and leaves the biased exponent of 2ᵏ⁻¹ in the low
    # bits. 2ᵏ itself would overflow before eˣ does.
    rounder = constant(1.5 * 2**facts.nmant - facts.minexp)
    biased = multiply_add(builder, x, constant(1 / math.log(2)), rounder)
    k = builder.fsub(biased, rounder)
    double = facts.bits == 64
    # ln 2 in two parts; k times the first is exact.
    for part in (
        (0.693147180369123816490, 1.90821492927058770002e-10) if double else (0.693359375, -2.12194440e-4)
    ):
        x = multiply_add(builder, k, constant(-part), x)
    power = builder.bitcast(
        builder.shl(builder.bitcast(biased, bits), ir.Constant(bits, facts.nmant)), x.type
    )
    polynomial = _estrin if x.type.count <= 2 else _horner  # a step waits for its one row
    series = polynomial(builder, x, [2 / math.factorial(degree) for degree in range(14 if double else 8)])
    return builder.fmul(series, power)


def _log(builder: Any, x: Any, addend: float, extra_exponent: Any = None) -> Any:
    """log(u) for a normal u = x + addend, as k·ln 2 + 2·atanh((u − 2ᵏ) / (u + 2ᵏ)) with 2ᵏ near u."""
    (facts, bits), constant = _format(x), functools.partial(ir.Constant, x.type)
    integer = functools.partial(ir.Constant, bits)
    u = builder.fadd(x, constant(addend)) if addend else x
    rounded = builder.add(builder.bitcast(u, bits), integer(int((2 - math.sqrt(2)) * 2**facts.nmant)))
    biased = builder.lshr(rounded, integer(facts.nmant))
    # Put under the exponent of 2ⁿᵐᵃⁿᵗ, an integer reads as a float, with no conversion.
    as_float = builder.bitcast(builder.or_(biased, builder.bitcast(constant(2.0**facts.nmant), bits)), x.type)
    k = builder.fsub(as_float, constant(2.0**facts.nmant + facts.maxexp - 1))
    # Quartered, u + 2ᵏ cannot overflow. The addend meets 2ᵏ first, so that x keeps its digits.
    quarter = builder.bitcast(builder.shl(builder.sub(biased, integer(2)), integer(facts.nmant)), x.type)
    below = multiply_add(builder, x, constant(0.25), builder.fsub(constant(addend / 4), quarter))
    s = builder.fdiv(below, multiply_add(builder, u, constant(0.25), quarter))
    terms = 10 if facts.bits == 64 else 5
    atanh = builder.fmul(s, _horner(builder, builder.fmul(s, s), [2 / (2 * j + 1) for j in range(terms)]))
    k = k if extra_exponent is None else builder.fadd(k, extra_exponent)
    result = multiply_add(builder, k, constant(math.log(2)), atanh)
    edge = builder.select(
        builder.fcmp_ordered("==", u, constant(0.0)), constant(-math.inf), constant(math.nan)
    )
    result = builder.select(builder.fcmp_ordered(">", u, constant(0.0)), result, edge)
    return builder.select(builder.fcmp_ordered("==", u, constant(math.inf)), u, result)


def log(builder: Any, x: Any) -> Any:
    (facts, _), constant = _format(x), functools.partial(ir.Constant, x.type)
    tiny, boost = builder.fcmp_ordered("<", x, constant(16 * float(facts.tiny))), facts.nmant + 4
    x = builder.select(tiny, builder.fmul(x, constant(2.0**boost)), x)
    return _log(builder, x, 0.0, builder.select(tiny, constant(-float(boost)), constant(0.0)))


def log1p(builder: Any, x: Any) -> Any:
    negligible = builder.fcmp_ordered("<", llvm("fabs")(builder, x), ir.Constant(x.type, 1e-20))
    return builder.select(negligible, x, _log(builder, x, 1.0))  # a quarter of x could underflow
