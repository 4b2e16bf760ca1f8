/* Programs whose calls are known, for four ranks unless they say otherwise. The first argument names one. */
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#if defined OPEN_MPI && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#endif

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define PART(level) MPI_Pcontrol(level)
static int rank, size, left, right, out[4096], in[4096];

static void compute(long microseconds)
{
    struct timespec from, to;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    do
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
    while ((to.tv_sec - from.tv_sec) * 1000000000 + to.tv_nsec - from.tv_nsec < microseconds * 1000);
}

static void messages(void)
{
    static char room[1 << 16];
    MPI_Request requests[4];
    MPI_Status status;
    MPI_Message message;
    int flag, index, count, indexes[4];
    void *detached;
    MPI_Buffer_attach(room, sizeof room);
    PART(1); /* every mode, into receives with room to spare */
    for (int tag = 0; tag < 4; tag++)
        MPI_Irecv(in + 100 * tag, 100, MPI_INT, left, tag, WORLD, &requests[tag]);
    MPI_Barrier(WORLD);
    MPI_Send(out, 1, MPI_INT, right, 0, WORLD), MPI_Ssend(out, 2, MPI_INT, right, 1, WORLD);
    MPI_Bsend(out, 3, MPI_INT, right, 2, WORLD), MPI_Rsend(out, 4, MPI_INT, right, 3, WORLD);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    PART(2); /* wildcards, and sends that share a handle */
    MPI_Isend(out, 5, MPI_INT, right, 10 + rank, WORLD, &requests[0]);
    MPI_Isend(out, 6, MPI_INT, right, 20 + rank, WORLD, &requests[1]);
    MPI_Recv(in, 100, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
    MPI_Irecv(in, 100, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[2]);
    MPI_Wait(&requests[1], IGNORE), MPI_Wait(&requests[2], &status), MPI_Wait(&requests[0], IGNORE);
    if (status.MPI_TAG != 20 + left)
        MPI_Abort(WORLD, 9);
    PART(3);
    MPI_Sendrecv(out, 7, MPI_INT, right, 1, in, 100, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, IGNORE);
    MPI_Sendrecv_replace(in, 2, MPI_DOUBLE, left, 2, right, MPI_ANY_TAG, WORLD, IGNORE);
    PART(4); /* no messages */
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD), MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE);
    MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, MPI_ANY_TAG, WORLD, requests), MPI_Wait(requests, IGNORE);
    MPI_Irecv(in, 1, MPI_INT, left, 99, WORLD, requests), MPI_Cancel(requests), MPI_Wait(requests, IGNORE);
    MPI_Wait(requests, IGNORE);
    PART(5);
    MPI_Recv_init(in, 100, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, &requests[0]);
    MPI_Ssend_init(out, 8, MPI_INT, right, 5, WORLD, &requests[1]);
    MPI_Startall(2, requests), MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Start(&requests[0]), MPI_Start(&requests[1]), MPI_Wait(&requests[1], IGNORE), MPI_Wait(&requests[0], IGNORE);
    MPI_Wait(&requests[0], IGNORE), MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    PART(6); /* probes, and a send that is never waited for */
    MPI_Isend(out, 9, MPI_INT, right, 6, WORLD, requests), MPI_Request_free(requests);
    MPI_Bsend(out, 10, MPI_INT, right, 7, WORLD);
    MPI_Probe(left, 6, WORLD, IGNORE), MPI_Mprobe(MPI_ANY_SOURCE, 6, WORLD, &message, IGNORE);
    MPI_Mrecv(in, 100, MPI_INT, &message, IGNORE);
    do
        MPI_Improbe(MPI_ANY_SOURCE, 7, WORLD, &flag, &message, IGNORE);
    while (!flag);
    MPI_Imrecv(in, 100, MPI_INT, &message, requests), MPI_Wait(requests, IGNORE);
    PART(7);
    for (int way = 0; way < 6; way++) {
        requests[0] = MPI_REQUEST_NULL;
        MPI_Irecv(in, 100, MPI_INT, MPI_ANY_SOURCE, 30 + way, WORLD, &requests[1]);
        MPI_Send(out, 1 + way, MPI_INT, right, 30 + way, WORLD);
        while (requests[1] != MPI_REQUEST_NULL)
            switch (way) {
            case 0: MPI_Waitany(2, requests, &index, IGNORE); break;
            case 1: MPI_Waitsome(2, requests, &count, indexes, MPI_STATUSES_IGNORE); break;
            case 2: MPI_Test(&requests[1], &flag, IGNORE); break;
            case 3: MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE); break;
            case 4: MPI_Testany(2, requests, &index, &flag, IGNORE); break;
            case 5: MPI_Testsome(2, requests, &count, indexes, MPI_STATUSES_IGNORE); break;
            }
    }
    MPI_Waitany(2, requests, &index, IGNORE), MPI_Waitsome(2, requests, &count, indexes, MPI_STATUSES_IGNORE);
    PART(8); /* started again while the first is still in the buffer */
    MPI_Bsend_init(out, 4096, MPI_INT, right, 8, WORLD, requests);
    for (int time = 0; time < 2; time++)
        MPI_Start(requests), MPI_Wait(requests, IGNORE);
    MPI_Request_free(requests), MPI_Barrier(WORLD);
    for (int time = 0; time < 2; time++)
        MPI_Recv(in, 4096, MPI_INT, left, 8, WORLD, IGNORE);
    MPI_Buffer_detach(&detached, &count);
}

