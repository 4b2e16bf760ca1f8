/* The few kinds of instruction that the plugin itself must know. x86.py knows the rest. */
#pragma once
#include "encoder.h"

enum instruction_kind { ORDINARY, ATOMIC, REPEATED, REPEATED_PAIR, PAUSE, SYSTEM_CALL, CALL, JUMP_BY_TABLE };

static inline enum instruction_kind kind_of(const struct instruction *instruction)
{
    const uint8_t *byte = instruction->bytes, *end = byte + instruction->size;
    bool repeats = false;
    for (; byte < end; byte++) {
        if (*byte == 0xF0)
            return ATOMIC;
        if ((*byte & 0xFE) == 0xF2)
            repeats = true;
        else if ((*byte & 0xF0) != 0x40 && (*byte & 0xFC) != 0x64 && (*byte & 0xE7) != 0x26) /* REX and others */
            break;
    }
    int opcode = byte < end ? byte[0] : 0, next = byte + 1 < end ? byte[1] : 0;
    if (repeats && opcode == 0x90)
        return PAUSE;
    if (repeats && opcode >= 0xA4 && opcode <= 0xAF)
        return opcode <= 0xA7 ? REPEATED_PAIR : REPEATED; /* movs and cmps make two accesses a round */
    if ((opcode & 0xFE) == 0x86 && next < 0xC0)
        return ATOMIC; /* xchg with memory */
    if (opcode == 0xE8 || (opcode == 0xFF && (next & 0x38) == 0x10))
        return CALL;
    if (opcode == 0x0F && next == 0x05)
        return SYSTEM_CALL;
    return opcode == 0xFF && next == 0x25 ? JUMP_BY_TABLE : ORDINARY;
}
