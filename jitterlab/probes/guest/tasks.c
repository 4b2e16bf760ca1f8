/* The guest's tasks: their programs and names, which of them are left out, and who wakes whom. */
#include "tasks.h"

#include <stdlib.h>
#include <string.h>

#include "kernel.h"

#define BUCKETS 4096
#define LONGEST_PATH 4096
#define TASK_ALIGNMENT 64
#define TASK_RUNNING 0
#define TASK_WAKING 0x200
#define NEVER_IN_USER_MODE 0x00200010 /* PF_KTHREAD and PF_IO_WORKER */

static struct task *buckets[BUCKETS];
static const char *clients = ""; /* names, each followed by a slash */

void leave_out(const char *names)
{
    clients = names ?: "";
}

static int64_t number_of_program(const char *path)
{
    static char **paths;
    static int64_t count;
    for (int64_t number = 0; number < count; number++)
        if (!strcmp(paths[number], path))
            return number;
    if (!(paths = realloc(paths, (count + 1) * sizeof *paths)) || !(paths[count] = strdup(path)))
        abort();
    add_name("program", count, "%s", path);
    return count++;
}

/* Linux uses a dead task's address again, and so does this. */
static struct task *renew(struct task *task, int64_t program)
{
    uint64_t address = task->address;
    *task = (struct task){address, .sleeps = -1, .thread = NOBODY, .next_alike = task->next_alike};
    if (!peek(address + layout.task_pid, 4))
        push(task, IDLE, 0, false);
    else if (peek(address + layout.task_flags, 4) & NEVER_IN_USER_MODE || !pointer_at(address + layout.task_mm))
        push(task, KERNEL_THREAD, 0, false);
    else
        push(task, APPLICATION, program, false), task->is_harness = program == UNKNOWN;
    return task;
}

struct task *task_at(uint64_t address)
{
    struct task **bucket = &buckets[address * 0x9E3779B97F4A7C15 >> 52], *task;
    for (task = *bucket; task; task = task->next_alike)
        if (task->address == address)
            return task;
    if (!(task = malloc(sizeof *task)))
        abort();
    task->address = address, task->next_alike = *bucket;
    return *bucket = renew(task, UNKNOWN);
}

struct task *running_task(struct cpu *cpu)
{
    if (!cpu->task)
        cpu->task = task_at(pointer_at(per_cpu(layout.current, cpu->index))), cpu->task->is_running = true;
    return cpu->task;
}

/* A thread may name itself at any time. The last name counts. */
static void update_name(struct task *task, bool is_first)
{
    char name[sizeof task->name];
    if (task->thread == NOBODY)
        return;
    peek_text(task->address + layout.task_comm, name, sizeof name);
    if (is_first || strcmp(name, task->name))
        add_name("thread", task->thread, "%d %d %s", (int)peek(task->address + layout.task_tgid, 4),
                 task->frames->kind == KERNEL_THREAD, strcpy(task->name, name));
}

int32_t thread_of(struct task *task)
{
    static int32_t threads;
    if (task->thread == NOBODY)
        task->thread = threads++, update_name(task, true);
    return task->thread;
}

void switch_task(struct cpu *cpu, bool is_new)
{
    update_name(cpu->task, false);
    cpu->task->is_running = false, cpu->task = NULL;
    struct task *task = running_task(cpu);
    update_name(task, false);
    uint64_t sleeps = pointer_at(task->address + layout.task_nvcsw);
    if (sleeps != task->sleeps && !task->owed.is_set)
        task->owed = task->wake.is_set ? task->wake : (struct wake){true, OUTSIDE, 0};
    task->sleeps = sleeps, task->wake.is_set = false;
    /* A child's way out of the kernel is no second call. An old task may have slept since the boot. */
    if (is_new && task->frames->kind == APPLICATION)
        push(task, FORKED, 0, true);
    else if (!is_new && top_of(task)->kind != SCHEDULER)
        push(task, SCHEDULER, 0, false);
}

static bool is_client(const char *name, size_t longest)
{
    size_t length = strlen(name);
    int index = 0;
    for (const char *client = clients, *end; (end = strchr(client, '/')); client = end + 1, index++)
        if (((size_t)(end - client) == length || (length == longest && (size_t)(end - client) > length)) &&
            !strncmp(client, name, length))
            return add_name("client", index, "%s", ""), true;
    return false;
}

void note_exec(struct cpu *cpu)
{
    struct task *task = cpu->task;
    char path[LONGEST_PATH], name[sizeof task->name];
    program_of(task->address, path, sizeof path);
    peek_text(task->address + layout.task_comm, name, sizeof name); /* a script's or a link's, cut to fit */
    *task->frames = (struct frame){APPLICATION, NOBODY, number_of_program(path)};
    if (task->depth == 1) /* the kernel has started a helper */
        push(task, FORKED, 0, true);
    task->is_client |= is_client(strrchr(path, '/') + 1, sizeof path) | is_client(name, sizeof name - 1);
    update_name(task, false);
    if (task->is_harness)
        task->is_harness = false, task->is_hidden = true, start_command();
}

static bool is_task(uint64_t address)
{
    if (address % TASK_ALIGNMENT || address - DIRECT_MAP >= ram_bytes)
        return false;
    uint64_t leader = pointer_at(address + layout.task_leader);
    return leader && pointer_at(leader + layout.task_leader) == leader;
}

/* The scheduler's functions that wake a task show which, by the address at which they store its state. */
void note_store(struct cpu *cpu, uint64_t address, bool is_fork)
{
    if (!is_task(address - layout.task_state))
        return;
    struct task *task = task_at(address - layout.task_state), *waker = running_task(cpu);
    uint32_t state = peek(address, 4);
    if (is_fork && task != waker) {
        renew(task, waker->frames->kind == APPLICATION ? waker->frames->number : UNKNOWN);
        task->is_client = waker->is_client;
    }
    if (state == TASK_WAKING || (state == TASK_RUNNING && !task->is_running && !task->wake.is_set))
        task->wake = (struct wake){true, cpu->stint, executed};
}
