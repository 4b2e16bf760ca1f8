/* What the plugin tells tables.py, which has the same layouts. */
#pragma once
#include <stdint.h>

enum { NOBODY = -1, OUTSIDE = -2, UNKNOWN = -1 };

/* What a SuperFunction is. Its `number` is a program's, a call's, a vector, a device's IRQ or a softirq's. */
enum kind { APPLICATION, KERNEL_THREAD, SYSTEM_CALL, FAULT, SIGNAL, VECTOR, DEVICE, SOFTIRQ, SCHEDULER, FORKED, IDLE };

/* Times count the instructions that all CPUs have run, to which the sleeps are still to be added. */
struct event {
    enum { STINT, NUMBERED, SLEPT } what; /* NUMBERED gives a function's number, once that is known */
    int32_t cpu, kind, thread;
    int32_t function, parent, woken_by, unused;
    int64_t number; /* for SLEPT, the nanoseconds for which all CPUs were halted */
    int64_t time, woken_time;
    int64_t position; /* in the CPU's stream */
};

/* How a page was used. */
enum { IN_IMAGE = 1, IN_PER_CPU = 2, USER_CODE = 4, USER_DATA = 8, KERNEL_DATA = 16, WRITTEN = 32 };

struct tallies {
    int64_t began, ended; /* times */
    int64_t idle, left_out, strays; /* instructions, and changes of mode that no known entry or exit explains */
    int64_t takes_turns;            /* whether the plugin can make the CPUs do so */
    uint8_t pages[];
};

extern struct tallies *tallies;

void open_tallies(uint64_t frames);
void add_event(struct event);
void add_name(const char *what, int64_t number, const char *format, ...) __attribute__((format(printf, 3, 4)));
