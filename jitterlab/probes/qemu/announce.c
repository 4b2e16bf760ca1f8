/* In the guest, tell the plugin of each call. preload.c includes this in place of log.c. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "../sync/log.h"
#include "announce.h"

enum busy { FREE, IN_CALL, IN_LIBRARY };

static __thread struct {
    int busy;
} me __attribute__((tls_model("initial-exec")));

/* It is not heard in a program that the guest has started by exec, which runs without QEMU. */
static volatile char is_heard, *const process = &is_heard;

static void announce(enum subject subject, uintptr_t first, uintptr_t second, uintptr_t third)
{
    long number = ANNOUNCE;
    register uintptr_t fourth __asm__("r10") = third;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"((long)subject), "S"(first), "d"(second), "r"(fourth)
                     : "rcx", "r11", "memory");
}

static struct row *enter(enum call call, uintptr_t object, uintptr_t other)
{
    static struct row token;
    if (!is_heard || me.busy)
        return NULL;
    me.busy = IN_CALL;
    announce(CALL_BEGINS, call, object, other);
    return &token;
}

static int leave(struct row *row, int result)
{
    if (row) {
        announce(CALL_RETURNS, result > 0 ? result : 0, 0, 0); /* the one negative result is a barrier's success */
        me.busy = FREE;
    }
    return result;
}

static void attach(const char *unused)
{
    announce(GREETING, (uintptr_t)&is_heard, 0, 0);
}

/* The plugin sees for itself how threads begin and end. */
static uint32_t new_thread_number(void)
{
    return UINT32_MAX;
}

static void begin_thread(uint32_t number) {}

static void process_exits(void) {}

/* PARSEC's hooks are in a shared library, whose names QEMU does not read. */
void __parsec_roi_begin(void)
{
    void (*hook)(void) = dlsym(RTLD_NEXT, __func__);
    if (hook)
        hook();
    announce(REGION_BEGINS, 0, 0, 0);
}

void __parsec_roi_end(void)
{
    void (*hook)(void) = dlsym(RTLD_NEXT, __func__);
    announce(REGION_ENDS, 0, 0, 0);
    if (hook)
        hook();
}
