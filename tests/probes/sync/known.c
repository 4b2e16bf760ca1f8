/* Programs with known waits, chosen by the first argument. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define HOLD_US 20000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore;
static volatile int partner, stage, allowed;
static long counter;

static void work(long microseconds)
{
    struct timespec from, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    do
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((now.tv_sec - from.tv_sec) * 1000000 + (now.tv_nsec - from.tv_nsec) / 1000 < microseconds);
}

/* Returns HOLD_US after the other thread has blocked in a stage, however loaded the machine is. */
static void keep_waiting(int wanted)
{
    char path[64], state = 'R';
    while (stage != wanted)
        usleep(200);
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", partner);
    while (state != 'S') {
        usleep(200);
        FILE *file = fopen(path, "r");
        if (!file || fscanf(file, "%*d %*s %c", &state) != 1)
            abort();
        fclose(file);
    }
    usleep(HOLD_US);
}

static void *waits_in_turn(void *unused)
{
    partner = syscall(SYS_gettid), stage = 1;
    pthread_mutex_lock(&mutex);
    for (stage = 2; stage < 4; stage++)
        while (allowed < stage)
            pthread_cond_wait(&condition, &mutex);
    pthread_mutex_unlock(&mutex);
    pthread_barrier_wait(&barrier);
    stage = 5;
    sem_wait(&semaphore);
    return "done";
}

static int waits(void)
{
    pthread_t thread;
    void *answer;
    pthread_barrier_init(&barrier, NULL, 2), sem_init(&semaphore, 0, 0);
    pthread_mutex_lock(&mutex);
    pthread_create(&thread, NULL, waits_in_turn, NULL);
    keep_waiting(1), pthread_mutex_unlock(&mutex);
    keep_waiting(2), allowed = 2, pthread_cond_signal(&condition);
    keep_waiting(3), allowed = 3, pthread_cond_broadcast(&condition);
    keep_waiting(4), pthread_barrier_wait(&barrier);
    keep_waiting(5), sem_post(&semaphore);
    pthread_join(thread, &answer);
    puts(answer);
    return 7;
}

static void release(void *held)
{
    pthread_mutex_unlock(held);
}

static void *waits_for_ever(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(release, &mutex);
    for (partner = syscall(SYS_gettid), stage = 1;;)
        pthread_cond_wait(&condition, &mutex);
    pthread_cleanup_pop(0);
}

static void *takes_and_leaves(void *robust)
{
    pthread_mutex_lock(robust);
    pthread_exit(NULL);
}

#define SHOW(call) (errno = EDOM, result = (call), printf("%s: %d, errno %d\n", #call, result, errno))

static int results(void)
{
    struct timespec past = {0, 1};
    pthread_mutexattr_t kind;
    pthread_mutex_t robust;
    pthread_t thread;
    void *answer;
    int result;
    SHOW(open("/dev/null", O_RDONLY));
    SHOW(pthread_mutex_trylock(&mutex));
    SHOW(pthread_mutex_trylock(&mutex));
    SHOW(pthread_mutex_timedlock(&mutex, &past));
    SHOW(pthread_cond_timedwait(&condition, &mutex, &past));
    SHOW(pthread_mutex_unlock(&mutex));
    SHOW(sem_init(&semaphore, 0, 0));
    SHOW(sem_trywait(&semaphore));
    SHOW(sem_timedwait(&semaphore, &past));
    SHOW(pthread_barrier_init(&barrier, NULL, 1));
    SHOW(pthread_barrier_wait(&barrier));
    pthread_create(&thread, NULL, waits_for_ever, NULL);
    keep_waiting(1);
    SHOW(pthread_tryjoin_np(thread, NULL));
    SHOW(pthread_timedjoin_np(thread, NULL, &past));
    SHOW(pthread_cancel(thread));
    SHOW(pthread_join(thread, &answer) + (answer == PTHREAD_CANCELED));
    pthread_mutexattr_init(&kind), pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &kind);
    pthread_create(&thread, NULL, takes_and_leaves, &robust), pthread_join(thread, NULL);
    SHOW(pthread_mutex_lock(&robust));
    return 0;
}

static void *counts(void *rounds)
{
    for (long round = 0; round < (long)rounds; round++)
        pthread_mutex_lock(&mutex), counter++, pthread_mutex_unlock(&mutex);
    return NULL;
}

static void *meets(void *number)
{
    for (long phase = 0; phase < 40; phase++) {
        work(200 + 150 * ((phase + (long)number) % 4));
        pthread_mutex_lock(&mutex), work(50), counter++, pthread_mutex_unlock(&mutex);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static int in_four_threads(void *(*routine)(void *), long first, long step)
{
    pthread_t threads[4];
    pthread_barrier_init(&barrier, NULL, 4);
    for (long i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, routine, (void *)(first + i * step));
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", counter);
    return 0;
}

static int dies(int number)
{
    pthread_t thread;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    counts((void *)100);
    pthread_create(&thread, NULL, waits_for_ever, NULL);
    keep_waiting(1);
    return raise(number);
}

static void *works_and_stays(void *microseconds)
{
    work((long)microseconds);
    __atomic_add_fetch(&counter, 1, __ATOMIC_SEQ_CST);
    for (;;)
        pause();
}

static int works_in_c11(void *microseconds)
{
    return works_and_stays(microseconds) != NULL;
}

/* Three threads make no call, and are alive when a signal, or with 0 an exit, ends the process. */
static int leaves_threads(int number)
{
    pthread_t thread;
    thrd_t c11;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    pthread_create(&thread, NULL, works_and_stays, (void *)0);
    pthread_create(&thread, NULL, works_and_stays, (void *)100000);
    thrd_create(&c11, works_in_c11, (void *)50000);
    while (__atomic_load_n(&counter, __ATOMIC_SEQ_CST) < 3)
        usleep(1000);
    work(80000);
    return raise(number);
}

static int forks(void)
{
    in_four_threads(counts, 10, 0), fflush(stdout);
    if (!fork())
        counts((void *)5), _exit(0);
    wait(NULL);
    counts((void *)1);
    return 0;
}

static sigjmp_buf time_out;

static void jump_out(int unused)
{
    siglongjmp(time_out, 1);
}

static void *interrupts(void *waiter)
{
    keep_waiting(1);
    pthread_kill((pthread_t)waiter, SIGUSR1);
    return NULL;
}

static int jumps(void)
{
    pthread_t thread;
    sem_init(&semaphore, 0, 0), signal(SIGUSR1, jump_out);
    pthread_create(&thread, NULL, interrupts, (void *)pthread_self());
    if (!sigsetjmp(time_out, 1))
        partner = syscall(SYS_gettid), stage = 1, sem_wait(&semaphore);
    counts((void *)3);
    puts("timed out");
    pthread_exit(NULL);
}

int main(int count, char **words)
{
    const char *name = count > 1 ? words[1] : "";
    return !strcmp(name, "waits")     ? waits()
           : !strcmp(name, "results") ? results()
           : !strcmp(name, "counts")  ? in_four_threads(counts, 2000, 0)
           : !strcmp(name, "phases")  ? in_four_threads(meets, 0, 1)
           : !strcmp(name, "crashes") ? dies(SIGSEGV)
           : !strcmp(name, "killed")  ? dies(SIGKILL)
           : !strcmp(name, "leaves")  ? leaves_threads(atoi(words[2]))
           : !strcmp(name, "jumps")   ? jumps()
           : !strcmp(name, "forks")   ? forks()
                                      : puts("no threads") < 0;
}
