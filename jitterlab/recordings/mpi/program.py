"""A recorded message-passing program as the model sees it: steps of work, messages and collectives."""

from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.base.units import counted, format_percent
from jitterlab.recordings.mpi import matching
from jitterlab.recordings.mpi.denoise import without_host_noise
from jitterlab.recordings.mpi.steps import find_steps
from jitterlab.recordings.mpi_table import COLLECTIVES, NONE
from jitterlab.recordings.recording import Recording

# What happens in a call, in this order. A message is POSTed by its receiver, and later RECEIVED.
WORK, POST, SEND, START, RECEIVED, SENT, FINISH = range(7)
_PROBES = ["probe_before_ns", "probe_after_ns"]


class MpiProgram:
    """The part of a recording that is replayed: its first `most_steps` steps, without set-up.

    - `calls`: a row for each call, but for polls and probes, whose work goes to the next. It has `rank`, `call`,
      `site`, `op`, `start_ns`, `end_ns`, `step` (NONE in set-up), `recorded_ns` (the work before it), `work_ns` (what
      is replayed of that), and `epoch`, the number of collectives of all ranks before it.
    - `messages`: as `matching.match_messages` gives them, with rows of `calls`. `within` marks those that are replayed.
    - `collectives`: likewise, but only those that are replayed.
    """

    def __init__(self, recording: Recording, *, denoise: bool = True, most_steps: int | None = None) -> None:
        if recording.mpi is None or recording.mpi.empty:
            raise InputError(f"{recording.name} holds no MPI calls. Record a program with: jitterlab record mpi")
        if missing := recording.lost.get("ranks without a log"):
            raise InputError(
                f"{recording.name} lacks {counted(missing, 'rank')}, so it cannot be replayed. Record it again."
            )
        self.recording, rows = recording, recording.mpi
        self.communicators: list[list[int]] = recording.details["communicators"]
        self.ranks = len(self.communicators[0])
        self.calls, call_of = _calls(rows, np.array([len(each) == self.ranks for each in self.communicators]))
        step, work, self.steps_found_by = find_steps(self.calls)
        self.calls = self.calls.assign(step=step, recorded_ns=self.calls["work_ns"], work_ns=work)
        self.work_in_steps_ns = int(work.sum())
        if denoise and self.steps_found_by != "table":
            stretches = _stretches(self.calls[step != NONE])
            self.calls.loc[stretches.index, "work_ns"] = without_host_noise(stretches)
        self.host_noise_ns = self.work_in_steps_ns - int(self.calls["work_ns"].sum())
        self.recorded_steps = int(self.calls.groupby("rank")["step"].max().median()) + 1
        self.steps = min(self.recorded_steps, most_steps or self.recorded_steps)
        if self.steps < self.recorded_steps:
            self.calls.loc[step >= self.steps, ["step", "work_ns"]] = NONE, 0
        self._match(rows, np.append(call_of, NONE))

    def _match(self, rows: pd.DataFrame, call_of: NDArray[np.int64]) -> None:
        """What crosses the edge of the steps is left out at both ends, so that nothing waits in vain."""
        done, within = matching.completions(rows), np.append(self.calls["step"] != NONE, False)
        messages, self.unmatched = matching.match_messages(rows, done)
        messages = matching.with_handshakes(messages[messages["source"] != messages["target"]], rows)
        messages = messages.assign(**{key: call_of[messages[key]] for key in ("send", "post", "sent", "received")})
        self.messages = messages.assign(
            within=within[messages["send"]] & within[messages["post"]] & within[messages["received"]],
            sent=np.where(within[messages["sent"]], messages["sent"], NONE),
        )
        parts = matching.match_collectives(rows, done)
        parts = parts.assign(start=call_of[parts["start"]], finish=call_of[parts["finish"]])
        size = np.array([len(each) for each in self.communicators])[parts["comm"]]
        strangers = {*zip(parts["comm"], parts["rank"], strict=True)} - {
            (comm, rank) for comm in parts["comm"].unique() for rank in self.communicators[comm]
        }
        if strangers or (parts.groupby("instance")["op"].nunique() > 1).any():
            raise InputError(
                f"{self.recording.name}: its ranks do not make the same collectives in the same order on one "
                "communicator, so they cannot be matched. Record it again, with calls to MPI from one thread."
            )
        parts = parts.assign(size=size)[within[parts["start"]] & within[parts["finish"]] & (size > 1)]
        together = parts.groupby("instance")
        parts = parts.assign(bytes=together["bytes"].transform("mean"), root=together["root"].transform("first"))
        self.collectives = parts[together["rank"].transform("size") == parts["size"]].reset_index(drop=True)

    @cached_property
    def events(self) -> pd.DataFrame:
        """All that is replayed, in each rank's order: `rank`, `call`, `kind`, and the `item` that it happens to.

        That is a row of `calls`, `messages` or `collectives`.
        """
        messages, working = self.messages[self.messages["within"]], self.calls.index[self.calls["work_ns"] > 0]
        columns = {
            WORK: working.to_series(),
            POST: messages["post"],
            SEND: messages["send"],
            START: self.collectives["start"],
            RECEIVED: messages["received"],
            SENT: messages.loc[messages["sent"] != NONE, "sent"],
            FINISH: self.collectives["finish"],
        }
        call, item = (
            np.concatenate(each) for each in zip(*((own, own.index) for own in columns.values()), strict=True)
        )
        kind = np.repeat(list(columns), [len(own) for own in columns.values()])
        order = np.argsort(call, kind="stable")
        rank = self.calls["rank"].to_numpy()[call[order]]
        return pd.DataFrame({"rank": rank, "call": call[order], "kind": kind[order], "item": item[order]})

    @cached_property
    def sites(self) -> tuple[NDArray[np.int64], pd.DataFrame]:
        """A number for each call's function and site, and the table of those that the numbers stand for."""
        alike = self.calls.groupby(["call", "site"], observed=True)
        return np.asarray(alike.ngroup(), np.int64), alike.size().index.to_frame(index=False).astype(str)

    @cached_property
    def step_work(self) -> pd.DataFrame:
        """The work in nanoseconds, with a row for each step and a column for each rank."""
        inside = self.calls[self.calls["step"] != NONE]
        work = inside.groupby(["step", "rank"])["work_ns"].sum().unstack(fill_value=0)
        return work.reindex(columns=range(self.ranks), fill_value=0)

    @property
    def set_up_share(self) -> float:
        """The part of all recorded work that lies outside the steps."""
        return 1 - self.work_in_steps_ns / max(int(self.calls["recorded_ns"].sum()), 1)

    @property
    def warnings(self) -> list[str]:
        """What a user must know before acting on a replay."""
        name, found = self.recording.name, list(self.recording.warnings)
        inside = self.calls[self.calls["step"] != NONE]
        if len(unknown := inside[inside["op"] == "unmodelled"]):
            wall = inside["end_ns"] - inside["start_ns"]
            share = wall[unknown.index].sum() / max(wall.sum() + inside["recorded_ns"].sum(), 1)
            found.append(
                f"The steps of {name} call {', '.join(unknown['call'].astype(str).value_counts().index)}, which the "
                f"model leaves out: they take no time and hold up no rank. They took {format_percent(share)} of the "
                "recorded time, and if ranks wait in them the real slowdown is larger."
            )
        if self.unmatched:
            found.append(f"{name} has {self.unmatched:,} sends or receives without a partner, which are left out.")
        if self.steps_found_by == "nothing":
            found.append(
                f"No repeating steps were found in {name}, so its set-up counts too. Mark the part that matters with "
                "MPI_Pcontrol(1) and MPI_Pcontrol(0)."
            )
        elif self.steps_found_by == "repetition" and self.set_up_share > 0.5:
            found.append(
                f"{format_percent(self.set_up_share)} of the work in {name} is taken for set-up, and only its "
                f"{counted(self.recorded_steps, 'step')} count. If that is wrong, mark the part that matters "
                "with MPI_Pcontrol(1) and MPI_Pcontrol(0)."
            )
        if self.steps_found_by != "MPI_Pcontrol" and (self.calls["op"] == "pcontrol").any():
            found.append(
                f"The MPI_Pcontrol calls in {name} are not used, since they do not switch on work and messages on all "
                "ranks. Put MPI_Pcontrol(1) before the steps, and MPI_Pcontrol(0) after them."
            )
        return found


