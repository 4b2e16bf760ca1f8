/* What the plugins use of QEMU, whose header no package has. QEMU_RELEASE is 702 for 7.2. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define API_VERSION (QEMU_RELEASE < 900 ? 1 : 2) /* the oldest that it accepts */

enum { NO_REGISTERS = 0, READS_AND_WRITES = 3, INLINE_ADD = 0 };

typedef void run_callback(unsigned vcpu, void *data);
typedef void access_callback(unsigned vcpu, uint32_t kind, uint64_t address, void *data);
typedef void syscall_callback(uint64_t plugin, unsigned vcpu, int64_t number, uint64_t, uint64_t, uint64_t, uint64_t,
                              uint64_t, uint64_t, uint64_t, uint64_t);
typedef void return_callback(uint64_t plugin, unsigned vcpu, int64_t number, int64_t result);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*)(uint64_t plugin, void *translation));
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin, syscall_callback *);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t plugin, return_callback *);
void qemu_plugin_register_vcpu_tb_exec_cb(void *translation, run_callback *, int registers, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(void *instruction, run_callback *, int registers, void *data);
void qemu_plugin_register_vcpu_mem_cb(void *instruction, access_callback *, int registers, int kinds, void *data);

size_t qemu_plugin_tb_n_insns(const void *translation);
void *qemu_plugin_tb_get_insn(const void *translation, size_t place);
size_t qemu_plugin_insn_size(const void *instruction);
uint64_t qemu_plugin_insn_vaddr(const void *instruction);
void *qemu_plugin_insn_haddr(const void *instruction);
const char *qemu_plugin_insn_symbol(const void *instruction);
unsigned qemu_plugin_mem_size_shift(uint32_t kind);
bool qemu_plugin_mem_is_store(uint32_t kind);

/* Only for a whole system. */
void qemu_plugin_register_flush_cb(uint64_t plugin, void (*)(uint64_t plugin));
void qemu_plugin_reset(uint64_t plugin, void (*then)(uint64_t plugin));
void *qemu_plugin_get_hwaddr(uint32_t kind, uint64_t address);
bool qemu_plugin_hwaddr_is_io(const void *place);
uint64_t qemu_plugin_hwaddr_phys_addr(const void *place);
#if QEMU_RELEASE < 900
void qemu_plugin_register_vcpu_insn_exec_inline(void *instruction, int operation, void *counter, uint64_t amount);
#endif

#if QEMU_RELEASE < 901
const void *qemu_plugin_insn_data(const void *instruction);
#define copy_instruction(instruction, to, size) memcpy(to, qemu_plugin_insn_data(instruction), size)
#else
size_t qemu_plugin_insn_data(const void *instruction, void *to, size_t size);
#define copy_instruction qemu_plugin_insn_data
#endif
