"""What a program does in its steps: the work that is replayed, its imbalance, and the neighbours."""

from typing import Any

import numpy as np
import pandas as pd

from jitterlab.recordings.mpi.pattern import Pattern
from jitterlab.recordings.mpi.program import MpiProgram
from jitterlab.recordings.mpi_table import NONE


def are_in_step(program: MpiProgram) -> bool:
    """Tell whether steps were found, and all ranks make as many, so that a step's number means the same on each."""
    return program.steps_found_by != "nothing" and program.calls.groupby("rank")["step"].max().nunique() == 1


def figures(program: MpiProgram) -> dict[str, Any]:
    """Return the summary's part on steps. An imbalance is the largest work over the mean, less one."""
    work, has_steps = program.step_work.to_numpy(), program.steps_found_by != "nothing"
    mean, is_table = work.sum() / program.ranks, program.steps_found_by == "table"
    found = {"steps": program.steps if has_steps else None, "steps_found_by": program.steps_found_by}
    if not mean:
        return found
    return found | {
        "step_work_ns": round(mean / program.steps) if has_steps else None,
        "imbalance": work.max(axis=1).sum() / mean - 1 if are_in_step(program) else None,
        "lasting_imbalance": work.sum(axis=0).max() / mean - 1,
        "busiest_rank": work.sum(axis=0).argmax(),
        "set_up_share": program.set_up_share if has_steps and not is_table else None,
        "host_noise_share": None if is_table else program.host_noise_ns / program.work_in_steps_ns,
    }


def step_table(program: MpiProgram) -> pd.DataFrame:
    """Return a row for each step: its work over the ranks, and its collectives."""
    work, step = program.step_work, program.calls["step"].to_numpy()
    table = pd.DataFrame(
        {
            "mean_work_ns": work.mean(axis=1).round().astype(np.int64),
            "min_work_ns": work.min(axis=1),
            "max_work_ns": work.max(axis=1),
            "slowest_rank": work.idxmax(axis=1),
            "imbalance": work.max(axis=1) / work.mean(axis=1) - 1,
        }
    )
    if program.steps_found_by != "table":
        collectives = program.collectives.drop_duplicates("instance")
        counts = pd.Series(step[collectives["start"].to_numpy()]).value_counts()
        table["collectives"] = counts.reindex(table.index, fill_value=0)
    return table.rename_axis("step").reset_index()


def site_table(program: MpiProgram) -> pd.DataFrame:
    """Return how often a rank makes each call in a step, and a step's work that comes before it, the most first."""
    inside = program.calls[program.calls["step"] != NONE]
    alike, each = inside.groupby(["call", "site"], observed=True)["work_ns"], program.ranks * program.steps
    table = pd.DataFrame({"per_step": alike.size() / each, "work_before_ns": (alike.sum() / each).round()})
    table = table.sort_values("work_before_ns", ascending=False, kind="stable").reset_index()
    return table.astype({"call": str, "site": str, "work_before_ns": np.int64})


def neighbour_table(pattern: Pattern, steps: int) -> pd.DataFrame:
    """Return what a rank sends in a step along each offset of its grid, if it has that neighbour."""
    channels = pattern.channels
    count = np.where(channels["parity"].isna(), 1, 0.5) / steps  # a channel with a parity is half of the ranks'
    sent = pd.DataFrame({"messages_per_step": count, "bytes_per_step": count * channels["bytes"].to_numpy(float)})
    table = sent.groupby([", ".join(f"{way:+d}" if way else "0" for way in each) for each in channels["offset"]]).sum()
    table = table.sort_values("bytes_per_step", ascending=False, kind="stable").rename_axis("offset").reset_index()
    return table.assign(offset=[f"({offset})" for offset in table["offset"]])
