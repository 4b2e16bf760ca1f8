/* A rank's beginning and end. Ranks tell each other nothing, so one that runs without the recorder blocks nobody. */

#define JOB_VARIABLE "JITTERLAB_MPI_JOB"

static void name_job(void)
{
    const char *name = getenv(JOB_VARIABLE) ?: getenv("PMIX_NAMESPACE") ?: getenv("SLURM_STEP_ID");
    snprintf(header->job, sizeof header->job, "%s", name ?: "");
}

/* A rank may be bound to one CPU, while what launched it has all that the job may use. */
static bool has_too_few_cpus(void)
{
    cpu_set_t cpus;
    const char *ranks = getenv("MPI_LOCALNRANKS") ?: getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    return ranks && !sched_getaffinity(getppid(), sizeof cpus, &cpus) && atoi(ranks) > CPU_COUNT(&cpus);
}

static void in_forked_child(void) { recording = false; }

SHARED bool enter_init(struct call *call, const char *function)
{
    if (header || is_nested(call) || !getenv(FOLDER_VARIABLE))
        return false;
    is_oversubscribed = has_too_few_cpus();
    *call = (struct call){function, BLOCKING, LOCAL, .start = origin = wall_clock()};
    me.call = call;
    return true;
}

SHARED void leave_init(struct call *call, int result, void *caller)
{
    char path[PATH_MAX] = "";
    MPI_Comm parent;
    if (result != MPI_SUCCESS || !open_log(getenv(FOLDER_VARIABLE), rank_in(MPI_COMM_WORLD)))
        return (void)(me.call = NULL);
    returned(call, result);
    if (readlink("/proc/self/exe", path, sizeof path - 1) < 0)
        snprintf(path, sizeof path, "%s", program_invocation_name);
    snprintf(program_name, sizeof program_name, "%.255s", base_name(path));
    REAL(PMPI_Comm_get_parent)(&parent);
    *header = (struct header){
        .rank = rank_in(MPI_COMM_WORLD), .size = size_of(MPI_COMM_WORLD), .spawned = parent != MPI_COMM_NULL,
        .began = read_clock(CLOCK_REALTIME), .open_calls = 1, .threads = 1};
    strcpy(header->program, program_name);
    gethostname(header->host, sizeof header->host - 1);
    sched_getaffinity(0, sizeof header->cpus, &header->cpus);
    name_job();
    memcpy(header->magic, "jl-mpi-1", sizeof header->magic);
    pthread_atfork(NULL, NULL, in_forked_child);
    calibrate_clocks();
    others_cpu_before = cpu_of_other_threads();
    me.is_counted = me.is_first = true;
    number_of(MPI_COMM_WORLD);
    call->site = site_of(call->function, caller);
    leave(call);
}

#ifndef OPEN_MPI
/* Hydra tells its ranks no name for their job, but passes its own variables on to them. */
static __attribute__((constructor)) void mark_launcher(void)
{
    char mark[32];
    if (strncmp(program_invocation_short_name, "mpiexec", 7) && strncmp(program_invocation_short_name, "mpirun", 6))
        return;
    snprintf(mark, sizeof mark, "%d-%lld", getpid(), (long long)wall_clock());
    setenv(JOB_VARIABLE, mark, true);
}

/* MPICH waits by calling this without pause, for a whole time slice, while the rank that it waits for has no CPU. */
unsigned ucp_worker_progress(void *worker)
{
    unsigned events = ((unsigned (*)(void *))ONCE(find_symbol("ucp_worker_progress")))(worker);
    static __thread unsigned idle;
    idle = events ? 0 : idle + 1;
    if (is_oversubscribed && me.call && idle % 16 == 15)
        sched_yield();
    return events;
}
#endif
