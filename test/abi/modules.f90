! What a family's modules define themselves, and a handle's way to C and back.
subroutine with_mpi()
  use mpi
  use checks
  implicit none
  integer :: n, m, e
  real(8) :: a(2)
  call MPI_Sizeof(a, n, e)
  call MPI_Sizeof((1.0, 1.0), m, e)
  call expect(n == 8 .and. m == 8, 'MPI_Sizeof of the module mpi')
end subroutine

program modules
  use mpi_f08
  use checks
  implicit none
  interface
    subroutine duplicate_in_c(comm, datatype) bind(C)
      use, intrinsic :: iso_c_binding, only: c_int
      integer(c_int) :: comm, datatype
    end subroutine
  end interface
  class(*), allocatable :: held
  type(MPI_Comm) :: comm
  type(MPI_Datatype) :: datatype
  integer :: n
  integer(2) :: short(3, 3)
  call MPI_Init()
  call with_mpi()
  call MPI_Sizeof(short, n)
  call expect(n == 2, 'MPI_Sizeof of mpi_f08')

  comm = MPI_COMM_WORLD
  datatype = MPI_DOUBLE_PRECISION
  call duplicate_in_c(comm%MPI_VAL, datatype%MPI_VAL)
  call MPI_Comm_compare(comm, MPI_COMM_WORLD, n)
  call expect(n == MPI_CONGRUENT .and. comm /= MPI_COMM_WORLD, 'a communicator from C')
  call expect(datatype == MPI_INTEGER, 'a predefined handle from C')

  allocate(held, source=comm)
  call MPI_Barrier(comm)
  call expect(storage_size(held) == 32, 'a handle in a polymorphic variable')
  call MPI_Finalize()
  print '(a)', 'passed'
end program
