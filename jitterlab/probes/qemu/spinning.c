/* Leave spinning out of a thread's words, and find the store that ends it.
 *
 * Now and then the last words are examined. If they repeat, with the same addresses, cycles.py is asked once whether
 * that code can make progress. If not, all rounds but one are taken back, and so is each block until the thread leaves.
 */
#include <pthread.h>
#include <string.h>

#include "threads.h"
#include "x86.h"

#define MOST_CYCLE_INSTRUCTIONS 128
#define KNOWN_CYCLES 4096
#define FRAME_BYTES 16384
#define ROUNDS_A_YIELD 64
#define LONGEST_LAG_NS 50000000 /* from a store to its callback, if the thread is preempted between them */

enum verdict { UNKNOWN, WORK, BARE, PAUSING };

struct cycle {
    uint64_t hash;
    enum verdict verdict;
};

uint16_t watched[WATCH_BUCKETS];
static struct cycle known[KNOWN_CYCLES];
static struct spin *spins;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool moves_on(uint32_t word)
{
    return word & 1 && word >> DELTA_SHIFT;
}

static uint64_t value_of(const struct cell *cell)
{
    uint64_t value = 0;
    memcpy(&value, (void *)(guest_base + cell->address), cell->size);
    return value;
}

/* Returns the length of the round that has just come twice and is about to begin again, or 0. */
static uint32_t period_of(const struct stream *stream, uint32_t next)
{
    const uint32_t *end = stream->words + stream->used;
    for (uint32_t period = 1; period <= MOST_CYCLE_WORDS && stream->floor + 2 * period <= stream->used; period++) {
        if (moves_on(*(end - period)))
            break;
        if (*(end - period) == next && !memcmp(end - 2 * period, end - period, 4 * period))
            return period;
    }
    return 0;
}

static struct cycle *cycle_of(const uint32_t *words, uint32_t period)
{
    uint64_t hash = 1;
    for (uint32_t at = 0; at < period; at++)
        hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15 + words[at];
    for (uint32_t probe = 0; probe < 16; probe++) {
        struct cycle *cycle = &known[(hash + probe) % KNOWN_CYCLES];
        if (LOAD(cycle->hash) == hash || __sync_bool_compare_and_swap(&cycle->hash, 0, hash))
            return cycle;
    }
    return NULL;
}

/* Fills in the spin's cells and `code`. Returns whether the round is small, reads or pauses, and writes only to its
 * stack or atomically. */
static bool describe(struct thread *thread, struct instruction *code)
{
    struct spin *spin = &thread->spin;
    const struct basic_block *block = NULL;
    bool can_wait = false;
    spin->length = spin->cell_count = 0;
    for (const uint32_t *word = spin->words; word < spin->words + spin->period; word++) {
        if (!(*word & 1)) {
            block = block_of(*word);
            if (spin->length + block->length > MOST_CYCLE_INSTRUCTIONS)
                return false;
            memcpy(code + spin->length, block->instructions, block->length * sizeof *code);
            spin->length += block->length;
            can_wait |= kind_of(&code[spin->length - 1]) == PAUSE || kind_of(&code[spin->length - 1]) == SYSTEM_CALL;
            continue;
        }
        uint32_t place = *word >> PLACE_SHIFT, size = 1 << (*word >> SIZE_SHIFT & 7);
        uint64_t address = thread->stream.slots[(block->first_row + place) % SLOTS];
        struct cell *cell = spin->cells;
        while (cell < spin->cells + spin->cell_count && cell->address != address)
            cell++;
        if (cell == spin->cells + MOST_CELLS)
            return false;
        if (cell == spin->cells + spin->cell_count)
            *cell = (struct cell){.address = address, .size = size < 8 ? size : 8}, spin->cell_count++;
        if (!(*word & IS_WRITE))
            can_wait = true;
        else if (kind_of(block->instructions + place) == ATOMIC)
            cell->is_exchanged = true;
        else if (address - thread->stack + FRAME_BYTES < 2 * FRAME_BYTES)
            cell->is_stored = true;
        else
            return false;
    }
    return can_wait;
}

static enum verdict ask(const struct instruction *code, uint32_t length)
{
    struct buffer *question = take_buffer(QUESTION, 0);
    if (!question)
        return WORK;
    memcpy(content_of(question), code, question->filled = length * sizeof *code);
    return answer_to(question) ?: WORK;
}

static void watch(struct spin *spin, bool begins)
{
    pthread_mutex_lock(&lock);
    for (struct cell *cell = spin->cells; cell < spin->cells + spin->cell_count; cell++) {
        if (!cell->is_stored)
            __atomic_add_fetch(&WATCHERS(cell->address), begins ? 1 : -1, __ATOMIC_SEQ_CST);
        if (begins)
            cell->first_value = cell->value = value_of(cell);
    }
    struct spin **link = &spins;
    while (*link && *link != spin)
        link = &(*link)->next;
    *link = begins ? spin : spin->next;
    spin->next = NULL, spin->state = begins ? SUSPECTED : WORKING;
    pthread_mutex_unlock(&lock);
}

/* Takes back the words after the first round. */
static void take_back(struct thread *thread)
{
    struct stream *stream = &thread->stream;
    struct spin *spin = &thread->spin;
    spin->state = SPINNING;
    spin->spun += stream->in_chunk - spin->kept, thread->credit += stream->in_chunk - spin->kept;
    spin->checked = stream->used = spin->kept_words, stream->in_chunk = spin->kept;
    commit(stream);
    return_credit(thread);
}

