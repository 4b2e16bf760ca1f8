"""The event engine: cores, tasks, synchronisation, the ledger, typed events, `Part` and `Run`."""

import lazy_loader

__getattr__ = lazy_loader.attach(__name__, ["events"])[0]  # for `jl.events`
