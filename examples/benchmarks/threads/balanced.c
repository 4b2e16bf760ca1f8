/* Sixteen threads do equal work in phases, add to a total under a lock, and meet at a barrier.
 *
 * Usage: balanced pthread|condition|openmp|regions|timer|spin PHASES STEPS
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define THREADS 16
#define LOCKS_A_PHASE 8

static long phases, steps;
static unsigned long total;
static pthread_mutex_t total_lock = PTHREAD_MUTEX_INITIALIZER, gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t opened = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static int arrived, generation, stop;

static void work(void)
{
    for (int piece = 0; piece < LOCKS_A_PHASE; piece++) {
        unsigned long state = piece;
        for (long step = 0; step < steps / LOCKS_A_PHASE; step++)
            state = (state ^ state >> 29) * 6364136223846793005UL + step;
        pthread_mutex_lock(&total_lock);
        total += state;
        pthread_mutex_unlock(&total_lock);
    }
}

static void meet_by_pthread(void)
{
    pthread_barrier_wait(&barrier);
}

static void meet_by_condition(void)
{
    pthread_mutex_lock(&gate);
    if (++arrived == THREADS) {
        arrived = 0, generation++;
        pthread_cond_broadcast(&opened);
    } else {
        for (int mine = generation; mine == generation;)
            pthread_cond_wait(&opened, &gate);
    }
    pthread_mutex_unlock(&gate);
}

static void meet_by_spinning(void)
{
    int mine = __atomic_load_n(&generation, __ATOMIC_ACQUIRE);
    if (__atomic_add_fetch(&arrived, 1, __ATOMIC_ACQ_REL) == THREADS) {
        arrived = 0;
        __atomic_store_n(&generation, mine + 1, __ATOMIC_RELEASE);
    }
    while (__atomic_load_n(&generation, __ATOMIC_ACQUIRE) == mine)
        continue;
}

static void *run(void *meet)
{
    for (long phase = 0; phase < phases; phase++)
        work(), ((void (*)(void))meet)();
    return NULL;
}

static void in_threads(void (*meet)(void))
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int each = 1; each < THREADS; each++)
        pthread_create(&threads[each], NULL, run, meet);
    run(meet);
    for (int each = 1; each < THREADS; each++)
        pthread_join(threads[each], NULL);
}

static void *watch(void *unused)
{
    while (!__atomic_load_n(&stop, __ATOMIC_ACQUIRE)) {
        usleep(1000);
        pthread_mutex_lock(&total_lock), pthread_mutex_unlock(&total_lock);
    }
    return unused;
}

int main(int count, char **words)
{
    if (count != 4)
        return 2;
    const char *kind = words[1];
    phases = atol(words[2]), steps = atol(words[3]);
    if (!strcmp(kind, "openmp")) {
#pragma omp parallel num_threads(THREADS)
        for (long phase = 0; phase < phases; phase++) {
            work();
#pragma omp barrier
        }
    } else if (!strcmp(kind, "regions")) {
        for (long phase = 0; phase < phases; phase++) {
#pragma omp parallel num_threads(THREADS)
            work();
        }
    } else if (!strcmp(kind, "timer")) {
        pthread_t timer;
        pthread_create(&timer, NULL, watch, NULL);
        in_threads(meet_by_pthread);
        __atomic_store_n(&stop, 1, __ATOMIC_RELEASE);
        pthread_join(timer, NULL);
    } else {
        int spins = !strcmp(kind, "spin"), has_condition = !strcmp(kind, "condition");
        in_threads(spins ? meet_by_spinning : has_condition ? meet_by_condition : meet_by_pthread);
    }
    printf("%lu\n", total);
    return 0;
}