/* What MPI ignores is given as nonsense. */
static void collectives(void)
{
    int counts[] = {1, 2, 3, 4}, places[] = {0, 64, 128, 192}, pairs[4];
    MPI_Datatype types[4], none = MPI_DATATYPE_NULL;
    MPI_Request request;
    for (int other = 0; other < 4; other++)
        pairs[other] = rank + other, types[other] = (rank + other) % 2 ? MPI_DOUBLE : MPI_INT;
#define BOTH(blocking, immediate, ...) blocking(__VA_ARGS__), immediate(__VA_ARGS__, &request), MPI_Wait(&request, IGNORE)
    PART(10);
    BOTH(MPI_Barrier, MPI_Ibarrier, WORLD);
    BOTH(MPI_Bcast, MPI_Ibcast, in, 3, MPI_INT, 1, WORLD);
    BOTH(MPI_Reduce, MPI_Ireduce, out, in, 4, MPI_INT, MPI_SUM, 2, WORLD);
    BOTH(MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, in, 5, MPI_INT, MPI_SUM, WORLD);
    BOTH(MPI_Scan, MPI_Iscan, out, in, 6, MPI_INT, MPI_SUM, WORLD);
    BOTH(MPI_Exscan, MPI_Iexscan, out, in, 7, MPI_INT, MPI_SUM, WORLD);
    BOTH(MPI_Reduce_scatter, MPI_Ireduce_scatter, out, in, counts, MPI_INT, MPI_SUM, WORLD);
    BOTH(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, out, in, 2, MPI_INT, MPI_SUM, WORLD);
    if (rank == 3) {
        BOTH(MPI_Gather, MPI_Igather, MPI_IN_PLACE, 77, none, in, 2, MPI_INT, 3, WORLD);
        BOTH(MPI_Gatherv, MPI_Igatherv, MPI_IN_PLACE, 77, none, in, counts, places, MPI_INT, 3, WORLD);
        BOTH(MPI_Scatter, MPI_Iscatter, out, 3, MPI_INT, MPI_IN_PLACE, 77, none, 3, WORLD);
        BOTH(MPI_Scatterv, MPI_Iscatterv, out, counts, places, MPI_INT, MPI_IN_PLACE, 77, none, 3, WORLD);
    } else {
        BOTH(MPI_Gather, MPI_Igather, out, 2, MPI_INT, NULL, 77, none, 3, WORLD);
        BOTH(MPI_Gatherv, MPI_Igatherv, out, rank + 1, MPI_INT, NULL, NULL, NULL, none, 3, WORLD);
        BOTH(MPI_Scatter, MPI_Iscatter, NULL, 77, none, in, 3, MPI_INT, 3, WORLD);
        BOTH(MPI_Scatterv, MPI_Iscatterv, NULL, NULL, NULL, none, in, rank + 1, MPI_INT, 3, WORLD);
    }
    for (int in_place = 0; in_place < 2; in_place++) {
        void *from = in_place ? MPI_IN_PLACE : out;
        MPI_Datatype type = in_place ? none : MPI_INT;
        int *sent = in_place ? NULL : pairs;
        PART(11 + in_place);
        BOTH(MPI_Allgather, MPI_Iallgather, from, 2, type, in, 2, MPI_INT, WORLD);
        BOTH(MPI_Allgatherv, MPI_Iallgatherv, from, rank + 1, type, in, counts, places, MPI_INT, WORLD);
        BOTH(MPI_Alltoall, MPI_Ialltoall, from, 3, type, in, 3, MPI_INT, WORLD);
        BOTH(MPI_Alltoallv, MPI_Ialltoallv, from, sent, places, type, in, pairs, places, MPI_INT, WORLD);
        MPI_Alltoallw(from, sent, places, in_place ? NULL : types, in, pairs, places, types, WORLD);
    }
    PART(13);
    MPI_Allreduce_init(out, in, 2, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    for (int time = 0; time < 2; time++)
        MPI_Start(&request), MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
#if MPI_VERSION >= 4
    MPI_Count large[] = {1, 2, 3, 4};
    MPI_Aint far[] = {0, 64, 128, 192};
    PART(14);
    MPI_Allgatherv_c(MPI_IN_PLACE, 0, none, in, large, far, MPI_INT, WORLD);
    MPI_Isendrecv_c(out, 2, MPI_INT, right, 3, in, 2, MPI_INT, left, 3, WORLD, &request), MPI_Wait(&request, IGNORE);
#endif
}

static void communicators(void)
{
    MPI_Comm half, first, second, inter, grid, line, pair;
    MPI_Group world, two;
    MPI_Request requests[2];
    PART(20); /* ranks 2, 0 and 3, 1 */
    MPI_Comm_split(WORLD, rank % 2, -rank, &half), MPI_Bcast(in, 1, MPI_INT, 0, half);
    MPI_Sendrecv(out, 1, MPI_INT, rank / 2, 0, in, 1, MPI_INT, MPI_ANY_SOURCE, 0, half, IGNORE);
    if (rank % 2) /* so that the ranks' own numbers differ from here on */
        MPI_Comm_dup(half, &first), MPI_Comm_free(&first);
    PART(21);
    MPI_Comm_dup(WORLD, &first), MPI_Comm_idup(WORLD, &second, requests), MPI_Wait(requests, IGNORE);
    MPI_Barrier(first), MPI_Barrier(second), MPI_Comm_free(&first);
    MPI_Comm_dup(WORLD, &first), MPI_Barrier(first), MPI_Barrier(MPI_COMM_SELF);
    PART(22);
    MPI_Intercomm_create(half, 0, WORLD, 3 - rank % 2, 0, &inter), MPI_Barrier(inter);
    MPI_Sendrecv(out, 1, MPI_INT, 1 - rank / 2, 0, in, 1, MPI_INT, MPI_ANY_SOURCE, 0, inter, IGNORE);
    PART(23);
    int dims[] = {2, 2}, periods[] = {1, 0}, sent[] = {1, 2, 3, 4}, got[] = {2, 1, 4, 3}, places[] = {0, 8, 16, 24};
    MPI_Cart_create(WORLD, 2, dims, periods, 0, &grid);
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, grid);
    PART(24);
    MPI_Neighbor_alltoallv(out, sent, places, MPI_INT, in, got, places, MPI_INT, grid);
    PART(25);
    MPI_Dist_graph_create_adjacent(WORLD, rank > 0, &left, sent, rank < 3, &right, sent, MPI_INFO_NULL, 0, &line);
    MPI_Ineighbor_allgather(out, 3, MPI_INT, in, 3, MPI_INT, line, requests), MPI_Wait(requests, IGNORE);
    PART(26);
    MPI_Comm_group(WORLD, &world), MPI_Group_incl(world, 2, (int[]){3, 0}, &two);
    if (rank % 3 == 0)
        MPI_Comm_create_group(WORLD, two, 0, &pair);
}

