/* Follow the kernel's entries and exits. Each task has a stack of frames, whose top is the running SuperFunction. */
#include <string.h>

#include "kernel.h"
#include "protocol.h"
#include "tasks.h"

#define VECTORS 256
#define FIRST_INTERRUPT 32
#define NMI 2
#define MACHINE_CHECK 18
#define OLD_SYSTEM_CALL 0x80
#define SOFTIRQS 10
#define MOST_CALLS 512
#define MOST_IRQS 4096
/* The user's registers are at the top of the task's kernel stack. */
#define STACK_BYTES 16384
#define SAVED_NUMBER (STACK_BYTES - 6 * 8)
#define SAVED_ARGUMENT (STACK_BYTES - 7 * 8)

/* QEMU runs an instruction that reaches a device again, unseen. If an interrupt comes in between, 7.2 hides the
 * handler's first instruction instead. So a block that begins within this many bytes of a handler enters it too. */
#define OPENING 4

static uint64_t handlers[VECTORS], actions[SOFTIRQS];

void find_entries(void)
{
    for (int vector = 0; vector < VECTORS; vector++) {
        uint64_t gate = layout.idt + 16 * vector;
        handlers[vector] = peek(gate, 2) | peek(gate + 6, 2) << 16 | peek(gate + 8, 4) << 32;
        add_name("vector", vector, "%lu", handlers[vector]);
    }
    for (int softirq = 0; softirq < SOFTIRQS; softirq++)
        add_name("softirq", softirq, "%lu", actions[softirq] = pointer_at(layout.softirq_table + 8 * softirq));
    for (int call = 0; call < MOST_CALLS; call++)
        add_name("call", call, "%lu", pointer_at(layout.call_table + 8 * call));
}

static enum entry entry_at(uint64_t address, uint8_t *number)
{
    for (int vector = 0; vector < VECTORS; vector++)
        if (address - handlers[vector] <= OPENING)
            return *number = vector, AT_VECTOR;
    for (int softirq = 0; softirq < SOFTIRQS; softirq++)
        if (address == actions[softirq])
            return *number = softirq, AT_ACTION;
    uint64_t callee = called_before(address);
    const struct { uint64_t found, wanted; enum entry entry; } known[] = {
        {address, layout.call_entry, AT_CALL},       {address, layout.call_dispatch, AT_DISPATCH},
        {address, layout.do_softirq, AT_SOFTIRQS},   {address, layout.handle_softirqs, AT_SOFTIRQS},
        {address, layout.schedule, AT_SCHEDULE},     {address, layout.fork_return, AT_FORK_RETURN},
        {address, layout.new_exec, AT_EXEC},         {address, layout.signal, AT_SIGNAL},
        {callee, layout.do_softirq, AFTER_SOFTIRQS}, {callee, layout.handle_softirqs, AFTER_SOFTIRQS},
        {callee, layout.schedule, AFTER_SCHEDULE},   {callee, layout.switch_to, AFTER_SWITCH},
    };
    for (size_t at = 0; at < sizeof known / sizeof *known; at++)
        if (known[at].found && known[at].found == known[at].wanted)
            return known[at].entry;
    return NO_ENTRY;
}

/* The instructions still have their virtual addresses. */
void classify(struct site *site, const struct instruction *first, const struct instruction *last)
{
    if ((site->is_user = !is_kernel_address(first->address)))
        return;
    site->entry = entry_at(first->address, &site->number);
    site->ends_in_opening = site->entry == AT_VECTOR && last->address + last->size - handlers[site->number] <= OPENING;
    if (last->address == layout.interrupt_return)
        site->exit = BY_IRET;
    else if (last->size <= 3 && last->size >= 2 && !memcmp(last->bytes + last->size - 2, "\x0F\x07", 2) &&
             (last->size == 2 || last->bytes[0] == 0x48))
        site->exit = BY_SYSRET;
    else if (last->size == 1 && last->bytes[0] == 0xF4)
        site->exit = BY_HALT;
}

static bool is_asynchronous(const struct frame *frame)
{
    return frame->kind == VECTOR || frame->kind == DEVICE || frame->kind == SOFTIRQ;
}

static void give_number(struct frame *frame, int64_t number)
{
    frame->number = number;
    if (frame->function != NOBODY && phase == RECORDING)
        add_event((struct event){NUMBERED, .function = frame->function, .number = number});
}

static void dispatch(struct cpu *cpu, struct task *task)
{
    uint64_t stack = pointer_at(task->address + layout.task_stack);
    uint32_t number = peek(stack + SAVED_NUMBER, 4);
    if (top_of(task)->kind == SYSTEM_CALL)
        give_number(top_of(task), number);
    if (number == ANNOUNCE)
        pass_marker(cpu, peek(stack + SAVED_ARGUMENT, 4));
}

