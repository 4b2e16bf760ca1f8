/* The life of a call: enter, MPI's own function, returned, a row for each of its operations, and leave. */

enum form { BLOCKING, IMMEDIATE, PERSISTENT };

struct call {
    const char *function;
    enum form form;
    int otherwise; /* the op of its row, if it turns out to have no operation */
    int site, rows;
    int64_t start, end, work, absent;
    int32_t probe_before, probe_after;
    bool is_poll, found;
    struct entry request;   /* what it begins, unless it is blocking */
    MPI_Request *handles;   /* those that it waits for, as they were before */
    MPI_Status *statuses, status;
};

/* Gaps between polls that are no work. A sleep or a yield takes CPU time of its own, and so does an interrupt. */
enum { IDLE_GAP = 2000, SLEEPING_GAP = 50 * 1000, INTERRUPTED_GAP = 200 * 1000, RARELY = 20, SITES_IN_A_RUN = 32 };

static __thread struct {
    struct call *call; /* that it is in */
    bool is_counted, is_first;
    int64_t idle_since; /* on its CPU clock, since a poll may yield */
    int polls;          /* the rows of the current run of polls that found nothing */
    int64_t poll_rows[SITES_IN_A_RUN];
} me;
static int64_t origin, next_request, others_cpu_before;
static bool is_oversubscribed;

static int64_t too_brief(void) { return is_oversubscribed ? TOO_BRIEF_TO_LEAVE_THE_CPU : TOO_BRIEF_TO_SLEEP; }

/* An error handler may throw past `leave`, so a call counts as within another only while it is deeper in the stack. */
static bool is_nested(struct call *call) { return me.call && (uintptr_t)call < (uintptr_t)me.call; }

SHARED bool enter(struct call *call, const char *function, enum form form, int otherwise, void *caller)
{
    if (!recording || is_nested(call))
        return false;
    int64_t left = clocks.wall, cpu = clocks.cpu, work = look_at_clocks(too_brief());
    int error = errno;
    *call = (struct call){function, form, otherwise, .start = clocks.wall, .work = work, .probe_before = clocks.probe};
    call->probe_after = current_probe(clocks.wall);
    if (me.is_counted)
        call->absent = clocks.wall - left - (clocks.cpu - cpu);
    else if (work > clocks.wall - origin) /* the thread is older than MPI_Init */
        call->work = clocks.wall - origin;
    pthread_mutex_lock(&lock);
    call->site = site_of(function, caller);
    header->threads += !me.is_counted, header->open_calls += !me.call;
    pthread_mutex_unlock(&lock);
    me.call = call, me.is_counted = true, errno = error;
    return true;
}

/* Say whether the call did what it was asked. From here to `leave`, the lock is held. */
SHARED bool returned(struct call *call, int result)
{
    call->end = wall_clock();
    pthread_mutex_lock(&lock);
    if (result != MPI_SUCCESS)
        call->otherwise = UNMODELLED, call->is_poll = false, call->form = BLOCKING;
    return result == MPI_SUCCESS && recording;
}

static void write_row(struct call *call, struct operation operation, int64_t request)
{
    struct row row = {
        .start = call->end - origin, .end = call->end - origin, .site = call->site, .request = request,
        .op = operation.op, .comm = operation.comm, .peer = operation.peer, .tag = operation.tag,
        .bytes = operation.bytes};
    if (!call->rows++) {
        row.count = 1, row.start = call->start - origin, row.work = call->work;
        row.probe_before = call->probe_before, row.probe_after = call->probe_after;
    }
    *new_row() = row;
}

static struct operation only(int op) { return (struct operation){op, NONE, NONE, NONE, 0}; }

SHARED void add(struct call *call, struct operation operation)
{
    struct entry *request = &call->request;
    if (call->form == BLOCKING)
        return write_row(call, operation, NONE);
    if (call->form == IMMEDIATE)
        write_row(call, operation, next_request++);
    else {
        struct operation *more = needed(realloc(request->operations, (request->count + 1) * sizeof *more));
        if (!more)
            return;
        (request->operations = more)[request->count] = operation;
    }
    request->is_receive = !request->count++ && operation.op == RECV;
}

/* Before a test or a probe that does not block. */
SHARED void polling(struct call *call)
{
    call->is_poll = true;
    if (!me.polls)
        return;
    bool slept = call->absent > IDLE_GAP / 2 && call->work < SLEEPING_GAP;
    bool interrupted = call->work < INTERRUPTED_GAP && call->work * RARELY < clocks.cpu - me.idle_since;
    if (call->work < IDLE_GAP)
        __atomic_add_fetch(&header->between_polls, call->work, __ATOMIC_RELAXED);
    else if (!slept && !interrupted)
        return (void)(me.polls = 0);
    else if (!slept)
        me.idle_since = clocks.cpu;
    call->work = call->absent = 0;
}

/* A run of polls has a row for each place that polls. */
static void note_failed_poll(struct call *call)
{
    struct row *last = me.polls ? row_at(me.poll_rows[me.polls - 1]) : NULL;
    for (int each = 0; last && each < me.polls; each++) {
        struct row *row = row_at(me.poll_rows[each]);
        if (row && row->site == call->site && row->count < INT32_MAX) {
            row->count++, last->end = call->end - origin;
            return;
        }
    }
    if (!me.polls)
        me.idle_since = clocks.cpu;
    if (!last || me.polls == SITES_IN_A_RUN)
        me.polls = 0;
    write_row(call, only(call->otherwise), NONE);
    me.poll_rows[me.polls++] = rows - 1;
}

static int64_t cpu_of_other_threads(void)
{
    int64_t all = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    return all - read_clock(CLOCK_THREAD_CPUTIME_ID) - others_cpu_before;
}

SHARED void leave(struct call *call)
{
    static int64_t others_seen_at;
    int error = errno;
    bool found_nothing = call->is_poll && !call->found && !call->rows;
    if (found_nothing)
        note_failed_poll(call);
    else {
        me.polls = 0;
        if (!call->rows)
            write_row(call, only(call->otherwise), NONE);
    }
    if (me.is_first && (call->end - others_seen_at > 100 * 1000 * 1000 || header->finalized))
        header->other_threads_cpu = cpu_of_other_threads(), others_seen_at = call->end;
    header->open_calls--, header->absent += me.is_first ? call->absent : 0;
    if (recording)
        __atomic_store_n(&header->rows, rows, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    free(call->handles), free(call->statuses);
    if (found_nothing && !call->work && is_oversubscribed)
        sched_yield();
    current_probe(call->end);
    me.call = NULL, errno = error;
    look_at_clocks(too_brief());
}
