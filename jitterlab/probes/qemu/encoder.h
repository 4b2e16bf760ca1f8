/* Write the code and the words that recordings/instructions/encoding.py describes. */
#pragma once
#include "transport.h"

#define SLOTS (1 << 14)
#define LONGEST_BLOCK 512
#define DELTA_SHIFT 14
#define PLACE_SHIFT 5
#define SIZE_SHIFT 2
#define IS_WRITE 2
#define FAR (-(1 << 17))
#define UNNUMBERED 1 /* no block's word is odd */

/* A chunk is sealed at the first look after it has this many words. The rest is room for what comes until then. */
#define CHUNK_WORDS (BUFFER_BYTES / 4 - (1 << 15))
#define MOST_WORDS (BUFFER_BYTES / 4 - (1 << 12))

struct instruction {
    uint64_t address;
    uint32_t block;
    uint8_t size, bytes[15];
    uint32_t unused;
};

/* It is numbered when it is first recorded, so the code has nothing that was only skipped. */
struct basic_block {
    uint32_t word, first_row, length;
    struct basic_block *next_alike;
    struct instruction instructions[];
};

/* One thread's words. */
struct stream {
    uint32_t *words, used, in_chunk;
    /* The running block. Accesses of other instructions are left out: QEMU 7.2 reports some as it delivers a signal. */
    const struct instruction *running;
    uint32_t first_row, places;
    uint32_t floor; /* the words before it cannot be taken back */
    uint32_t thread;
    struct buffer *buffer;
    int64_t in_earlier_chunks;
    uint64_t slots[SLOTS];
};

struct basic_block *intern_block(const struct instruction *, uint32_t length);
struct basic_block *block_of(uint32_t word);
bool number_block(struct basic_block *);
bool open_chunk(struct stream *);
void seal_chunk(struct stream *);

static inline int64_t instructions_of(const struct stream *stream)
{
    return stream->in_earlier_chunks + stream->in_chunk;
}

/* Makes the words so far part of the recording. They must end with a whole block. */
static inline void commit(struct stream *stream)
{
    STORE(stream->buffer->filled, (uint64_t)stream->in_chunk << 32 | stream->used * 4);
}

static inline void encode_block(struct stream *stream, const struct basic_block *block)
{
    commit(stream);
    stream->in_chunk += stream->places = block->length;
    stream->first_row = block->first_row, stream->running = block->instructions;
    stream->words[stream->used++] = block->word;
}

/* `kind` has the word's bits for the size and for a write. */
static inline void encode_access(struct stream *stream, uint32_t place, uint32_t kind, uint64_t address)
{
    uint32_t used = stream->used, *word = stream->words + used;
    if (unlikely(used >= MOST_WORDS))
        return;
    uint64_t *slot = &stream->slots[(stream->first_row + place) % SLOTS];
    int64_t delta = address - *slot;
    *slot = address;
    if (unlikely(delta <= FAR || delta >= -FAR)) {
        word[1] = address, word[2] = address >> 32;
        delta = FAR, used += 2, stream->floor = used + 1;
    }
    *word = (uint32_t)delta << DELTA_SHIFT | place << PLACE_SHIFT | kind | 1;
    stream->used = used + 1;
}
