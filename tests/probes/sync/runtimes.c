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
    return !strcmp(words[1], "phases")       ? phases()
           : !strcmp(words[1], "tasks")      ? tasks()
           : !strcmp(words[1], "constructs") ? constructs()
                                             : others();
}
