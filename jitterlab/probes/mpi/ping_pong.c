/* Time messages within a node and between two. The argument is the largest size. One rank prints all there is. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SAY(...) (printf("jitterlab-network " __VA_ARGS__), puts(" ;"))

enum { DATA, CONTROL };
enum { TRIPS = 5, TRAIN = 16, LEAST_ROUNDS = 12, MOST_ROUNDS = 2400, MOST_SIZES = 64, EAGER_LIMIT = 1 << 24 };
static const double BUDGET_NS = 1.5e9, PATIENCE_NS = 2e6;

typedef struct {
    int host;        /* the lowest rank that shares its memory */
    char kernel[40]; /* the same for containers on one machine */
    int cpu;
    cpu_set_t allowed;
} Place;

static char *buffer;
static int peer, leads;
static double clock_cost;

static double read_clock(clockid_t clock) {
    static time_t epoch[2];
    struct timespec time;
    clock_gettime(clock, &time);
    time_t *first = &epoch[clock != CLOCK_MONOTONIC];
    *first = *first ? *first : time.tv_sec - 1; /* a double cannot hold a year's nanoseconds */
    return (time.tv_sec - *first) * 1e9 + time.tv_nsec;
}

static double now(void) { return read_clock(CLOCK_MONOTONIC); }
static double since(double start) { return now() - start - clock_cost; }

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median of the times that met no long detour. */
static double typical(double *values, int count) {
    qsort(values, count, sizeof *values, ascending);
    while (values[0] > 0 && values[count - 1] > 2 * values[0]) count--;
    return values[count / 2];
}

static void time_the_clock(void) {
    double costs[1001];
    for (int i = 0; i < 1001; i++) {
        double start = now();
        costs[i] = now() - start;
    }
    clock_cost = typical(costs, 1001);
}

