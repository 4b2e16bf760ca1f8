/* The preloaded library: each pthread call is logged, and passed on as it came. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <semaphore.h>

#ifdef UNDER_QEMU
#include "../qemu/announce.c"
#else
#include "log.c"
#endif

typedef const struct timespec *deadline;

static struct {
    int (*create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
    int (*join)(pthread_t, void **);
    int (*tryjoin_np)(pthread_t, void **);
    int (*timedjoin_np)(pthread_t, void **, deadline);
    int (*clockjoin_np)(pthread_t, void **, clockid_t, deadline);
    int (*cancel)(pthread_t);
    int (*mutex_lock)(pthread_mutex_t *);
    int (*mutex_trylock)(pthread_mutex_t *);
    int (*mutex_timedlock)(pthread_mutex_t *, deadline);
    int (*mutex_clocklock)(pthread_mutex_t *, clockid_t, deadline);
    int (*mutex_unlock)(pthread_mutex_t *);
    int (*cond_signal)(pthread_cond_t *);
    int (*cond_broadcast)(pthread_cond_t *);
    int (*cond_wait)(pthread_cond_t *, pthread_mutex_t *);
    int (*cond_timedwait)(pthread_cond_t *, pthread_mutex_t *, deadline);
    int (*cond_clockwait)(pthread_cond_t *, pthread_mutex_t *, clockid_t, deadline);
    int (*barrier_init)(pthread_barrier_t *, const pthread_barrierattr_t *, unsigned);
    int (*barrier_wait)(pthread_barrier_t *);
    int (*sem_init)(sem_t *, int, unsigned);
    int (*sem_post)(sem_t *);
    int (*sem_wait)(sem_t *);
    int (*sem_trywait)(sem_t *);
    int (*sem_timedwait)(sem_t *, deadline);
    int (*sem_clockwait)(sem_t *, clockid_t, deadline);
    int (*thrd_create)(pthread_t *, int (*)(void *), void *);
    int (*rwlock_rdlock)(pthread_rwlock_t *), (*rwlock_tryrdlock)(pthread_rwlock_t *);
    int (*rwlock_wrlock)(pthread_rwlock_t *), (*rwlock_trywrlock)(pthread_rwlock_t *);
    int (*rwlock_timedrdlock)(pthread_rwlock_t *, deadline), (*rwlock_timedwrlock)(pthread_rwlock_t *, deadline);
    int (*rwlock_clockrdlock)(pthread_rwlock_t *, clockid_t, deadline);
    int (*rwlock_clockwrlock)(pthread_rwlock_t *, clockid_t, deadline);
    int (*rwlock_unlock)(pthread_rwlock_t *);
    int (*spin_lock)(pthread_spinlock_t *), (*spin_trylock)(pthread_spinlock_t *), (*spin_unlock)(pthread_spinlock_t *);
    int (*mtx_lock)(void *), (*mtx_trylock)(void *), (*mtx_timedlock)(void *, deadline), (*mtx_unlock)(void *);
    int (*cnd_signal)(void *), (*cnd_broadcast)(void *);
    int (*cnd_wait)(void *, void *), (*cnd_timedwait)(void *, void *, deadline);
    int (*thrd_join)(pthread_t, int *);
    int (*nanosleep)(deadline, struct timespec *), (*thrd_sleep)(deadline, struct timespec *);
    int (*clock_nanosleep)(clockid_t, int, deadline, struct timespec *);
    int (*usleep)(useconds_t);
    unsigned (*sleep)(unsigned);
    long (*syscall)(long, ...);
    void (*exit_now)(int);
} real;

static enum { COLD, RESOLVING, READY } state;

/* Where glibc has two layouts of condition variables, dlsym can give the old one's functions. */
static void *find_condition(const char *name)
{
#ifdef CONDITION_VERSION
    void *function = dlvsym(RTLD_NEXT, name, CONDITION_VERSION);
    if (function)
        return function;
#endif
    return dlsym(RTLD_NEXT, name);
}

