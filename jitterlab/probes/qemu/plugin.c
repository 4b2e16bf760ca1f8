/* The plugin for qemu-x86_64: what is done as a guest's code is translated, and as it runs. */
#include <stdlib.h>
#include <string.h>

#include "threads.h"
#include "translation.h"
#include "x86.h"

#define PAGE 4096

EXPORTED int qemu_plugin_version = API_VERSION;
uintptr_t guest_base;
static const char *begin_function, *end_function;

static void on_block(unsigned vcpu, void *data)
{
    struct thread *thread = me;
    struct basic_block *block = data;
    if (thread->credit >= block->length && LOAD(block->word) != UNNUMBERED)
        thread->credit -= block->length, encode_block(&thread->stream, block);
    else if (thread->skip_credit >= block->length)
        thread->skip_credit -= block->length;
    else
        run_slowly(thread, block);
}

static void on_pausing_block(unsigned vcpu, void *block)
{
    run_slowly(me, block);
}

/* jitterlab's library reaches the program's functions by pointers, and those that it needs for itself by its PLT. */
static void on_library_block(unsigned vcpu, void *is_plt)
{
    struct thread *thread = me;
    if (thread == &nobody)
        return;
    thread->stream.places = 0;
    if ((thread->is_hidden = is_plt))
        return_credit(thread);
}

static void on_marker(unsigned vcpu, void *begins)
{
    if (me != &nobody && (LOAD(awaits_marker) || !begins) && !has_ended())
        pass_marker(me, begins);
}

static inline void access_memory(uint32_t kind, uint64_t address, const struct instruction *instruction, bool is_atomic)
{
    struct thread *thread = me;
    struct stream *stream = &thread->stream;
    uintptr_t place = ((uintptr_t)instruction - (uintptr_t)stream->running) / sizeof *instruction;
    if (place >= stream->places)
        return;
    uint32_t bits = bits_of(kind);
    /* Once there are threads, QEMU reports an atomic instruction as a write alone. */
    if (is_atomic && bits & IS_WRITE) {
        uint32_t last = stream->words[stream->used - 1], read = place << PLACE_SHIFT | (bits ^ IS_WRITE);
        if (stream->floor == stream->used ? stream->slots[(stream->first_row + place) % SLOTS] != address
                                          : last % (1 << DELTA_SHIFT) != read)
            encode_access(stream, place, bits ^ IS_WRITE, address);
    }
    encode_access(stream, place, bits, address);
    if (unlikely(WATCHERS(address)) && bits & IS_WRITE) {
        note_store(thread, address, 1 << (bits >> SIZE_SHIFT), is_atomic);
        note_join(thread, address);
    }
}

static void on_access(unsigned vcpu, uint32_t kind, uint64_t address, void *instruction)
{
    access_memory(kind, address, instruction, false);
}

static void on_atomic_access(unsigned vcpu, uint32_t kind, uint64_t address, void *instruction)
{
    access_memory(kind, address, instruction, true);
}

static void on_call_access(unsigned vcpu, uint32_t kind, uint64_t address, void *instruction)
{
    if (me != &nobody)
        me->stack = address;
    access_memory(kind, address, instruction, false);
}

/* Each round of a string instruction is a block. QEMU 10 makes many rounds without entering it again. */
static void on_string_block(unsigned vcpu, void *block)
{
    on_block(vcpu, block);
    if (me != &nobody)
        me->repeats = 0;
}

static void on_string_access(unsigned vcpu, uint32_t kind, uint64_t address, void *data)
{
    struct basic_block *block = data;
    if (me == &nobody)
        return;
    if (me->repeats == 1u + (kind_of(block->instructions) == REPEATED_PAIR))
        on_string_block(vcpu, block);
    me->repeats++;
    access_memory(kind, address, block->instructions, false);
}

static bool is_string(const struct instruction *instruction)
{
    return kind_of(instruction) == REPEATED || kind_of(instruction) == REPEATED_PAIR;
}

static void instrument(void *translation, const struct instruction *code, size_t first, size_t end)
{
    struct basic_block *block = intern_block(code + first, end - first);
    if (!block)
        return;
    bool repeats = is_string(code + first);
    run_callback *on_run = repeats ? on_string_block : kind_of(code + end - 1) == PAUSE ? on_pausing_block : on_block;
    qemu_plugin_register_vcpu_insn_exec_cb(qemu_plugin_tb_get_insn(translation, first), on_run, NO_REGISTERS, block);
    for (size_t at = first; at < end; at++) {
        enum instruction_kind kind = kind_of(code + at);
        access_callback *on_use = kind == ATOMIC ? on_atomic_access : kind == CALL ? on_call_access : on_access;
        void *data = repeats ? (void *)block : block->instructions + (at - first);
        qemu_plugin_register_vcpu_mem_cb(qemu_plugin_tb_get_insn(translation, at), repeats ? on_string_access : on_use,
                                         NO_REGISTERS, READS_AND_WRITES, data);
    }
}

static void watch_for_functions(void *translation)
{
    if (!begin_function && !end_function)
        return;
    const char *name = qemu_plugin_insn_symbol(qemu_plugin_tb_get_insn(translation, 0));
    if (name && begin_function && !strcmp(name, begin_function))
        qemu_plugin_register_vcpu_tb_exec_cb(translation, on_marker, NO_REGISTERS, (void *)true);
    else if (name && end_function && !strcmp(name, end_function))
        qemu_plugin_register_vcpu_tb_exec_cb(translation, on_marker, NO_REGISTERS, (void *)false);
}

static void on_translation(uint64_t plugin, void *translation)
{
    struct instruction code[LONGEST_BLOCK];
    size_t length = is_detached ? 0 : read_translation(translation, code);
    if (!length)
        return;
    if (me == &nobody && !pool->opened)
        guest_base = (uintptr_t)qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(translation, 0)) - code->address;
    struct instruction *last = code + length - 1;
    if (is_in_library(code->address)) {
        uintptr_t is_plt = kind_of(last) == JUMP_BY_TABLE;
        return qemu_plugin_register_vcpu_tb_exec_cb(translation, on_library_block, NO_REGISTERS, (void *)is_plt);
    }
    watch_for_functions(translation);
    /* QEMU 7.2 lists the first bytes of an instruction that crosses into the next page, and does not run it.
     * As a block of its own, it is never entered. */
    bool may_cross = -(last->address + last->size) % PAGE < 8;
    size_t cut = length > 1 && (may_cross || is_string(last)) ? length - 1 : length;
    instrument(translation, code, 0, cut);
    if (cut < length)
        instrument(translation, code, cut, length);
}

EXPORTED int qemu_plugin_install(uint64_t plugin, const void *about, int count, char **options)
{
    const char *segment = option(count, options, "pool=");
    if (!segment || !attach_pool(atoi(segment)) || !watch_syscalls(plugin, option(count, options, "library=")))
        return 1;
    begin_function = option(count, options, "begin="), end_function = option(count, options, "end=");
    uses_markers = option(count, options, "markers=");
    awaits_marker = uses_markers || begin_function;
    prepare_threads();
    if (!awaits_marker && !pool->to_skip)
        pool->began_at = 1; /* before all else */
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
    return 0;
}
