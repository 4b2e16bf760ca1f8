/* OpenMP's ordered loops. Included by openmp.c. */
#include <stdarg.h>

TEAM_WAIT(GOMP_ordered_start, OMP_WAIT, OF_TEAM(TURN))

void GOMP_ordered_end(void)
{
    note(OMP_NOTIFY, OF_TEAM(TURN));
    REAL(GOMP_ordered_end)();
}

/* GCC's runtime ends each chunk by waiting for its turn and passing that on, even if it had no `ordered` region.
 * Waiting first puts the notification between the two. LLVM's stand-in for it passes turns on otherwise. */
#define NEXT_CHUNK(name)                                                                                               \
    bool name(void *from, void *to)                                                                                    \
    {                                                                                                                  \
        if (omp.team.address && !omp.team.runtime->__kmpc_ordered)                                                     \
            GOMP_ordered_start(), note(OMP_NOTIFY, OF_TEAM(TURN));                                                     \
        return REAL(name)(from, to);                                                                                   \
    }

/* With `depend(sink)` and `depend(source)`, each iteration is an object. Only the loop's start tells its depth. */
#define LOOP_START(name, parameters, ...)                                                                              \
    bool name(unsigned depth, void *counts, LISTED parameters)                                                         \
    {                                                                                                                  \
        omp.team.depth = depth;                                                                                        \
        return REAL(name)(depth, counts, __VA_ARGS__);                                                                 \
    }
#define CHUNKED_START(name, counter) LOOP_START(name, (counter chunk, void *from, void *to), chunk, from, to)

#define DEEPEST 32
#define FOUR(index) index[0], index[1], index[2], index[3]
#define SIXTEEN(index) FOUR(index), FOUR((index + 4)), FOUR((index + 8)), FOUR((index + 12))

#define ORDERED_LOOPS(loop, doacross, counter)                                                                         \
    NEXT_CHUNK(loop##_ordered_static_next)                                                                             \
    NEXT_CHUNK(loop##_ordered_dynamic_next)                                                                            \
    NEXT_CHUNK(loop##_ordered_guided_next)                                                                             \
    NEXT_CHUNK(loop##_ordered_runtime_next)                                                                            \
    CHUNKED_START(loop##_doacross_static_start, counter)                                                               \
    CHUNKED_START(loop##_doacross_dynamic_start, counter)                                                              \
    CHUNKED_START(loop##_doacross_guided_start, counter)                                                               \
    LOOP_START(loop##_doacross_runtime_start, (void *from, void *to), from, to)                                        \
    LOOP_START(loop##_doacross_start, (long kind, counter chunk, void *from, void *to, void *sums, void *memory),      \
               kind, chunk, from, to, sums, memory)                                                                    \
    static uintptr_t doacross##_object(const counter *index)                                                           \
    {                                                                                                                  \
        uintptr_t object = omp.team.address;                                                                           \
        for (unsigned each = 0; each < omp.team.depth && each < DEEPEST; each++)                                       \
            object = mixed(object, index[each]);                                                                       \
        return object;                                                                                                 \
    }                                                                                                                  \
    void doacross##_post(counter *index)                                                                               \
    {                                                                                                                  \
        if (omp.team.address)                                                                                          \
            note(OMP_NOTIFY, doacross##_object(index));                                                                \
        REAL(doacross##_post)(index);                                                                                  \
    }                                                                                                                  \
    void doacross##_wait(counter first, ...)                                                                           \
    {                                                                                                                  \
        counter index[DEEPEST] = {first};                                                                              \
        va_list rest;                                                                                                  \
        va_start(rest, first);                                                                                         \
        for (unsigned each = 1; each < omp.team.depth && each < DEEPEST; each++)                                       \
            index[each] = va_arg(rest, counter);                                                                       \
        va_end(rest);                                                                                                  \
        wait_for_team(OMP_WAIT, doacross##_object(index));                                                             \
        REAL(doacross##_wait)(SIXTEEN(index), SIXTEEN((index + 16)));                                                  \
        end_pause(0);                                                                                                  \
    }

ORDERED_LOOPS(GOMP_loop, GOMP_doacross, long)
ORDERED_LOOPS(GOMP_loop_ull, GOMP_doacross_ull, unsigned long long)