static void unmodelled(void)
{
    MPI_Win window;
    MPI_File file;
    MPI_Request request;
    int *shared;
    PART(30);
    MPI_Win_allocate(64, 4, MPI_INFO_NULL, WORLD, &shared, &window);
    MPI_Win_fence(0, window), MPI_Put(out, 1, MPI_INT, right, 0, 1, MPI_INT, window);
    if (rank == 0)
        compute(30000);
    MPI_Win_fence(0, window), MPI_Win_free(&window);
    MPI_File_open(WORLD, "written", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 4 * rank, out, 1, MPI_INT, IGNORE);
    MPI_File_iwrite_at(file, 4 * rank, out, 1, MPI_INT, &request), MPI_Wait(&request, IGNORE), MPI_File_close(&file);
    PART(31);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (MPI_Send(out, 1, MPI_INT, 99, 0, WORLD) == MPI_SUCCESS)
        MPI_Abort(WORLD, 9);
}

static void work(void)
{
    MPI_Request request;
    int flag;
    PART(40);
    for (int step = 0; step < 5; step++)
        compute(1000 * (rank + 1)), MPI_Barrier(WORLD);
    for (int way = 0; way < 4; way++) { /* rank 1 polls while rank 0 sleeps */
        PART(41 + way);
        if (rank == 0)
            usleep(60000), MPI_Send(out, 1, MPI_INT, 1, 0, WORLD);
        if (rank == 1) {
            MPI_Irecv(in, 1, MPI_INT, 0, 0, WORLD, &request);
            for (int polls = flag = 0; !flag || polls < 50; polls++) {
                way == 1 ? usleep(100) : way == 2 ? sched_yield() : way == 3 ? compute(300), 0 : 0;
                MPI_Iprobe(0, 99, WORLD, &flag, IGNORE), MPI_Test(&request, &flag, IGNORE);
            }
        }
        MPI_Barrier(WORLD);
    }
}

