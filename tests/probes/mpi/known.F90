! The same calls through mpif.h, `use mpi` (-DMODULE) or `use mpi_f08` (-DF08).
program known
#if defined F08
  use mpi_f08
  type(MPI_Request) :: requests(2)
  type(MPI_Comm) :: copy
#else
#if defined MODULE
  use mpi
#else
  include 'mpif.h'
#endif
  integer :: requests(2), copy
#endif
  integer :: rank, error, step
  double precision :: sent(8), got(8)
  sent = 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
  do step = 1, 3
    call MPI_Irecv(got, 8, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, requests(1), error)
    call MPI_Isend(sent, step, MPI_DOUBLE_PRECISION, 1 - rank, step, copy, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  end do
  call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, got, 2, MPI_DOUBLE_PRECISION, copy, error)
  call MPI_Barrier(copy, error)
  call MPI_Barrier(copy, error)
  call MPI_Finalize(error)
end program
