"""The paper's protocol and figures."""

REPLICATIONS, DISCARDED = 50, 3
WORK_SECONDS = 600
ALPHA = 0.05

# Experiment 1. In Yates order, treatment 10 has every source off and treatment 23 has every source on.
TIMER_SHARE = 0.9123
QUIET, NOISY = 10, 23

# Experiment 2: the working sets of the program and of its neighbour, and shares of the variation.
WORKING_SET_KIB, NEIGHBOUR_KIB = 12_248, 12_228
SHARED_CACHE_SHARES = {"F": 0.3390, "E": 0.2476}
SHARED_CACHE_ERROR_SHARE = 0.3284

# Experiment 3: the mean run time in minutes, by whether IRQs (C) and the timer interrupt (E) reach the core.
MINUTES = {(False, False): 9.98, (False, True): 10.01, (True, True): 14.54}
MINUTES_PRECISION = 0.01
TIMER_SLOWDOWN = MINUTES[False, True] / MINUTES[False, False] - 1
NETWORK_SLOWDOWN = 0.45
NETWORK_SHARES = 0.46  # of C, and of C:E
NETWORK_ERROR_SHARE = 0.00003

# The simulation: the growth with processes is said to moderate past the knee.
MOST_PHASES, MOST_PROCESSES, KNEE = 200, 500, 20
