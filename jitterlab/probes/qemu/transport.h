/* Buffers in memory that jitterlab owns, so that they outlive a crash or a kill. transport.py has the same layout. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define BUFFER_BYTES (1 << 20)
#define MOST_BUFFERS 8192
#define POOL_BYTES (2 * BUFFER_BYTES) /* the buffers' contents follow */

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, value) __atomic_add_fetch(&(place), value, __ATOMIC_RELAXED)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

enum buffer_state { VACANT, FILLING, SEALED, ANSWERED };
enum buffer_content { WORDS, CODE, CALLS, QUESTION, NAMES, TALLIES };
enum ending { NOT_ENDED, AT_LIMIT, AT_MARKER, ON_REQUEST, OUT_OF_ROOM };

struct buffer {
    uint64_t filled; /* instructions << 32 | bytes: one store, so that the two agree whenever the process dies */
    uint64_t sequence;
    uint32_t state, content, thread, answer;
} __attribute__((aligned(128)));

struct pool {
    int64_t capacity, opened, sealed, taken; /* in buffers */
    int64_t recorder;                        /* jitterlab's process */
    int64_t to_skip, to_record;              /* instructions that are left; no limit is -1 */
    int64_t began_at, ended_at, ending;
    int64_t spun, forks, execs, markers, announces;
    struct buffer buffers[MOST_BUFFERS];
};

extern struct pool *pool;
extern bool is_detached; /* in a forked child, and once jitterlab is gone */

static inline bool has_ended(void)
{
    return is_detached || LOAD(pool->ending);
}

bool attach_pool(int segment);
int64_t now(void);
void nap(int64_t lengths);
void end_recording(enum ending);
void *content_of(struct buffer *);
struct buffer *take_buffer(enum buffer_content, uint32_t thread); /* or NULL, and the recording has ended */
void seal_buffer(struct buffer *);
uint32_t answer_to(struct buffer *question); /* or 0 */
