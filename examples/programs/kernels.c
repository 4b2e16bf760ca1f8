/* Small loops, from cache-resident to memory-bound. Each prints the nanoseconds of its region.
 *
 *     cc -O2 -pthread kernels.c -o kernels && ./kernels gather
 *     jitterlab record program -o gather.parquet --begin region_begins --end region_ends -- ./kernels gather
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define APART __attribute__((noinline, noipa))
#define MiB (1L << 20)

static volatile double sink;
static int64_t began;

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

APART void region_begins(void) { began = now(); }
APART void region_ends(void) { printf("%ld\n", (long)(now() - began)); }

static uint64_t next_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 33;
}

/* Every page is touched before the region, whose faults a recording would not see. */
static double *doubles(long count)
{
    double *values = malloc(count * sizeof *values);
    for (long at = 0; at < count; at++)
        values[at] = 1 + at % 7;
    return values;
}

APART static void multiply(long side, long rows, long repeats)
{
    double *a = doubles(side * side), *b = doubles(side * side), *c = doubles(side * side);
    region_begins();
    while (repeats--)
        for (long row = 0; row < rows; row++)
            for (long column = 0; column < side; column++) {
                double sum = 0;
                for (long k = 0; k < side; k++)
                    sum += a[row * side + k] * b[k * side + column];
                c[row * side + column] = sum;
            }
    region_ends();
    sink = c[side];
}

APART static void stencil(long side, long sweeps)
{
    double *from = doubles(side * side), *to = doubles(side * side);
    region_begins();
    while (sweeps--) {
        for (long at = side; at < side * (side - 1); at++)
            to[at] = (from[at - 1] + from[at + 1] + from[at - side] + from[at + side]) / 4;
        double *old = from;
        from = to, to = old;
    }
    region_ends();
    sink = from[side + 1];
}

APART static void triad(long count)
{
    double *a = doubles(count), *b = doubles(count), *c = doubles(count);
    region_begins();
    for (long at = 0; at < count; at++)
        a[at] = b[at] + 3 * c[at];
    region_ends();
    sink = a[count / 2];
}

APART static void gather(long count, long reads)
{
    double *values = doubles(count), sum = 0;
    region_begins();
    while (reads--)
        sum += values[next_random() & (count - 1)];
    region_ends();
    sink = sum;
}

/* Sattolo's shuffle makes one cycle of all nodes. */
APART static void list(long count, long steps)
{
    struct node { struct node *next; long key, rest[6]; } *nodes = aligned_alloc(64, count * sizeof *nodes), *node;
    for (long at = 0; at < count; at++)
        nodes[at] = (struct node){.next = &nodes[at], .key = at};
    for (long at = count - 1; at; at--) {
        long other = next_random() % at;
        node = nodes[at].next, nodes[at].next = nodes[other].next, nodes[other].next = node;
    }
    long sum = 0;
    region_begins();
    for (node = nodes; steps--; node = node->next)
        sum += node->key;
    region_ends();
    sink = sum;
}

APART static void search(long count, long searches)
{
    long *keys = malloc(count * sizeof *keys), sum = 0;
    for (long at = 0; at < count; at++)
        keys[at] = 2 * at;
    region_begins();
    while (searches--) {
        long wanted = next_random() % (2 * count), low = 0, high = count;
        while (low < high) {
            long middle = (low + high) / 2;
            if (keys[middle] < wanted)
                low = middle + 1;
            else
                high = middle;
        }
        sum += low;
    }
    region_ends();
    sink = sum;
}

enum { INCREMENTS = 200000 };
static _Alignas(128) long counters[32];
static pthread_barrier_t both;
static cpu_set_t allowed;
static int spacing, is_atomic;

APART static void *count(void *second)
{
    cpu_set_t own;
    CPU_ZERO(&own);
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && seen++ == (second != NULL))
            CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
    volatile long *counter = &counters[second ? spacing : 0];
    pthread_barrier_wait(&both);
    if (!second)
        region_begins();
    pthread_barrier_wait(&both);
    if (is_atomic)
        for (long left = INCREMENTS; left; left--)
            __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
    else
        for (long left = 10 * INCREMENTS; left; left--)
            ++*counter;
    pthread_barrier_wait(&both);
    if (!second)
        region_ends();
    return NULL;
}

static void two_counters(int words_apart, int atomically)
{
    pthread_t other;
    spacing = words_apart, is_atomic = atomically;
    sched_getaffinity(0, sizeof allowed, &allowed);
    pthread_barrier_init(&both, NULL, 2);
    pthread_create(&other, NULL, count, &other);
    count(NULL);
    pthread_join(other, NULL);
}

#define KERNEL(name, call) if (argc > 1 && !strcmp(argv[1], name)) return call, 0

int main(int argc, char **argv)
{
    KERNEL("multiply-small", multiply(40, 40, 100));
    KERNEL("multiply-large", multiply(700, 12, 1));
    KERNEL("stencil", stencil(200, 100));
    KERNEL("triad", triad(8 * MiB));
    KERNEL("gather", gather(16 * MiB, 2000000));
    KERNEL("list-small", list(8192, 4000000));
    KERNEL("list-large", list(2 * MiB, 500000));
    KERNEL("search", search(8 * MiB, 100000));
    KERNEL("atomic-padded", two_counters(16, 1));
    KERNEL("atomic-packed", two_counters(1, 1));
    KERNEL("plain-padded", two_counters(16, 0));
    KERNEL("plain-packed", two_counters(1, 0));
    fputs("Name a kernel: see main().\n", stderr);
    return 2;
}
