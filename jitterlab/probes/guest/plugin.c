/* The plugin for qemu-system-x86_64. The boot runs bare, the wait for a marker with only the kernel's entries and exits
 * watched, and the region with every instruction and access. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../qemu/translation.h"
#include "kernel.h"
#include "protocol.h"
#include "tasks.h"

#define MOST_ACCESSES 4096 /* in a block */
#define SITES_AT_ONCE 65536
#define TURN 10000         /* instructions */

EXPORTED int qemu_plugin_version = API_VERSION;
enum phase phase;
uint64_t executed;

static uint64_t plugin_id;
static struct cpu *cpus;
static unsigned cpu_count;
static bool uses_markers;

/* A fault or a device can cut a block short, so it is encoded when the next one begins. */
static struct {
    struct site *site;
    struct cpu *cpu;
    uint64_t began;
    int64_t *tally;
    uint32_t count;
    struct access {
        uint64_t address;
        uint32_t place, bits;
    } accesses[MOST_ACCESSES];
} running;

static uint64_t halted, turn_ends;
static void *(*get_cpu)(int index);
static void (*exit_cpu)(void *cpu), (*forget_callbacks)(void *cpu);

static void on_translation(uint64_t plugin, void *translation);

/* In 7.2 a CPU can keep a pointer to its last instruction's callbacks, which go with the translations. */
static void on_flush(uint64_t plugin)
{
    for (unsigned index = 0; index < cpu_count && get_cpu && forget_callbacks; index++)
        forget_callbacks(get_cpu(index));
}

static void subscribe(uint64_t plugin)
{
    qemu_plugin_register_flush_cb(plugin, on_flush);
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
}

/* QEMU then forgets all its translations, before the next block. */
static void translate_anew(void)
{
    qemu_plugin_reset(plugin_id, subscribe);
}

static void mark_per_cpu(uint64_t frame)
{
    tallies->pages[frame] |= IN_PER_CPU;
}

static void begin_phase(enum phase next)
{
    phase = next;
    for (unsigned index = 0; index < cpu_count; index++)
        cpus[index].is_settled = false;
    if (phase == RECORDING) {
        tallies->began = tallies->ended = executed, pool->began_at = now();
        each_per_cpu_frame(mark_per_cpu);
    }
}

static void end_region(enum ending ending)
{
    if (phase == OVER)
        return;
    for (unsigned index = 0; index < cpu_count; index++)
        seal_chunk(&cpus[index].stream);
    each_per_cpu_frame(mark_per_cpu);
    end_recording(ending), begin_phase(OVER);
    if (QEMU_RELEASE >= 800 || (get_cpu && forget_callbacks)) /* else the rest is slow, but safe */
        translate_anew();
}

void start_command(void)
{
    if (!pool->execs++ && !uses_markers)
        begin_phase(SKIPPING), translate_anew();
}

void pass_marker(struct cpu *cpu, uint64_t which)
{
    if (which == COMMAND_HAS_ENDED && cpu->task->is_harness)
        return end_region(AT_MARKER);
    pool->markers++;
    if (uses_markers && which == REGION_BEGINS && phase == WAITING)
        cpu->task->is_hidden = true, begin_phase(SKIPPING), translate_anew();
    else if (uses_markers && which == REGION_ENDS && phase != WAITING)
        end_region(AT_MARKER);
}

/* Returns the part of the block that ran, with a number and room in the stream, or NULL. */
static struct basic_block *prepare(struct site *site, struct stream *stream, uint32_t length)
{
    if (length < site->length && (!site->part || site->part->length != length))
        site->part = intern_block(site->block->instructions, length);
    struct basic_block *block = length < site->length ? site->part : site->block;
    if (stream->used >= CHUNK_WORDS)
        seal_chunk(stream), each_per_cpu_frame(mark_per_cpu);
    if (!block || !number_block(block) || !open_chunk(stream))
        return NULL;
    tallies->pages[block->instructions->address >> PAGE_SHIFT] |= site->is_user ? USER_CODE : IN_IMAGE;
    if (block == site->block)
        site->word = block->word, site->first_row = block->first_row;
    return block;
}

static void record_block(struct site *site, struct stream *stream, uint32_t length)
{
    const struct basic_block usual = {site->word, site->first_row, length}, *block = &usual;
    if (unlikely(site->word == UNNUMBERED || length < site->length || !stream->buffer || stream->used >= CHUNK_WORDS) &&
        !(block = prepare(site, stream, length)))
        return end_region(OUT_OF_ROOM);
    encode_block(stream, block);
    for (struct access *access = running.accesses; access < running.accesses + running.count; access++)
        if (access->place < length)
            encode_access(stream, access->place, access->bits, access->address);
    if (pool->to_record > 0 && !(pool->to_record -= length))
        end_region(AT_LIMIT);
}

