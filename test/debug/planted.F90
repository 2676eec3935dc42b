! Each tool, from Fortran. The argument says what to plant.
program planted
#if defined(F08)
    use mpi_f08
#elif defined(MODULE)
    use mpi
#endif
    implicit none
#if defined(F08)
    type(MPI_Comm) :: copy
#else
#if !defined(MODULE)
    include 'mpif.h'
#endif
    integer :: copy
#endif
    integer :: error, me, i, values(4), sums(4)
    character(16) :: what
    call get_command_argument(1, what)
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
    values = me
    do i = 1, 3
        call MPI_Allreduce(values, sums, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error) ! first
        call MPI_Allreduce(values, sums, 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error) ! second
    end do
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, error) ! leak
    if (what == 'roots') call MPI_Bcast(values, 1, MPI_INTEGER, me, copy, error) ! roots
    if (what == 'error') call MPI_Send(values, 1, MPI_INTEGER, 99, 0, copy, error) ! error
    call MPI_Finalize(error)
end program
