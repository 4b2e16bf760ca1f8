/* Decide which instructions are recorded. A thread takes credit for a few at a time, and then comes here again. */
#include "threads.h"
#include "translation.h"

#define CREDIT 1024

bool uses_markers, awaits_marker;

static int64_t take(int64_t *left, int64_t wanted)
{
    for (int64_t before = LOAD(*left); before >= 0; before = LOAD(*left)) {
        int64_t taken = before < wanted ? before : wanted;
        if (__sync_bool_compare_and_swap(left, before, before - taken))
            return taken;
    }
    return wanted;
}

void return_credit(struct thread *thread)
{
    if (thread->credit)
        take(&pool->to_record, -thread->credit);
    if (thread->skip_credit && thread->is_skip_counted && !LOAD(pool->began_at))
        take(&pool->to_skip, -thread->skip_credit);
    thread->credit = thread->skip_credit = 0;
}

void pass_marker(struct thread *thread, bool begins)
{
    return_credit(thread);
    if (begins)
        STORE(awaits_marker, false);
    else if (!LOAD(awaits_marker))
        end_recording(AT_MARKER);
}

/* Returns how many of the block's instructions come before the region. */
static uint32_t skip(struct thread *thread, uint32_t length)
{
    if (LOAD(pool->began_at))
        return thread->skip_credit = 0;
    int64_t credit = thread->is_skip_counted ? thread->skip_credit : 0;
    thread->is_skip_counted = !LOAD(awaits_marker);
    credit += thread->is_skip_counted ? take(&pool->to_skip, CREDIT) : CREDIT;
    thread->skip_credit = credit >= length ? credit - length : 0;
    if (credit >= length)
        return length;
    __sync_bool_compare_and_swap(&pool->began_at, 0, now());
    return credit;
}

void run_slowly(struct thread *thread, struct basic_block *block)
{
    clean_vector_registers();
    if (thread == &nobody && (has_ended() || (thread = begin_thread()) == &nobody))
        return;
    struct stream *stream = &thread->stream;
    stream->places = 0;
    if (thread->is_hidden)
        return;
    if (has_ended()) {
        if (stream->buffer)
            commit(stream);
        thread->credit = 0, thread->skip_credit = INT64_MAX, thread->is_skip_counted = false;
        return;
    }
    uint32_t first = skip(thread, block->length), length = block->length - first;
    if (!length)
        return;
    if (thread->spin.state || LOAD(live_threads) > 1)
        look_for_spin(thread, block);
    if (stream->used >= CHUNK_WORDS)
        end_spin(thread), seal_chunk(stream);

    if (thread->credit < length)
        thread->credit += take(&pool->to_record, thread->spin.state ? length : CREDIT - thread->credit);
    if (thread->credit < length)
        length = thread->credit, end_recording(AT_LIMIT);
    const struct instruction *running = block->instructions + first;
    if (length && length < block->length)
        block = intern_block(running, length);
    if (length && block && number_block(block) && open_chunk(stream)) {
        encode_block(stream, block);
        stream->running = running, thread->credit -= length;
    } else {
        thread->credit = 0;
    }
    if (thread->spin.state || has_ended())
        return_credit(thread);
}