static void finish_block(void)
{
    int64_t length = executed - running.began;
    if (phase == RECORDING) {
        tallies->ended = executed;
        if (running.tally)
            *running.tally += length;
        else if (length)
            record_block(running.site, &running.cpu->stream,
                         (uint64_t)pool->to_record < (uint64_t)length ? pool->to_record : length);
    } else if (phase == SKIPPING && !running.tally) {
        pool->to_skip -= length < pool->to_skip ? length : pool->to_skip;
    }
}

/* With its instruction counter, QEMU before 8.1 lets a busy CPU starve the others, and later ones give turns of
 * milliseconds. The plugin interface cannot end a turn, but the builds that load modules export a way. */
static void end_turn(unsigned vcpu)
{
    if (cpu_count > 1 && tallies->takes_turns)
        exit_cpu(get_cpu(vcpu));
}

static void on_uncounted_block(unsigned vcpu, void *length)
{
    static uintptr_t used;
    if ((used += (uintptr_t)length) >= TURN)
        used = 0, end_turn(vcpu);
}

static void look_around(unsigned vcpu)
{
    turn_ends = executed + TURN;
    clean_vector_registers(), end_turn(vcpu);
    if (has_ended())
        end_region(ON_REQUEST);
}

static void on_block(unsigned vcpu, void *data)
{
    struct site *site = data;
    struct cpu *cpu = &cpus[vcpu];
    if (running.site)
        finish_block();
    if (unlikely(executed >= turn_ends))
        look_around(vcpu);
    if (unlikely(phase == SKIPPING) && !pool->to_skip)
        begin_phase(RECORDING);
    if (unlikely(site->entry))
        enter(cpu, site);
    if (unlikely(!cpu->is_settled || site->is_user != cpu->is_in_user))
        check_mode(cpu, site->is_user), settle(cpu);
    running.site = site, running.cpu = cpu, running.began = executed, running.tally = cpu->tally, running.count = 0;
    if (unlikely(site->exit == BY_HALT))
        halted = executed + site->length;
    else if (unlikely(site->exit))
        leave(cpu, site);
}

static void on_watched_block(unsigned vcpu, void *data)
{
    struct site *site = data;
    if (site->entry)
        enter(&cpus[vcpu], site);
    if (phase == WAITING)
        settle(&cpus[vcpu]);
    if (site->exit && site->exit != BY_HALT)
        leave(&cpus[vcpu], site);
}

/* The guest's clock gains a nanosecond with each instruction. What else it has gained, all CPUs were halted for. */
static void read_clock(uint64_t address)
{
    static int64_t lead;
    static bool has_lead;
    int64_t found = pointer_at(address) - executed;
    if (has_lead && found > lead && phase == RECORDING)
        add_event((struct event){SLEPT, .number = found - lead, .time = halted});
    if (!has_lead || found > lead)
        lead = found, has_lead = true;
}

static void on_access(unsigned vcpu, uint32_t kind, uint64_t address, void *unused)
{
    uint32_t bits;
    if (unlikely(address == cpus[vcpu].idle_clock) && bits_of(kind) & IS_WRITE)
        read_clock(address);
    if (phase != RECORDING || running.cpu != &cpus[vcpu] || (!((bits = bits_of(kind)) & IS_WRITE) && running.tally))
        return;
    uint64_t place = address - DIRECT_MAP;
    uint8_t use = !is_kernel_address(address) ? USER_DATA : address - IMAGE_MAP < FIXED_MAP - IMAGE_MAP ? IN_IMAGE
                                                                                                       : KERNEL_DATA;
    if (place >= ram_bytes) {
        const void *found = qemu_plugin_get_hwaddr(kind, address);
        if (!found || qemu_plugin_hwaddr_is_io(found) || (place = qemu_plugin_hwaddr_phys_addr(found)) >= ram_bytes)
            return;
    }
    /* What a left-out client writes is no constant either. The processor's own accesses, as it delivers an interrupt,
     * are no application's. */
    bool is_kept = !running.tally && (use == USER_DATA || !running.site->is_user) && running.count < MOST_ACCESSES;
    tallies->pages[place >> PAGE_SHIFT] |= (is_kept ? use : 0) | (bits & IS_WRITE ? WRITTEN : 0);
    if (is_kept)
        running.accesses[running.count++] = (struct access){place, executed - running.began - 1, bits};
}

static void on_waker_access(unsigned vcpu, uint32_t kind, uint64_t address, void *is_fork)
{
    if (bits_of(kind) & IS_WRITE)
        note_store(&cpus[vcpu], address, is_fork);
}

#if QEMU_RELEASE < 900
#define count_instruction(instruction) qemu_plugin_register_vcpu_insn_exec_inline(instruction, INLINE_ADD, &executed, 1)
#else /* its inline counters are by CPU */
static void on_instruction(unsigned vcpu, void *unused)
{
    executed++;
}
#define count_instruction(instruction)                                                                                 \
    qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_instruction, NO_REGISTERS, NULL)
#endif

