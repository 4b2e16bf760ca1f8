/* Per-thread buffers in a shared mapping, which outlives a crash or a SIGKILL. Included by preload.c.
 *
 * Nothing here takes a lock, allocates, keeps a file open, changes errno or is a cancellation point.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "log.h"

/* An interval shorter than this counts as spent on the CPU, which saves a system call. */
#define LONG_NS 5000
/* The run queue's figure costs tens of microseconds to read, so only this much absence earns a look. */
#define ASK_QUEUE_NS 200000
/* Only a sleep whose waker is unknown needs that figure, and the look before it as a base. So a thread that has had no
 * such sleep among its last few looks far less often. */
#define WARY_SLEEPS 8
#define REFRESH_QUEUE_NS 50000000
#define OPEN_BYTES (1 << 21)
#define OWN_QUEUE "/proc/thread-self/schedstat"

static struct header *header;
static size_t log_bytes, opened_bytes;
static pthread_key_t exit_key;

/* It lies in a page that any kind of fork clears, so that a child never writes into its parent's blocks. */
static struct block **process;

static __thread struct {
    struct block *process, *first;
    struct row *next, *limit;
    uint32_t number;
    int busy, exit_rounds, wary;
    int64_t stamp;                /* when the last interval ended */
    int64_t wall, cpu, sleeps;    /* at the last look at the CPU clock */
    int64_t queue, off, explained; /* the run queue's figure, and the sleep and queueing counted since */
} me __attribute__((tls_model("initial-exec")));

enum busy { FREE, IN_CALL, IN_LIBRARY, GONE };

static int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int64_t voluntary_switches(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) ? 0 : usage.ru_nvcsw;
}

/* Returns the time that a thread has spent in run queues, or -1 where the kernel does not say. */
static int64_t time_in_queues(const char *path)
{
    char text[80];
    long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return -1;
    long size = syscall(SYS_read, file, text, sizeof text - 1);
    syscall(SYS_close, file);
    text[size > 0 ? size : 0] = 0;
    char *second = strchr(text, ' ');
    return second ? strtoll(second, NULL, 10) : -1;
}

static void publish_clocks(void)
{
    if (me.first)
        me.first->clocks.recorded = (struct absence){me.wall - me.cpu, me.queue < 0 ? -1 : me.queue + me.explained};
}

/* Adds to `absence` the time off the CPU since the last look, and returns how often the thread blocked. */
static int64_t look_back(int64_t now, struct absence *absence, int waker_known)
{
    int64_t cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
    int64_t off = (now - me.wall) - (cpu - me.cpu);
    me.wall = now, me.cpu = cpu;
    publish_clocks();
    if (off < LONG_NS / 2)
        return 0;
    int saved = errno;
    int64_t switches = voluntary_switches(), sleeps = switches - me.sleeps;
    int64_t queued = sleeps ? 0 : off;
    me.sleeps = switches;
    if (sleeps)
        me.wary = !waker_known ? WARY_SLEEPS : me.wary - (me.wary > 0);
    if (sleeps && (me.off += off) >= (me.wary ? ASK_QUEUE_NS : REFRESH_QUEUE_NS)) {
        int64_t queue = time_in_queues(OWN_QUEUE), fresh = queue - me.queue - me.explained;
        if (queue >= 0 && me.queue >= 0 && fresh > 0)
            queued = fresh < off ? fresh : off;
        me.queue = queue, me.off = me.explained = 0;
    } else {
        me.explained += queued;
    }
    absence->off += off, absence->queued += queued;
    publish_clocks();
    errno = saved;
    return sleeps;
}

/* The mapping is opened bit by bit, so that a program which locks its memory does not fault in all of it. */
static int open_up_to(size_t bytes)
{
    if (bytes <= __atomic_load_n(&opened_bytes, __ATOMIC_ACQUIRE))
        return 1;
    bytes = (bytes + OPEN_BYTES - 1) / OPEN_BYTES * OPEN_BYTES;
    if (mprotect(header, bytes < log_bytes ? bytes : log_bytes, PROT_READ | PROT_WRITE))
        return 0;
    __atomic_store_n(&opened_bytes, bytes, __ATOMIC_RELEASE);
    return 1;
}

static struct block *new_block(void)
{
    int saved = errno;
    uint64_t number = __atomic_fetch_add(&header->used, 1, __ATOMIC_RELAXED);
    int room = number < header->capacity && open_up_to((number + 1) * BLOCK_BYTES);
    if (!room)
        __sync_bool_compare_and_swap(&header->full_at, 0, read_clock(CLOCK_MONOTONIC));
    errno = saved;
    return room ? (struct block *)header + number : NULL;
}

static uint32_t new_thread_number(void)
{
    return __atomic_add_fetch(&header->threads, 1, __ATOMIC_RELAXED);
}

static void describe_process(void)
{
    struct block *block = *process = new_block();
    if (!block)
        return;
    int saved = errno;
    block->process = block - (struct block *)header;
    block->pid = getpid();
    strncpy(block->name, program_invocation_short_name, sizeof block->name - 1);
    sched_getaffinity(0, sizeof block->cpus, &block->cpus);
    block->content = PROCESS;
    errno = saved;
}

static struct row *new_row(void)
{
    if (me.next == me.limit) {
        struct block *block = new_block();
        if (!block)
            return NULL;
        block->process = me.process->process, block->thread = me.number;
        if (!me.first) {
            me.first = block, block->pid = syscall(SYS_gettid);
            publish_clocks();
        }
        __atomic_store_n(&block->content, THREAD, __ATOMIC_RELEASE);
        me.next = block->rows, me.limit = block->rows + CALLS_A_BLOCK;
    }
    return me.next++;
}

