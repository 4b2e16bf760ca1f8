import gzip
import io
import re
import sys
import zlib
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.recordings.formats.kernel_trace import blocks

NET_US = {
    "solver": 350,
    "irq/local_timer": 10,
    "softirq/TIMER": 33,
    "irq/PCIe PME": 5,
    "nmi/watchdog_check": 2,
    "kworker/0:1": 13,
    "workqueue/flush_pages": 87,
}


def net_us(recording):
    return (recording.events.groupby("source", observed=True)["duration_ns"].sum() / 1000).to_dict()


def line(us, event, task="app-5", cpu=0):
    return f"{task:>22} [{cpu:03}] d..2. {7 + us // 10**6}.{us % 10**6:06}: {event}\n"


def switch(us, leaving, coming, cpu=0):
    (name, pid), (next_name, next_pid) = leaving, coming
    event = f"prev_comm={name} prev_pid={pid} prev_prio=120 prev_state=S ==> next_comm={next_name} next_pid={next_pid}"
    return line(us, f"sched_switch: {event} next_prio=120", f"{name}-{pid}", cpu)


IDLE, APP, WORKER = ("swapper/0", 0), ("app", 5), ("kworker/0:0", 6)
IRQ_IN, IRQ_OUT = "irq_handler_entry: irq=3 name=disk", "irq_handler_exit: irq=3 ret=handled"
SOFT_IN, SOFT_OUT = "softirq_entry: vec=9 [action=RCU]", "softirq_exit: vec=9 [action=RCU]"


@pytest.fixture
def trace(samples):
    return (samples / "ftrace.txt").read_text()


def test_nested_time_goes_to_the_innermost_and_idle_to_nobody(read_text, trace):
    recording = read_text(trace)
    assert net_us(recording) == NET_US
    assert (recording.quantity, recording.cpus, recording.span_ns) == ("activity", (0, 1), 1_000_000)
    assert recording.details["origin_ns"] == 100 * 10**9
    assert recording.warnings == []


def test_the_pieces_of_a_run_count_once_and_so_does_a_handler_of_no_length(read_text, trace):
    events = read_text(trace).events
    runs = events.groupby("source", observed=True)["detour"].nunique()
    assert (runs["solver"], runs["softirq/TIMER"], runs["irq/PCIe PME"], runs["kworker/0:1"]) == (2, 1, 2, 1)
    pids = events.dropna().groupby("source", observed=True)["pid"].first().to_dict()
    assert pids == {"solver": 40, "kworker/0:1": 7, "workqueue/flush_pages": 7}


def as_trace_cmd(text):
    text = re.sub(r"\] \S{5} ", "] ", re.sub(r"(?m)^#.*\n", "", text))
    short = r"prev_comm=(.*) prev_pid=(\d+) .*state=(\S+) ==> next_comm=(.*) next_pid=(\d+) .*"
    return "cpus=2\n" + re.sub(short, r"    \1:\2 [120] \3 ==> \4:\5 [120]", text)


def as_perf(text):
    text = re.sub(r"(?m)^#.*\n", "", text).replace("<idle>", "swapper")
    text = re.sub(r"-(\d+) +(\[\d+\]) \S+ +(\S+) (\w+):", r" \1/\1 \2 \3   1 group:\4:k:", text)
    return text.replace("\n", "\n\tffffffff81000000 schedule ([kernel.kallsyms])\n\n")


def as_latency_format(text):
    return re.sub(r"\[00(\d)\] (\S+) +100\.0*(\d+):", r"\1\2 \3us+:", text)


