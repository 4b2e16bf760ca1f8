"""The kinds of delay that a synchronisation call can bear."""

# Each kind that a waker bears is followed by the kind that the woken thread bears.
SYNC_KINDS = ("signal", "signal-wait", "broadcast", "broadcast-wait", "unlock", "lock-unlock")
SIGNAL, SIGNAL_WAIT, BROADCAST, BROADCAST_WAIT, UNLOCK, LOCK_UNLOCK = range(len(SYNC_KINDS))
