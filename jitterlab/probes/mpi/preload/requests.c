/* Follow each request from the call that makes it to the one that completes it. */

SHARED void requested(struct call *call, const MPI_Request *variable)
{
    struct entry request = call->request;
    request.kind = REQUEST, request.handle = (uintptr_t)*variable, request.holder = variable;
    request.persistent = call->form == PERSISTENT, request.active = !request.persistent;
    request.first = next_request - request.count;
    remember(request);
}

SHARED void started(struct call *call, int count, const MPI_Request *variables)
{
    for (int each = 0; each < count; each++) {
        struct entry *request = look_up(REQUEST, (uintptr_t)call->handles[each], &variables[each]);
        if (!request || !request->persistent) {
            add(call, only(UNMODELLED));
            continue;
        }
        if (variables[each] != call->handles[each]) { /* Open MPI's, while a buffered send is still under way */
            struct entry moved = *request;
            moved.next = NULL, moved.handle = (uintptr_t)variables[each];
            request->operations = NULL, forget(request), request = remember(moved);
        }
        request->first = next_request, request->active = true, request->cancelled = false;
        for (int operation = 0; operation < request->count; operation++)
            write_row(call, request->operations[operation], next_request++);
    }
}

/* MPI overwrites the handles of those that it completes. */
SHARED void watch(struct call *call, int count, const MPI_Request *variables)
{
    if (count > 0 && variables && (call->handles = needed(malloc(count * sizeof *variables))))
        memcpy(call->handles, variables, count * sizeof *variables);
}

SHARED MPI_Status *one_status(struct call *call, MPI_Status *given)
{
    return given == MPI_STATUS_IGNORE ? &call->status : given;
}

SHARED MPI_Status *many_statuses(struct call *call, int count, MPI_Status *given)
{
    if (given != MPI_STATUSES_IGNORE || count <= 0)
        return given;
    return (call->statuses = needed(malloc(count * sizeof *given))) ?: given;
}

static void end_request(struct call *call, struct entry *request, struct operation how)
{
    for (int operation = 0; request->active && operation < request->count; operation++)
        write_row(call, how, request->first + operation);
    request->active = false;
}

static void complete(struct call *call, const MPI_Request *variables, int index, const MPI_Status *status)
{
    if (call->handles[index] == MPI_REQUEST_NULL)
        return;
    struct entry *request = look_up(REQUEST, (uintptr_t)call->handles[index], &variables[index]);
    if (!request) /* one-sided, a file's, or the program's own */
        return add(call, only(UNMODELLED));
    int cancelled = false;
    if (request->active && request->cancelled)
        REAL(PMPI_Test_cancelled)(status, &cancelled);
    bool matched = request->active && request->is_receive;
    end_request(call, request, cancelled ? only(CANCELLED) : matched ? as_matched(MATCHED, NONE, status) : only(WAIT));
    if (!request->persistent)
        forget(request);
}

/* `indexes` is NULL if they are the first `count`. */
SHARED void completed(struct call *call, const MPI_Request *variables, int count, const int *indexes,
                      const MPI_Status *statuses)
{
    for (int each = 0; count != MPI_UNDEFINED && each < count; each++)
        if (!indexes || indexes[each] != MPI_UNDEFINED)
            complete(call, variables, indexes ? indexes[each] : each, &statuses[each]);
}

/* A wait that fails may have freed some, whose handles MPI will use again. */
SHARED void failed(struct call *call, int count, const MPI_Request *variables)
{
    for (int each = 0; recording && call->handles && each < count; each++)
        if (variables[each] != call->handles[each])
            forget(look_up(REQUEST, (uintptr_t)call->handles[each], &variables[each]));
}

SHARED void cancelling(const MPI_Request *variable)
{
    pthread_mutex_lock(&lock);
    struct entry *request = variable ? look_up(REQUEST, (uintptr_t)*variable, variable) : NULL;
    if (request)
        request->cancelled = true;
    pthread_mutex_unlock(&lock);
}

SHARED void freed(struct call *call, const MPI_Request *variable)
{
    struct entry *request = look_up(REQUEST, (uintptr_t)call->handles[0], variable);
    if (request)
        end_request(call, request, only(request->cancelled && request->is_receive ? CANCELLED : FREED));
    forget(request);
}
