/* Messages and collectives, from their arguments. An argument that MPI ignores on a rank is not read there. */

/* The sizes of the blocks that a collective has for each rank: its counts and its types may each be one or many. */
struct blocks {
    int64_t count;
    const void *counts;
    size_t count_size;
    MPI_Datatype type;
    const MPI_Datatype *types;
};
#define SAME(n, t) ((struct blocks){.count = n, .type = t})
#define COUNTS(n, t) ((struct blocks){.counts = n, .count_size = sizeof *n, .type = t})
#define TYPES(n, t) ((struct blocks){.counts = n, .count_size = sizeof *n, .types = t})

static int64_t bytes_of(struct blocks blocks, int rank)
{
    MPI_Count size = 0, count = blocks.count;
    if (blocks.counts && blocks.count_size == sizeof(int))
        count = ((const int *)blocks.counts)[rank];
    else if (blocks.counts)
        count = ((const MPI_Count *)blocks.counts)[rank];
    if (count)
        REAL(PMPI_Type_size_x)(blocks.types ? blocks.types[rank] : blocks.type, &size);
    return count * size;
}

static void add_message(struct call *call, int op, MPI_Comm comm, int peer, int tag, struct blocks blocks, int block)
{
    if (peer == MPI_PROC_NULL)
        return add(call, only(LOCAL));
    peer = peer == MPI_ANY_SOURCE ? NONE : peer;
    add(call, (struct operation){op, number_of(comm), peer, tag, bytes_of(blocks, block)});
}

/* Until a wait says what it matched, a receive with either wildcard has no peer. */
SHARED void message(struct call *call, int op, int64_t count, MPI_Datatype type, int peer, int tag, MPI_Comm comm)
{
    bool is_open = tag == MPI_ANY_TAG && peer != MPI_PROC_NULL;
    add_message(call, op, comm, is_open ? MPI_ANY_SOURCE : peer, is_open ? NONE : tag, SAME(count, type), 0);
}

static struct operation as_matched(int op, int comm, const MPI_Status *status)
{
    MPI_Count bytes;
    REAL(PMPI_Get_elements_x)(status, MPI_BYTE, &bytes);
    return (struct operation){op, comm, status->MPI_SOURCE, status->MPI_TAG, bytes};
}

SHARED void received(struct call *call, int source, MPI_Comm comm, const MPI_Status *status)
{
    add(call, source == MPI_PROC_NULL ? only(LOCAL) : as_matched(RECV, number_of(comm), status));
}

SHARED void probed(struct call *call, MPI_Comm comm, MPI_Message message, const MPI_Status *status)
{
    struct operation *receive = message == MPI_MESSAGE_NO_PROC ? NULL : needed(malloc(sizeof *receive));
    if (receive) {
        *receive = as_matched(RECV, number_of(comm), status);
        remember((struct entry){.kind = MESSAGE, .handle = (uintptr_t)message, .operations = receive});
    }
}

/* Before its receive, since the handle is then free for another thread's probe. */
SHARED struct operation take_probed(const MPI_Message *message)
{
    pthread_mutex_lock(&lock);
    struct entry *known = message ? look_up(MESSAGE, (uintptr_t)*message, NULL) : NULL;
    struct operation receive = known ? *known->operations : only(LOCAL);
    forget(known);
    pthread_mutex_unlock(&lock);
    return receive;
}

enum share { OWN_BLOCK, ALL_BLOCKS };

SHARED void collective(struct call *call, int op, MPI_Comm comm, int root, enum share share, struct blocks blocks)
{
    if (is_inter(comm))
        return add(call, only(UNMODELLED));
    int64_t bytes = 0;
    if (share == OWN_BLOCK)
        bytes = bytes_of(blocks, blocks.counts ? rank_in(comm) : 0);
    else if (!blocks.counts)
        bytes = bytes_of(blocks, 0) * size_of(comm);
    else
        for (int rank = size_of(comm); rank--;)
            bytes += bytes_of(blocks, rank);
    add(call, (struct operation){op, number_of(comm), root, NONE, bytes});
}

/* Its messages have no tag, so that they match none of the program's own. */
SHARED void neighbours(struct call *call, MPI_Comm comm, struct blocks sent, struct blocks got)
{
    int topology, ins, outs, weighted;
    REAL(PMPI_Topo_test)(comm, &topology);
    if (topology == MPI_CART)
        REAL(PMPI_Cartdim_get)(comm, &ins), outs = ins *= 2;
    else if (topology == MPI_GRAPH)
        REAL(PMPI_Graph_neighbors_count)(comm, rank_in(comm), &ins), outs = ins;
    else
        REAL(PMPI_Dist_graph_neighbors_count)(comm, &ins, &outs, &weighted);
    int *sources = needed(malloc((2 * (size_t)(ins + outs) + 1) * sizeof *sources)), *targets = sources;
    if (!sources)
        return;
    if (topology == MPI_CART)
        for (int dim = 0; 2 * dim < ins; dim++)
            REAL(PMPI_Cart_shift)(comm, dim, 1, &sources[2 * dim], &sources[2 * dim + 1]);
    else if (topology == MPI_GRAPH)
        REAL(PMPI_Graph_neighbors)(comm, rank_in(comm), ins, sources);
    else {
        int *weights = sources + ins + outs;
        REAL(PMPI_Dist_graph_neighbors)(comm, ins, sources, weights, outs, targets = sources + ins, weights + ins);
    }
    for (int each = 0; each < ins; each++) {
        /* In a ring of one or two, both sides are one rank, and what it sends down comes from above. */
        int block = topology == MPI_CART ? each ^ 1 : each;
        if (sources[block] != MPI_PROC_NULL)
            add_message(call, RECV, comm, sources[block], NONE, got, block);
    }
    for (int block = 0; block < outs; block++)
        if (targets[block] != MPI_PROC_NULL)
            add_message(call, SEND, comm, targets[block], NONE, sent, block);
    call->request.is_receive = false; /* its status says nothing */
    free(sources);
}