static void ring(int steps)
{
    while (steps--)
        MPI_Sendrecv(out, 1, MPI_INT, right, 0, in, 1, MPI_INT, left, 0, WORLD, IGNORE);
}

static void *exchange(void *tag)
{
    int got;
    for (int step = 0; step < 200; step++) {
        MPI_Request requests[2];
        MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, (long)tag, WORLD, &requests[0]);
        MPI_Isend(out, 1, MPI_INT, right, (long)tag, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    return NULL;
}

static void *busy(void *unused) { return compute(60000), unused; }

static void in_threads(void *(*function)(void *), long count)
{
    pthread_t threads[count];
    for (long each = 0; each < count; each++)
        pthread_create(&threads[each], NULL, function, (void *)each);
    while (count--)
        pthread_join(threads[count], NULL);
}

int main(int count, char **words)
{
#define IS(name) !strcmp(words[1], name)
    int provided;
    struct rusage before, after;
    compute(5000);
    IS("threads") ? MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided) : MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    if (IS("all"))
        messages(), collectives(), communicators(), unmodelled(), work(), PART(0);
    else if (IS("threads"))
        in_threads(exchange, 3);
    else if (IS("aside")) { /* what the work leaves out */
        in_threads(busy, 1);
        if (!fork())
            MPI_Pcontrol(1), _exit(0);
        wait(NULL), MPI_Barrier(WORLD);
    } else { /* any number of ranks pass as many messages round, and then end as they are told */
        if (IS("full"))
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20});
        getrusage(RUSAGE_SELF, &before), ring(atoi(words[2])), getrusage(RUSAGE_SELF, &after);
        if (rank == 0)
            printf("grew by %ld KiB\n", after.ru_maxrss - before.ru_maxrss), fflush(stdout);
        if (rank == 0 && IS("abort"))
            MPI_Abort(WORLD, 5);
        if (rank == 0 && IS("kill"))
            raise(SIGKILL);
        if (IS("hang"))
            sleep(30);
        MPI_Barrier(WORLD);
    }
    MPI_Finalize();
    return IS("fail") ? 7 : 0;
}