static void suspect(struct thread *thread, uint32_t period)
{
    struct stream *stream = &thread->stream;
    struct spin *spin = &thread->spin;
    struct instruction code[MOST_CYCLE_INSTRUCTIONS];
    const uint32_t *round = stream->words + stream->used - period;
    if (!(spin->cycle = cycle_of(round, period)) || LOAD(spin->cycle->verdict) == WORK)
        return;
    memcpy(spin->words, round, 4 * (spin->period = period));
    if (!describe(thread, code))
        return STORE(spin->cycle->verdict, WORK);
    spin->start = now(), spin->spun = spin->rounds = spin->release.start = spin->is_release_sure = 0;
    watch(spin, true); /* first, since the store may come while jitterlab thinks */
    if (!LOAD(spin->cycle->verdict))
        STORE(spin->cycle->verdict, ask(code, spin->length));
    if (LOAD(spin->cycle->verdict) == WORK)
        return watch(spin, false);

    spin->checked = spin->kept_words = stream->used, spin->kept = stream->in_chunk;
    for (; spin->kept_words >= stream->floor + 2 * period; spin->kept_words -= period, spin->kept -= spin->length)
        if (memcmp(stream->words + spin->kept_words - 2 * period, round, 4 * period))
            break;
    /* A round that stores may count in memory, which only the next round can show. */
    for (struct cell *cell = spin->cells; cell < spin->cells + spin->cell_count; cell++)
        if (cell->is_exchanged || (cell->is_stored && spin->cycle->verdict == BARE))
            return;
    take_back(thread);
}

static bool has_progressed(struct spin *spin)
{
    for (struct cell *cell = spin->cells; cell < spin->cells + spin->cell_count; cell++) {
        bool is_counter = cell->is_stored && spin->cycle->verdict != PAUSING;
        if ((is_counter || cell->is_exchanged) && value_of(cell) != cell->first_value) {
            if (is_counter && spin->state == SUSPECTED)
                STORE(spin->cycle->verdict, WORK);
            return true;
        }
    }
    return false;
}

static bool stays(struct thread *thread, uint32_t next)
{
    struct spin *spin = &thread->spin;
    for (; spin->checked < thread->stream.used; spin->checked++)
        if (spin->checked < thread->stream.floor || moves_on(thread->stream.words[spin->checked]))
            return false;
    /* In any order, since a loop that backs off pauses ever more often. */
    for (uint32_t at = 0; at < spin->period; at++)
        if (spin->words[at] == next && next != UNNUMBERED)
            return true;
    return false;
}

void look_for_spin(struct thread *thread, const struct basic_block *next)
{
    struct spin *spin = &thread->spin;
    if (spin->state == WORKING) {
        uint32_t period = next->word == UNNUMBERED ? 0 : period_of(&thread->stream, next->word);
        if (period)
            suspect(thread, period);
    } else if (!stays(thread, next->word)) {
        end_spin(thread);
    } else if (next->word != spin->words[0]) {
        if (spin->state == SPINNING)
            take_back(thread);
    } else if (has_progressed(spin)) {
        spin->state == SPINNING ? end_spin(thread) : watch(spin, false);
    } else {
        take_back(thread);
        if (spin->cell_count && ++spin->rounds % ROUNDS_A_YIELD == 0)
            sched_yield(); /* the thread that it waits for may need this CPU */
    }
}

/* A store is seen before its callback has run. An exchange that took a lock leaves no trace of the unlock. */
static bool is_release_due(struct spin *spin)
{
    for (struct cell *cell = spin->cells; cell < spin->cells + spin->cell_count; cell++) {
        if (cell->is_exchanged && spin->cycle->verdict == BARE && !LOAD(spin->release.start))
            return true;
        if (!cell->is_exchanged && !cell->is_stored && value_of(cell) != LOAD(cell->value))
            return true;
    }
    return false;
}

void end_spin(struct thread *thread)
{
    struct spin *spin = &thread->spin;
    struct stream *stream = &thread->stream;
    if (spin->state == WORKING)
        return;
    if (spin->state == SPINNING && !thread->row)
        for (int64_t until = now() + LONGEST_LAG_NS; is_release_due(spin) && now() < until && !has_ended();)
            nap(1);
    /* The round that is kept comes after the wait, and so misses on the line that has changed. */
    int64_t at = stream->in_earlier_chunks + (spin->state == SPINNING ? spin->kept - spin->length : stream->in_chunk);
    bool was_waiting = spin->state == SPINNING || !has_progressed(spin);
    watch(spin, false);
    ADD(pool->spun, spin->spun);
    if (thread->row || !was_waiting || !spin->release.start)
        return;
    stream->floor = stream->used;
    commit(stream);
    add_row(thread, spin->release);
    struct call_row row = {spin->start, now(), at, at, spin->release.object, .thread = stream->thread, .call = SPIN};
    add_row(thread, row);
}

void note_store(struct thread *thread, uint64_t address, uint32_t size, bool is_atomic)
{
    if ((thread->spin.state && is_atomic) || !LOAD(spins))
        return;
    pthread_mutex_lock(&lock);
    int64_t time = now(), at = instructions_of(&thread->stream);
    struct call_row release = {time, time, at, at, .thread = thread->stream.thread, .call = SPIN_RELEASE};
    for (struct spin *spin = spins; spin; spin = spin->next)
        for (struct cell *cell = spin->cells; cell < spin->cells + spin->cell_count; cell++) {
            if (cell->is_stored || address >= cell->address + cell->size || cell->address >= address + size)
                continue;
            uint64_t value = value_of(cell);
            bool is_sure = !is_atomic || value != cell->value; /* else it is probably an exchange that failed */
            if (!thread->row && !thread->spin.state && (is_sure || !spin->is_release_sure)) { /* rows cannot overlap */
                spin->release = release, spin->release.object = cell->address;
                STORE(spin->is_release_sure, is_sure);
            }
            STORE(cell->value, value);
        }
    pthread_mutex_unlock(&lock);
}
