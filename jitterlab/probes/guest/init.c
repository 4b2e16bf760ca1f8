/* The guest's first process: it mounts the disk, runs the command, and passes on its output and status.
 * Under any other process number it is the guest's command `jitterlab-mark`. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/io.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "protocol.h"

#define DISK "/dev/sda"
#define DISK_WAIT_MS 10000

/* Ports that QEMU copies to files. They raise no interrupt, so they leave no trace in a recording. See machine.py. */
enum { OUTPUT_PORT = 0xE9, ERROR_PORT, REPORT_PORT };

static char buffer[1 << 16];

static _Noreturn void report(const char *what, long number)
{
    outsb(REPORT_PORT, buffer, sprintf(buffer, "%s %ld\n", what, number));
    for (;;)
        pause();
}

static void require(int holds, const char *step)
{
    if (!holds)
        report(step, errno);
}

static void mount_at(const char *path, const char *type)
{
    mkdir(path, 0755);
    mount(type, path, type, 0, NULL);
}

static void find_disk(void)
{
    glob_t modules, hosts;
    if (!glob("/modules/*", 0, NULL, &modules))
        for (char **path = modules.gl_pathv; *path; path++)
            if (syscall(SYS_finit_module, open(*path, O_RDONLY | O_CLOEXEC), "", 0))
                perror(*path);
    /* To look for other disks would take a request for each of 255 targets. */
    if (!glob("/sys/class/scsi_host/*/scan", 0, NULL, &hosts))
        for (char **path = hosts.gl_pathv; *path; path++)
            dprintf(open(*path, O_WRONLY | O_CLOEXEC), "0 0 0");
    for (int waited = 0, disk; (disk = open(DISK, O_RDONLY)) < 0 || close(disk); waited += 5)
        require(waited < DISK_WAIT_MS, "disk"), usleep(5000);
}

static long copy(const char *path, int to)
{
    long total = 0;
    for (int from = open(path, O_RDONLY), size; (size = read(from, buffer, sizeof buffer)) > 0; total += size)
        require(write(to, buffer, size) == size, "write");
    return total;
}

/* Writes the kernel's symbols and types on the raw disk, for layout.py. */
static _Noreturn void survey(void)
{
    mount_at("/proc", "proc");
    int disk = open(DISK, O_WRONLY);
    long symbols = copy("/proc/kallsyms", disk), types = copy("/sys/kernel/btf/vmlinux", disk);
    require(!fsync(disk), "write");
    struct timespec tick;
    char sizes[64];
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    sprintf(sizes, "surveyed %ld %ld", symbols, types);
    report(sizes, tick.tv_nsec);
}

static void provide(const char *path, const char *text)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (file >= 0)
        dprintf(file, "%s", text), close(file);
}

static void enter_disk(void)
{
    mkdir("/disk", 0755);
    require(!mount(DISK, "/disk", "ext4", 0, "noinit_itable"), "mount");
    require(!chdir("/disk") && !mount(".", "/", NULL, MS_MOVE, NULL) && !chroot(".") && !chdir("/"), "mount");
    mount_at("/dev", "devtmpfs"), mount_at("/proc", "proc"), mount_at("/sys", "sysfs");
    mount_at("/dev/pts", "devpts"), mount_at("/dev/shm", "tmpfs");
    const char *links[][2] = {{"/proc/self/fd", "/dev/fd"}, {"fd/0", "/dev/stdin"}, {"fd/1", "/dev/stdout"},
                              {"fd/2", "/dev/stderr"}};
    for (int at = 0; at < 4; at++)
        require(!symlink(links[at][0], links[at][1]), "mount");
    for (const char **path = (const char *[]){"/etc", "/root", "/run", "/tmp", "/var", "/var/tmp", NULL}; *path; path++)
        mkdir(*path, 0755);
    chmod("/tmp", 01777), chmod("/var/tmp", 01777);
    provide("/etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n");
    provide("/etc/group", "root:x:0:\nnogroup:x:65534:\n");
    provide("/etc/hosts", "127.0.0.1 localhost guest\n");

    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    ioctl(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), SIOCSIFFLAGS, &loopback);
    require(!sethostname("guest", 5), "name");
}

/* Returns the next list of the file that images.py wrote: a count, and that many strings. */
static char **next_list(FILE *file)
{
    size_t count = 0;
    require(fscanf(file, "%zu:", &count) == 1, "command");
    char **list = calloc(count + 1, sizeof *list);
    for (size_t at = 0; at < count; at++)
        require(getdelim(&list[at], &(size_t){0}, 0, file) > 0, "command");
    return list;
}

static int relay(int from, int port)
{
    int size = read(from, buffer, sizeof buffer);
    if (size > 0)
        outsb(port, buffer, size);
    return size;
}

static _Noreturn void run(char **paths, char **words, char **environment)
{
    int output[2], error[2], status;
    sigset_t children;
    sigemptyset(&children), sigaddset(&children, SIGCHLD), sigprocmask(SIG_BLOCK, &children, NULL);
    require(!pipe2(output, O_CLOEXEC) && !pipe2(error, O_CLOEXEC), "command");
    pid_t command = fork(), ended;
    if (!command) {
        sigprocmask(SIG_UNBLOCK, &children, NULL), setsid();
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0), dup2(output[1], 1), dup2(error[1], 2);
        /* A process with ports of its own would pay for them at each switch. */
        if (!chdir(paths[0]) && !ioperm(OUTPUT_PORT, 3, 0))
            execve(paths[1], words, environment);
        int failure = errno;
        ioperm(OUTPUT_PORT, 3, 1);
        report("exec", failure);
    }
    fcntl(output[0], F_SETFL, O_NONBLOCK), fcntl(error[0], F_SETFL, O_NONBLOCK);
    int signals = signalfd(-1, &children, SFD_NONBLOCK);
    struct pollfd waits[] = {{output[0], POLLIN}, {error[0], POLLIN}, {signals, POLLIN}};
    while ((ended = waitpid(-1, &status, WNOHANG)) != command)
        if (ended <= 0 && poll(waits, 3, -1) > 0 && read(signals, buffer, sizeof buffer) < 0)
            relay(output[0], OUTPUT_PORT), relay(error[0], ERROR_PORT);
    syscall(ANNOUNCE, COMMAND_HAS_ENDED);
    kill(-1, SIGKILL);
    while (relay(output[0], OUTPUT_PORT) > 0 || relay(error[0], ERROR_PORT) > 0)
        ;
    report("ended", WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
}

static int mark(const char *which)
{
    if (strcmp(which, "begin") && strcmp(which, "end"))
        return fputs("usage: jitterlab-mark begin|end\n", stderr), 2;
    syscall(ANNOUNCE, strcmp(which, "end") ? REGION_BEGINS : REGION_ENDS);
    _exit(0);
}

int main(int count, char **words)
{
    if (getpid() != 1)
        return mark(count == 2 ? words[1] : "");
    if (ioperm(OUTPUT_PORT, 3, 1))
        return perror("jitterlab needs a kernel with CONFIG_X86_IOPL_IOPERM"), 1;
    mount_at("/dev", "devtmpfs"), mount_at("/sys", "sysfs");
    find_disk();
    FILE *file = fopen("/command", "re");
    if (!file)
        survey();
    char **paths = next_list(file), **command = next_list(file), **environment = next_list(file);
    enter_disk();
    __asm__ volatile("movabs %0, %%rax" : : "i"(BOOTED) : "rax");
    run(paths, command, environment);
}
