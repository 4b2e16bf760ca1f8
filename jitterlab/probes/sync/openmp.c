/* The entry points of GCC's OpenMP runtime, which spins and makes its futex calls inline. Included by preload.c.
 *
 * All of a thread's time in the runtime's waits is inside a logged call, also a worker's between two regions. A task
 * that the runtime runs meanwhile ends that call as `busy`, and another like it begins when the task is done.
 */
#include <stdbool.h>

#include "openmp_runtime.c"

/* A team's objects are its address plus one of these. */
enum team_object { ARRIVED, TURN, TEAM_BARRIER };

/* A task's are its name plus CHILDREN, and plus GROUPS and the depth of one of its task groups. */
enum task_object { CHILDREN, GROUPS, TASK_OBJECTS = 64 };

/* A thread's part of a region is a task too. */
struct task {
    uintptr_t name, outer_group;
    unsigned groups; /* that it has open */
    bool has_ended;
};

/* A thread's view of its team. */
struct team {
    const struct runtime *runtime;
    uintptr_t address;
    struct task task;
    unsigned depth; /* of the doacross loop that it is in */
};

struct pause {
    struct row *row;
    enum call call;
    uintptr_t object;
};

static __thread struct {
    struct team team;
    struct pause pause;
} omp __attribute__((tls_model("initial-exec")));

static char critical_lock, atomic_lock, team_start; /* only their addresses count */

#define NO_ADDRESS (~(UINTPTR_MAX >> 1)) /* the bit that sets invented objects apart */

static uintptr_t new_name(void)
{
    static uintptr_t last;
    return NO_ADDRESS | __atomic_add_fetch(&last, TASK_OBJECTS, __ATOMIC_RELAXED);
}

/* Returns an even object that stands for a pair of numbers. */
static uintptr_t mixed(uint64_t first, uint64_t second)
{
    uint64_t bits = first * 0x9e3779b97f4a7c15 + second;
    bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15;
    return NO_ADDRESS | (bits ^ bits >> 32) << 1;
}

#define REAL(name) IN(omp.team.runtime ? omp.team.runtime : runtime_of(__builtin_return_address(0)), name)
#define OF_TEAM(object) (omp.team.address + (object))

static struct row *enter_runtime(enum call call, uintptr_t object)
{
    struct row *row = enter(call, object, 0);
    if (row)
        me.busy = IN_LIBRARY;
    return row;
}

static void note(enum call call, uintptr_t object)
{
    leave(enter(call, object, 0), 0);
}

static void begin_pause(enum call call, uintptr_t object)
{
    if (!omp.pause.row)
        omp.pause = (struct pause){enter_runtime(call, object), call, object};
}

static struct pause end_pause(int result)
{
    struct pause ended = omp.pause;
    leave(ended.row, result);
    omp.pause.row = NULL;
    return ended;
}

static void resume(struct pause pause)
{
    if (pause.row)
        begin_pause(pause.call, pause.object);
}

struct region {
    void *reductions; /* GOMP_parallel_reductions looks for them at the start of its data */
    body work;
    void *data, *master;
    struct team team, outer;
};

static void run_region(void *given)
{
    const struct region *region = given;
    end_pause(0);
    omp.team = region->team;
    omp.team.task.name = new_name();
    region->work(region->data);
    omp.team.task.has_ended = true;
    if (region->master != &omp)
        note(OMP_NOTIFY, OF_TEAM(ARRIVED));
    begin_pause(OMP_WAIT, region->master == &omp ? OF_TEAM(ARRIVED) : (uintptr_t)region->master);
}

static const struct runtime *begin_region(struct region *region, body work, void *data)
{
    *region = (struct region){NULL, work, data, &omp, {omp.team.runtime, (uintptr_t)region}, omp.team};
    if (!region->team.runtime)
        region->team.runtime = runtime_of(work);
    note(OMP_NOTIFY, (uintptr_t)&omp);
    begin_pause(OMP_WAIT, (uintptr_t)&team_start);
    return region->team.runtime;
}

static void end_region(const struct region *region)
{
    end_pause(0);
    omp.team = region->outer;
}

#define LISTED(...) __VA_ARGS__
#define PARALLEL(name, parameters, ...)                                                                                \
    void name(body work, void *data, unsigned threads, LISTED parameters)                                              \
    {                                                                                                                  \
        struct region region;                                                                                          \
        IN(begin_region(&region, work, data), name)(run_region, &region, threads, __VA_ARGS__);                        \
        end_region(&region);                                                                                           \
    }
#define CHUNKED_LOOP(name)                                                                                             \
    PARALLEL(name, (long from, long to, long step, long chunk, unsigned flags), from, to, step, chunk, flags)
#define RUNTIME_LOOP(name) PARALLEL(name, (long from, long to, long step, unsigned flags), from, to, step, flags)

