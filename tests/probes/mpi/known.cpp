// An error handler that throws leaves a call without its returning.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

static void raise(MPI_Comm *, int *code, ...) { throw *code; }

namespace solver {
__attribute__((noinline)) int meet(int times)
{
    while (times--)
        MPI_Barrier(MPI_COMM_WORLD);
    return 0;
}
}

int main()
{
    MPI_Errhandler handler;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_create_errhandler(raise, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        MPI_Send(&handler, 1, MPI_BYTE, 99, 0, MPI_COMM_WORLD);
    } catch (int) {
        solver::meet(2);
    }
    MPI_Finalize();
}