static struct row *open_row(enum call call, uintptr_t object, uintptr_t other)
{
    me.busy = IN_CALL;
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* a signal handler may post to a semaphore */
    struct row *row = new_row();
    if (!row) {
        me.busy = GONE;
        return NULL;
    }
    /* Looking back takes time too, which belongs before the call and not in it. */
    int64_t now = read_clock(CLOCK_MONOTONIC), sleeps = 0;
    for (int looks = 0; now - me.stamp >= LONG_NS && looks < 3; looks++) {
        sleeps += look_back(me.stamp = now, &row->before, 0);
        now = read_clock(CLOCK_MONOTONIC);
    }
    row->object = object, row->other = other;
    row->sleeps = sleeps < UINT16_MAX ? sleeps : UINT16_MAX;
    row->cpu = sched_getcpu();
    row->start = now;
    __atomic_store_n(&row->call, call, __ATOMIC_RELEASE);
    return row;
}

/* Logs the return from a call, and passes its result on. */
static int leave(struct row *row, int result)
{
    if (row && me.process == *process) {
        int64_t now = me.stamp = read_clock(CLOCK_MONOTONIC);
        if (now - row->start >= LONG_NS)
            look_back(now, &row->during, result <= 0 && row->call != SLEEP);
        row->result = result > 0 ? result : 0; /* the one negative result is a barrier's success */
        __atomic_store_n(&row->end, now, __ATOMIC_RELEASE);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        me.busy = FREE;
    }
    return result;
}

static void begin_thread(uint32_t number)
{
    int saved = errno;
    memset(&me, 0, sizeof me);
    me.busy = IN_LIBRARY;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    me.process = *process, me.number = number;
    me.wall = me.stamp = read_clock(CLOCK_MONOTONIC), me.cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
    me.sleeps = voluntary_switches(), me.queue = time_in_queues(OWN_QUEUE);
    pthread_setspecific(exit_key, &me);
    leave(open_row(START, (uintptr_t)pthread_self(), 0), 0);
    errno = saved;
}

/* Logs the entry to a call. It returns NULL if the call is to pass unseen. */
static struct row *enter(enum call call, uintptr_t object, uintptr_t other)
{
    if (!process || !*process)
        return NULL;
    if (me.process != *process)
        begin_thread(new_thread_number());
    if (me.busy == IN_CALL)
        __atomic_add_fetch(&me.process->nested, 1, __ATOMIC_RELAXED);
    return me.busy ? NULL : open_row(call, object, other);
}

static void end_thread(void)
{
    if (me.busy != GONE)
        me.busy = FREE;
    leave(enter(EXIT, (uintptr_t)pthread_self(), 0), 0);
    if (me.first && me.process == *process)
        me.first->pid = 0;
    me.busy = GONE;
}

/* Other destructors may still take locks, so this one waits for the last round. */
static void thread_exits(void *unused)
{
    if (++me.exit_rounds < PTHREAD_DESTRUCTOR_ITERATIONS)
        pthread_setspecific(exit_key, unused);
    else
        end_thread();
}

static void look_at(struct block *thread, uint32_t id)
{
    char path[48] = "/proc/self/task/", *end = path + strlen(path);
    for (uint32_t place = 1000000000; place; place /= 10)
        if (id >= place)
            *end++ = '0' + id / place % 10;
    strcpy(end, "/schedstat");
    struct timespec cpu;
    if (clock_gettime(~id << 3 | 6, &cpu)) /* the kernel's number for that thread's CPU clock */
        return;
    int64_t now = read_clock(CLOCK_MONOTONIC);
    thread->clocks.at_exit = (struct absence){now - (cpu.tv_sec * 1000000000LL + cpu.tv_nsec), time_in_queues(path)};
    thread->clocks.time = now;
}

/* The other threads end with the process, and make no call that would tell what they have done since their last. */
static void look_at_other_threads(void)
{
    int saved = errno;
    uint64_t used = header->used < header->capacity ? header->used : header->capacity;
    if (!header->full_at && open_up_to(used * BLOCK_BYTES))
        for (struct block *block = *process + 1; block < (struct block *)header + used; block++) {
            uint32_t id = block->pid;
            if (id && block->content == THREAD && block->process == (*process)->process && block != me.first)
                look_at(block, id);
        }
    errno = saved;
}

static void process_exits(void)
{
    /* A child of vfork runs in its parent's memory. */
    if (process && *process && (*process)->pid == (uint32_t)getpid()) {
        look_at_other_threads();
        end_thread();
        (*process)->ended = 1;
    }
}

static void process_begins(void)
{
    describe_process();
    if (*process)
        begin_thread(new_thread_number());
}

/* `setting` is a token and then a path. The token tells the log from whatever has its path once jitterlab is done. */
static void attach(const char *setting)
{
    struct header stated;
    if (!setting || strlen(setting) <= sizeof stated.token)
        return;
    const char *path = setting + sizeof stated.token;
    long file = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file < 0)
        return;
    void *log = MAP_FAILED;
    if (pread(file, &stated, sizeof stated, 0) == sizeof stated && !memcmp(stated.token, setting, sizeof stated.token))
        log = mmap(NULL, log_bytes = stated.capacity * BLOCK_BYTES, PROT_NONE, MAP_SHARED | MAP_NORESERVE, file, 0);
    syscall(SYS_close, file);
    if (log == MAP_FAILED)
        return;
    header = log;
    madvise(log, log_bytes, MADV_DONTDUMP);
    void *page = mmap(NULL, BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED || !open_up_to(BLOCK_BYTES) || pthread_key_create(&exit_key, thread_exits))
        return;
#ifdef MADV_WIPEONFORK
    madvise(page, BLOCK_BYTES, MADV_WIPEONFORK);
#endif
    pthread_atfork(NULL, NULL, process_begins);
    process = page;
    process_begins();
}
