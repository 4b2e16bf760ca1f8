"""The figures of the paper and its report. Rows of eight are percentages, in the order of `PROGRAMS`."""

PROGRAMS = ("find", "iscp", "oscp", "apache", "dss", "filesrv", "mailsrvio", "oltp")
SINGLE_THREADED = PROGRAMS[:3]
BAGS = tuple(f"mpw-{letter}" for letter in "abcdef")
TECHNIQUES = ("selective-offload", "flexsc", "disaggregate-os", "slicc", "schedtask")


def _rows(*rows: str) -> dict[str, dict[str, float]]:
    """Return fractions by technique and program."""
    return {
        technique: {program: int(word) / 100 for program, word in zip(PROGRAMS, row.split(), strict=True)}
        for technique, row in zip(TECHNIQUES, rows, strict=True)
    }


def _each(*percentages: float) -> dict[str, float]:
    return {technique: value / 100 for technique, value in zip(TECHNIQUES, percentages, strict=True)}


# Section 4: the shares of the instructions that the text gives (Figure 4), and the baseline.
BREAK_UP = {
    "find": {"application": 0.35},
    "apache": {"system_call": 0.35, "bottom_half": 0.20},
    "dss": {"application": 0.80},
    "filesrv": {"bottom_half": 0.35},
    "mailsrvio": {"system_call": 0.70},
    "oltp": {"application": 0.80},  # said to be like DSS
}
ICACHE_HIT = 0.85  # the middle of 80% to 90%
SCHEDULING_SHARE = 0.032  # of TMigrate, and said to be about that of Linux's scheduler
EPOCH_SIMILARITY = 0.995

# Section 6.1, at the load 2X
PERFORMANCE = _each(10.62, -75, 9.49, 11.39, 22.79)
FLEXSC_SINGLE, FLEXSC_MULTI = -0.98, 0.1008
INTERRUPT_DELAY, FAIRNESS = 0.0053, 0.99

# Table 4: the gain in instruction throughput, and the mean idle share, by load
_OFFLOAD = "7 21 8 27 5 3 0 10"
LOAD_GAINS = {
    1: _rows(
        _OFFLOAD, "-51 -44 -55 13 5 5 18 4", "-8 -4 -11 5 5 -6 -8 -1", "-9 1 -8 -14 10 -12 -9 0", "4 17 14 17 1 42 22 2"
    ),
    2: _rows(
        _OFFLOAD, "-51 -44 -55 7 6 26 13 3", "-1 13 5 20 6 18 4 4", "4 25 8 9 5 22 2 13", "8 34 17 39 10 42 28 10"
    ),
    4: _rows(
        _OFFLOAD, "-51 -44 -55 20 7 6 14 4", "3 10 9 28 8 24 14 3", "3 17 5 22 5 15 4 9", "12 33 17 52 12 42 31 11"
    ),
    8: _rows(
        _OFFLOAD, "-51 -44 -55 30 8 47 15 6", "11 -4 18 35 8 51 20 5", "9 4 12 29 5 4 6 12", "19 16 27 58 11 42 34 14"
    ),
}
LOAD_IDLE = {1: _each(50, 0, 41, 41, 10), 2: _each(50, 0, 13, 5, 0), 4: _each(50, 0, 4, 0, 0), 8: _each(50, 0, 1, 0, 0)}
TABLE_4_MEAN = 0.23  # of SchedTask at 2X, as printed

# Sections 6.4 and 6.5
IDLE_WITHOUT_STEALING, BUSIEST_GAIN = 0.19, 0.1077
HEATMAP_GAINS = {128: 0.1587, 256: 0.1937, 512: 0.2279, 1024: 0.2263, 2048: 0.2271}
EXACT_RANKING_GAIN = 0.2499

# The report: its Figure 1, Tables 2 to 4, and Figures 2 and 3
BAG_GAINS = _each(21.48, -2.26, 9.47, 5.64, 23.94)
_USUAL = _rows(
    "7 21 8 27 5 4 0 9",
    "-51 -44 -56 7 6 29 12 4",
    "-2 16 4 20 6 20 4 6",
    "3 28 7 9 5 20 2 13",
    "7 39 15 38 10 44 28 12",
)
ICACHE_GAINS = {
    16: _rows(
        "10 21 12 31 5 6 0 11",
        "-48 -40 -50 12 6 25 12 10",
        "0 14 10 20 6 16 0 9",
        "4 24 12 1 5 15 0 11",
        "11 40 23 44 10 34 28 17",
    ),
    32: _USUAL,
    64: _rows(
        "6 22 6 26 5 5 -1 8",
        "-52 -45 -57 8 6 23 12 4",
        "-1 16 3 22 6 27 5 5",
        "4 33 7 21 6 26 5 19",
        "6 39 13 37 11 36 28 13",
    ),
}
HIERARCHY_GAINS = {
    1: _rows(
        "-1 18 14 18 9 13 17 12",
        "-57 -51 -60 17 1 11 20 8",
        "-7 9 10 0 2 16 25 9",
        "3 27 16 20 6 18 15 18",
        "11 36 21 38 2 30 33 14",
    ),
    2: _rows(
        "-2 16 14 16 10 10 13 10",
        "-59 -53 -61 15 1 12 19 5",
        "-9 1 0 18 2 10 21 8",
        "1 25 16 18 5 18 11 15",
        "7 33 20 31 2 27 28 10",
    ),
    3: _USUAL,
}
CORE_GAINS = {
    8: _rows(
        "14 22 17 48 5 2 -1 17",
        "-24 -26 -41 13 6 5 12 3",
        "-17 -14 -16 0 -10 -19 -28 -1",
        "6 -5 -13 -4 -3 -10 -11 -5",
        "20 24 10 36 9 16 22 12",
    ),
    16: _rows(
        "19 27 26 47 4 6 0 23",
        "-24 -24 -40 13 5 4 15 13",
        "-1 -10 -14 3 -5 -15 -23 4",
        "17 6 -2 3 3 -3 -4 8",
        "32 37 22 51 8 17 31 26",
    ),
    24: _rows(
        "15 29 16 40 5 6 0 15",
        "-45 -35 -53 11 8 22 13 10",
        "-4 1 -1 6 0 2 -12 4",
        "7 25 6 6 8 9 0 13",
        "15 47 23 51 13 27 28 18",
    ),
    32: _USUAL,
}
OPTION_GAINS = {
    "call_graph": _each(8.37, -20.93, 8.57, 4.28, 19.6),
    "trace_cache": _each(7.2, -20.38, 6.67, 8.04, 20.6),
}
PREFETCH_MISSES_SAVED, PREFETCH_GAIN = 0.25, 0.045  # of the baseline: 20% to 30%, and 4% to 5%
