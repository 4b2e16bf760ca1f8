/* A guest's threads, and the rows of their calls. */
#pragma once
#include "../sync/log.h"
#include "encoder.h"

#define MOST_CYCLE_WORDS 64
#define MOST_CELLS 24

/* calls.py has the same layout. */
struct call_row {
    int64_t start, end;        /* end is 0 until the call returns */
    int64_t entered, returned; /* the thread's count of instructions */
    uint64_t object, other;
    uint32_t thread, value, parties;
    uint16_t call, result;
};

/* What a thread that may be spinning goes round. */
struct spin {
    enum { WORKING, SUSPECTED, SPINNING } state;
    struct cycle *cycle;
    int64_t start, spun;
    uint32_t period, length;       /* of a round, in words and in instructions */
    uint32_t kept_words, kept;     /* the chunk up to the end of the first round */
    uint32_t checked, rounds;      /* words, and passes of the first block */
    uint32_t words[MOST_CYCLE_WORDS], cell_count;
    struct cell {
        uint64_t address, first_value, value;
        uint8_t size, is_stored, is_exchanged;
    } cells[MOST_CELLS];
    struct call_row release; /* the store that is most likely to have ended it */
    bool is_release_sure;
    struct spin *next;
};

struct thread {
    int64_t credit, skip_credit; /* instructions that it may record or skip before the next look */
    bool is_skip_counted;        /* toward --skip, as opposed to before the marker */
    bool is_hidden;              /* in a function that jitterlab's library has called for its own sake */
    bool is_announced;           /* its open row is the library's, and not a system call's */
    uint32_t repeats;            /* accesses in this round of a string instruction */
    uint64_t stack;              /* where its last call put the return address */
    uint64_t arguments[5];       /* of the system call that it is in */
    int64_t asked_sleep;         /* by that call, in nanoseconds */
    struct buffer *calls;
    struct call_row *row; /* of the call that it is in */
    struct spin spin;
    struct stream stream;
};

/* In user mode a guest's thread is a thread of QEMU's, whereas a vCPU's number is used again. */
extern __thread struct thread *me __attribute__((tls_model("initial-exec")));
extern struct thread nobody; /* stands for a thread that is not recorded, or not yet. Nothing writes to it. */
extern int live_threads;
extern uintptr_t guest_base;

/* threads.c */
void prepare_threads(void);
struct thread *begin_thread(void);
uint32_t expect_thread(uint64_t handle, uint64_t tid_address, int64_t since);
void expect_no_thread(void);
void note_join(struct thread *, uint64_t address);
struct call_row *add_row(struct thread *, struct call_row);
void open_row(struct thread *, enum call, uint64_t object, uint64_t other, uint32_t value);
void close_row(struct thread *, int error);
void retract_row(struct thread *);

/* region.c */
extern bool uses_markers, awaits_marker;
void pass_marker(struct thread *, bool begins);
void return_credit(struct thread *);
void run_slowly(struct thread *, struct basic_block *);

/* spinning.c */
#define WATCH_BUCKETS 4096
extern uint16_t watched[WATCH_BUCKETS]; /* how many cells of spinning threads fall in each */
#define WATCHERS(address) watched[(address) / 8 % WATCH_BUCKETS]
void look_for_spin(struct thread *, const struct basic_block *next);
void end_spin(struct thread *);
void note_store(struct thread *, uint64_t address, uint32_t size, bool is_atomic);

/* syscalls.c */
bool watch_syscalls(uint64_t plugin, const char *library);
bool is_in_library(uint64_t address);
