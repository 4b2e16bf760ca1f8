/* Read the guest kernel's memory. The plugin interface gives no registers, so all that is known comes from here. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where x86-64 Linux maps all memory and its own image, with nokaslr. */
#define DIRECT_MAP 0xFFFF888000000000
#define IMAGE_MAP 0xFFFFFFFF80000000
#define FIXED_MAP 0xFFFFFFFFFF000000
#define PAGE_SHIFT 12

/* Addresses of symbols and offsets of members, which layout.py gives by these names. */
#define LAYOUT(X)                                                                                                      \
    X(text) X(text_end) X(banner) X(page_table) X(idt) X(call_table) X(softirq_table) X(cpu_offsets) X(current)        \
    X(vector_irq) X(tick) X(call_entry) X(call_dispatch) X(interrupt_return) X(schedule) X(switch_to) X(fork_return)   \
    X(do_softirq) X(handle_softirqs) X(new_exec) X(signal) X(wake_new) X(wake_new_end) X(chunk_lists) X(chunk_slots)   \
    X(unit_offsets) X(first_chunk) X(task_state) X(task_stack) X(task_flags) X(task_mm) X(task_pid) X(task_tgid)        \
    X(task_leader) X(task_comm) X(task_nvcsw) X(mm_file) X(file_dentry) X(dentry_parent) X(dentry_name) X(irq_number)  \
    X(irq_action) X(action_name) X(tick_idle_time) X(chunk_list) X(chunk_base) X(apic_setup) X(apic_period) X(tick_ns)              \
    X(chunk_pages) X(per_cpu_base) X(possible_cpus)

#define FIELD(name) uint64_t name;
extern struct layout { LAYOUT(FIELD) } layout;
extern uint8_t *ram;
extern uint64_t ram_bytes;

static inline bool is_kernel_address(uint64_t address)
{
    return (int64_t)address < 0;
}

bool read_layout(int count, char **options);
uint64_t physical(uint64_t address); /* ram_bytes if it is not mapped */
uint64_t peek(uint64_t address, size_t size); /* 0 if it is not mapped */
void peek_text(uint64_t address, char *text, size_t room);
uint64_t per_cpu(uint64_t symbol, unsigned cpu);
uint64_t called_before(uint64_t address); /* the target of a call that returns there, or 0 */
bool is_in_waker(uint64_t address);
void program_of(uint64_t task, char *path, size_t room);
void each_per_cpu_frame(void (*visit)(uint64_t frame));

static inline uint64_t pointer_at(uint64_t address)
{
    return peek(address, 8);
}
