/* OpenMP's tasks, which run inside the runtime's waits. Included by openmp.c.
 *
 * The runtime owns the layout of a task's data, so nothing can be added to that. Instead each of the program's task
 * functions gets a wrapper of its own.
 */
#define WRAPPERS 512
#define HAS_DEPENDENCES 8 /* among GOMP_task's flags */

static struct {
    body work;
    bool has_dependences;
} task_kinds[WRAPPERS];

__attribute__((noinline)) static void run_task(void *data, int kind)
{
    struct pause pause = end_pause(EBUSY);
    note(OMP_WAIT, OF_TEAM(TASK_MADE));
    if (task_kinds[kind].has_dependences)
        note(OMP_WAIT, OF_TEAM(ARRIVED));
    task_kinds[kind].work(data);
    note(OMP_NOTIFY, OF_TEAM(ARRIVED));
    resume(pause);
}

/* The numbers are octal. */
#define TIMES_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define TIMES_64(X, n)                                                                                                 \
    TIMES_8(X, n##0) TIMES_8(X, n##1) TIMES_8(X, n##2) TIMES_8(X, n##3)                                                \
    TIMES_8(X, n##4) TIMES_8(X, n##5) TIMES_8(X, n##6) TIMES_8(X, n##7)
#define EACH_WRAPPER(X)                                                                                                \
    TIMES_64(X, 00) TIMES_64(X, 01) TIMES_64(X, 02) TIMES_64(X, 03)                                                    \
    TIMES_64(X, 04) TIMES_64(X, 05) TIMES_64(X, 06) TIMES_64(X, 07)
#define DEFINE_WRAPPER(n) static void wrapper_##n(void *data) { run_task(data, n); }
#define NAME_WRAPPER(n) wrapper_##n,

EACH_WRAPPER(DEFINE_WRAPPER)
static const body wrappers[WRAPPERS] = {EACH_WRAPPER(NAME_WRAPPER)};

/* Logs that tasks are made, and returns what the runtime is to call for them. */
static body announce_tasks(body work, bool has_dependences)
{
    if (!omp.team.address)
        return work;
    note(OMP_NOTIFY, OF_TEAM(TASK_MADE));
    for (int kind = 0; kind < WRAPPERS; kind++) {
        body known = __atomic_load_n(&task_kinds[kind].work, __ATOMIC_ACQUIRE);
        if (!known)
            known = __sync_val_compare_and_swap(&task_kinds[kind].work, NULL, work);
        if (!known || known == work) {
            if (has_dependences)
                task_kinds[kind].has_dependences = true;
            return wrappers[kind];
        }
    }
    tasks_unseen = true;
    return work;
}

void GOMP_task(body work, void *data, void *copy, long size, long alignment, bool deferred, unsigned flags,
               void *dependences, int priority, void *event)
{
    work = announce_tasks(work, flags & HAS_DEPENDENCES);
    REAL(GOMP_task)(work, data, copy, size, alignment, deferred, flags, dependences, priority, event);
}

#define NO_GROUP 2048 /* among a task loop's flags: it does not wait for its tasks */
#define TASK_LOOP(name, counter)                                                                                       \
    void name(body work, void *data, void *copy, long size, long alignment, unsigned flags, unsigned long tasks,       \
              int priority, counter from, counter to, counter step)                                                    \
    {                                                                                                                  \
        work = announce_tasks(work, false);                                                                            \
        if (!(flags & NO_GROUP))                                                                                       \
            wait_for_team(OMP_WAIT, ARRIVED);                                                                          \
        REAL(name)(work, data, copy, size, alignment, flags, tasks, priority, from, to, step);                         \
        end_pause(0);                                                                                                  \
    }

TASK_LOOP(GOMP_taskloop, long)
TASK_LOOP(GOMP_taskloop_ull, unsigned long long)
