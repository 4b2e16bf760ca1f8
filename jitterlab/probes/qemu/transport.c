/* Hand buffers to jitterlab. No descriptor is kept, since the guest could close it. */
#include "transport.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <time.h>

#define MOST_UNTAKEN 8
#define NAP_NS 200000

struct pool *pool;
bool is_detached;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool attach_pool(int segment)
{
    if ((pool = shmat(segment, NULL, 0)) == (void *)-1)
        return false;
    /* Buffers are opened one by one, so that a guest which locks its memory does not fault in all of them. */
    mprotect(content_of(pool->buffers), pool->capacity * BUFFER_BYTES, PROT_NONE);
    madvise(pool, POOL_BYTES + pool->capacity * BUFFER_BYTES, MADV_DONTDUMP);
    return true;
}

int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

void nap(int64_t lengths)
{
    nanosleep(&(struct timespec){0, NAP_NS * (lengths < 500 ? lengths : 500)}, NULL);
    if (kill(pool->recorder, 0) && errno == ESRCH)
        is_detached = true;
}

void end_recording(enum ending ending)
{
    if (!is_detached && __sync_bool_compare_and_swap(&pool->ending, NOT_ENDED, ending))
        pool->ended_at = now();
}

void *content_of(struct buffer *buffer)
{
    return (char *)pool + POOL_BYTES + (buffer - pool->buffers) * BUFFER_BYTES;
}

struct buffer *take_buffer(enum buffer_content content, uint32_t thread)
{
    /* The longer the queue, the longer the sleep: many threads that polled would take the CPU from its reader. */
    for (int64_t untaken; (untaken = LOAD(pool->sealed) - LOAD(pool->taken)) > MOST_UNTAKEN && !is_detached;)
        nap(2 * untaken);
    pthread_mutex_lock(&lock);
    struct buffer *buffer = pool->buffers, *end = buffer + pool->opened;
    while (buffer < end && LOAD(buffer->state) != VACANT)
        buffer++;
    if (buffer == end) {
        if (pool->opened < pool->capacity && !mprotect(content_of(buffer), BUFFER_BYTES, PROT_READ | PROT_WRITE))
            STORE(pool->opened, pool->opened + 1);
        else
            buffer = NULL, end_recording(OUT_OF_ROOM);
    }
    if (buffer) {
        buffer->filled = 0, buffer->content = content, buffer->thread = thread;
        STORE(buffer->state, FILLING);
    }
    pthread_mutex_unlock(&lock);
    return buffer;
}

void seal_buffer(struct buffer *buffer)
{
    if (!buffer)
        return;
    buffer->sequence = ADD(pool->sealed, 1);
    STORE(buffer->state, SEALED);
}

uint32_t answer_to(struct buffer *question)
{
    seal_buffer(question);
    while (LOAD(question->state) != ANSWERED)
        if (nap(1), is_detached)
            return 0;
    uint32_t answer = question->answer;
    STORE(question->state, VACANT);
    return answer;
}
