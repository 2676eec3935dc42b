! One program with both modules, C (mixed.c), and a profiler in each language. One rank.
module library
  use, intrinsic :: iso_c_binding
  use mpi_f08, only: MPI_Request, MPI_Status
  implicit none
  interface
    integer(c_intptr_t) function read_in_c(comm, keyval, is_legacy) bind(C)
      import
      integer(c_int), value :: comm, keyval, is_legacy
    end function
    integer(c_intptr_t) function set_in_c(comm, keyval) bind(C)
      import
      integer(c_int), value :: comm, keyval
    end function
    subroutine wait_in_c(request, status) bind(C)
      import
      type(MPI_Request) :: request
      type(MPI_Status) :: status
    end subroutine
    integer(c_int) function are_ignored(status, statuses) bind(C)
      import
      integer(c_int) :: status(*), statuses(*)
    end function
  end interface
end module

subroutine MPI_Barrier_f08(comm, ierror)
  use mpi_f08, only: MPI_Comm, PMPI_Barrier
  implicit none
  type(MPI_Comm), intent(in) :: comm
  integer, optional, intent(out) :: ierror
  print '(a)', 'MPI_Barrier_f08'
  call PMPI_Barrier(comm, ierror)
end subroutine

subroutine MPI_Bcast_f08ts(buffer, count, datatype, root, comm, ierror) bind(C, name='MPI_Bcast_f08ts')
  use mpi_f08, only: MPI_Comm, MPI_Datatype, MPI_INTEGER_KIND, PMPI_Bcast
  implicit none
  type(*), dimension(..) :: buffer
  integer(MPI_INTEGER_KIND), intent(in) :: count, root
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  integer(MPI_INTEGER_KIND), optional, intent(out) :: ierror
  print '(a, i0)', 'MPI_Bcast_f08ts of ', size(buffer)
  call PMPI_Bcast(buffer, count, datatype, root, comm, ierror)
end subroutine

subroutine with_integer_handles(comm, status)
  use checks
  use library
  use mpi
  implicit none
  integer, intent(in) :: comm
  type(MPI_Status), intent(inout) :: status
  integer :: e, key, copy, n, plain(MPI_STATUS_SIZE), inter, codes(2), a(1)
  integer(MPI_ADDRESS_KIND) :: value, address
  logical :: flag
  character(len=4) :: lists(2, 3)
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND, e)
  call MPI_Comm_set_attr(comm, key, 2_MPI_ADDRESS_KIND**40, e)
  call MPI_Comm_dup(comm, copy, e)
  call expect(read_in_c(copy, key, 0) == 2_MPI_ADDRESS_KIND**40, 'C gets a pointer to the value')
  call MPI_Attr_put(copy, key, -3, e)
  call expect(read_in_c(copy, key, 1) == -3, 'C gets a pointer to a default integer')
  address = set_in_c(copy, key)
  call MPI_Comm_get_attr(copy, key, value, flag, e)
  call expect(value == address, 'Fortran gets C''s pointer as an integer')
  call MPI_Comm_free(copy, e)

  call expect(are_ignored(MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE) == 1, 'C knows the sentinels')
  call MPI_Status_f082f(status, plain, e)
  call MPI_Get_count(plain, MPI_COMPLEX, n, e)
  call expect(plain(MPI_TAG) == 5 .and. n == 1, 'a status as an array')
  plain(MPI_TAG) = 6
  call MPI_Status_f2f08(plain, status, e)

  a = 1
  call MPI_Allreduce(MPI_IN_PLACE, a, 1, MPI_INTEGER, MPI_SUM, comm, e)
  call PMPI_Allreduce(MPI_IN_PLACE, a, 0, MPI_INTEGER, MPI_SUM, comm, e)

  lists = reshape([' a  ', 'c   ', 'b b ', '    ', '    ', '    '], shape(lists))
  call MPI_Comm_spawn(' x ', lists(1, :), 1, MPI_INFO_NULL, 0, comm, inter, codes, e)
  call MPI_Comm_spawn('y', MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, comm, inter, MPI_ERRCODES_IGNORE, e)
  call MPI_Comm_spawn('z', lists(1, :), 1, MPI_INFO_NULL, 1, comm, inter, codes, e)
  call MPI_Comm_spawn_multiple(2, ['p ', 'qq'], lists, [1, 1], [MPI_INFO_NULL, MPI_INFO_ENV], 0, &
                               comm, inter, codes, e)
  call MPI_Comm_spawn_multiple(1, ['r'], MPI_ARGVS_NULL, [1], [MPI_INFO_NULL], 0, comm, inter, &
                               codes, e)
end subroutine

program mixed
  use checks
  use library
  use mpi_f08
  implicit none
  type(MPI_Request) :: request
  type(MPI_Status) :: status
  real, asynchronous :: a(3)
  external :: with_integer_handles
  call MPI_Init()
  rank = 0
  a = 0
  call MPI_Irecv(a(3:1:-2), 1, MPI_COMPLEX, 0, 5, MPI_COMM_WORLD, request)
  call MPI_Send((1, 2), 1, MPI_COMPLEX, 0, 5, MPI_COMM_WORLD)
  call wait_in_c(request, status)
  call expect(all(int(a) == [2, 0, 1]), 'C completes a receive into a section')
  call expect(request == MPI_REQUEST_NULL .and. status%MPI_TAG == 5, 'a status from C')
  call wait_in_c(request, MPI_STATUS_IGNORE)
  call with_integer_handles(MPI_COMM_WORLD%MPI_VAL, status)
  call expect(status%MPI_TAG == 6, 'a status from an array')

  call MPI_Allreduce(MPI_IN_PLACE, a(1:3:2), 2, MPI_REAL, MPI_SUM, MPI_COMM_WORLD)
  call MPI_Barrier(MPI_COMM_WORLD)
  call MPI_Bcast(a(1:3:2), 2, MPI_REAL, 0, MPI_COMM_WORLD)
  call MPI_Finalize()
end program
