/* What both plugins ask of QEMU: their options, a translation's instructions, and the kind of an access. */
#pragma once
#include <string.h>

#include "api.h"
#include "encoder.h"

/* `name` ends with "=". */
static inline const char *option(int count, char **options, const char *name)
{
    for (int at = 0; at < count; at++)
        if (!strncmp(options[at], name, strlen(name)))
            return strdup(options[at] + strlen(name));
    return NULL;
}

/* Fills `code`, with virtual addresses, and returns its length. That is 0 for a block that cannot be recorded. */
static inline size_t read_translation(const void *translation, struct instruction code[LONGEST_BLOCK])
{
    size_t length = qemu_plugin_tb_n_insns(translation);
    if (length > LONGEST_BLOCK)
        return 0;
    for (size_t at = 0; at < length; at++) {
        void *instruction = qemu_plugin_tb_get_insn(translation, at);
        size_t size = qemu_plugin_insn_size(instruction);
        code[at] = (struct instruction){qemu_plugin_insn_vaddr(instruction), .size = size > 15 ? 15 : size ?: 1};
        if (size)
            copy_instruction(instruction, code[at].bytes, code[at].size);
    }
    return length;
}

/* Returns a word's bits for an access's size and for a write. */
static inline uint32_t bits_of(uint32_t kind)
{
    /* A call into QEMU for each access would cost more than all the rest. This holds kind << 8 | bits | 1. */
    static uint64_t known_kinds[256];
    uint64_t *known = &known_kinds[kind * 0x9E3779B1 >> 24], entry = LOAD(*known);
    if (unlikely(entry >> 8 != kind || !entry)) {
        entry = (uint64_t)kind << 8 | qemu_plugin_mem_size_shift(kind) << SIZE_SHIFT | 1;
        STORE(*known, entry |= qemu_plugin_mem_is_store(kind) * IS_WRITE);
    }
    return entry & 0xFF;
}

/* QEMU leaves the host's AVX registers dirty, which makes its SSE helpers several times slower on Intel. */
static inline void clean_vector_registers(void)
{
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroupper");
}