#define FIND(name) (real.name = dlsym(RTLD_NEXT, "pthread_" #name))
#define FIND_PLAIN(name) (real.name = dlsym(RTLD_NEXT, #name))
#define FIND_CONDITION(name) (real.name = find_condition("pthread_" #name))

/* Another library's constructor can make the first call. There is one thread then, as a second needs create. */
__attribute__((constructor)) static void begin(void)
{
    if (state != COLD)
        return;
    int saved = errno;
    state = RESOLVING;
    FIND_PLAIN(syscall);
    FIND(mutex_lock), FIND(mutex_trylock), FIND(mutex_unlock), FIND(mutex_timedlock), FIND(mutex_clocklock);
    FIND(create), FIND(join), FIND(tryjoin_np), FIND(timedjoin_np), FIND(clockjoin_np), FIND(cancel);
    FIND_CONDITION(cond_signal), FIND_CONDITION(cond_broadcast);
    FIND_CONDITION(cond_wait), FIND_CONDITION(cond_timedwait), FIND(cond_clockwait);
    FIND(barrier_init), FIND(barrier_wait);
    FIND_PLAIN(sem_init), FIND_PLAIN(sem_post), FIND_PLAIN(sem_wait), FIND_PLAIN(sem_trywait);
    FIND_PLAIN(sem_timedwait), FIND_PLAIN(sem_clockwait), FIND_PLAIN(thrd_create);
    FIND(rwlock_rdlock), FIND(rwlock_tryrdlock), FIND(rwlock_timedrdlock), FIND(rwlock_clockrdlock);
    FIND(rwlock_wrlock), FIND(rwlock_trywrlock), FIND(rwlock_timedwrlock), FIND(rwlock_clockwrlock);
    FIND(rwlock_unlock), FIND(spin_lock), FIND(spin_trylock), FIND(spin_unlock);
    FIND_PLAIN(mtx_lock), FIND_PLAIN(mtx_trylock), FIND_PLAIN(mtx_timedlock), FIND_PLAIN(mtx_unlock);
    FIND_PLAIN(cnd_signal), FIND_PLAIN(cnd_broadcast), FIND_PLAIN(cnd_wait), FIND_PLAIN(cnd_timedwait);
    FIND_PLAIN(thrd_join), FIND_PLAIN(thrd_sleep), FIND_PLAIN(nanosleep), FIND_PLAIN(clock_nanosleep);
    FIND_PLAIN(usleep), FIND_PLAIN(sleep);
    real.exit_now = dlsym(RTLD_NEXT, "_exit");
    dlerror(); /* an older glibc lacks the clock forms, which is no error of the program's */
    state = READY;
    errno = saved;
}

/* This is apart from begin(), as it can allocate, and the first call may have come from inside an allocator. */
static void attach_once(void)
{
    static int tried;
    if (tried)
        return;
    int saved = errno;
    tried = 1;
    begin();
    attach(getenv("JITTERLAB_SYNC_LOG"));
    errno = saved;
}

__attribute__((constructor)) static void loaded(void)
{
    attach_once();
}

__attribute__((destructor)) static void unloaded(void)
{
    process_exits();
}

void _exit(int status)
{
    begin();
    process_exits();
    real.exit_now(status);
    __builtin_unreachable();
}

void _Exit(int status)
{
    _exit(status);
}

/* dlsym can allocate, and an allocator can lock. With one thread, it is safe to grant that lock unseen. */
#define RESOLVE(name)                                                                                                  \
    if (__builtin_expect(state != READY, 0))                                                                           \
        begin();                                                                                                       \
    if (__builtin_expect(!real.name, 0))                                                                               \
    return state == READY ? ENOSYS : 0

