/* Threads that compute, share a lock and meet, through mutexes and condition variables.
 * With a number, it only computes for that many milliseconds. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define THREADS 4
#define WARM_ROUNDS 20
#define ROUNDS 400

static pthread_mutex_t shared = PTHREAD_MUTEX_INITIALIZER, meeting = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t all_here = PTHREAD_COND_INITIALIZER;
static int arrived, round_number;

static void compute(unsigned steps)
{
    for (unsigned value = 1; steps--;)
        __asm__ volatile("imul %0, %0" : "+r"(value));
}

static void meet(void)
{
    pthread_mutex_lock(&meeting);
    int mine = round_number;
    if (++arrived == THREADS) {
        if (arrived = 0, ++round_number == WARM_ROUNDS)
            syscall(27244, 1); /* the region begins */
        pthread_cond_broadcast(&all_here);
    }
    while (mine == round_number)
        pthread_cond_wait(&all_here, &meeting);
    pthread_mutex_unlock(&meeting);
}

static void *work(void *number)
{
    unsigned seed = (unsigned long)number;
    for (int round = 0; round < WARM_ROUNDS + ROUNDS; round++) {
        compute(rand_r(&seed) % 2000);
        pthread_mutex_lock(&shared);
        compute(500);
        pthread_mutex_unlock(&shared);
        meet();
    }
    return NULL;
}

static long milliseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

int main(int count, char **words)
{
    if (count > 1) {
        for (long end = milliseconds() + atol(words[1]); milliseconds() < end;)
            compute(100000);
        return 0;
    }
    pthread_t threads[THREADS];
    for (long number = 0; number < THREADS; number++)
        pthread_create(&threads[number], NULL, work, (void *)number);
    for (int number = 0; number < THREADS; number++)
        pthread_join(threads[number], NULL);
}
