"""Where a kernel has what the plugin reads. It is booted once to say so, and the answer is kept."""

import json
import re
from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.probes.building import cached
from jitterlab.probes.guest import btf
from jitterlab.probes.guest.kernel import OBTAIN
from jitterlab.probes.guest.machine import Machine

# kernel.h has the same keys. Of several names, which differ between releases, the first that exists is taken.
_SYMBOLS = {
    "text": "_stext", "text_end": "_etext", "banner": "linux_banner", "page_table": "init_top_pgt", "idt": "idt_table",
    "call_table": "sys_call_table", "softirq_table": "softirq_vec", "cpu_offsets": "__per_cpu_offset",
    "current": "current_task pcpu_hot", "vector_irq": "vector_irq", "tick": "tick_cpu_sched",
    "call_entry": "entry_SYSCALL_64", "call_dispatch": "do_syscall_64", "interrupt_return": "native_irq_return_iret",
    "schedule": "__schedule", "switch_to": "__switch_to_asm", "fork_return": "ret_from_fork_asm ret_from_fork",
    "do_softirq": "__do_softirq", "handle_softirqs": "handle_softirqs __do_softirq", "new_exec": "setup_new_exec",
    "signal": "arch_do_signal_or_restart arch_do_signal", "wake_new": "wake_up_new_task",
    "chunk_lists": "pcpu_chunk_lists pcpu_slot", "chunk_slots": "pcpu_nr_slots", "unit_offsets": "pcpu_unit_offsets",
    "first_chunk": "pcpu_first_chunk", "per_cpu_base": "pcpu_base_addr", "possible_cpus": "nr_cpu_ids",
    "apic_setup": "setup_boot_APIC_clock", "apic_period": "lapic_timer_period",
}  # fmt: skip
_MEMBERS = {
    "task_state": "task_struct.__state task_struct.state", "task_stack": "task_struct.stack",
    "task_flags": "task_struct.flags", "task_mm": "task_struct.mm", "task_pid": "task_struct.pid",
    "task_tgid": "task_struct.tgid", "task_leader": "task_struct.group_leader", "task_comm": "task_struct.comm",
    "task_nvcsw": "task_struct.nvcsw", "mm_file": "mm_struct.exe_file", "file_dentry": "file.f_path.dentry",
    "dentry_parent": "dentry.d_parent", "dentry_name": "dentry.d_name.name", "irq_number": "irq_desc.irq_data.irq",
    "irq_action": "irq_desc.action", "action_name": "irqaction.name", "tick_idle_time": "tick_sched.idle_entrytime",
    "chunk_list": "pcpu_chunk.list", "chunk_base": "pcpu_chunk.base_addr", "chunk_pages": "pcpu_chunk.nr_pages",
}  # fmt: skip
_IS_WAKER = re.compile(r"try_to_wake_up|ttwu_(runnable|do_wakeup|do_activate)").fullmatch
_HANDLER = re.compile(r"(?:__x64_sys|asm_exc|asm_sysvec)_(\w+)")


class Layout(NamedTuple):
    """`options` are the plugin's. `handlers` has the names of system calls, faults and interrupts, by address."""

    options: dict[str, int | str]
    handlers: dict[str, str]


def layout_of(machine: Machine) -> Layout:
    """Return the layout of the machine's kernel."""

    def survey(target: Path) -> None:
        target.write_text(json.dumps(read_layout(*machine.survey(), machine.kernel.path)))

    made_from = [
        files.digest(machine.kernel.path).encode(),
        *(Path(each).read_bytes() for each in (__file__, btf.__file__)),
    ]
    with cached("kernel.json", made_from, survey) as path:
        return Layout(*json.loads(path.read_text()))


def read_layout(kallsyms: bytes, types: bytes, tick_ns: int, kernel: Path) -> Layout:
    """Return the layout that a kernel's /proc/kallsyms and BTF give."""
    lines = [line.split() for line in kallsyms.decode(errors="replace").splitlines()]
    # The compiler adds to the name of a function whose arguments it has changed.
    symbols = [(int(line[0], 16), re.sub(r"\.(isra|constprop)\.\d+", "", line[2])) for line in lines if len(line) == 3]
    addresses, starts = {name: address for address, name in reversed(symbols)}, sorted(each for each, _ in symbols)
    try:
        offset_of = btf.Types(types).offset
    except ValueError:
        raise _unfit(kernel, "a description of its types") from None
    options: dict[str, int | str] = {"tick_ns": tick_ns}
    for table, look_up in ((_SYMBOLS, addresses.get), (_MEMBERS, offset_of)):
        for key, names in table.items():
            if (found := next((each for each in map(look_up, names.split()) if each is not None), None)) is None:
                raise _unfit(kernel, names.split()[0])
            options[key] = found

    def end_of(start: int) -> int:
        return starts[bisect_right(starts, start)]

    options["wake_new_end"] = end_of(int(options["wake_new"]))
    options["wakers"] = " ".join(f"{start} {end_of(start)}" for start, name in symbols if _IS_WAKER(name))
    return Layout(options, {str(start): named[1] for start, name in symbols if (named := _HANDLER.fullmatch(name))})


def _unfit(kernel: Path, lack: str) -> InputError:
    return InputError(
        f"{kernel} lacks {lack}, so its SuperFunctions cannot be followed. The kernel must be 5.10 or later, with "
        f"CONFIG_KALLSYMS_ALL, CONFIG_DEBUG_INFO_BTF and CONFIG_NO_HZ_COMMON, as Debian 12's is. {OBTAIN}"
    )