static void take_vector(struct cpu *cpu, struct task *task, unsigned vector)
{
    static bool is_named[MOST_IRQS];
    struct frame *below = top_of(task);
    if ((vector < FIRST_INTERRUPT && vector != NMI && vector != MACHINE_CHECK) || vector == OLD_SYSTEM_CALL) {
        /* A fault in code that is no thread's own stays part of that. */
        bool is_own = !is_asynchronous(below) && below->kind != SCHEDULER && below->kind != IDLE;
        push(task, is_own ? FAULT : below->kind, is_own ? vector : below->number, true);
        top_of(task)->function = is_own ? NOBODY : below->function;
        return;
    }
    uint64_t descriptor = pointer_at(per_cpu(layout.vector_irq, cpu->index) + 8 * vector);
    uint64_t action = pointer_at(descriptor + layout.irq_action), irq = peek(descriptor + layout.irq_number, 4);
    if (!action || irq >= MOST_IRQS)
        return push(task, VECTOR, vector, true);
    if (!is_named[irq]) {
        char name[64];
        peek_text(pointer_at(action + layout.action_name), name, sizeof name);
        add_name("device", irq, "%s", name), is_named[irq] = true;
    }
    push(task, DEVICE, irq, true);
}

static void pop(struct task *task, enum kind kind)
{
    task->depth -= top_of(task)->kind == kind && !top_of(task)->is_entry;
}

void enter(struct cpu *cpu, const struct site *site)
{
    struct task *task = running_task(cpu);
    struct frame *top = top_of(task);
    cpu->is_settled = false;
    switch (site->entry) {
    case AT_CALL:
        return push(task, SYSTEM_CALL, UNKNOWN, true);
    case AT_DISPATCH:
        return dispatch(cpu, task);
    case AT_VECTOR:
        if (!cpu->is_in_opening)
            take_vector(cpu, task, site->number);
        cpu->is_in_opening = site->ends_in_opening;
        return;
    case AT_SOFTIRQS: /* the loop's own instructions go to the first action, and then to the one that has just run */
        if (top->kind != SOFTIRQ)
            push(task, SOFTIRQ, UNKNOWN, false);
        return;
    case AT_ACTION:
        if (top->kind == SOFTIRQ && top->number == UNKNOWN)
            give_number(top, site->number);
        else if (top->kind == SOFTIRQ)
            *top = (struct frame){SOFTIRQ, NOBODY, site->number};
        return;
    case AFTER_SOFTIRQS:
        return pop(task, SOFTIRQ);
    case AT_SCHEDULE:
        return push(task, SCHEDULER, 0, false);
    case AFTER_SCHEDULE:
        return pop(task, SCHEDULER);
    case AFTER_SWITCH:
    case AT_FORK_RETURN:
        return switch_task(cpu, site->entry == AT_FORK_RETURN);
    case AT_EXEC:
        return note_exec(cpu);
    case AT_SIGNAL: /* on the way back from an interrupt, this is the thread's work, and may be its whole exit */
        if (is_asynchronous(top) || top->kind == FORKED)
            *top = (struct frame){SIGNAL, NOBODY, 0, true};
    }
}

void leave(struct cpu *cpu, const struct site *site)
{
    struct task *task = running_task(cpu);
    while (task->depth > 1 && (!task->frames[--task->depth].is_entry || site->exit == BY_SYSRET))
        ;
    task->is_hidden &= task->depth > 1;
    cpu->is_settled = false;
}

/* An entry that is not followed, such as a 32-bit program's, must not give the kernel's code to an application. */
void check_mode(struct cpu *cpu, bool is_user)
{
    struct task *task = running_task(cpu);
    if (is_user == (top_of(task)->kind == APPLICATION))
        return;
    tallies->strays += phase == RECORDING;
    if (is_user)
        task->depth = 1, task->frames->kind = APPLICATION, task->is_hidden = false;
    else
        push(task, SYSTEM_CALL, UNKNOWN, true);
}

static bool is_left_out(const struct task *task)
{
    return task->is_harness || task->is_client || task->is_hidden;
}

static bool is_kept(const struct task *task, const struct frame *frame)
{
    return is_asynchronous(frame) || (frame->kind != IDLE && !is_left_out(task));
}

static int32_t function_of(struct frame *frame)
{
    static int32_t functions;
    if (frame->function == NOBODY && (frame->function = functions++) == INT32_MAX - 2)
        end_recording(OUT_OF_ROOM);
    return frame->function;
}

static void begin_stint(struct cpu *cpu, struct task *task, struct frame *top, struct wake wake)
{
    static int32_t stints;
    bool has_thread = task->frames->kind != IDLE && !is_left_out(task);
    add_event((struct event){
        STINT, cpu->index, top->kind, has_thread ? thread_of(task) : NOBODY, cpu->function = function_of(top),
        .parent = task->depth > 1 && is_kept(task, top - 1) ? function_of(top - 1) : NOBODY,
        .woken_by = wake.is_set ? wake.by : NOBODY, .number = top->number, .time = executed, .woken_time = wake.time,
        .position = instructions_of(&cpu->stream),
    });
    if ((cpu->stint = stints++) == INT32_MAX - 2)
        end_recording(OUT_OF_ROOM);
}

/* Decides whose the CPU's next instructions are. */
void settle(struct cpu *cpu)
{
    struct task *task = running_task(cpu);
    struct frame *top = top_of(task);
    struct wake wake = {0};
    if (!is_asynchronous(top) && top->kind != SCHEDULER && top->kind != FORKED)
        wake = task->owed, task->owed.is_set = false;
    cpu->is_settled = true, cpu->is_in_user = top->kind == APPLICATION;
    cpu->tally = is_kept(task, top) ? NULL : top->kind == IDLE ? &tallies->idle : &tallies->left_out;
    if (cpu->tally || phase != RECORDING)
        cpu->stint = OUTSIDE;
    else if (cpu->stint == OUTSIDE || top->function != cpu->function)
        begin_stint(cpu, task, top, wake);
}