static void watch_boot(void *translation, const struct instruction *code, size_t length)
{
    if (!ram && code->address >= layout.text && code->address < layout.text_end)
        ram = (uint8_t *)qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(translation, 0)) - (code->address - IMAGE_MAP);
    /* To time its APIC, which has QEMU's 1 GHz, Linux would spin for longer than the rest of the boot takes. */
    if (ram && code->address == layout.apic_setup && layout.apic_period - IMAGE_MAP < ram_bytes - 4)
        *(uint32_t *)(ram + (layout.apic_period - IMAGE_MAP)) = layout.tick_ns;
    for (size_t at = 0; ram && at < length; at++) {
        if (code[at].size != 10 || is_kernel_address(code->address) ||
            memcmp(code[at].bytes + 2, &(uint64_t){BOOTED}, 8))
            continue;
        if (memcmp(ram + (layout.banner - IMAGE_MAP), "Linux version", 13))
            fputs("jitterlab: the kernel is not where its symbols say\n", stderr), _exit(1);
        find_entries();
        for (unsigned index = 0; index < cpu_count; index++)
            cpus[index].idle_clock = per_cpu(layout.tick, index) + layout.tick_idle_time;
        return begin_phase(WAITING), translate_anew();
    }
}

/* Returns the block with its physical addresses, or NULL for code that is not in RAM. */
static struct basic_block *physical_block(void *translation, struct instruction *code, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        uint64_t place = (uint8_t *)qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(translation, at)) - ram;
        if (place >= ram_bytes && !at)
            return NULL;
        code[at].address = place < ram_bytes ? place : code[at - 1].address;
    }
    return intern_block(code, length);
}

/* Side by side, in the order in which they first ran. */
static struct site *keep(struct site site)
{
    static struct site *next, *end;
    if (next == end) {
        if (!(next = aligned_alloc(64, SITES_AT_ONCE * sizeof site)))
            abort();
        end = next + SITES_AT_ONCE;
    }
    *next = site;
    return next++;
}

static void on_translation(uint64_t plugin, void *translation)
{
    struct instruction code[LONGEST_BLOCK];
    size_t length = read_translation(translation, code);
    bool is_whole = phase == SKIPPING || phase == RECORDING;
    if (!is_whole && cpu_count > 1)
        qemu_plugin_register_vcpu_tb_exec_cb(translation, on_uncounted_block, NO_REGISTERS, (void *)length);
    if (!length || phase == OVER)
        return;
    if (phase == BOOTING)
        return watch_boot(translation, code, length);
    struct site found = {.word = UNNUMBERED, .length = length};
    classify(&found, code, code + length - 1);
    uintptr_t is_fork = code->address >= layout.wake_new && code->address < layout.wake_new_end;
    bool wakes = is_fork || is_in_waker(code->address);
    if (is_whole && !(found.block = physical_block(translation, code, length)))
        return;
    if (is_whole || found.entry || found.exit)
        qemu_plugin_register_vcpu_tb_exec_cb(translation, is_whole ? on_block : on_watched_block, NO_REGISTERS,
                                             keep(found));
    for (size_t at = 0; at < length; at++) {
        void *instruction = qemu_plugin_tb_get_insn(translation, at);
        if (is_whole) {
            count_instruction(instruction);
            qemu_plugin_register_vcpu_mem_cb(instruction, on_access, NO_REGISTERS, READS_AND_WRITES, NULL);
        }
        if (wakes)
            qemu_plugin_register_vcpu_mem_cb(instruction, on_waker_access, NO_REGISTERS, READS_AND_WRITES,
                                             (void *)is_fork);
    }
}

EXPORTED int qemu_plugin_install(uint64_t plugin, const void *about, int count, char **options)
{
    /* Not even SIGKILL for jitterlab leaves the emulator running. */
    const char *parent = option(count, options, "parent="), *segment = option(count, options, "pool=");
    if (!parent || prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != atoi(parent))
        return 1;
    if (!segment) /* the kernel is only being surveyed */
        return 0;
    if (!attach_pool(atoi(segment)) || !read_layout(count, options))
        return 1;
    cpu_count = atoi(option(count, options, "cpus=")), ram_bytes = atoll(option(count, options, "memory="));
    uses_markers = option(count, options, "markers="), leave_out(option(count, options, "clients="));
    if (!(cpus = calloc(cpu_count, sizeof *cpus)))
        return 1;
    for (unsigned index = 0; index < cpu_count; index++)
        cpus[index].index = cpus[index].stream.thread = index, cpus[index].stint = OUTSIDE;
    get_cpu = dlsym(RTLD_DEFAULT, "qemu_get_cpu"), exit_cpu = dlsym(RTLD_DEFAULT, "cpu_exit");
    forget_callbacks = dlsym(RTLD_DEFAULT, "qemu_plugin_disable_mem_helpers");
    open_tallies(ram_bytes >> PAGE_SHIFT);
    tallies->takes_turns = get_cpu && exit_cpu;
    subscribe(plugin_id = plugin);
    return 0;
}
