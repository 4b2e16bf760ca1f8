/* A rank's log: a mapped file, so that it outlives a crash. Only a window of it is mapped. log.py reads it. */

enum op {
    SEND, SSEND, BSEND, RECV, WAIT, BCAST, REDUCE, GATHER, SCATTER, BARRIER, ALLREDUCE, ALLGATHER, ALLTOALL,
    REDUCE_SCATTER, SCAN, LOCAL, PCONTROL, UNMODELLED,
    MATCHED,   /* a wait that has the source, tag and size of what its receive got */
    CANCELLED, /* a wait for what never took place */
    FREED,     /* the request will have no wait */
    TEXT,      /* a piece of the lines that name sites and communicators */
};
enum { NONE = -1, ROWS_AT = 1 << 16, WINDOW_ROWS = 1 << 13 }; /* whole pages, of any size */

struct row {
    int64_t start, end, work, bytes, request;
    int32_t count, site, peer, tag, comm, probe_before, probe_after; /* peer is a rank of comm */
    int32_t op;
};

static struct header {
    char magic[8];
    int64_t rank, size, spawned, began;
    int64_t rows;                             /* of whole calls */
    int64_t error;                            /* the errno that ended the log */
    int64_t finalized, open_calls, threads;   /* threads that have called MPI */
    int64_t other_threads_cpu, absent, between_polls;
    char host[72], program[256], job[256];
    cpu_set_t cpus;
} *header;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for all that threads share */
static bool recording;
static char log_path[PATH_MAX];
static struct row *window;
static int64_t rows;

static void stop_recording(int error)
{
    if (recording)
        header->error = error;
    recording = false;
}

/* The blocks are reserved first, since a full disk would otherwise be a SIGBUS. The file is opened anew, since the
 * program may have closed ours and opened another under its number. */
static void *map_log(off_t offset, size_t size)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < offset + size)
        return errno = EFBIG, NULL;
    int file = open(log_path, O_RDWR | O_CLOEXEC), error;
    if (file < 0)
        return NULL;
    while ((error = posix_fallocate(file, offset, size)) == EINTR) {}
    void *mapped = error ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    error = error ?: errno;
    close(file);
    errno = error;
    return mapped == MAP_FAILED ? NULL : mapped;
}

static bool open_log(const char *folder, int rank)
{
    snprintf(log_path, sizeof log_path, "%s/%d-XXXXXX.log", folder, rank);
    /* It stays open, since NFS writes a file back when it is closed, as at any exit. */
    if (mkostemps(log_path, strlen(".log"), O_CLOEXEC) < 0 || !(header = map_log(0, sizeof *header)))
        fprintf(stderr, "jitterlab: rank %d is not recorded, since its log cannot be written: %m.\n", rank);
    return recording = header;
}

static struct row *new_row(void)
{
    static struct row discarded;
    if (recording && rows % WINDOW_ROWS == 0) {
        if (window)
            munmap(window, WINDOW_ROWS * sizeof *window);
        if (!(window = map_log(ROWS_AT + rows * sizeof *window, WINDOW_ROWS * sizeof *window)))
            stop_recording(errno);
    }
    return recording ? &window[rows++ % WINDOW_ROWS] : &discarded;
}

/* An earlier row, if it is still mapped. */
static struct row *row_at(int64_t index)
{
    return recording && index / WINDOW_ROWS == (rows - 1) / WINDOW_ROWS ? &window[index % WINDOW_ROWS] : NULL;
}

static void __attribute__((format(printf, 1, 2))) write_text(const char *format, ...)
{
    enum { ROOM = offsetof(struct row, op) };
    static int64_t last = NONE, used;
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    for (const char *next = text; *next && recording; next++) {
        if (last != rows - 1 || !rows || used == ROOM)
            *new_row() = (struct row){.op = TEXT}, last = rows - 1, used = 0;
        if (recording)
            ((char *)row_at(last))[used++] = *next;
    }
}

/* Memory that the recording cannot go on without. The program can. */
static void *needed(void *memory)
{
    if (!memory)
        stop_recording(ENOMEM);
    return memory;
}
