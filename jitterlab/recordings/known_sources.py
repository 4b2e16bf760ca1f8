"""What a source's name says about it: its kind, and the usual remedy."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

Category = Literal["tick", "device", "daemon", "kernel", "unattributed"]
UNATTRIBUTED = "unattributed"


class _Known(NamedTuple):
    pattern: str  # matches a whole name
    category: Category
    remedy: str


_KNOWN = (
    _Known(
        UNATTRIBUTED,
        "unattributed",
        "Interrupt entry and exit, a hypervisor (pin the vCPUs) or firmware (SMIs).",
    ),
    _Known(
        r"(irq/)?(timer|tick|local_timer|arch_timer|twd|hpet\d*)|softirq/(timer|hrtimer)|ktimers(/\d+)?",
        "tick",
        "Stop the tick with nohz_full=, and run one task on each CPU.",
    ),
    _Known(
        r"softirq/sched|(irq/|ipi/)?(reschedul\w*( interrupts)?)|migration(/\d+)?",
        "kernel",
        "Stop load balancing here, with an isolated cpuset or isolcpus=.",
    ),
    _Known(
        r"softirq/rcu|rcu[_a-z]*(/\d+(-\d+)?)?|workqueue/\w*rcu\w*",
        "kernel",
        "Move RCU callbacks away with rcu_nocbs=, and pin the rcu threads to housekeeping CPUs.",
    ),
    _Known(
        r"(irq/|ipi/)?(call_function(_single)?|function call interrupts)|(irq/)?ipi(/.*)?",
        "kernel",
        "Other CPUs send these, for wake-ups and TLB shootdowns: map memory once, and isolate.",
    ),
    _Known(
        r"workqueue/vmstat\w*",
        "kernel",
        "Gather memory statistics less often, with sysctl vm.stat_interval.",
    ),
    _Known(
        r"nmi(/.*)?|watchdog/?\d*",
        "kernel",
        "Stop profilers, and keep the watchdogs off these CPUs with sysctl kernel.watchdog_cpumask.",
    ),
    _Known(
        r"khugepaged|kcompactd\d*|kswapd\d*|ksmd",
        "kernel",
        "Leave memory free, set transparent huge pages to madvise, and turn off proactive compaction and KSM.",
    ),
    _Known(
        r"pdflush|flush-.*|kjournald\d*|jbd2/.*|kblockd/?\d*|xfsaild/.*",
        "kernel",
        "It writes files back to disk: write less while the job runs, or write to tmpfs.",
    ),
    _Known(r"kedac|edac-poller", "kernel", "Poll for memory errors less often (edac_mc_poll_msec)."),
    _Known(
        r"(kworker|workqueue)\b.*|events/?\d+",
        "kernel",
        "Confine unbound work with /sys/devices/virtual/workqueue/cpumask.",
    ),
    _Known(
        r"softirq/(net_rx|net_tx|block|block_iopoll|irq_poll|tasklet|hi)|ksoftirqd(/\d+)?",
        "device",
        "It follows a device's interrupts: steer those, and any RPS masks, to a housekeeping CPU.",
    ),
    _Known(
        r"(irq/)?(irq_work|x86_platform_ipi|\w+_apic)|softirq.*|kthreadd|kauditd|khungtaskd"
        r"|cpuhp/\d+|oom_reaper",
        "kernel",
        "",
    ),
    _Known(
        r"irq(/.*)?|(eth|ide|ib|wlan|ata|nvme|virtio|mlx)\d.*|en[ops]\d.*|ahci.*|[eoux]hci_hcd.*|i8042|i915",
        "device",
        "Steer it to a housekeeping CPU (/proc/irq/N/smp_affinity_list, or irqaffinity=).",
    ),
    _Known(r"jitterd", "daemon", ""),  # what `inject` is called by default
    _Known(r"irqbalance", "daemon", "Stop it and place interrupts yourself, or set IRQBALANCE_BANNED_CPULIST."),
    _Known(
        r"hidd|hald.*|cupsd|sendmail|xfs|bluetoothd|avahi-daemon|ModemManager|packagekitd|snapd|fwupd|udisksd",
        "daemon",
        "A compute node seldom needs this service: disable it.",
    ),
    _Known(
        r"crond?|anacron|atd|run-?parts|updatedb.*|logrotate|mandb",
        "daemon",
        "Run scheduled work between jobs, or at the same moment on all nodes.",
    ),
    _Known(
        r"init|systemd.*|r?syslogd|sshd|smartd|automount|(rpc\.)?idmapd|chronyd|ntpd|tuned|auditd|slurmd|slurmstepd"
        r"|munged|kubelet|containerd.*|dockerd|node_exporter|telegraf|collectd|gmond",
        "daemon",
        "Confine services to housekeeping CPUs, with CPUAffinity= or AllowedCPUs= in systemd.",
    ),
)

_TASK_NAME_BYTES = 15
_IRQ_THREAD = re.compile(r"^irq/\d+-")  # irq/NUMBER-DEVICE, as in Linux's setup_irq_thread
# Kernel threads whose names end in a CPU, a process ID, or a place in the order of probing.
_THREAD_NUMBER = re.compile(
    r"^((?:ksoftirqd|ktimers|migration|cpuhp|watchdog|irq_work|idle_inject|rcu\w*|kvm-pit)/|vhost-|napi/.+-"
    r"|scsi_(?:eh|tmf)_|flush-|(?:jbd2|xfsaild)/dm-)\d[\d:-]*$"
)
_DEVICE_NUMBER = re.compile(r"^(irq/(?:N-(?:s-)?)?(?:nvme|virtio))\d+")  # these too are counted as they are probed


def _look_up(name: str) -> _Known | None:
    return next((known for known in _KNOWN if re.fullmatch(known.pattern, name, re.IGNORECASE)), None)


def category(name: str) -> Category:
    """Return the kind of source that has this name. A name that is not known is a task's, and so a daemon."""
    known = _look_up(name)
    return known.category if known else "daemon"