static void put(int size, int tag) { MPI_Send(buffer, size, MPI_BYTE, peer, tag, MPI_COMM_WORLD); }
static void get(int size, int tag) { MPI_Recv(buffer, size, MPI_BYTE, peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

static double swapped(double mine) {
    double theirs;
    MPI_Sendrecv(&mine, 1, MPI_DOUBLE, peer, CONTROL, &theirs, 1, MPI_DOUBLE, peer, CONTROL, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    return theirs;
}

static double agreed(double mine) {
    double theirs = swapped(mine);
    return leads ? mine : theirs;
}

/* PRTT(count, 0, size): so many messages, and one back. Each end sends what it has just been given, as a program sends
   what it has just written, so the bytes are never in the other's cache already. */
static double round_trip(int count, int size) {
    double times[1 + TRIPS];
    for (int trip = 0; trip <= TRIPS; trip++) {
        double start = now();
        for (int i = 0; i < count; i++) (leads ? put : get)(size, DATA);
        (leads ? get : put)(size, DATA);
        times[trip] = since(start);
    }
    return typical(times + 1, TRIPS); /* the first brings both ends into step */
}

/* The time in MPI for one message, when the CPU has other work for `delay` between calls. A blocking call would also
   count its wait for the wire. */
static double overhead(int sends, int size, double delay) {
    MPI_Request request;
    int done = 0;
    if (sends) MPI_Recv(NULL, 0, MPI_BYTE, peer, CONTROL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    double start = now();
    if (sends) {
        MPI_Isend(buffer, size, MPI_BYTE, peer, DATA, MPI_COMM_WORLD, &request);
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(buffer, size, MPI_BYTE, peer, DATA, MPI_COMM_WORLD, &request);
    }
    double busy = since(start);
    if (!sends) MPI_Send(NULL, 0, MPI_BYTE, peer, CONTROL, MPI_COMM_WORLD);
    while (!done) {
        for (start = now(); now() < start + delay;) {}
        start = now();
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        busy += since(start);
    }
    return busy;
}

/* That of both ends, in both directions. */
static double mean_overhead(int size, double delay) {
    double mine = overhead(leads, size, delay);
    mine += overhead(!leads, size, delay);
    return (mine + swapped(mine)) / 4;
}

/* Whether a send ends while its receive is not posted. The round trips show that the receiver has had its chance. */
static int is_eager(int size) {
    MPI_Request request;
    int done = 0, trips = 0;
    if (leads) MPI_Isend(buffer, size, MPI_BYTE, peer, DATA, MPI_COMM_WORLD, &request);
    double start = now();
    do {
        if (leads) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    } while (agreed(!done && (++trips < 16 || since(start) < PATIENCE_NS)));
    if (leads)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    else
        get(size, DATA);
    return agreed(done);
}

/* Return -1 if there is no limit to be found. */
static int largest_eager(void) {
    int low = 0, high = 1;
    for (; is_eager(high); high *= 2)
        if ((low = high) == EAGER_LIMIT) return -1;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(is_eager(middle) ? &low : &high) = middle;
    }
    return low;
}

/* Every round visits every size, so that a slow spell falls on all alike. */
static void measure(const char *path, int largest) {
    static double trips[MOST_ROUNDS][MOST_SIZES], busy[MOST_ROUNDS][MOST_SIZES], trains[MOST_ROUNDS];
    int sizes[MOST_SIZES], count = 0, rounds = 0;
    double delays[MOST_SIZES];
    for (int size = 1; size < largest; size *= 2) sizes[count++] = size;
    sizes[count++] = largest;
    time_the_clock();
    for (int i = 0; i < 64; i++) round_trip(1, 1); /* connections and fast paths are set up on use */
    int eager = largest_eager();
    double start = now(), cpu_start = read_clock(CLOCK_THREAD_CPUTIME_ID);
    do {
        trains[rounds] = round_trip(TRAIN, 1);
        for (int i = 0; i < count; i++) {
            double trip = trips[rounds][i] = agreed(round_trip(1, sizes[i]));
            if (!rounds || trip < delays[i]) delays[i] = trip;
            if (!i) mean_overhead(1, delays[0]); /* the largest size has emptied the caches */
            busy[rounds][i] = mean_overhead(sizes[i], delays[i]);
        }
        rounds++;
    } while (agreed(rounds < LEAST_ROUNDS || (rounds < MOST_ROUNDS && since(start) < BUDGET_NS)));
    double share = (read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_start) / since(start), other_share = swapped(share);
    if (!leads) return;
    for (int round = 0; round < rounds; round++) {
        SAY("gap %s %d %.1f", path, round, (trains[round] - trips[round][0]) / (TRAIN - 1));
        for (int i = 0; i < count; i++)
            SAY("size %s %d %d %.1f %.1f", path, round, sizes[i], trips[round][i] / 2, busy[round][i]);
    }
    SAY("path %s %d %.3f", path, eager, share < other_share ? share : other_share);
}

static int other_cpu(const Place *place, int taken) {
    if (place->cpu != taken) return place->cpu;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (cpu != taken && CPU_ISSET(cpu, &place->allowed)) return cpu;
    return -1;
}

/* Choose a CPU for each of two ranks, and return whether there are two. */
static int choose_cpus(const Place *first, const Place *second, int cpus[2]) {
    int is_one_machine = first->host == second->host || (*first->kernel && !strcmp(first->kernel, second->kernel));
    cpus[0] = first->cpu;
    cpus[1] = is_one_machine ? other_cpu(second, cpus[0]) : second->cpu;
    if (cpus[1] < 0) cpus[0] = other_cpu(first, cpus[1] = second->cpu);
    return cpus[0] >= 0;
}

static void pin(int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    sched_setaffinity(0, sizeof only, &only);
}

/* A rank that is not measured must not spin. */
static void sleep_until_all_are_here(void) {
    MPI_Request request;
    int done;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    while (MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done) nanosleep(&(struct timespec){0, 5000000}, NULL);
}

static Place *places_of_all(int rank, int ranks) {
    Place mine = {.cpu = sched_getcpu()}, *all = calloc(ranks, sizeof mine);
    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Allreduce(&rank, &mine.host, 1, MPI_INT, MPI_MIN, node);
    MPI_Comm_free(&node);
    if (sched_getaffinity(0, sizeof mine.allowed, &mine.allowed)) memset(&mine.allowed, 0xff, sizeof mine.allowed);
    FILE *boot = fopen("/proc/sys/kernel/random/boot_id", "r");
    if (boot) {
        if (!fgets(mine.kernel, sizeof mine.kernel, boot)) *mine.kernel = 0;
        fclose(boot);
    }
    MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all, sizeof mine, MPI_BYTE, MPI_COMM_WORLD);
    return all;
}

/* Whether a host has fewer CPUs than ranks. An MPI then gives up the CPU as it waits, which changes its times. */
static int is_crowded(const Place *places, int ranks, int host, int says) {
    cpu_set_t cpus;
    int count = 0;
    CPU_ZERO(&cpus);
    for (int rank = 0; rank < ranks; rank++) {
        if (places[rank].host != host) continue;
        CPU_OR(&cpus, &cpus, &places[rank].allowed);
        count++;
    }
    if (says && count > CPU_COUNT(&cpus)) SAY("crowded %d %d", count, CPU_COUNT(&cpus));
    return count > CPU_COUNT(&cpus);
}

static void run(int rank, int ranks, int largest) {
    static const char *paths[] = {"within-node", "between-nodes"};
    const Place *places = places_of_all(rank, ranks);
    int leader = 0, partners[2] = {-1, -1}, cpus[2][2];
    for (int other = ranks - 1; other > 0; other--)
        if (places[other].host != other) leader = places[partners[0] = other].host;
    for (int other = ranks - 1; other >= 0; other--)
        if (places[other].host != leader) partners[1] = other;
    leads = rank == leader;
    if (leads) SAY("ranks %d", ranks);
    for (int path = 0; path < 2; path++) {
        if (partners[path] < 0) continue;
        if (is_crowded(places, ranks, places[partners[path]].host, leads)) return;
        if (!choose_cpus(&places[leader], &places[partners[path]], cpus[path])) {
            if (leads) SAY("crowded 2 1");
            return;
        }
    }
    for (int path = 0; path < 2; path++) {
        if (partners[path] < 0) continue;
        if (leads || rank == partners[path]) {
            size_t bytes = largest > EAGER_LIMIT ? largest : EAGER_LIMIT;
            peer = leads ? partners[path] : leader;
            pin(cpus[path][!leads]);
            if (!buffer && posix_memalign((void **)&buffer, 4096, bytes)) MPI_Abort(MPI_COMM_WORLD, 1);
            memset(buffer, 1, bytes);
            measure(paths[path], largest);
        }
        sleep_until_all_are_here();
    }
    if (leads) SAY("done");
}

int main(int count, char **words) {
    int rank, ranks;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    run(rank, ranks, atoi(words[1]));
    fflush(stdout);
    alarm(5); /* MPICH 4.0 over TCP may never return from here, and the times are complete */
    MPI_Finalize();
    return 0;
}
