/* The log that a recorded program shares with jitterlab. log.py describes the same layout. */
#include <sched.h>
#include <stdint.h>

#define BLOCK_BYTES 4096
#define CALLS_A_BLOCK 56

/* In the order of CALLS in recordings/sync/calls.py, from 1. A row whose call is 0 has not been written. */
enum call {
    START = 1, EXIT, CREATE, JOIN, TRYJOIN, TIMEDJOIN, CANCEL, LOCK, TRYLOCK, TIMEDLOCK, UNLOCK,
    SIGNAL, BROADCAST, WAIT, TIMEDWAIT, BARRIER_INIT, BARRIER,
    SEM_INIT, SEM_POST, SEM_WAIT, SEM_TRYWAIT, SEM_TIMEDWAIT,
    FUTEX_WAITS, FUTEX_TIMEDWAITS, FUTEX_WAKES, SPIN, SPIN_RELEASE, SLEEP,
    READ_LOCK, OMP_NOTIFY, OMP_WAIT
};

/* Time off the CPU, and the part of it in which the thread could have run. */
struct absence {
    int64_t off, queued;
};

struct row {
    int64_t start, end; /* end is 0 until the call returns */
    uint64_t object, other;
    struct absence before, during;
    uint16_t call, result, cpu;
    uint16_t sleeps; /* how often the thread blocked since its last call */
};

/* A thread's clocks. `off` is the wall clock less its CPU clock, and `queued` its time in run queues, or -1. */
struct clocks {
    struct absence recorded; /* as far as its rows account for them */
    int64_t time;            /* of another thread's look, as the process exits; or 0 */
    struct absence at_exit;
};

enum content { UNUSED, PROCESS, THREAD };

/* Each block has one writer: it describes a process, or holds some of one thread's calls. */
struct block {
    uint32_t content;
    uint32_t process; /* the number of the block that describes it */
    uint32_t thread;
    uint32_t pid;    /* in a thread's first block its own id, until it ends */
    uint32_t nested; /* calls that a signal handler made inside another */
    uint32_t ended;  /* whether the process reached exit */
    union {
        char name[40];
        struct clocks clocks; /* in a thread's first block */
    };
    union {
        struct row rows[CALLS_A_BLOCK];
        cpu_set_t cpus;
    };
};

/* Block 0. */
struct header {
    char token[32];
    uint64_t capacity; /* in blocks */
    uint64_t used;     /* past the capacity once the log is full */
    uint64_t threads;
    int64_t full_at; /* when the first call was lost, or 0 */
};

_Static_assert(sizeof(struct block) == BLOCK_BYTES, "a block is one page");