SHAPES = {
    "four flags": lambda text: re.sub(r"(\] \S{4})\S", r"\1", text),
    "seven flags": lambda text: re.sub(r"(\] \S{5})", r"\1lB", text),
    "tgids": lambda text: text.replace(" [000]", " (   40) [000]").replace(" [001]", " (-------) [001]"),
    "nanoseconds": lambda text: re.sub(r"(\.\d{6}):", r"\g<1>000:", text),
    "raw": lambda text: re.sub(r"state=\S+ ==>| \[action=TIMER\]", lambda m: "state=1" * ("==>" in m[0]), text),
    "stale names": lambda text: text.replace("solver-40", "<...>-40"),
    "trace-cmd": as_trace_cmd,
    "perf": as_perf,
    "latency format": as_latency_format,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "atrace": lambda text: "capturing trace... done\nTRACE:\n" + text,
    "atrace -z": lambda text: b"TRACE:\n" + zlib.compress(text.encode()),
    "systrace": lambda text: (
        f"<!DOCTYPE html>\n<script>{line(1, IRQ_IN) * 2000}</script>\n"
        '  <script class="trace-data" type="application/text">\nPROCESS DUMP\n  </script>\n'
        f'  <script class="trace-data" type="application/text">\n{text}  </script>\n'
        '  <script class="trace-data" type="application/text">\n{"traceEvents": []}  </script>\n</html>'
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("block_bytes", [2**20, 700])
def test_every_shape_of_a_trace_gives_the_same_pieces(read_text, trace, shape, block_bytes, monkeypatch):
    expected = read_text(trace).events
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    recording = read_text(SHAPES[shape](trace))
    pd.testing.assert_frame_equal(recording.events, expected)
    assert recording.warnings == []
    assert recording.format == ("perf-script" if shape == "perf" else "ftrace")


NAMES = ["Web Content", "a-1 [2] 3.4: b:", "->transport", "[bold]x[/]", "=1+2", "<b>$x$", "12345", "a/", "é:7 [1] (x)"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [str, as_trace_cmd, as_perf])
def test_odd_task_names_stay_text(read_text, trace, name, shape):
    assert net_us(read_text(shape(trace.replace("solver", name))))[name] == 350


def test_a_counter_clock_needs_its_rate(read_text, trace):
    ticks = re.sub(r"100\.(\d{6}):", lambda time: f"{2000 * int(time[1]) + 10**17}:", trace)
    with pytest.raises(jl.InputError, match="counter.*--unit 2.6GHz"):
        read_text(ticks)
    assert net_us(read_text(ticks, unit="2GHz")) == NET_US


@pytest.mark.parametrize(
    ("report", "lost"),
    [
        ("CPU:0 [LOST 12 EVENTS]", {"lost events": 12}),
        ("CPU:0 [12 EVENTS DROPPED]", {"lost events": 12}),
        ("CPU:0 [LOST EVENTS]", {"losses of unknown size": 1}),
        ("CPU:0 [EVENTS DROPPED]", {"losses of unknown size": 1}),
    ],
)
def test_no_span_reaches_over_a_loss(read_text, report, lost):
    before = switch(0, IDLE, APP) + line(10, IRQ_IN) + line(11, IRQ_IN, "<idle>-0", cpu=1)
    after = line(900, IRQ_OUT) + line(914, IRQ_OUT, "<idle>-0", cpu=1) + switch(1000, APP, IDLE)
    recording = read_text(f"{before}{report}\n{after}")
    assert net_us(recording) == {"app": 110, "irq/disk": 903}
    assert recording.lost == lost
    assert recording.totals["span_ns"].tolist() == [110_000, 1_000_000]


def test_perf_reports_its_losses(read_text):
    lost = "app 5/5 [000] 7.000500: PERF_RECORD_LOST lost 31\n"
    recording = read_text(as_perf(switch(0, IDLE, APP) + line(10, IRQ_IN)) + lost + as_perf(line(900, IRQ_OUT)))
    assert (recording.lost, net_us(recording)) == ({"lost events": 31}, {"app": 10})


def test_an_overwritten_buffer_shortens_what_each_cpu_covers(read_sample):
    recording = read_sample("ftrace.txt", {"16/16": "16/116"})
    assert recording.lost == {"overwritten events": 100}
    assert recording.totals["span_ns"].tolist() == [1_000_000, 840_000]
    assert "overwritten events: 100" in recording.warnings[-1]


def test_a_cut_last_line_and_a_damaged_one_are_counted(read_text):
    text = switch(0, IDLE, APP) + "@@@\n" + switch(40, APP, IDLE) + switch(90, IDLE, APP)[:-20]
    recording = read_text(text)
    assert (recording.lost, net_us(recording)) == ({"unreadable lines": 1, "cut last lines": 1}, {"app": 40})


def test_the_second_line_of_a_print_is_not_damage(read_text):
    assert read_text(switch(0, IDLE, APP) + line(5, "bprint: one") + " two\n" + switch(9, APP, IDLE)).lost == {}


def test_a_run_whose_end_is_missing_is_dropped_and_counted(read_text):
    handlers = line(10, SOFT_IN) + line(20, IRQ_IN) + line(23, IRQ_OUT) + line(50, SOFT_IN) + line(54, SOFT_OUT)
    recording = read_text(switch(0, IDLE, APP) + handlers + switch(60, APP, WORKER) + switch(900, APP, IDLE))
    assert net_us(recording) == {"app": 16, "irq/disk": 3, "softirq/RCU": 4}
    assert recording.lost == {"unmatched events": 2}


def test_a_line_from_the_past_is_left_out(read_text):
    recording = read_text(switch(10, IDLE, APP) + line(5, IRQ_IN) + switch(30, APP, IDLE))
    assert (recording.lost, net_us(recording)) == ({"events out of order": 1}, {"app": 20})


def test_work_and_softirqs_go_on_where_their_task_does(read_text):
    work = "workqueue_execute_{}: work struct 00aa: function scrub"
    text = switch(0, IDLE, WORKER) + line(1, work.format("start")) + line(2, work.format("end"))
    text += line(2, work.format("start")) + line(10, SOFT_IN) + switch(15, WORKER, APP) + switch(20, APP, IDLE)
    text += switch(30, IDLE, WORKER, 1) + line(32, SOFT_OUT, cpu=1) + line(40, work.format("end"), cpu=1)
    recording = read_text(text + switch(43, WORKER, IDLE, 1))
    assert net_us(recording) == {"kworker/0:0": 4, "workqueue/scrub": 17, "softirq/RCU": 7, "app": 5}
    assert recording.lost == {}


def test_a_task_has_the_name_that_it_left_with(read_text):
    text = switch(0, IDLE, ("sh", 5)) + line(4, IRQ_IN) + line(5, IRQ_OUT) + switch(9, ("ls", 5), IDLE)
    assert net_us(read_text(text)) == {"ls": 8, "irq/disk": 1}


def test_what_was_not_traced_is_unknown_and_not_zero(read_text):
    ipi = line(20, "ipi_entry: (Function call interrupts)") + line(22, "ipi_exit: (Function call interrupts)")
    recording = read_text(line(0, IRQ_IN) + line(7, IRQ_OUT) + ipi)
    assert net_us(recording) == {"irq/disk": 7, "ipi/Function call interrupts": 2}
    assert "no events for task switches, softirqs" in recording.warnings[0]


def test_samples_of_perf_do_not_pass_for_a_quiet_machine(read_text):
    recording = read_text(
        "\ufeff  77 9/9 [001] 5.000000: 1000 cycles:ppp: \n  swapper 0/0 [002] 5.250000: 9 cycles:ppp:\n"
    )
    assert (recording.events, recording.cpus, recording.span_ns) == (None, (1, 2), 250_000_000)
    assert "2 samples (cycles) that hold no durations" in recording.warnings[0]


def test_a_trace_without_events_is_refused(read_text):
    with pytest.raises(jl.InputError, match="holds no trace events"):
        read_text("# tracer: nop\n#\n")


def test_a_terminal_sees_a_progress_bar(read_text, trace, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal)
    read_text(trace, "big.txt")
    assert "Reading big.txt" in terminal.getvalue()
    assert "100%" in terminal.getvalue()


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 3), st.integers(0, 3)), max_size=60))
def test_pieces_agree_with_painting_each_microsecond(tmp_path_factory, steps):
    tasks, now, text, painted = [IDLE, APP, WORKER], 0, "", Counter()
    running, stacks = [APP, APP], [[], []]
    text += switch(0, IDLE, APP, 0) + switch(0, IDLE, APP, 1)
    for cpu, wait, choice in [*steps, *[(0, 1, 0), (1, 0, 0)] * 2]:
        for each in (0, 1):
            painted[each, stacks[each][-1][0] if stacks[each] else running[each][0]] += wait
        now += wait
        if stacks[cpu] and (choice < 2 or stacks[cpu][-1][0] == "irq/disk"):
            text += line(now, stacks[cpu].pop()[1], cpu=cpu)
        elif choice == 2 or stacks[cpu]:
            stacks[cpu].append(("irq/disk", IRQ_OUT))
            text += line(now, IRQ_IN, cpu=cpu)
        elif choice == 3:
            stacks[cpu].append(("softirq/RCU", SOFT_OUT))
            text += line(now, SOFT_IN, cpu=cpu)
        else:
            leaving, running[cpu] = running[cpu], tasks[(tasks.index(running[cpu]) + 1) % 3]
            text += switch(now, leaving, running[cpu], cpu)
    path = tmp_path_factory.getbasetemp() / "painted.txt"
    path.write_text(text)
    events = jl.read(path).events
    found = Counter((events.groupby(["cpu", "source"], observed=True)["duration_ns"].sum() // 1000).to_dict())
    assert +found == +Counter({key: time for key, time in painted.items() if key[1] != IDLE[0]})
    for _, own in events.groupby("cpu"):
        assert ((own["start_ns"] + own["duration_ns"]).to_numpy()[:-1] <= own["start_ns"].to_numpy()[1:]).all()


def test_a_trace_of_one_task_says_that_its_totals_are_too_low(read_text):
    only_its_departures = read_text("".join(switch(100 * n, APP, IDLE) for n in range(8)))
    whole = read_text("".join(switch(100 * n, APP, IDLE) + switch(100 * n + 50, IDLE, APP) for n in range(8)))
    assert ["only some tasks were traced" in " ".join(each.warnings) for each in (only_its_departures, whole)] == [
        True,
        False,
    ]
