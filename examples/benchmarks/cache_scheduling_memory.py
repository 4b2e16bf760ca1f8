"""The error of the cache-scheduling study's analytic memory on its real programs, against detailed memory.

python examples/benchmarks/cache_scheduling_memory.py RECORDINGS

RECORDINGS is the folder that examples/cache_scheduling/record.py filled. Each figure is a program's CPI.
"""

import sys

import pandas as pd

from jitterlab.studies.cache_scheduling import experiments, scenarios
from jitterlab.studies.cache_scheduling.real_programs import counterparts, real_programs, recorded_programs
from jitterlab.studies.cache_scheduling.runner import Runner
from jitterlab.studies.programs import recordings_in

PAIRS = ["lemon stream", "bzip2 stream", "bzip2 lemon", "gcc randomaccess", "hpl fft", "gnugo stream", "lemon fft"]
DETAILED = {"machine.memory.kind": "detailed", "machine.memory.quantum": "20us"}


def main(folder: str) -> None:
    runner, curves = Runner(), real_programs()
    recordings = real_programs(recordings_in(folder, list(recorded_programs())))
    eight = {name: curves[name] for name in counterparts()}
    each, pairs = experiments.alone_and_in_pairs(runner, eight, "500ms")
    alone = each.set_index("program")["cpi"]
    _, worst, best = experiments.extremes(runner, eight, alone, pairs, 4, "500ms")
    cases = {pair: lambda programs, pair=pair: scenarios.side_by_side(programs, pair.split(), "40ms") for pair in PAIRS}
    for name, cores in (("worst", worst), ("best", best)):
        print(name, cores)
        cases[name] = lambda programs, cores=cores: scenarios.mix(programs, cores, scenarios.EVEN_LAG_NS, "124ms", None)
    ways = {"detailed": (recordings, DETAILED), "analytic": (curves, {})}
    found = {}
    for name, case in cases.items():
        runs = {way: runner.simulate(case(programs).update(changes)) for way, (programs, changes) in ways.items()}
        found[name] = pd.DataFrame({way: run["programs"].set_index("thread")["cpi"] for way, run in runs.items()})
        print(f"{name}\n{found[name].round(2).to_string()}", flush=True)
    table = pd.concat(found)
    errors = 100 * (table["analytic"] / table["detailed"] - 1).abs()
    print(f"Error in pairs, %\n{errors.loc[PAIRS].agg(['mean', 'max']).round(1)}")
    print(f"Error in mappings, %\n{errors.drop(PAIRS).agg(['mean', 'max']).round(1)}")
    print(f"Mean gain from the worst to the best, %\n{(100 * (found['worst'] / found['best'] - 1).mean()).round(1)}")


if __name__ == "__main__":
    main(sys.argv[1])
