/* Programs that synchronise otherwise than by pthread's mutexes, chosen by the first argument. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define THREADS 4

static void work(long milliseconds)
{
    struct timespec from, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    do
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((now.tv_sec - from.tv_sec) * 1000000000 + now.tv_nsec - from.tv_nsec < milliseconds * 1000000);
}

/* With a core each, it takes 4 x 10 ms at barriers, 4 x 5 ms in the critical section, 10 alone and 20 in a region. */
int phases(void)
{
#pragma omp parallel num_threads(THREADS)
    {
        for (int phase = 0; phase < THREADS; phase++) {
            work(phase == omp_get_thread_num() ? 10 : 2);
#pragma omp barrier
        }
#pragma omp critical
        work(5);
    }
    work(10);
#pragma omp parallel num_threads(THREADS)
    work(omp_get_thread_num() == 1 ? 20 : 1);
    return 0;
}

static int tasks(void)
{
#pragma omp parallel num_threads(THREADS)
#pragma omp single nowait
    for (int task = 0; task < 20; task++) {
#pragma omp task
        work(5);
    }
    return 0;
}

static int constructs(void)
{
    long sum = 0, order = 0, copied = 0, chain = 1;
    long double wide = 0;
    omp_lock_t lock;
    omp_nest_lock_t nest;
    omp_init_lock(&lock), omp_init_nest_lock(&nest), omp_set_max_active_levels(2), omp_set_num_threads(THREADS);
#pragma omp parallel for schedule(dynamic, 3)
    for (long each = 0; each < 100; each++)
        omp_set_lock(&lock), sum += each, omp_unset_lock(&lock);
#pragma omp parallel for schedule(runtime)
    for (long each = 0; each < 100; each++) {
#pragma omp atomic
        wide += each;
    }
#pragma omp parallel sections
    {
#pragma omp parallel num_threads(2)
        {
            omp_set_nest_lock(&nest), sum += omp_test_nest_lock(&nest);
            omp_unset_nest_lock(&nest), omp_unset_nest_lock(&nest);
        }
    }
#pragma omp parallel reduction(task, + : sum)
    {
        long own;
#pragma omp single copyprivate(own)
        own = 7;
#pragma omp critical(named)
        copied += own;
#pragma omp for ordered schedule(static, 1)
        for (long each = 0; each < 9; each++) {
#pragma omp ordered
            order = 10 * order + each;
        }
#pragma omp single
        {
#pragma omp taskloop in_reduction(+ : sum)
            for (long each = 0; each < 50; each++)
                sum += each;
            for (long each = 0; each < 9; each++) {
#pragma omp task depend(inout : chain)
                chain = 3 * chain + each;
            }
#pragma omp taskwait
        }
    }
    printf("%ld %ld %ld %ld %Lg\n", sum, order, copied, chain, wide);
    return 0;
}

/* With a core each, these take 20 ms, and four times that on one. */
static int own_tasks(void)
{
#pragma omp parallel num_threads(THREADS)
    for (int round = 0; round < 4; round++) {
#pragma omp task if (0)
        work(5);
#pragma omp taskwait
    }
    return 0;
}

static int rarely_ordered(void)
{
#pragma omp parallel for ordered schedule(static, 1) num_threads(THREADS)
    for (int each = 0; each < 4 * THREADS; each++) {
        work(5);
        if (each == 7) {
#pragma omp ordered
            work(0);
        }
    }
    return 0;
}

/* It takes 4 + 5 - 1 steps of 4 ms with a core each, and 20 on one. */
static int wavefront(void)
{
#pragma omp parallel for ordered(2) schedule(static, 1) num_threads(THREADS)
    for (int row = 0; row < THREADS; row++)
        for (int column = 0; column < 5; column++) {
#pragma omp ordered depend(sink : row - 1, column)
            work(4);
#pragma omp ordered depend(source)
        }
    return 0;
}

/* Another thread has a task of 20 ms while its maker waits for it in one of four ways, and then works for 5. */
static int awaited(char way)
{
    int has_begun = 0, result;
#pragma omp parallel num_threads(2)
#pragma omp single
    {
#pragma omp taskgroup
        {
#pragma omp task depend(out : result)
            __atomic_store_n(&has_begun, 1, __ATOMIC_RELEASE), work(20);
            while (!__atomic_load_n(&has_begun, __ATOMIC_ACQUIRE))
                sched_yield();
#pragma omp task if (0)
            {
#pragma omp taskwait
            }
            if (way == 'c') {
#pragma omp taskwait
            } else if (way == 'd') {
#pragma omp taskwait depend(in : result)
            } else if (way == 'u') {
#pragma omp task if (0) depend(in : result)
                work(0);
            }
            work(way == 'g' ? 0 : 5);
        }
        work(way == 'g' ? 5 : 0);
    }
    return 0;
}

