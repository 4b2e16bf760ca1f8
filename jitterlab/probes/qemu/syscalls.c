/* What a guest's system calls say: threads, futexes, sleeps, and the announcements of jitterlab's library. */
#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "announce.h"
#include "api.h"
#include "threads.h"

#define RESTARTS 512 /* QEMU's result for a call that it will make again after a signal handler */
#define SET_FS 0x1002
#define LOCK_PI2 13
#define EPOLL_PWAIT2 441
#define TIMER_SLACK_NS 50000 /* Linux's default */

static struct stat library;
static uint64_t library_code, library_bytes;

bool is_in_library(uint64_t address)
{
    return address - library_code < library_bytes;
}

static void note_mapping(const uint64_t *arguments, uint64_t address)
{
    struct stat file;
    if (arguments[2] & PROT_EXEC && !library_bytes && library.st_ino && !fstat(arguments[4], &file))
        if (file.st_dev == library.st_dev && file.st_ino == library.st_ino)
            library_code = address, library_bytes = arguments[1];
}

static void hear(struct thread *thread, const uint64_t *arguments)
{
    switch (arguments[0]) {
    case REGION_BEGINS:
    case REGION_ENDS:
        ADD(pool->markers, 1);
        if (uses_markers)
            pass_marker(thread, arguments[0] == REGION_BEGINS);
        break;
    case GREETING:
        if (library_bytes)
            *(char *)(guest_base + arguments[1]) = pool->announces = true;
        break;
    case CALL_BEGINS:
        open_row(thread, arguments[1], arguments[2], arguments[3], 0);
        thread->is_announced = true;
        break;
    case CALL_RETURNS:
        close_row(thread, arguments[1]);
        thread->is_announced = false;
    }
}

static void open_futex(struct thread *thread, const uint64_t *arguments)
{
    uint32_t value = arguments[2];
    switch (arguments[1] & FUTEX_CMD_MASK) {
    case FUTEX_LOCK_PI:
    case LOCK_PI2:
        value = 0; /* fall through */
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        return open_row(thread, arguments[3] ? FUTEX_TIMEDWAITS : FUTEX_WAITS, arguments[0], 0, value);
    case FUTEX_UNLOCK_PI:
        value = 1; /* fall through */
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
    case FUTEX_WAKE_OP:
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
        return open_row(thread, FUTEX_WAKES, arguments[0], 0, value);
    }
}

/* Return the nanoseconds of a timespec or timeval, or 0. The guest's pointer may be bad, so the kernel reads it. */
static int64_t time_at(uint64_t address, int64_t unit_ns)
{
    int64_t time[2] = {0, 0};
    struct iovec to = {time, sizeof time}, from = {(void *)(guest_base + address), sizeof time};
    if (address)
        process_vm_readv(getpid(), &to, 1, &from, 1, 0);
    return time[0] > INT32_MAX ? INT64_MAX : time[0] * 1000000000 + time[1] * unit_ns;
}

/* Return for how long a system call asks to sleep at most, or no more than 0 if it is no sleep. */
static int64_t asked_sleep(int64_t number, const uint64_t *arguments)
{
    switch (number) {
    case SYS_nanosleep:
        return time_at(arguments[0], 1);
    case SYS_clock_nanosleep:
        return arguments[1] & TIMER_ABSTIME ? INT64_MAX : time_at(arguments[2], 1);
    case SYS_poll:
        return (int)arguments[2] * 1000000L;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return (int)arguments[3] * 1000000L;
    case SYS_ppoll:
        return time_at(arguments[2], 1);
    case EPOLL_PWAIT2:
        return time_at(arguments[3], 1);
    case SYS_select:
        return time_at(arguments[4], 1000);
    case SYS_pselect6:
        return time_at(arguments[4], 1);
    }
    return 0;
}

/* Under emulation a thread that wakes may wait long for a CPU, which is no part of its sleep. */
static void close_sleep(struct thread *thread, struct call_row *row)
{
    close_row(thread, 0);
    if (row->end && row->end - row->start - TIMER_SLACK_NS > thread->asked_sleep)
        STORE(row->end, row->start + thread->asked_sleep + TIMER_SLACK_NS);
}

