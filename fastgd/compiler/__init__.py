"""All that touches the internals of Numba, or LLVM.

| Decorator | In Python | In compiled code |
|---|---|---|
| `inline`, `jitable` | The plain function | Inlined |
| `twin(function)` | `function` | The code that the twin picks for the argument types |
| `small_kernel` | Compiled | Inlined |
| `kernel` | Compiled | Called through a pointer |
| `public_kernel` | Compiled for plain arrays, and else the plain function | Called through a pointer |
"""

from .entry import embeddable, public_kernel, with_fast_path
from .inlining import inline, jitable, twin
from .kernel import Array, Buffer, Input, Output, kernel, small_kernel

__all__ = [
    "Array",
    "Buffer",
    "Input",
    "Output",
    "embeddable",
    "inline",
    "jitable",
    "kernel",
    "public_kernel",
    "small_kernel",
    "twin",
    "with_fast_path",
]