#define LOGGED(call, object, other, name, ...)                                                                         \
    RESOLVE(name);                                                                                                     \
    struct row *row = enter(call, (uintptr_t)(object), (uintptr_t)(other));                                            \
    return leave(row, real.name(__VA_ARGS__))

static void cancelled(void *row)
{
    leave(row, ECANCELED);
}

/* A signal handler may leave a wait by siglongjmp. glibc's own waits survive that by these older handlers, which the
 * jump runs. One of pthread_cleanup_push would stay registered, and crash the thread when it exits. */
#ifdef __GLIBC__
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *, void (*)(void *), void *);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *, int);
#define BEGIN_WAIT(row) struct _pthread_cleanup_buffer cleanup; _pthread_cleanup_push(&cleanup, cancelled, row)
#define END_WAIT() _pthread_cleanup_pop(&cleanup, 0)
#else
#define BEGIN_WAIT(row) pthread_cleanup_push(cancelled, row)
#define END_WAIT() pthread_cleanup_pop(0)
#endif

/* A join can free the thread's memory, and what an allocator then locks is not the program's doing. */
#define CANCELLABLE(call, object, other, inner, name, ...)                                                             \
    RESOLVE(name);                                                                                                     \
    struct row *volatile row = enter(call, (uintptr_t)(object), (uintptr_t)(other));                                   \
    int result;                                                                                                        \
    if (row)                                                                                                           \
        me.busy = inner;                                                                                               \
    BEGIN_WAIT(row);                                                                                                   \
    result = real.name(__VA_ARGS__);                                                                                   \
    END_WAIT();                                                                                                        \
    return leave(row, result)

/* The threads at a barrier lock its mutex from one place in the code. A master and its workers do not. */
#define CALL_SITE __builtin_return_address(0)

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    LOGGED(LOCK, mutex, CALL_SITE, mutex_lock, mutex);
}

int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    LOGGED(TRYLOCK, mutex, 0, mutex_trylock, mutex);
}

int pthread_mutex_timedlock(pthread_mutex_t *mutex, deadline until)
{
    LOGGED(TIMEDLOCK, mutex, 0, mutex_timedlock, mutex, until);
}

int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock, deadline until)
{
    LOGGED(TIMEDLOCK, mutex, 0, mutex_clocklock, mutex, clock, until);
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    LOGGED(UNLOCK, mutex, 0, mutex_unlock, mutex);
}

int pthread_cond_signal(pthread_cond_t *condition)
{
    LOGGED(SIGNAL, condition, 0, cond_signal, condition);
}

int pthread_cond_broadcast(pthread_cond_t *condition)
{
    LOGGED(BROADCAST, condition, 0, cond_broadcast, condition);
}

int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    CANCELLABLE(WAIT, condition, mutex, IN_CALL, cond_wait, condition, mutex);
}

int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex, deadline until)
{
    CANCELLABLE(TIMEDWAIT, condition, mutex, IN_CALL, cond_timedwait, condition, mutex, until);
}

int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock, deadline until)
{
    CANCELLABLE(TIMEDWAIT, condition, mutex, IN_CALL, cond_clockwait, condition, mutex, clock, until);
}

int pthread_barrier_init(pthread_barrier_t *barrier, const pthread_barrierattr_t *attributes, unsigned parties)
{
    LOGGED(BARRIER_INIT, barrier, parties, barrier_init, barrier, attributes, parties);
}

int pthread_barrier_wait(pthread_barrier_t *barrier)
{
    LOGGED(BARRIER, barrier, 0, barrier_wait, barrier);
}

int pthread_join(pthread_t thread, void **value)
{
    CANCELLABLE(JOIN, thread, 0, IN_LIBRARY, join, thread, value);
}

int pthread_tryjoin_np(pthread_t thread, void **value)
{
    CANCELLABLE(TRYJOIN, thread, 0, IN_LIBRARY, tryjoin_np, thread, value);
}