def usual_remedy(name: str) -> str | None:
    """Return one line on what administrators do about a well-known source."""
    known = _look_up(name)
    return (known.remedy or None) if known else None


def stable_name(name: str) -> str:
    """Return a name without the numbers that the kernel deals out afresh to its pool of workers."""
    return "kworker" if name.startswith("kworker/") else name


def anonymous_names(names: Collection[str]) -> dict[str, str]:
    """Return a name for each that says nothing of what users run: a task that is not well known gets a number."""
    private = [name for name in names if _look_up(name) is None]
    return {name: name for name in names} | {name: f"task-{number}" for number, name in enumerate(private, 1)}


def comparable_names(before: Collection[str], after: Collection[str]) -> dict[str, str]:
    """Return, for each name in two recordings, the source that it stands for in both.

    Where the two differ in a number that the kernel deals out, it becomes N. Anonymous tasks count only as a whole.
    """
    names = {*before, *after}
    kinds = {name: _without_numbers(name) for name in names}
    # A longer number leaves less room for the device, so a name that may have been cut takes in all that begin so.
    stems = sorted({kinds[name] for name in names if len(name) == _TASK_NAME_BYTES and _IRQ_THREAD.match(name)})
    kinds = {name: next(filter(kind.startswith, stems), kind) for name, kind in kinds.items()}
    lone = [{kinds[name] for name in names.difference(side)} for side in (before, after)]
    renamed = {name: kinds[name] if kinds[name] in lone[0] & lone[1] else stable_name(name) for name in names}
    return renamed | {name: "anonymous tasks" for name in names if re.fullmatch(r"task-\d+", name)}


def _without_numbers(name: str) -> str:
    name = _IRQ_THREAD.sub("irq/N-", stable_name(name))
    return _DEVICE_NUMBER.sub(r"\1N", _THREAD_NUMBER.sub(r"\1N", name))
