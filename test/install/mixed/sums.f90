! The sum of the ranks, through each of Fortran's interfaces.
integer function sum_by_header(comm) result(total) bind(C)
    implicit none
    include 'mpif.h'
    integer, value :: comm
    integer :: rank, error
    call MPI_Comm_rank(comm, rank, error)
    call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, comm, error)
end function

integer function sum_by_module(comm) result(total) bind(C)
    use mpi
    implicit none
    integer, value :: comm
    integer :: error
    call MPI_Comm_rank(comm, total, error)
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, comm, error)
end function

integer function sum_by_f08(comm) result(total) bind(C)
    use mpi_f08
    implicit none
    integer, value :: comm
    call MPI_Comm_rank(MPI_Comm(comm), total)
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_Comm(comm))
end function
