/* Read the guest kernel's memory. Whatever the guest has done to it, no read leaves its RAM and every walk ends. */
#include "kernel.h"

#include <stdio.h>
#include <stdlib.h>

#include "../qemu/translation.h"

#define PRESENT 1
#define HUGE_PAGE 0x80
#define FRAME_BITS 0x000FFFFFFFFFF000
#define CALL 0xE8
#define MOST_WAKERS 16
#define MOST_STEPS 256

struct layout layout;
uint8_t *ram;
uint64_t ram_bytes;
static uint64_t wakers[2 * MOST_WAKERS]; /* the start and the end of each function that may set a task running */

bool read_layout(int count, char **options)
{
    const char *value;
#define READ(name)                                                                                                     \
    if (!(value = option(count, options, #name "=")))                                                                  \
        return false;                                                                                                  \
    layout.name = strtoull(value, NULL, 10);
    LAYOUT(READ)
    char *rest = (char *)option(count, options, "wakers=");
    for (int at = 0; rest && at < 2 * MOST_WAKERS; at++)
        wakers[at] = strtoull(rest, &rest, 10);
    return rest;
}

uint64_t physical(uint64_t address)
{
    if (address - DIRECT_MAP < ram_bytes)
        return address - DIRECT_MAP;
    uint64_t table = layout.page_table - IMAGE_MAP;
    for (int shift = 39; is_kernel_address(address) && table < ram_bytes; shift -= 9) {
        uint64_t entry = ((uint64_t *)(ram + table))[address >> shift & 511], within = (1ULL << shift) - 1;
        if (!(entry & PRESENT))
            break;
        table = entry & FRAME_BITS;
        if (shift == PAGE_SHIFT || entry & HUGE_PAGE)
            return (table = (table & ~within) | (address & within)) < ram_bytes ? table : ram_bytes;
    }
    return ram_bytes;
}

uint64_t peek(uint64_t address, size_t size)
{
    uint64_t value = 0, place = physical(address);
    if (place + size <= ram_bytes)
        memcpy(&value, ram + place, size);
    return value;
}

void peek_text(uint64_t address, char *text, size_t room)
{
    size_t at = 0;
    while (at + 1 < room && (text[at] = peek(address + at, 1)))
        at++;
    text[at] = 0;
}

uint64_t per_cpu(uint64_t symbol, unsigned cpu)
{
    return symbol + pointer_at(layout.cpu_offsets + 8 * cpu);
}

uint64_t called_before(uint64_t address)
{
    return peek(address - 5, 1) == CALL ? address + (int32_t)peek(address - 4, 4) : 0;
}

bool is_in_waker(uint64_t address)
{
    for (int at = 0; at < 2 * MOST_WAKERS && wakers[at]; at += 2)
        if (address >= wakers[at] && address < wakers[at + 1])
            return true;
    return false;
}

static void append_path(uint64_t dentry, char *path, size_t room, int depth)
{
    uint64_t parent = pointer_at(dentry + layout.dentry_parent);
    if (parent == dentry && depth)
        return;
    if (parent && parent != dentry && depth < MOST_STEPS)
        append_path(parent, path, room, depth + 1);
    size_t length = strlen(path);
    if (length + 2 < room)
        path[length] = '/', peek_text(pointer_at(dentry + layout.dentry_name), path + length + 1, room - length - 1);
}

void program_of(uint64_t task, char *path, size_t room)
{
    uint64_t file = pointer_at(pointer_at(task + layout.task_mm) + layout.mm_file);
    *path = 0;
    append_path(pointer_at(file + layout.file_dentry), path, room, 0);
}

static void each_frame_of(uint64_t chunk, void (*visit)(uint64_t frame))
{
    uint64_t start = pointer_at(chunk + layout.chunk_base), offsets = pointer_at(layout.unit_offsets), place;
    uint64_t bytes = peek(chunk + layout.chunk_pages, 2) << PAGE_SHIFT, cpus = peek(layout.possible_cpus, 1);
    /* The static variables and the interrupt stack come just before the first chunk. */
    uint64_t before = chunk == pointer_at(layout.first_chunk) ? start - pointer_at(layout.per_cpu_base) : 0;
    for (uint64_t cpu = 0; cpu < cpus && before < ram_bytes; cpu++)
        for (uint64_t at = 0; at < before + bytes; at += 1 << PAGE_SHIFT)
            if ((place = physical(start - before + pointer_at(offsets + 8 * cpu) + at)) < ram_bytes)
                visit(place >> PAGE_SHIFT);
}

/* The allocator's chunks hold all that alloc_percpu gave. */
void each_per_cpu_frame(void (*visit)(uint64_t frame))
{
    uint64_t lists = pointer_at(layout.chunk_lists), slots = peek(layout.chunk_slots, 1);
    for (uint64_t head = lists; head < lists + 16 * slots; head += 16) {
        uint64_t link = pointer_at(head);
        for (int steps = 0; link && link != head && steps < MOST_STEPS; link = pointer_at(link), steps++)
            each_frame_of(link - layout.chunk_list, visit);
    }
}
