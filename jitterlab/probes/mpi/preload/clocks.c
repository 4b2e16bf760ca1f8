/* A thread's CPU time between its calls, without ours, and the host's speed meanwhile. Times are in nanoseconds. */

enum {
    /* For less the wall clock will do, which takes no system call. A rank with its own CPU leaves it only to sleep, which
     * takes longer than the timers' slack, or for noise. */
    TOO_BRIEF_TO_LEAVE_THE_CPU = 1500,
    TOO_BRIEF_TO_SLEEP = 20 * 1000,
    PROBE_LIFE = 200 * 1000,
};

static __thread struct {
    int64_t wall, cpu; /* at the last look */
    int64_t probed_at;
    int32_t probe;
} clocks;
static int64_t brief_look_cost, full_look_cost;

static int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int64_t wall_clock(void) { return read_clock(CLOCK_MONOTONIC); }

/* Bring `clocks` up to date, and return the CPU time since the last look, less what looking takes. */
static int64_t look_at_clocks(int64_t too_brief)
{
    int64_t now = wall_clock(), cpu = clocks.cpu + now - clocks.wall, cost = brief_look_cost;
    if (now - clocks.wall > too_brief)
        cpu = read_clock(CLOCK_THREAD_CPUTIME_ID), now = wall_clock(), cost = full_look_cost;
    int64_t spent = cpu - clocks.cpu - cost;
    clocks.wall = now, clocks.cpu = cpu;
    return spent > 0 ? spent : 0;
}

static int64_t least_cost_of_a_look(int64_t too_brief)
{
    int64_t least = INT64_MAX;
    look_at_clocks(-1);
    for (int trial = 0; trial < 100; trial++) {
        int64_t spent = look_at_clocks(too_brief);
        least = spent < least ? spent : least;
    }
    return least;
}

static void calibrate_clocks(void)
{
    brief_look_cost = least_cost_of_a_look(INT64_MAX);
    full_look_cost = least_cost_of_a_look(-1);
}

/* Independent additions are bound by the core's throughput, so they slow down as real work does when the clock drops
 * or another thread shares the core. The loop lies within one cache line, whatever else is built around it. */
static __attribute__((noinline, aligned(64))) void fixed_loop(void)
{
    unsigned long a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, i = 0;
#define KEEP(code) __asm__ volatile(code : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f), "+r"(i))
    KEEP(".p2align 6");
    do {
        a += i, b ^= i, c += a, d ^= b, e += 3, f -= i;
        KEEP("");
    } while (++i < 1000);
}

static int32_t current_probe(int64_t now)
{
    if (now - clocks.probed_at > PROBE_LIFE) {
        clocks.probe = INT32_MAX;
        for (int trial = 0; trial < 2; trial++) { /* an interrupt spoils only one */
            int64_t from = wall_clock();
            fixed_loop();
            clocks.probed_at = wall_clock();
            if (clocks.probed_at - from < clocks.probe)
                clocks.probe = clocks.probed_at - from;
        }
    }
    return clocks.probe;
}
