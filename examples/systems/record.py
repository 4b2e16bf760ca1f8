"""Record the programs of the SchedTask study that Debian has, and `kernel`, whose handlers serve as noise.

    sudo apt install qemu-system-x86 linux-image-cloud-amd64 busybox-static e2fsprogs gcc openssh-server \\
        apache2-bin apache2-utils mariadb-server-core mariadb-client-core sysbench
    python examples/systems/record.py FOLDER [NAME]...

Each program has the load that the paper gives one of its 32 cores. The data are made here, and the shell script of the
same name runs in the guest. No server listens on this machine's network.
"""

import getpass
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

import jitterlab as jl

HERE = Path(__file__).absolute().parent
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "TZ": "UTC0"}
INSTRUCTIONS = 100_000_000


def installed(*names: str) -> list[str]:
    found = {name: shutil.which(name, path=ENVIRONMENT["PATH"]) for name in names}
    if missing := [name for name, path in found.items() if path is None]:
        sys.exit(f"{', '.join(missing)}: not installed. The top of {Path(__file__).name} lists the packages.")
    return [str(path) for path in found.values()]


def run(*words: object, **options: Any) -> None:
    subprocess.run([*installed(str(words[0])), *map(str, words[1:])], check=True, stdout=subprocess.DEVNULL, **options)


def record(output: Path, script: list[str], programs: list[str], **options: Any) -> jl.Recording:
    """The guest has the scripts, and the current folder."""
    options = {"markers": True, "skip": 20_000_000, "limit": INSTRUCTIONS, "timeout": "30min"} | options
    command, paths = [HERE / script[0], *script[1:]], [HERE, ".", *programs]
    installed("busybox")
    recording = jl.record_system(command, output, with_=paths, environment=ENVIRONMENT, anonymize=True, **options)
    if recording.details["exit_status"] or (options["limit"] and not recording.details["reached_limit"]):
        output.unlink()
        sys.exit(f"{output.stem} ended too soon, with status {recording.details['exit_status']}.")
    return recording


def find(output: Path) -> jl.Recording:
    """5,000 folders of nine files on average, as in a Debian system's /usr."""
    rng, folders = random.Random(1), [Path(".")]

    def name() -> str:
        return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(6, 20)))

    for _ in range(5000):
        folders.append(rng.choice(folders) / name())
        folders[-1].mkdir()
        for _ in range(round(rng.expovariate(1 / 9))):
            (folders[-1] / name()).touch()
    return record(output, ["find.sh"], installed("find"))


def scp(output: Path, direction: str) -> jl.Recording:
    for key in ("host", "user"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key)
    if direction == "out":
        Path("local").write_bytes(random.Random(1).randbytes(2**27))
    programs = installed("scp", "ssh", "sshd")
    return record(output, ["scp.sh", direction], programs, leave_out="sshd", memory="256MiB")


def apache(output: Path, limit: int = INSTRUCTIONS) -> jl.Recording:
    Path("index.html").write_text(f"<html><body>{'<p>It works.</p>' * 640}</body></html>\n")  # as long as Debian's
    modules = [f"/usr/lib/apache2/modules/mod_{name}.so" for name in ("mpm_worker", "authz_core", "mime", "dir")]
    return record(output, ["apache.sh"], [*installed("apache2", "ab"), *modules], leave_out="ab", limit=limit)


@contextmanager
def database() -> Iterator[str]:
    """Yield the socket of a server on this machine, which leaves the database `test` in the folder data."""
    here = Path.cwd()
    options = ["--no-defaults", f"--datadir={here}/data", f"--user={getpass.getuser()}"]
    run("mariadb-install-db", *options, "--auth-root-authentication-method=normal")
    socket = f"{here}/socket"
    words = [*installed("mariadbd"), *options, "--skip-networking", f"--socket={socket}", "--log-error=errors"]
    with subprocess.Popen(words) as server:
        try:
            while not os.path.exists(socket) and server.poll() is None:
                time.sleep(0.1)
            yield socket
        finally:
            server.terminate()


def oltp(output: Path) -> jl.Recording:
    with database() as socket:
        run(
            "sysbench", "oltp_read_write", f"--mysql-socket={socket}", "--mysql-user=root", "--mysql-db=test", "prepare"
        )
    programs = [*installed("mariadbd", "mariadb", "sysbench"), "/usr/share/mysql", "/usr/share/sysbench"]
    return record(output, ["oltp.sh"], programs, leave_out=["sysbench", "mariadb"])


def dss(output: Path) -> jl.Recording:
    with database() as socket, open(HERE / "suppliers.sql") as tables:
        run("mariadb", "--no-defaults", f"--socket={socket}", "--user=root", "test", stdin=tables)
    return record(output, ["dss.sh"], [*installed("mariadbd", "mariadb"), "/usr/share/mysql"], leave_out="mariadb")


def kernel(output: Path) -> jl.Recording:
    run("cc", "-O2", "-pthread", HERE / "waking.c", "-o", "waking")
    os.symlink("waking", "busy")
    return record(output, ["kernel.sh"], [], cpus=2, leave_out="busy", skip=0, limit=None)


PROGRAMS = {
    "find": find,
    "iscp": lambda output: scp(output, "in"),
    "oscp": lambda output: scp(output, "out"),
    "apache": apache,
    "oltp": oltp,
    "dss": dss,
    "kernel": kernel,
}


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            summary = jl.inspect(recording := PROGRAMS[name](folder / f"{name}.parquet")).summary
        print(f"{name}: {summary['instructions']:,} instructions, {summary['kernel_share']:.0%} in the kernel")
        for warning in recording.warnings:
            print(f"  warning: {warning}")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PROGRAMS):
        sys.exit(f"usage: {sys.argv[0]} FOLDER [{'|'.join(PROGRAMS)}]...")
    main(Path(sys.argv[1]).absolute(), sys.argv[2:] or [*PROGRAMS])