int pthread_timedjoin_np(pthread_t thread, void **value, deadline until)
{
    CANCELLABLE(TIMEDJOIN, thread, 0, IN_LIBRARY, timedjoin_np, thread, value, until);
}

int pthread_clockjoin_np(pthread_t thread, void **value, clockid_t clock, deadline until)
{
    CANCELLABLE(TIMEDJOIN, thread, 0, IN_LIBRARY, clockjoin_np, thread, value, clock, until);
}

int pthread_cancel(pthread_t thread)
{
    LOGGED(CANCEL, thread, 0, cancel, thread);
}

#include "locks.c"
#include "openmp.c"
#include "semaphores.c"
#ifndef UNDER_QEMU
#include "system_calls.c"
#endif

struct launch {
    void *routine, *argument;
    uint32_t number;
    bool joins_team; /* OpenMP's runtime starts it */
};

/* A thread that called free would get a heap of its own, and hold up the others while that is mapped. */
#define SLOTS 256
static struct launch slots[SLOTS];
static bool slot_is_taken[SLOTS];

static struct launch *allocate_launch(void)
{
    for (int slot = 0; slot < SLOTS; slot++)
        if (!__atomic_test_and_set(&slot_is_taken[slot], __ATOMIC_ACQUIRE))
            return &slots[slot];
    return malloc(sizeof(struct launch));
}

static void free_launch(struct launch *launch)
{
    if ((uintptr_t)launch - (uintptr_t)slots < sizeof slots)
        __atomic_clear(&slot_is_taken[launch - slots], __ATOMIC_RELEASE);
    else
        free(launch);
}

static struct launch *new_launch(void *routine, void *argument)
{
    attach_once();
    int saved = errno;
    struct launch *launch = process && *process ? allocate_launch() : NULL;
    errno = saved;
    if (launch)
        *launch = (struct launch){routine, argument, new_thread_number(), omp.pause.row != NULL};
    return launch;
}

static struct row *enter_create(const struct launch *launch)
{
    struct row *row = enter(CREATE, 0, launch->number);
    if (row)
        me.busy = IN_LIBRARY;
    return row;
}

static int leave_create(struct row *row, struct launch *launch, int result)
{
    if (leave(row, result))
        free_launch(launch);
    return result;
}

static struct launch begin_launched(struct launch *given)
{
    struct launch launch = *given;
    begin_thread(launch.number);
    free_launch(given);
    return launch;
}

static void leave_team(void *unused)
{
    end_pause(EBUSY);
}

static void *work_in_team(const struct launch *launch)
{
    void *value;
    begin_pause(OMP_WAIT, (uintptr_t)&team_start);
    pthread_cleanup_push(leave_team, NULL);
    value = ((void *(*)(void *))launch->routine)(launch->argument);
    pthread_cleanup_pop(1);
    return value;
}

static void *launch_thread(void *given)
{
    struct launch launch = begin_launched(given);
    return launch.joins_team ? work_in_team(&launch) : ((void *(*)(void *))launch.routine)(launch.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument)
{
    struct launch *launch = new_launch(routine, argument);
    struct pause pause = end_pause(EBUSY);
    int result;
    if (launch) {
        struct row *row = enter_create(launch);
        result = leave_create(row, launch, real.create(thread, attributes, launch_thread, launch));
    } else {
        result = real.create(thread, attributes, routine, argument);
    }
    resume(pause);
    return result;
}

static int launch_c11_thread(void *given)
{
    struct launch launch = begin_launched(given);
    return ((int (*)(void *))launch.routine)(launch.argument);
}

/* The C library starts these without pthread_create, and their work would be missed. */
int thrd_create(pthread_t *thread, int (*routine)(void *), void *argument)
{
    struct launch *launch = new_launch(routine, argument);
    if (!launch)
        return real.thrd_create(thread, routine, argument);
    struct row *row = enter_create(launch);
    return leave_create(row, launch, real.thrd_create(thread, launch_c11_thread, launch));
}