static int task_data(int length)
{
    long varying[length], sum = 0, last = 0, chain = 1;
    _Alignas(256) long aligned = 3;
    unsigned long long count = 10 * length, grid[51][3] = {0};
    omp_depend_t object;
    omp_event_handle_t event;
    for (int each = 0; each < length; each++)
        varying[each] = each;
#pragma omp depobj(object) depend(inout : chain)
#pragma omp parallel num_threads(THREADS)
    {
#pragma omp single
        for (int deferred = 0; deferred < 2; deferred++) {
#pragma omp task firstprivate(varying, aligned) depend(depobj : object) if (deferred)
            chain = 3 * chain + varying[length - 1] + aligned + (long)&aligned % 256;
#pragma omp task detach(event) depend(mutexinoutset : chain) if (deferred)
            chain += 7, omp_fulfill_event(event);
#pragma omp task detach(event) firstprivate(varying) depend(inout : chain) if (deferred)
            chain *= varying[2], omp_fulfill_event(event);
#pragma omp taskloop firstprivate(varying) reduction(+ : sum) grainsize(3) if (deferred)
            for (unsigned long long each = 0; each < count; each++)
                sum += each * varying[each % length];
#pragma omp taskloop lastprivate(last) num_tasks(5) if (deferred)
            for (long each = 90; each > 0; each -= 7)
                last = each;
        }
#pragma omp for ordered(2) schedule(dynamic)
        for (unsigned long long row = 1; row <= count; row++)
            for (int column = 1; column < 3; column++) {
#pragma omp ordered depend(sink : row - 1, column)
                grid[row][column] = 1 + grid[row - 1][column] + grid[row][column - 1];
#pragma omp ordered depend(source)
            }
#pragma omp for ordered schedule(runtime)
        for (unsigned long long each = 0; each < count; each++)
            if (each % 7 == 0) {
#pragma omp ordered
                chain = 2 * chain + each;
            }
    }
    printf("%ld %ld %ld %llu\n", sum, last, chain, grid[count][2]);
    return 0;
}

static int word;

static int sleeps_at_futex(void *unused)
{
    return syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);
}

#define SHOW(call) (errno = EDOM, result = (call), printf("%s: %d, errno %d\n", #call, result, errno))

static int others(void)
{
    struct timespec past = {0, 1};
    pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
    pthread_spinlock_t spin;
    mtx_t mutex;
    cnd_t condition;
    thrd_t thread;
    int result;
    pthread_spin_init(&spin, 0), mtx_init(&mutex, mtx_timed), cnd_init(&condition);
    SHOW(pthread_rwlock_rdlock(&shared));
    SHOW(pthread_rwlock_trywrlock(&shared));
    SHOW(pthread_rwlock_unlock(&shared));
    SHOW(pthread_spin_lock(&spin));
    SHOW(pthread_spin_unlock(&spin));
    SHOW(mtx_lock(&mutex));
    SHOW(mtx_trylock(&mutex));
    SHOW(cnd_timedwait(&condition, &mutex, &past));
    SHOW(cnd_broadcast(&condition));
    SHOW(mtx_unlock(&mutex));
    SHOW(nanosleep(&past, NULL));
    SHOW(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 5, NULL));
    SHOW(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &past));
    SHOW(syscall(SYS_close, -1));
    thrd_create(&thread, sleeps_at_futex, NULL);
    while (!syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 3))
        sched_yield();
    SHOW(thrd_join(thread, NULL));
    return 0;
}

int main(int count, char **words)
{
    return !strcmp(words[1], "phases")           ? phases()
           : !strcmp(words[1], "tasks")          ? tasks()
           : !strcmp(words[1], "constructs")     ? constructs()
           : !strcmp(words[1], "own-tasks")      ? own_tasks()
           : !strcmp(words[1], "rarely-ordered") ? rarely_ordered()
           : !strcmp(words[1], "wavefront")      ? wavefront()
           : !strcmp(words[1], "awaited")        ? awaited(*words[2])
           : !strcmp(words[1], "task-data")      ? task_data(5)
                                                 : others();
}
