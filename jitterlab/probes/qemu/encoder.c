/* The blocks of the code, and the chunks of a stream. */
#include "encoder.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define BUCKETS (1 << 16)
#define MOST_BLOCKS (1 << 23)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct basic_block *buckets[BUCKETS], *numbered[MOST_BLOCKS];
static uint32_t blocks, rows;
static struct buffer *code;

/* QEMU translates the same code again and again, as when a second thread starts. */
struct basic_block *intern_block(const struct instruction *instructions, uint32_t length)
{
    size_t bytes = length * sizeof *instructions;
    struct basic_block **bucket = &buckets[instructions->address * 0x9E3779B97F4A7C15 >> 48], *block;
    pthread_mutex_lock(&lock);
    for (block = *bucket; block; block = block->next_alike)
        if (block->length == length && !memcmp(block->instructions, instructions, bytes))
            break;
    if (!block && (block = malloc(sizeof *block + bytes))) {
        *block = (struct basic_block){UNNUMBERED, 0, length, *bucket};
        memcpy(block->instructions, instructions, bytes);
        *bucket = block;
    }
    pthread_mutex_unlock(&lock);
    if (!block)
        end_recording(OUT_OF_ROOM);
    return block;
}

struct basic_block *block_of(uint32_t word)
{
    return numbered[word >> 1];
}

static void publish(struct basic_block *block)
{
    size_t bytes = block->length * sizeof *block->instructions;
    if (!code || code->filled + bytes > BUFFER_BYTES)
        seal_buffer(code), code = take_buffer(CODE, 0);
    if (!code || blocks == MOST_BLOCKS)
        return end_recording(OUT_OF_ROOM);
    struct instruction *copy = memcpy((char *)content_of(code) + code->filled, block->instructions, bytes);
    for (uint32_t place = 0; place < block->length; place++)
        copy[place].block = blocks;
    STORE(code->filled, code->filled + bytes);
    block->first_row = rows, rows += block->length;
    numbered[blocks] = block;
    STORE(block->word, blocks++ << 1);
}

bool number_block(struct basic_block *block)
{
    if (LOAD(block->word) == UNNUMBERED) {
        pthread_mutex_lock(&lock);
        if (block->word == UNNUMBERED)
            publish(block);
        pthread_mutex_unlock(&lock);
    }
    return block->word != UNNUMBERED;
}

bool open_chunk(struct stream *stream)
{
    if (!stream->buffer && (stream->buffer = take_buffer(WORDS, stream->thread)))
        stream->words = content_of(stream->buffer);
    return stream->buffer;
}

void seal_chunk(struct stream *stream)
{
    if (!stream->buffer)
        return;
    commit(stream);
    seal_buffer(stream->buffer);
    stream->in_earlier_chunks += stream->in_chunk;
    stream->buffer = NULL, stream->used = stream->in_chunk = stream->floor = stream->places = 0;
}
