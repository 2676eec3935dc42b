! For contrib/bench/fortran: the loop of ping_pong.c, through the interface that -D selects.
#if defined(F08)
subroutine through_mpi_f08(rank, trips) bind(C)
  use mpi_f08
#elif defined(MODULE)
subroutine through_mpi(rank, trips) bind(C)
  use mpi
#else
subroutine through_mpif_h(rank, trips) bind(C)
  include 'mpif.h'
#endif
  integer(MPI_INTEGER_KIND), value :: rank, trips
  integer :: i, e
  double precision :: x(1) = 0
  do i = 1, trips
    if (rank == 0) call MPI_Send(x, 1, MPI_DOUBLE_PRECISION, 1, 0, MPI_COMM_WORLD, e)
    call MPI_Recv(x, 1, MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    if (rank == 1) call MPI_Send(x, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, e)
  end do
end subroutine
