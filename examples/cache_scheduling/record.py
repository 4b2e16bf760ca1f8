"""Record the real programs of the cache-scheduling study from Debian's packages, and derive their curves.

sudo apt install qemu-user gcc perl bzip2 povray hmmer gnugo liblemon-utils hpcc
python examples/cache_scheduling/record.py RECORDINGS [--curves FOLDER] [NAME ...]

What is run, and which part of it is recorded, is in jitterlab/studies/cache_scheduling/programs/programs.toml.
"""

import argparse
import os
import shlex
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

import inputs

import jitterlab as jl
from jitterlab.studies.cache_scheduling.real_programs import recorded_programs
from jitterlab.studies.cache_scheduling.scenarios import machine

HERE = Path(__file__).resolve().parent
ONE_PROCESS = {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_btl": "self"}  # no daemon and no network


def write_inputs() -> None:
    for name, content in {
        "words.txt": inputs.text(3_000_000),
        "words.pl": inputs.PERL_SCRIPT,
        "scene.pov": inputs.SCENE,
        "query.fa": inputs.proteins(1),
        "family.fa": inputs.proteins(400),
        "network.min": inputs.network(2**14),
        "hpccinf.txt": inputs.hpcc(1500),
    }.items():
        Path(name).write_text(content)
    subprocess.run(["gcc", "-E", "-O2", HERE.parent / "programs" / "kernels.c", "-o", "kernels.i"], check=True)


def hpcc_environment(section: str, first: int, last: int) -> dict[str, str]:
    library = Path("hpcc_region.so").resolve()
    region = [f'-DSECTION="{section}"', f"-DFIRST={first}", f"-DLAST={last}"]
    subprocess.run(["gcc", "-shared", "-fPIC", "-O2", *region, HERE / "hpcc_region.c", "-o", library], check=True)
    return ONE_PROCESS | {"LD_PRELOAD": str(library)}


def record(program: dict, output: Path) -> jl.Recording:
    command = shlex.split(program["command"])
    if command[0] == "cc1":
        command[0] = subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip()
    environment = {"PATH": f"{os.environ['PATH']}:/usr/games", "PERL_HASH_SEED": "1"}
    environment |= hpcc_environment(**program["region"]) if "region" in program else {}
    with mock.patch.dict(os.environ, environment):
        return jl.record_program(
            command,
            output,
            markers="region" in program,
            skip=program.get("skip", 0),
            limit=program["limit"],
            anonymize=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", type=lambda text: Path(text).resolve())
    parser.add_argument("names", nargs="*")
    parser.add_argument("--curves", type=lambda text: Path(text).resolve())
    options = parser.parse_intermixed_args()
    options.recordings.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_inputs()
        for name in options.names or recorded_programs():
            output = options.recordings / f"{name}.parquet"
            if not output.exists():
                recording = record(recorded_programs()[name], output)
                print(name, recording.instructions.by_thread, *recording.warnings, flush=True)
            if options.curves:
                jl.derive_curves(output, options.curves / f"{name}.npz", machine(with_code=True).machine.memory)


if __name__ == "__main__":
    main()
