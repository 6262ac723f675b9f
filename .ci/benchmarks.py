"""Runs each asv benchmark once, in one process. asv would start several for each, which takes far longer."""

import inspect
import itertools

from asv_benchmarks.benchmarks import fitting, kernels, loops

for module in fitting, kernels, loops:
    for name, cls in inspect.getmembers(module, inspect.isclass):
        if cls.__module__ != module.__name__ or not hasattr(cls, "params"):
            continue
        print(name, flush=True)
        for values in itertools.product(*(cls.params if len(cls.param_names) > 1 else [cls.params])):
            benchmark = cls()
            for method in (
                "setup",
                *(method for method in dir(cls) if method.startswith(("time_", "track_"))),
            ):
                if hasattr(benchmark, method):
                    getattr(benchmark, method)(*values)
