/* OpenMP's tasks, which run inside the runtime's waits. Included by openmp.c.
 *
 * The runtime gets each task's data inside an envelope, which tells whoever runs the task what it follows and who
 * waits for it.
 */
#include <string.h>

enum task_flag { HAS_DEPENDENCES = 8, NO_GROUP = 2048, HAS_REDUCTIONS = 4096, IS_DETACHED = 8192 };
enum access { WRITTEN, READ }; /* added to the object of a dependence */

typedef void (*copier)(void *to, void *from);

struct envelope {
    /* The runtime takes this for the data's start. It writes a loop's bounds or an event here, and reads reductions. */
    char front[2 * sizeof(long long) + sizeof(void *)];
    size_t written, offset; /* how much of the front it writes, and where the data is */
    body work;
    copier copy;
    void *original;
    struct task parent;
    uintptr_t made;
    size_t count;
    uintptr_t dependences[];
};

static uintptr_t group_of(struct task task)
{
    return task.groups ? task.name + GROUPS + task.groups % (TASK_OBJECTS - GROUPS) : task.outer_group;
}

/* The list has a short form, and a long one that begins with 0. Each has its outputs first. */
static size_t count_dependences(void **list)
{
    return (uintptr_t)(list[0] ? list[0] : list[1]);
}

static uintptr_t dependence(void **list, size_t place)
{
    const uintptr_t *words = (uintptr_t *)list;
    size_t outputs = words[0] ? words[1] : words[2] + words[3];
    uintptr_t address = words[(words[0] ? 2 : 5) + place];
    bool reads = place >= outputs;
    if (!words[0] && place >= outputs + words[4]) { /* a depobj: an address, and a kind that is 1 for `in` */
        const uintptr_t *object = (uintptr_t *)address;
        address = object[0], reads = object[1] == 1;
    }
    return mixed(omp.team.task.name, address) + (reads ? READ : WRITTEN);
}

static void follow(uintptr_t dependence)
{
    note(OMP_WAIT, dependence & ~(uintptr_t)READ);
    if (!(dependence & READ))
        note(OMP_WAIT, dependence + READ);
}

static void run_task(void *given)
{
    struct envelope *task = given;
    struct pause pause = end_pause(EBUSY);
    struct task suspended = omp.team.task;
    note(OMP_WAIT, task->made);
    for (size_t each = 0; each < task->count; each++)
        follow(task->dependences[each]);
    omp.team.task = (struct task){new_name(), group_of(task->parent)};
    task->work(memcpy((char *)task + task->offset, task->front, task->written));
    omp.team.task = suspended;
    for (size_t each = 0; each < task->count; each++)
        note(OMP_NOTIFY, task->dependences[each]);
    note(OMP_NOTIFY, task->parent.name + CHILDREN);
    if (group_of(task->parent))
        note(OMP_NOTIFY, group_of(task->parent));
    if (suspended.has_ended)
        note(OMP_NOTIFY, OF_TEAM(ARRIVED));
    resume(pause);
}

static void copy_task(void *to, void *from)
{
    const struct envelope *task = from;
    struct pause pause = end_pause(EBUSY);
    memcpy(to, task, task->offset);
    if (task->written == sizeof(void *)) { /* an event, which the program's copier passes on */
        memcpy(task->original, task->front, task->written);
        ((struct envelope *)to)->written = 0;
    }
    task->copy((char *)to + task->offset, task->original);
    resume(pause);
}

/* Puts `data` into an envelope on the stack, and makes the caller's arguments those of the envelope. */
#define ENCLOSE(task, dependence_count, bytes_written)                                                                 \
    alignment = alignment > __alignof__(struct envelope) ? alignment : __alignof__(struct envelope);                   \
    size_t offset = (sizeof(struct envelope) + (dependence_count) * sizeof(uintptr_t) + alignment - 1) & -alignment;   \
    char room[offset + (copy ? 0 : size) + alignment];                                                                 \
    struct envelope *task = (void *)(((uintptr_t)room + alignment - 1) & -alignment);                                  \
    *task = (struct envelope){{0}, bytes_written, offset, work, copy, data, omp.team.task, new_name()};                \
    task->count = dependence_count;                                                                                    \
    if (!copy && size)                                                                                                 \
        memcpy((char *)task + offset, data, size);                                                                     \
    work = run_task, data = task, copy = copy ? copy_task : NULL, size += offset;                                      \
    note(OMP_NOTIFY, task->made)

void GOMP_task(body work, void *data, copier copy, long size, long alignment, bool deferred, unsigned flags,
               void **list, int priority, void *event)
{
    __typeof__(&GOMP_task) function = REAL(GOMP_task);
    if (!omp.team.address)
        return function(work, data, copy, size, alignment, deferred, flags, list, priority, event);
    size_t count = flags & HAS_DEPENDENCES ? count_dependences(list) : 0;
    ENCLOSE(task, count, flags & IS_DETACHED && data ? sizeof(void *) : 0);
    for (size_t each = 0; each < count; each++)
        task->dependences[each] = dependence(list, each);
    if (count) /* if the task is to run at once, it waits for them here */
        begin_pause(OMP_WAIT, task->made);
    function(work, data, copy, size, alignment, deferred, flags, list, priority, event);
    end_pause(0);
}

#define TASK_LOOP(name, counter)                                                                                       \
    void name(body work, void *data, copier copy, long size, long alignment, unsigned flags, unsigned long tasks,      \
              int priority, counter from, counter to, counter step)                                                    \
    {                                                                                                                  \
        __typeof__(&name) function = REAL(name);                                                                       \
        if (!omp.team.address)                                                                                         \
            return function(work, data, copy, size, alignment, flags, tasks, priority, from, to, step);                \
        omp.team.task.groups += !(flags & NO_GROUP);                                                                   \
        ENCLOSE(task, 0, 2 * sizeof(counter));                                                                         \
        if (flags & HAS_REDUCTIONS)                                                                                    \
            memcpy(task->front, task->original, task->written + sizeof(void *));                                       \
        if (!(flags & NO_GROUP))                                                                                       \
            begin_pause(OMP_WAIT, group_of(omp.team.task));                                                            \
        function(work, data, copy, size, alignment, flags, tasks, priority, from, to, step);                           \
        end_pause(0);                                                                                                  \
        omp.team.task.groups -= !(flags & NO_GROUP);                                                                   \
    }

TASK_LOOP(GOMP_taskloop, long)
TASK_LOOP(GOMP_taskloop_ull, unsigned long long)
TEAM_WAIT(GOMP_taskwait, OMP_WAIT, omp.team.task.name + CHILDREN)

void GOMP_taskwait_depend(void **list)
{
    size_t count = omp.team.address ? count_dependences(list) : 0;
    if (count)
        begin_pause(OMP_WAIT, dependence(list, 0) & ~(uintptr_t)READ);
    REAL(GOMP_taskwait_depend)(list);
    end_pause(0);
    for (size_t each = 0; each < count; each++)
        follow(dependence(list, each));
}

void GOMP_taskgroup_start(void)
{
    omp.team.task.groups++;
    REAL(GOMP_taskgroup_start)();
}

void GOMP_taskgroup_end(void)
{
    wait_for_team(OMP_WAIT, group_of(omp.team.task));
    REAL(GOMP_taskgroup_end)();
    end_pause(0);
    omp.team.task.groups--;
}
