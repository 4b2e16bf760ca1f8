/* Number this rank's communicators, and write down their members and parents, by which log.py joins those of all. */

static int communicators;

static bool is_inter(MPI_Comm comm)
{
    int inter;
    REAL(PMPI_Comm_test_inter)(comm, &inter);
    return inter;
}

static int size_of(MPI_Comm comm)
{
    int size;
    REAL(PMPI_Comm_size)(comm, &size);
    return size;
}

static int rank_in(MPI_Comm comm)
{
    int rank;
    REAL(PMPI_Comm_rank)(comm, &rank);
    return rank;
}

/* As runs of ranks in MPI_COMM_WORLD, "first:count". A process of another job is -1. */
static void write_members(MPI_Group group)
{
    MPI_Group world;
    int size, first = 0, count = 0;
    REAL(PMPI_Comm_group)(MPI_COMM_WORLD, &world);
    REAL(PMPI_Group_size)(group, &size);
    int *ranks = needed(malloc(2 * (size_t)size * sizeof *ranks));
    if (ranks) {
        for (int rank = 0; rank < size; rank++)
            ranks[rank] = rank;
        REAL(PMPI_Group_translate_ranks)(group, size, ranks, world, ranks + size);
        for (int rank = 0; rank < size; rank++) {
            int member = ranks[size + rank] == MPI_UNDEFINED ? NONE : ranks[size + rank];
            if (count && (member != first + count || first == NONE))
                write_text("%d:%d ", first, count), count = 0;
            first = count++ ? first : member;
        }
        write_text("%d:%d", first, count);
    }
    free(ranks);
    REAL(PMPI_Group_free)(&world), REAL(PMPI_Group_free)(&group);
}

static void write_grid(MPI_Comm comm)
{
    int topology, count;
    REAL(PMPI_Topo_test)(comm, &topology);
    if (topology != MPI_CART)
        return;
    REAL(PMPI_Cartdim_get)(comm, &count);
    int dims[count + 1], periods[count + 1], place[count + 1];
    REAL(PMPI_Cart_get)(comm, count, dims, periods, place);
    for (int dim = 0; dim < count; dim++)
        write_text("%d:%d ", dims[dim], !!periods[dim]);
}

/* `like` has the same members, and can be asked while that of MPI_Comm_idup cannot. */
static int new_communicator(MPI_Comm comm, MPI_Comm like, int parent, bool is_grid)
{
    MPI_Group group;
    write_text("comm\t%d\t", parent);
    REAL(PMPI_Comm_group)(like, &group), write_members(group);
    write_text("\t");
    if (is_inter(like))
        REAL(PMPI_Comm_remote_group)(like, &group), write_members(group);
    write_text("\t");
    if (is_grid)
        write_grid(like);
    write_text("\n");
    forget(look_up(COMMUNICATOR, (uintptr_t)comm, NULL));
    return remember((struct entry){.kind = COMMUNICATOR, .handle = (uintptr_t)comm, .number = communicators++})->number;
}

static int number_of(MPI_Comm comm)
{
    struct entry *known = look_up(COMMUNICATOR, (uintptr_t)comm, NULL);
    return known ? known->number : new_communicator(comm, comm, NONE, false);
}

/* Ranks agree on a new communicator in a collective that carries none of the program's data. */
static void agree(struct call *call, int comm) { add(call, (struct operation){BARRIER, comm, NONE, NONE, 0}); }

SHARED void created(struct call *call, MPI_Comm parent, MPI_Comm comm, bool is_grid)
{
    int number = number_of(parent);
    if (comm != MPI_COMM_NULL)
        new_communicator(comm, call->form == IMMEDIATE ? parent : comm, number, is_grid);
    agree(call, number);
}

/* Only its members take part. Those of an intercommunicator come from two parents. */
SHARED void created_by_members(struct call *call, MPI_Comm comm)
{
    if (comm != MPI_COMM_NULL)
        agree(call, new_communicator(comm, comm, NONE, false));
}

SHARED void freeing(MPI_Comm *comm)
{
    pthread_mutex_lock(&lock);
    forget(comm ? look_up(COMMUNICATOR, (uintptr_t)*comm, NULL) : NULL);
    pthread_mutex_unlock(&lock);
}
