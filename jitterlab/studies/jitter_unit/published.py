"""The figures of Chandran et al. (2014). Shares and slowdowns are fractions."""

import pandas as pd

SPLASH, PARSEC = SUITES = "Splash2", "Parsec"
RUNS, WARM_UP_SUBFRAMES, SUBFRAME_NS, THRESHOLD_NS = 10, 90, 330_000, 10_000

# Tables 4 to 7, under our names for the programs. The events are those of all 16 threads together.
PROGRAMS = pd.DataFrame(
    [
        ("lu", SPLASH, 0.30, 0.69, 239.92, 0.0025),
        ("barnes", SPLASH, 0.82, 79.96, 19.64, 0.055),
        ("splash-raytrace", SPLASH, 0.97, 35.69, 130.21, 0.0369),
        ("fmm", SPLASH, 0.95, 4.07, 43.38, 0.1337),
        ("ocean", SPLASH, 0.97, 12.51, 139.11, 0.3561),
        ("water-nsq", SPLASH, 0.91, 21.83, 67.35, 0.3015),
        ("water-sp", SPLASH, 0.95, 12.99, 93.88, 0.332),
        ("radix", SPLASH, 0.33, 0.6, 256.76, 0.0062),
        ("facesim-like", PARSEC, 0.98, 1.56, 198.93, 0.1001),
        ("ferret", PARSEC, 0.80, 0.45, 29.3, 0.0165),
        ("bodytrack", PARSEC, 0.96, 1.2, 48.77, 0.0162),
        ("x264", PARSEC, 0.86, 0.52, 119.04, 0.0245),
        ("parsec-raytrace", PARSEC, 0.83, 0.14, 138.88, 0.0789),
        ("vips", PARSEC, 0.88, 0.65, 15.43, 0.009),
        ("dedup", PARSEC, 0.97, 2.97, 282.34, 0.0703),
        ("fluidanimate", PARSEC, 0.96, 7.15, 19.9, 0.2283),
        ("streamcluster", PARSEC, 0.99, 34.47, 72.46, 0.0453),
    ],
    columns=["program", "suite", "sync_share", "events_per_ms", "mean_us", "slowdown"],
).set_index("program")

# Table 8: Pearson's r of the slowdown with the rate of events, their mean length, and the product of the two.
CORRELATIONS = {SPLASH: (-0.61, 0.37, -0.41), PARSEC: (0.06, 0.04, -0.04)}
STAND_IN = "facesim-like"  # no input for facesim was to be had
KERNELS = ["lu", "radix"]  # which Table 8 leaves out

# Section 6.2, on Figure 10. A suite's mean is geometric.
BASELINE = {SPLASH: 0.145, PARSEC: 0.064}
PARSEC_WITH_DVFS = 0.01
WITH_BOTH = {SPLASH: 0.01, PARSEC: -0.015}
NEAR_WITH_DVFS = {SPLASH: 5, PARSEC: 9}  # programs within 2.5%
NEAR_WITH_BOTH = 14  # programs within 2%
BEYOND_DVFS = ["water-nsq", "water-sp", "ocean"]  # which DVFS brings to between 10 and 20%
CURED_BY_OS_CACHE = ["ocean", "ferret"]
BETTER_WITH_OS_CACHE = 13
STEADY_WITH_DVFS = 13  # programs whose runs differ by under 1%
SPREAD = {"water-nsq": 0.11, "water-sp": 0.17}

# Section 6.3, on Figure 13: with DVFS alone, and with the OS cache too.
POWER = {SPLASH: (0.14, 0.136), PARSEC: (0.163, 0.165)}
MOST_POWER = 0.41
FRUGAL = 11  # programs under 20% in both

# Appendices E.2 and F.3, on Figures 18 and 19: programs for which the first is faster than the second.
ONE_BEATS_TWO = 16
BASELINE_BEATS_PINNING = 17

# Section 6.4.
UNIT_UM2, UNIT_DELAY_PS, UNITS_DIE_SHARE, OS_CACHES_DIE_SHARE = 8550, 620, 0.00034, 0.0097