static void open_create(struct thread *thread, const uint64_t *arguments)
{
    if (!thread->is_announced)
        open_row(thread, CREATE, 0, 0, 0);
    struct call_row *row = thread->row && thread->row->call == CREATE ? thread->row : NULL;
    uint64_t tid_address = arguments[0] & CLONE_CHILD_CLEARTID ? arguments[3] : 0;
    uint32_t child = expect_thread(arguments[4], tid_address, row ? row->start : now());
    if (row)
        row->other = child;
    seal_chunk(&thread->stream); /* so that the chunks' order has what it set up before what the child does */
}

static bool is_new(const struct thread *thread)
{
    const struct call_row *first = content_of(thread->calls);
    return thread->calls->filled == sizeof *first && first->call == START;
}

static void on_syscall(uint64_t plugin, unsigned vcpu, int64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                       uint64_t e, uint64_t f, uint64_t g, uint64_t h)
{
    struct thread *thread = me;
    if (thread == &nobody)
        return;
    uint64_t *arguments = thread->arguments;
    arguments[0] = a, arguments[1] = b, arguments[2] = c, arguments[3] = d, arguments[4] = e;
    return_credit(thread);
    thread->stream.places = 0;
    if (thread->stream.buffer)
        commit(&thread->stream);
    if (number == SYS_sched_yield)
        return;
    end_spin(thread);
    thread->stream.floor = thread->stream.used;
    if (has_ended())
        return;

    if (number == ANNOUNCE)
        hear(thread, arguments);
    else if (number == SYS_exit || number == SYS_exit_group) {
        open_row(thread, EXIT, 0, 0, number == SYS_exit_group);
        if (thread->row)
            thread->row->end = thread->row->start;
    } else if (number == SYS_clone && a & CLONE_THREAD)
        open_create(thread, arguments);
    else if (number == SYS_execve || number == SYS_execveat)
        ADD(pool->execs, 1);
    else if (number == SYS_arch_prctl && a == SET_FS && is_new(thread))
        ((struct call_row *)content_of(thread->calls))->object = b; /* the main thread's handle, in its start */
    else if (number == SYS_futex && !thread->is_announced)
        open_futex(thread, arguments);
    else if (!thread->is_announced && (thread->asked_sleep = asked_sleep(number, arguments)) > 0)
        open_row(thread, SLEEP, 0, 0, 0);
}

static void on_return(uint64_t plugin, unsigned vcpu, int64_t number, int64_t result)
{
    struct thread *thread = me;
    if (thread == &nobody || number == ANNOUNCE || has_ended())
        return;
    int error = result < 0 && result > -4096 ? -result : 0;
    bool is_thread = number == SYS_clone && thread->arguments[0] & CLONE_THREAD;
    if (number == SYS_mmap && !error)
        note_mapping(thread->arguments, result);
    else if (number == SYS_execve || number == SYS_execveat)
        ADD(pool->execs, -1);
    else if (is_thread && error)
        expect_no_thread();
    else if (!is_thread && !error && (number == SYS_clone || number == SYS_fork || number == SYS_vfork))
        ADD(pool->forks, 1);

    struct call_row *row = thread->row;
    if (row && row->call == CREATE && is_thread && error)
        row->other = UINT32_MAX; /* its number goes to the next */
    if (!row || (thread->is_announced && row->call != EXIT))
        return;
    if (row->call == SLEEP) /* a poll that found something was I/O */
        return !result || error == EINTR ? close_sleep(thread, row) : retract_row(thread);
    if (error == RESTARTS || row->call == EXIT || (is_thread && error))
        return retract_row(thread);
    if (row->call == FUTEX_WAKES && !error)
        row->parties = result;
    close_row(thread, error == EAGAIN ? EBUSY : error);
}

bool watch_syscalls(uint64_t plugin, const char *path)
{
    qemu_plugin_register_vcpu_syscall_cb(plugin, on_syscall);
    qemu_plugin_register_vcpu_syscall_ret_cb(plugin, on_return);
    return !path || !stat(path, &library);
}
