/* Which task each CPU runs, and which SuperFunction of it. QEMU runs the CPUs in turn, so nothing is locked. */
#pragma once
#include "../qemu/encoder.h"
#include "events.h"

#define MOST_FRAMES 16

/* Where a block begins, and what it ends with. */
enum entry {
    NO_ENTRY, AT_CALL, AT_DISPATCH, AT_VECTOR, AT_SOFTIRQS, AT_ACTION, AFTER_SOFTIRQS, AT_SCHEDULE, AFTER_SCHEDULE,
    AFTER_SWITCH, AT_FORK_RETURN, AT_EXEC, AT_SIGNAL
};
enum exit { NO_EXIT, BY_IRET, BY_SYSRET, BY_HALT };

/* A translated block. A kernel's do not fit in the host's caches, so one line has all that a run needs. */
struct site {
    struct basic_block *block, *part; /* the part that ran, the last time that it was cut short */
    uint32_t word, first_row;         /* the block's, once it has been recorded from here */
    uint16_t length;
    uint8_t entry, number, exit;
    bool is_user, ends_in_opening; /* frames.c says what that is */
};

struct frame {
    enum kind kind;
    int32_t function; /* NOBODY until it is recorded */
    int64_t number;
    bool is_entry; /* an iret ends it */
};

struct wake {
    bool is_set;
    int32_t by;
    int64_t time;
};

struct task {
    uint64_t address, sleeps; /* of its task_struct, and its count of voluntary switches when it last got a CPU */
    int32_t thread;           /* NOBODY until it is recorded */
    bool is_running;
    bool is_harness, is_client; /* jitterlab's own, until it becomes the command; one that the user leaves out */
    bool is_hidden;             /* until it is back from the call that began the region */
    struct wake wake, owed;     /* since it last got a CPU; not yet given to a stint of its own */
    char name[16];
    unsigned depth;
    struct frame frames[MOST_FRAMES];
    struct task *next_alike;
};

struct cpu {
    unsigned index;
    struct task *task;
    bool is_settled, is_in_user; /* whether the rest is up to date with the task's frames */
    bool is_in_opening;          /* of a handler, whose frame it has */
    int32_t stint, function;     /* the stint is OUTSIDE while nothing is recorded */
    int64_t *tally;              /* of what is left out, if the CPU runs that */
    uint64_t idle_clock;         /* where the kernel notes the time as this CPU's idling begins or ends */
    struct stream stream;
};

extern enum phase { BOOTING, WAITING, SKIPPING, RECORDING, OVER } phase;
extern uint64_t executed; /* instructions, while each is counted */

/* plugin.c */
void pass_marker(struct cpu *, uint64_t which);
void start_command(void);

/* tasks.c */
void leave_out(const char *names);
struct task *task_at(uint64_t address);
struct task *running_task(struct cpu *);
void switch_task(struct cpu *, bool is_new);
void note_exec(struct cpu *);
void note_store(struct cpu *, uint64_t address, bool is_fork);
int32_t thread_of(struct task *);

/* frames.c */
void find_entries(void);
void classify(struct site *, const struct instruction *first, const struct instruction *last);
void enter(struct cpu *, const struct site *);
void leave(struct cpu *, const struct site *);
void check_mode(struct cpu *, bool is_user);
void settle(struct cpu *);

static inline struct frame *top_of(struct task *task)
{
    return &task->frames[task->depth - 1];
}

static inline void push(struct task *task, enum kind kind, int64_t number, bool is_entry)
{
    task->depth += task->depth < MOST_FRAMES;
    *top_of(task) = (struct frame){kind, NOBODY, number, is_entry};
}
