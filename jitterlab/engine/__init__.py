"""The event engine: cores, tasks, synchronisation, the ledger, typed events, `Part` and `Run`."""
