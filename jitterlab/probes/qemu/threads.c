/* Begin and end threads, and write the rows of their calls. */
#include "threads.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct thread nobody;
__thread struct thread *me = &nobody;
int live_threads;

static pthread_key_t exit_key;

/* One thread is born at a time, so that it finds here what its creator knew. */
static sem_t cradle;
static struct call_row newborn;

/* Where glibc keeps its threads' ids. Stacks are used again, so there are few. */
static struct tid_word {
    uint64_t address, handle;
    struct tid_word *next;
} *tid_words;

static struct tid_word *tid_word_at(uint64_t address)
{
    struct tid_word *word = LOAD(tid_words);
    while (word && word->address != address)
        word = word->next;
    return word;
}

/* Without jitterlab's library, all that shows a join of a thread that has ended is that its id becomes -1. */
void note_join(struct thread *thread, uint64_t address)
{
    struct tid_word *word = tid_word_at(address);
    if (word && !thread->row && !thread->spin.state && *(int32_t *)(guest_base + address) == -1) {
        thread->stream.floor = thread->stream.used;
        open_row(thread, JOIN, word->handle, 0, 0);
        close_row(thread, 0);
    }
}

static void end_thread(void *unused)
{
    struct thread *thread = me;
    if (is_detached)
        return;
    me = &nobody;
    seal_chunk(&thread->stream);
    seal_buffer(thread->calls);
    ADD(live_threads, -1);
    free(thread);
}

/* A forked child has the same buffers, and must leave them alone. */
static void detach(void)
{
    is_detached = true, me = &nobody;
}

void prepare_threads(void)
{
    pthread_key_create(&exit_key, end_thread);
    pthread_atfork(NULL, NULL, detach);
    sem_init(&cradle, 0, 0);
    newborn.start = now(), live_threads = 1;
}

uint32_t expect_thread(uint64_t handle, uint64_t tid_address, int64_t since)
{
    while (sem_timedwait(&cradle, &(struct timespec){time(NULL) + 1, 0}) && !has_ended())
        continue;
    newborn.object = handle, newborn.other = tid_address, newborn.start = since;
    struct tid_word *word = tid_address && !pool->announces && !tid_word_at(tid_address) ? malloc(sizeof *word) : NULL;
    if (word) {
        *word = (struct tid_word){tid_address, handle, tid_words};
        STORE(tid_words, word), ADD(WATCHERS(tid_address), 1);
    }
    ADD(live_threads, 1);
    return newborn.thread;
}

void expect_no_thread(void)
{
    ADD(live_threads, -1);
    sem_post(&cradle);
}

struct thread *begin_thread(void)
{
    struct thread *thread = calloc(1, sizeof *thread);
    if (!thread)
        return end_recording(OUT_OF_ROOM), &nobody;
    struct call_row start = newborn;
    newborn.thread++;
    sem_post(&cradle);
    start.call = START, start.end = now(), start.value = syscall(SYS_gettid);
    thread->stream.thread = start.thread;
    add_row(thread, start);
    pthread_setspecific(exit_key, thread);
    return me = thread;
}

struct call_row *add_row(struct thread *thread, struct call_row row)
{
    if (has_ended())
        return NULL;
    if (!thread->calls || thread->calls->filled + sizeof row > BUFFER_BYTES)
        seal_buffer(thread->calls), thread->calls = take_buffer(CALLS, thread->stream.thread);
    if (!thread->calls)
        return NULL;
    struct call_row *place = (void *)((char *)content_of(thread->calls) + thread->calls->filled);
    *place = row;
    STORE(thread->calls->filled, thread->calls->filled + sizeof row);
    return place;
}

void open_row(struct thread *thread, enum call call, uint64_t object, uint64_t other, uint32_t value)
{
    struct call_row row = {.start = now(), .object = object, .other = other, .value = value, .call = call};
    row.thread = thread->stream.thread, row.entered = row.returned = instructions_of(&thread->stream);
    thread->row = add_row(thread, row);
}

void close_row(struct thread *thread, int error)
{
    struct call_row *row = thread->row;
    /* Of the calls before the region, only a barrier's number of parties matters within it. */
    if (row && !LOAD(pool->began_at) && row->call != BARRIER_INIT)
        return retract_row(thread);
    if (row && !has_ended()) {
        row->result = error, row->returned = instructions_of(&thread->stream);
        STORE(row->end, now());
    }
    thread->row = NULL;
}

void retract_row(struct thread *thread)
{
    if (thread->row)
        STORE(thread->calls->filled, thread->calls->filled - sizeof *thread->row);
    thread->row = NULL;
}
