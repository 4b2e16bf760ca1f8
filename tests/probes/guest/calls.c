/* A program without the C library, so that it makes these system calls and no others. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

static long call(long number, long a, long b, long c, long d)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = -1, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static void repeat(long number, int times)
{
    while (times--)
        call(number, 0, 0, 0, 0);
}

__attribute__((force_align_arg_pointer)) void _start(void)
{
    static char page[4096], copy[4096];
    repeat(SYS_getppid, 1000), repeat(SYS_getuid, 333), repeat(SYS_uname, 7), repeat(999, 3);

    char *fresh = (char *)call(SYS_mmap, 0, 200 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
    for (int at = 0; at < 200; at++) /* each faults in the middle of a block */
        __asm__ volatile("movb $1, %0; .rept 100; inc %%eax; .endr" : "=m"(fresh[at * 4096]) : : "rax");
    char *from = page, *to = copy;
    long words = 512;
    __asm__ volatile("rep movsq" : "+S"(from), "+D"(to), "+c"(words) : : "memory");

    long file = call(SYS_open, (long)"written", O_CREAT | O_WRONLY, 0600, 0);
    for (int round = 0; round < 5; round++)
        call(SYS_write, file, (long)page, sizeof page, 0), call(SYS_fsync, file, 0, 0, 0);
    call(SYS_nanosleep, (long)&(struct timespec){0, 50000000}, 0, 0, 0);
    call(SYS_exit_group, 0, 0, 0, 0);
}
