/* Sleeps, and the futex calls that C++ and Rust make through syscall(). Included by preload.c, but not under QEMU,
 * where the plugin sees the system calls themselves. */
#include <linux/futex.h>
#include <stdarg.h>

#define ASLEEP(type, name, ...)                                                                                        \
    RESOLVE(name);                                                                                                     \
    struct row *volatile row = enter(SLEEP, 0, 0);                                                                     \
    type result;                                                                                                       \
    BEGIN_WAIT(row);                                                                                                   \
    result = real.name(__VA_ARGS__);                                                                                   \
    END_WAIT();                                                                                                        \
    leave(row, 0);                                                                                                     \
    return result

int nanosleep(deadline time, struct timespec *left)
{
    ASLEEP(int, nanosleep, time, left);
}

int clock_nanosleep(clockid_t clock, int flags, deadline time, struct timespec *left)
{
    ASLEEP(int, clock_nanosleep, clock, flags, time, left);
}

int thrd_sleep(deadline time, struct timespec *left)
{
    ASLEEP(int, thrd_sleep, time, left);
}

int usleep(useconds_t time)
{
    ASLEEP(int, usleep, time);
}

unsigned sleep(unsigned time)
{
    ASLEEP(unsigned, sleep, time);
}

static enum call futex_call(int operation, long timeout)
{
    switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        return timeout ? FUTEX_TIMEDWAITS : FUTEX_WAITS;
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        return FUTEX_WAKES;
    }
    return 0;
}

/* A row's `other` has the call's value in its lower half, and how many it woke in the upper. */
static long futex(enum call call, const long *words)
{
    struct row *volatile row = enter(call, words[0], (uint32_t)words[2]);
    long result;
    BEGIN_WAIT(row);
    result = real.syscall(SYS_futex, words[0], words[1], words[2], words[3], words[4], words[5]);
    END_WAIT();
    if (row && result > 0)
        row->other |= (uint64_t)result << 32;
    leave(row, result >= 0 ? 0 : errno == EAGAIN ? EBUSY : errno);
    return result;
}

long syscall(long number, ...)
{
    long words[6];
    va_list given;
    va_start(given, number);
    for (int place = 0; place < 6; place++)
        words[place] = va_arg(given, long);
    va_end(given);
    if (__builtin_expect(state != READY, 0))
        begin();
    if (__builtin_expect(!real.syscall, 0))
        return errno = ENOSYS, -1;
    enum call call = number == SYS_futex ? futex_call(words[1], words[3]) : 0;
    return call ? futex(call, words) : real.syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