PARALLEL(GOMP_parallel, (unsigned flags), flags)
PARALLEL(GOMP_parallel_sections, (unsigned count, unsigned flags), count, flags)
CHUNKED_LOOP(GOMP_parallel_loop_static)
CHUNKED_LOOP(GOMP_parallel_loop_dynamic)
CHUNKED_LOOP(GOMP_parallel_loop_guided)
CHUNKED_LOOP(GOMP_parallel_loop_nonmonotonic_dynamic)
CHUNKED_LOOP(GOMP_parallel_loop_nonmonotonic_guided)
RUNTIME_LOOP(GOMP_parallel_loop_runtime)
RUNTIME_LOOP(GOMP_parallel_loop_nonmonotonic_runtime)
RUNTIME_LOOP(GOMP_parallel_loop_maybe_nonmonotonic_runtime)

unsigned GOMP_parallel_reductions(body work, void *data, unsigned threads, unsigned flags)
{
    struct region region;
    const struct runtime *runtime = begin_region(&region, work, data);
    region.reductions = *(void **)data;
    threads = IN(runtime, GOMP_parallel_reductions)(run_region, &region, threads, flags);
    end_region(&region);
    return threads;
}

/* Outside a region a thread is a team of its own, and waits for nobody. */
static void wait_for_team(enum call call, uintptr_t object)
{
    if (omp.team.address)
        begin_pause(call, object);
}

#define TEAM_WAIT(name, call, object)                                                                                  \
    void name(void)                                                                                                    \
    {                                                                                                                  \
        wait_for_team(call, object);                                                                                   \
        REAL(name)();                                                                                                  \
        end_pause(0);                                                                                                  \
    }
#define CANCELLABLE_BARRIER(name)                                                                                      \
    bool name(void)                                                                                                    \
    {                                                                                                                  \
        wait_for_team(BARRIER, OF_TEAM(TEAM_BARRIER));                                                                 \
        bool is_cancelled = REAL(name)();                                                                              \
        end_pause(is_cancelled ? EBUSY : 0);                                                                           \
        return is_cancelled;                                                                                           \
    }

TEAM_WAIT(GOMP_barrier, BARRIER, OF_TEAM(TEAM_BARRIER))
TEAM_WAIT(GOMP_loop_end, BARRIER, OF_TEAM(TEAM_BARRIER))
TEAM_WAIT(GOMP_sections_end, BARRIER, OF_TEAM(TEAM_BARRIER))
CANCELLABLE_BARRIER(GOMP_barrier_cancel)
CANCELLABLE_BARRIER(GOMP_loop_end_cancel)
CANCELLABLE_BARRIER(GOMP_sections_end_cancel)

/* The thread that gets NULL runs the construct, and meets the others at its end. */
void *GOMP_single_copy_start(void)
{
    wait_for_team(BARRIER, OF_TEAM(TEAM_BARRIER));
    void *copy = REAL(GOMP_single_copy_start)();
    end_pause(copy ? 0 : EBUSY);
    return copy;
}

void GOMP_single_copy_end(void *copy)
{
    wait_for_team(BARRIER, OF_TEAM(TEAM_BARRIER));
    REAL(GOMP_single_copy_end)(copy);
    end_pause(0);
}

#define ON_LOCK(name, call, lock, parameter, ...)                                                                      \
    void name(parameter)                                                                                               \
    {                                                                                                                  \
        __typeof__(&name) function = REAL(name);                                                                       \
        struct row *row = enter_runtime(call, (uintptr_t)(lock));                                                      \
        function(__VA_ARGS__);                                                                                         \
        leave(row, 0);                                                                                                 \
    }
#define USER_LOCK(kind)                                                                                                \
    ON_LOCK(omp_set_##kind, LOCK, lock, void *lock, lock)                                                              \
    ON_LOCK(omp_unset_##kind, UNLOCK, lock, void *lock, lock)                                                          \
    int omp_test_##kind(void *lock)                                                                                    \
    {                                                                                                                  \
        int (*function)(void *) = REAL(omp_test_##kind);                                                               \
        struct row *row = enter_runtime(TRYLOCK, (uintptr_t)lock);                                                     \
        int depth = function(lock);                                                                                    \
        leave(row, depth ? 0 : EBUSY);                                                                                 \
        return depth;                                                                                                  \
    }

ON_LOCK(GOMP_critical_start, LOCK, &critical_lock, void)
ON_LOCK(GOMP_critical_end, UNLOCK, &critical_lock, void)
ON_LOCK(GOMP_atomic_start, LOCK, &atomic_lock, void)
ON_LOCK(GOMP_atomic_end, UNLOCK, &atomic_lock, void)
ON_LOCK(GOMP_critical_name_start, LOCK, name, void *name, name)
ON_LOCK(GOMP_critical_name_end, UNLOCK, name, void *name, name)
USER_LOCK(lock)
USER_LOCK(nest_lock)
USER_LOCK(lock_) /* Fortran's */
USER_LOCK(nest_lock_)

#include "openmp_ordered.c"
#include "openmp_tasks.c"