def _calls(rows: pd.DataFrame, has_all_ranks: NDArray[np.bool_]) -> tuple[pd.DataFrame, NDArray[np.int64]]:
    """Return the calls that do something or end a rank, and for each row the one that it or its work belongs to."""
    rank = rows["rank"].to_numpy()
    opens = (rows["count"].to_numpy() > 0) | (np.diff(rank, prepend=NONE) != 0)
    whole = np.cumsum(opens) - 1
    acts = np.bincount(whole, rows["op"] != "local") > 0
    acts[whole[np.diff(rank, append=NONE) != 0]] = True
    call_of: NDArray[np.int64] = (np.cumsum(acts) - acts)[whole]
    leading = rows[opens & acts[whole]]
    calls = leading[["rank", "call", "site", "op", "peer", "tag", "start_ns", "end_ns"]].reset_index(drop=True)
    work = rows["work_ns"].groupby(call_of)
    calls["work_ns"] = work.sum()
    calls[_PROBES] = rows.loc[work.idxmax(), _PROBES].to_numpy()
    meets_all = pd.Series(np.bincount(call_of, rows["op"].isin(COLLECTIVES) & has_all_ranks[rows["comm"]]).astype(int))
    return calls.assign(epoch=meets_all.groupby(calls["rank"]).cumsum() - meets_all), call_of


def _stretches(calls: pd.DataFrame) -> pd.DataFrame:
    site = calls.groupby(["call", "site"], observed=True).ngroup()
    # The first stretch is taken to follow what ends the first step, as the next step's first does.
    ends_a_step = site.where(calls["step"] == 0).groupby(calls["rank"]).transform("last")
    place = calls.groupby([site, site.groupby(calls["rank"]).shift().fillna(ends_a_step).fillna(NONE)]).ngroup()
    turn = calls.groupby(["rank", "epoch", place]).cumcount()
    return calls[["rank", "work_ns", *_PROBES]].assign(
        place=place, column=calls.groupby(["epoch", place, turn]).ngroup()
    )


@lru_cache(maxsize=8)
def program_of(recording: Recording, denoise: bool = True, most_steps: int | None = None) -> MpiProgram:
    """Analyse a recording, or return the last such analysis of it."""
    return MpiProgram(recording, denoise=denoise, most_steps=most_steps)
