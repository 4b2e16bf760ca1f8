/* Programs whose work is known. The first argument names one, and the second is its size. */
#define _GNU_SOURCE
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(name) !strcmp(mode, name)
#define MARK(which) syscall(27244, which)
#define PAUSE() __asm__ volatile("pause")

static const char *mode;
static long size;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static volatile long counter, seen;
static atomic_int flag, ready;

/* Three instructions a round, of which one reads the same address each time. */
__attribute__((noinline)) void work(long rounds)
{
    long sum = 0;
    __asm__ volatile("1: add %2, %1; dec %0; jnz 1b" : "+r"(rounds), "+r"(sum) : "m"(counter));
}

__attribute__((noinline)) void report(void)
{
    work(size);
    puts("done");
}

static void in_threads(long count, void *(*routine)(void *))
{
    pthread_t threads[count];
    for (long each = 0; each < count; each++)
        pthread_create(&threads[each], NULL, routine, (void *)(each + 1));
    for (long each = 0; each < count; each++)
        pthread_join(threads[each], NULL);
}

static void *uneven(void *number)
{
    for (int step = 0; step < 10; step++) {
        work((long)number * size);
        pthread_mutex_lock(&mutex);
        counter++;
        pthread_mutex_unlock(&mutex);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void *lock_often(void *unused)
{
    for (long each = 0; each < size; each++)
        pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
    return NULL;
}

static void *work_once(void *unused)
{
    work(size);
    return NULL;
}

static void *wait_or_release(void *number)
{
    if ((long)number == 1) {
        while (!ready)
            usleep(1000);
        work(size);
        usleep(300000);
        flag = 0;
        syscall(SYS_futex, &flag, FUTEX_WAKE_PRIVATE, 5);
        return NULL;
    }
    ready = 1;
    if (IS("spin-bare"))
        while (flag) continue;
    else if (IS("spin-pause"))
        while (flag) PAUSE();
    else if (IS("spin-yield"))
        while (flag) sched_yield();
    else if (IS("spin-exchange"))
        while (atomic_exchange(&flag, 1)) continue;
    else if (IS("spin-compare"))
        for (int expected = 0; !atomic_compare_exchange_weak(&flag, &expected, 1);) expected = 0;
    else if (IS("spin-backoff"))
        for (int pauses = 4; flag; pauses += pauses < 64 ? pauses : 0)
            for (int each = 0; each < pauses; each++) PAUSE();
    else if (IS("bounded")) {
        for (int tries = 0; tries < 20000 && flag; tries++) PAUSE();
        syscall(SYS_futex, &flag, FUTEX_WAIT_PRIVATE, 1, NULL);
    }
    work(size);
    return NULL;
}

/* Each of these goes over the same addresses again and again, and is work. */
static void *repeat(void *unused)
{
    for (long each = 0; each < size; each++)
        seen;
    for (volatile long each = 0; each < size; each++)
        continue;
    for (long each = 0; each < size; each++)
        atomic_fetch_add(&flag, 1);
    for (long each = 0; each < size; each++)
        atomic_exchange(&ready, 1);
    return NULL;
}

static void use_memory(void)
{
    long count = 1 << 17, *cells = calloc(count, sizeof *cells), at = 0;
    for (long each = 0; each < count; each++)
        cells[each] = (each * 40501 + 12345) % count;
    for (long round = 0; round < size; round++) {
        if (IS("chase"))
            for (long each = 0; each < count; each++) seen = at = cells[at];
        else if (IS("columns"))
            for (long each = 0; each < count; each++) cells[each % 512 * 256 + each / 512] += round;
        else
            for (long each = 0; each < count; each++) seen = cells[each];
    }
}

/* 1,000 calls of five instructions, of which the third lies across two pages. */
static void cross_pages(void)
{
    static const char code[] = "\x90\x90\x48\xb8\x01\x02\x03\x04\x05\x06\x07\x08\x90\xc3";
    char *pages = mmap((void *)0x70000000, 8192, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    void (*function)(void) = memcpy(pages + 4090, code, sizeof code);
    for (int each = 0; each < 1000; each++)
        function();
}

static void count_signal(int number)
{
    seen++;
}

/* Signals come between any two blocks, and QEMU writes their frames. */
static void be_signalled(void)
{
    signal(SIGALRM, count_signal);
    ualarm(500, 500);
    while (seen < 100)
        work(1), counter = counter + seen, counter = counter + seen;
    ualarm(0, 0);
}

int main(int count, char **words)
{
    mode = words[1], size = count > 2 ? atol(words[2]) : 1000;
    if (IS("uneven")) {
        pthread_barrier_init(&barrier, NULL, 3);
        in_threads(3, uneven);
    } else if (IS("locks")) {
        in_threads(1, lock_often);
    } else if (IS("succession")) {
        for (int each = 0; each < 50; each++)
            in_threads(2, work_once);
    } else if (!strncmp(mode, "spin-", 5) || IS("bounded")) {
        flag = 1;
        in_threads(2, wait_or_release);
    } else if (IS("repeat")) {
        in_threads(2, repeat);
    } else if (IS("stream") || IS("chase") || IS("columns")) {
        use_memory();
    } else if (IS("string")) {
        char *to = malloc(size), *from = calloc(size, 1);
        MARK(1);
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
        MARK(2);
    } else if (IS("signals")) {
        be_signalled();
    } else if (IS("cross")) {
        cross_pages();
    } else if (IS("marked")) {
        work(5 * size);
        MARK(1);
        work(size);
        MARK(2);
        report();
    } else if (IS("sleep")) {
        usleep(20000);
        poll(NULL, 0, 20);
        poll(NULL, 0, 0);
    } else if (IS("fork")) {
        if (!fork())
            in_threads(2, work_once), exit(0);
        wait(NULL);
        work(size);
    } else if (IS("close")) {
        for (int file = 0; file < 1024; file++)
            close(file);
        work(size);
        return 7;
    } else {
        work(size);
        if (IS("kill"))
            raise(SIGKILL);
        if (IS("crash"))
            *(volatile int *)8 = 1;
        if (IS("exec"))
            execl(words[0], words[0], "uneven", NULL);
        if (IS("avx512"))
            __asm__ volatile(".byte 0x62, 0xf1, 0x7d, 0x48, 0xef, 0xc0");
        while (IS("endless"))
            work(size);
    }
    return 0;
}
