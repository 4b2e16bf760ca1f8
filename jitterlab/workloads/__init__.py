"""Thread programs and the workloads that are made of them."""

import lazy_loader

__getattr__ = lazy_loader.attach(__name__, ["ops"])[0]  # for `jl.ops`
