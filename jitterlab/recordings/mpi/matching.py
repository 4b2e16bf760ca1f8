"""Which receive took each message, and which calls made up each collective."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.recordings.mpi_table import COLLECTIVES, NONE, SENDS

Rows = NDArray[np.int64]


def completions(calls: pd.DataFrame) -> Rows:
    """Return for each row the row that completes its operation, or NONE if none does."""
    rows = pd.DataFrame({"rank": calls["rank"], "request": calls["request"], "row": calls.index})
    is_wait = calls["op"] == "wait"
    begun = rows[(rows["request"] != NONE) & ~is_wait]
    waits = rows[is_wait].drop_duplicates(["rank", "request"])
    found = begun.merge(waits, "left", ["rank", "request"], suffixes=("", "_done"))
    done = np.arange(len(calls))
    done[found["row"]] = found["row_done"].where(found["row_done"] > found["row"], NONE)
    return done


def match_messages(calls: pd.DataFrame, done: Rows) -> tuple[pd.DataFrame, int]:
    """Pair sends with receives, in order for each envelope, as MPI does. Also return how many found no partner.

    The table has `source`, `target`, `bytes`, and the rows of the `send`, the `post` of its receive, and the calls by
    which it was `sent` (NONE if the sender never waits for that) and `received`.
    """
    envelope = ["source", "target", "comm", "tag"]

    def numbered(ops: Sequence[str], own: str, other: str, row: str) -> pd.DataFrame:
        side = calls.loc[calls["op"].isin(ops) & (calls["peer"] != NONE), ["rank", "peer", "comm", "tag"]]
        side = side.rename(columns={"rank": own, "peer": other})
        return side.assign(turn=side.groupby(envelope).cumcount(), **{row: side.index})

    sends, posts = numbered(SENDS, "source", "target", "send"), numbered(["recv"], "target", "source", "post")
    pairs = sends.merge(posts, "inner", [*envelope, "turn"]).sort_values("send", ignore_index=True)
    send, post = pairs["send"].to_numpy(), pairs["post"].to_numpy()
    is_buffered = (calls["op"] == "bsend").to_numpy()[send]
    messages = pairs[["source", "target", "send", "post"]].assign(
        bytes=calls["bytes"].to_numpy()[send], sent=np.where(is_buffered, NONE, done[send]), received=done[post]
    )
    return messages, len(sends) + len(posts) - 2 * len(pairs)


def with_handshakes(messages: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """Add for each synchronous send a byte that its receiver returns on posting, and that the sender waits for."""
    own = messages[(calls["op"] == "ssend").to_numpy()[messages["send"]] & (messages["sent"] != NONE)]
    back = own.rename(columns={"source": "target", "target": "source", "send": "post", "post": "send"})
    back = back.assign(bytes=1, received=back["sent"], sent=NONE)
    return pd.concat([messages, back]).sort_values("send", kind="stable", ignore_index=True)


def match_collectives(calls: pd.DataFrame, done: Rows) -> pd.DataFrame:
    """Return each rank's part in each collective: its rows `start` and `finish`, and the `instance` that they share."""
    parts = calls.loc[calls["op"].isin(COLLECTIVES) & (calls["comm"] != NONE), ["rank", "comm", "op", "peer", "bytes"]]
    turn = parts.groupby(["rank", "comm"]).cumcount()
    instance = parts.groupby([parts["comm"], turn]).ngroup()
    return parts.rename(columns={"peer": "root"}).assign(start=parts.index, finish=done[parts.index], instance=instance)
