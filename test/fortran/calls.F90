! Each kind of argument, through the interface that -DF08, -DMODULE or neither selects. The macros
! are all that differs between them.
! MPI_3 leaves out what the interfaces of older libraries lack or refuse.
#ifdef F08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#define STATUSES(name, n) type(MPI_Status) :: name(n)
#define FIELD(status, field) status%field
#define FIELD_AT(statuses, i, field) statuses(i)%field
#else
#define HANDLE(kind) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define STATUSES(name, n) integer :: name(MPI_STATUS_SIZE, n)
#define FIELD(status, field) status(field)
#define FIELD_AT(statuses, i, field) statuses(field, i)
#endif
#if defined(F08) || defined(MODULE)
#define KEPT volatile
#else
! flang wants an interface for a volatile argument.
#define KEPT target
#endif

#if defined(MPICH) && defined(F08)
! Its limits count C's NUL.
#define LIMIT_EXCESS 1
#else
#define LIMIT_EXCESS 0
#endif

module cases
  use, intrinsic :: iso_c_binding
  use checks
#if defined(F08)
  use mpi_f08
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#if !defined(F08) && !defined(MODULE)
  include 'mpif.h'
#ifdef MPICH
  integer(MPI_ADDRESS_KIND), external :: MPI_Aint_add, MPI_Aint_diff
#endif
#endif
  integer, parameter :: aint = MPI_ADDRESS_KIND
  integer(aint), parameter :: big = 2_aint**40
  integer :: e, heard = 0
  integer(aint) :: deleted = 0
  HANDLE(MPI_Comm) :: blamed
contains

  subroutine before_init()
    HANDLE(MPI_Info) :: info
    integer :: n
    logical :: flag
    call MPI_Initialized(flag, e)
    call expect(.not. flag, 'not initialized')
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, 'a', 'b', e)
    call MPI_Info_get_nkeys(info, n, e)
    call MPI_Info_free(info, e)
    call expect(n == 1 .and. info == MPI_INFO_NULL, 'info objects before MPI_Init')
  end subroutine

  subroutine sentinels()
    integer, KEPT :: a, b
    integer :: n, in, out, none(1), room(1000)
    integer(aint) :: at(1)
    logical :: is_weighted
    HANDLE(MPI_Datatype) :: absolute
    HANDLE(MPI_Comm) :: graph
#ifdef F08
    type(c_ptr) :: detached
#else
    integer :: detached(2)
#endif
    call MPI_Get_address(MPI_BOTTOM, at(1), e)
    call expect(at(1) == 0, 'MPI_BOTTOM is address 0')
    a = rank
    call MPI_Get_address(a, at(1), e)
    call expect(MPI_Aint_diff(MPI_Aint_add(at(1), big), at(1)) == big, 'address arithmetic')
    call MPI_Type_create_hindexed(1, [1], at, MPI_INTEGER, absolute, e)
    call MPI_Type_commit(absolute, e)
    call MPI_Sendrecv(MPI_BOTTOM, 1, absolute, right, 77, b, 1, MPI_INTEGER, left, 77, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    call MPI_Type_free(absolute, e)
    call expect(b == left, 'a send from MPI_BOTTOM')
    call expect(FIELD(MPI_STATUS_IGNORE, MPI_TAG) /= 77, 'MPI_STATUS_IGNORE is not written')

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [left], MPI_UNWEIGHTED, 1, [right], &
                                        MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, in, out, is_weighted, e)
    call expect(in == 1 .and. .not. is_weighted, 'MPI_UNWEIGHTED')
    call MPI_Comm_free(graph, e)
    none = 0
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 0, none, MPI_WEIGHTS_EMPTY, 0, none, &
                                        MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, in, out, is_weighted, e)
    call expect(in == 0 .and. is_weighted, 'MPI_WEIGHTS_EMPTY')
    call MPI_Comm_free(graph, e)

#ifndef MPI_3
    room = rank
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, e)
    call MPI_Bsend(room, 1000, MPI_INTEGER, right, 0, MPI_COMM_WORLD, e)
    call MPI_Recv(room, 1000, MPI_INTEGER, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    call expect(all(room == left), 'a send through MPI_BUFFER_AUTOMATIC')
#ifdef F08
    call MPI_Buffer_detach(detached, n, e)
    call expect(c_associated(detached, c_loc(MPI_BUFFER_AUTOMATIC)), 'MPI_BUFFER_AUTOMATIC back')
#else
    detached = 5
    call MPI_Buffer_detach(detached, n, e)
    call expect(all(detached == 5), 'buffer_addr is unused')
#endif
#endif
  end subroutine

  subroutine strings()
    HANDLE(MPI_Info) :: info
#ifndef MPI_3
    HANDLE(MPI_Session) :: session
#endif
    character(len=MPI_MAX_OBJECT_NAME) :: name
    integer, parameter :: longest = MPI_MAX_OBJECT_NAME - LIMIT_EXCESS
    character(len=MPI_MAX_INFO_KEY) :: key
    character(len=8) :: text(2)
    character :: packed(4)
    integer :: n
    integer(aint) :: at
    logical :: flag
    call MPI_Comm_set_name(MPI_COMM_SELF, ' a name   ', e)
    name = repeat('x', len(name))
    call MPI_Comm_get_name(MPI_COMM_SELF, name, n, e)
    call expect(name == ' a name' .and. n == 7, 'a name keeps its first blank, and is padded')
    call MPI_Comm_set_name(MPI_COMM_SELF, repeat('y', longest), e)
    call MPI_Comm_get_name(MPI_COMM_SELF, name, n, e)
    call expect(name == repeat('y', longest) .and. n == longest, 'the longest name')

    call MPI_Info_create(info, e)
    call MPI_Info_set(info, '  key ', '  value  ', e)
    call MPI_Info_set(info, repeat('k', MPI_MAX_INFO_KEY - LIMIT_EXCESS), 'a long value', e)
    call MPI_Info_get_nthkey(info, 0, key, e)
    call expect(key == 'key', 'a key loses its blanks')
    text = 'stays'
#ifndef MPI_3
    n = 0
    call MPI_Info_get_string(info, 'key', n, text(1), flag, e)
    call expect(flag .and. n == 5 .and. text(1) == 'stays', 'a length without the NUL')
    n = 3
    call MPI_Info_get_string(info, 'key', n, text(1), flag, e)
    call expect(n == 5 .and. text(1) == 'val', 'buflen characters')
    call MPI_Info_get_string(info, 'other', n, text(1), flag, e)
    call expect(.not. flag .and. n == 5 .and. text(1) == 'val', 'no change without the key')
    n = huge(n)
    call MPI_Info_get_string(info, repeat('k', MPI_MAX_INFO_KEY), n, text(1), flag, e)
    call expect(n == 12 .and. text(1) == 'a long v' .and. text(2) == 'stays', 'no overrun')
#endif
    call MPI_Info_get(info, 'key', 4, text(1), flag, e)
    call expect(text(1) == 'valu', 'valuelen characters')
    call MPI_Info_free(info, e)

#ifndef MPI_3
    call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session, e)
    n = 0
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, n, name, e)
    call expect(n == len('mpi://WORLD'), 'the length of a process set''s name')
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, n, name, e)
    call expect(name == 'mpi://WORLD', 'a process set''s name')
    call MPI_Session_finalize(session, e)
#endif

    at = 0
    call MPI_Pack_external('external32 ', 258, 1, MPI_INTEGER, packed, 4_aint, at, e)
    call expect(all(ichar(packed) == [0, 0, 1, 2]), 'a string beside buffers')
  end subroutine

  subroutine logicals()
    HANDLE(MPI_Comm) :: grid
    HANDLE(MPI_Info) :: info
    integer :: dims(2), coords(2), major, minor
    logical :: periods(2), yes, no, is_set
    character(len=4) :: text
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [ranks, 1], [.true., .false.], .false., grid, e)
    call MPI_Cart_get(grid, 2, dims, periods, coords, e)
    call expect(all(periods .eqv. [.true., .false.]), 'arrays of logicals')
    call MPI_Comm_free(grid, e)

#ifndef MPI_3
    call MPI_Abi_get_version(major, minor, e)
    call expect(major == MPI_ABI_VERSION, 'the ABI''s version')
    call MPI_Abi_get_fortran_booleans(4, yes, no, is_set, e)
    call expect(is_set .and. transfer(yes, 0) == transfer(.true., 0) .and. .not. no, 'booleans')
    call MPI_Abi_get_fortran_info(info, e)
    call MPI_Info_get(info, 'mpi_integer_size', 4, text, is_set, e)
    call expect(text == '4', 'the size of an integer')
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN, e)
    call MPI_Abi_set_fortran_info(info, e)
    call expect(e == MPI_ERR_ABI, 'the sizes are set already')
    call MPI_Abi_set_fortran_booleans(4, .true., .false., e)
    call expect(e == MPI_ERR_ABI, 'the booleans are set already')
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL, e)
    call MPI_Info_free(info, e)
#endif
  end subroutine

  subroutine requests()
    integer, parameter :: many = 300
    HANDLE(MPI_Request) :: pending(many)
    STATUSES(statuses, many)
    STATUS(status)
    integer, KEPT :: got(many)
    integer :: i, n, which(3)
    pending = MPI_REQUEST_NULL
    call MPI_Waitany(3, pending, i, status, e)
    call expect(i == MPI_UNDEFINED, 'no index')
    call MPI_Waitsome(3, pending, n, which, statuses, e)
    call expect(n == MPI_UNDEFINED, 'no indices')
    call MPI_Isend(rank, 1, MPI_INTEGER, right, 1, MPI_COMM_WORLD, pending(1), e)
    call MPI_Waitany(3, pending, i, status, e)
    call expect(i == 1 .and. pending(1) == MPI_REQUEST_NULL, 'an index starts at 1')
    call MPI_Irecv(got, 1, MPI_INTEGER, left, 1, MPI_COMM_WORLD, pending(3), e)
    call MPI_Waitsome(3, pending, n, which, statuses, e)
    call expect(n == 1 .and. which(1) == 3, 'indices start at 1')

    do i = 1, many
      call MPI_Irecv(got(i), 1, MPI_INTEGER, left, i, MPI_COMM_WORLD, pending(i), e)
    end do
    do i = 1, many
      call MPI_Send(-i, 1, MPI_INTEGER, right, i, MPI_COMM_WORLD, e)
    end do
    call MPI_Waitall(many, pending, statuses, e)
    do i = 1, many
      call expect(got(i) == -i .and. pending(i) == MPI_REQUEST_NULL, 'many requests')
      call expect(FIELD_AT(statuses, i, MPI_TAG) == i, 'many statuses')
    end do
    call MPI_Irecv(got, 1, MPI_INTEGER, left, 77, MPI_COMM_WORLD, pending(1), e)
    call MPI_Isend(i, 1, MPI_INTEGER, right, 77, MPI_COMM_WORLD, pending(2), e)
    call MPI_Waitall(2, pending, MPI_STATUSES_IGNORE, e)
    call expect(FIELD_AT(MPI_STATUSES_IGNORE, 1, MPI_TAG) /= 77, 'MPI_STATUSES_IGNORE')
#if !defined(F08) && !(defined(MODULE) && defined(MPI_3))
    call MPI_Wait(MPI_REQUEST_NULL, status, e) ! a constant, which cannot be written
#endif
  end subroutine

  subroutine arrays_of_types()
    HANDLE(MPI_Datatype) :: types(ranks), unread(1), mixture, parts(3)
    HANDLE(MPI_Comm) :: side, inter, graph
    integer :: a(ranks), b(ranks), ones(ranks), at(ranks), i, others, integers(3)
    integer(aint) :: addresses(2)
    types = MPI_INTEGER
    unread = MPI_DATATYPE_NULL
    ones = 1
    at = [(4 * i, i = 0, ranks - 1)]
    a = rank
    call MPI_Alltoallw(MPI_IN_PLACE, ones, at, unread, a, ones, at, types, MPI_COMM_WORLD, e)
    call expect(all(a == at / 4), 'MPI_Alltoallw in place')

    call MPI_Comm_split(MPI_COMM_WORLD, min(rank, 1), 0, side, e)
    call MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, 1 - min(rank, 1), 0, inter, e)
    call MPI_Comm_remote_size(inter, others, e)
    a = rank
    call MPI_Alltoallw(a, ones, at, types(:others), b, ones, at, types(:others), inter, e)
    call expect(b(others) == merge(ranks - 1, 0, rank == 0), 'types for the remote group')
    call MPI_Comm_free(inter, e)
    call MPI_Comm_free(side, e)

    ! More neighbours than ranks.
    call MPI_Cart_create(MPI_COMM_SELF, 1, [1], [.true.], .false., graph, e)
    a(:2) = [1, 2]
    addresses = at(:2)
    call MPI_Neighbor_alltoallw(a, ones, addresses, types, b, ones, addresses, types, graph, e)
    call expect(all(b(:2) == [2, 1]), 'types for the neighbours')
    call MPI_Comm_free(graph, e)

    call MPI_Type_create_struct(2, ones, addresses, [MPI_INTEGER, MPI_REAL], mixture, e)
    parts = MPI_BYTE
    call MPI_Type_get_contents(mixture, 3, 2, 3, integers, addresses, parts, e)
    call expect(all(parts == [MPI_INTEGER, MPI_REAL, MPI_BYTE]), 'types in and out')
    call MPI_Type_free(mixture, e)
  end subroutine

  subroutine memory()
    type(c_ptr) :: address
    integer, pointer :: a(:)
    integer(aint) :: value
    logical :: flag
    HANDLE(MPI_Win) :: win
#if defined(F08) || defined(MODULE)
    call MPI_Win_allocate(16_aint, 4, MPI_INFO_NULL, MPI_COMM_WORLD, address, win, e)
#else
    call MPI_Win_allocate(16_aint, 4, MPI_INFO_NULL, MPI_COMM_WORLD, value, win, e)
    address = transfer(value, address)
#endif
    call c_f_pointer(address, a, [4])
    call MPI_Win_fence(0, win, e)
    call MPI_Put(rank, 1, MPI_INTEGER, right, 2_aint, 1, MPI_INTEGER, win, e)
    call MPI_Win_fence(0, win, e)
    call MPI_F_sync_reg(a)
    call expect(a(3) == left, 'a put')
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, flag, e)
    call expect(value == transfer(address, value), 'MPI_WIN_BASE is the address')
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, flag, e)
    call expect(value == 16, 'MPI_WIN_SIZE is the size')
    call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, value, flag, e)
    call expect(value == 4, 'MPI_WIN_DISP_UNIT is the unit')
    call MPI_Win_free(win, e)
  end subroutine

  subroutine copy_plus_state(comm, key, state, value, copy, keep, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: key, ierror
    integer(aint) :: state, value, copy
    logical :: keep
    copy = value + state
    keep = comm == MPI_COMM_WORLD .and. key /= MPI_KEYVAL_INVALID
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, key, value, state, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: key, ierror
    integer(aint) :: value, state
    blamed = comm
    heard = key
    deleted = value - state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine attributes()
    HANDLE(MPI_Comm) :: copy
    integer :: own, same, none
    integer(aint) :: value
    logical :: flag
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, flag, e)
    call expect(flag .and. value >= 32767 .and. value <= huge(0), 'MPI_TAG_UB is a value')
    call MPI_Comm_create_keyval(copy_plus_state, note_deletion, own, 2 * big, e)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, same, big, e)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, none, big, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, own, big, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, same, -big, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, none, big, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call MPI_Comm_get_attr(copy, own, value, flag, e)
    call expect(flag .and. value == 3 * big, 'a copy callback')
    call MPI_Comm_get_attr(copy, same, value, flag, e)
    call expect(flag .and. value == -big, 'MPI_COMM_DUP_FN')
    call MPI_Comm_get_attr(copy, none, value, flag, e)
    call expect(.not. flag, 'MPI_COMM_NULL_COPY_FN')
    call MPI_Comm_delete_attr(copy, own, e)
    call expect(deleted == big .and. heard == own .and. blamed == copy, 'a delete callback')
    call MPI_Comm_free(copy, e)

    call MPI_COMM_DUP_FN(MPI_COMM_WORLD, same, big, 7 * big, value, flag, e)
    call expect(flag .and. value == 7 * big, 'MPI_COMM_DUP_FN can be called')
    call MPI_COMM_NULL_COPY_FN(MPI_COMM_WORLD, same, big, big, value, flag, e)
    call expect(.not. flag, 'MPI_COMM_NULL_COPY_FN can be called')
    e = -1
    call MPI_COMM_NULL_DELETE_FN(MPI_COMM_WORLD, same, big, big, e)
    call expect(e == MPI_SUCCESS, 'MPI_COMM_NULL_DELETE_FN can be called')
#if !defined(F08) && !(defined(MODULE) && defined(MPI_3))
    call removed_calls()
    call legacy_attributes()
  end subroutine

  subroutine removed_calls()
    integer :: a(4), at(2), spaced, extent
    call MPI_Address(a(1), at(1), e)
    call MPI_Address(a(4), at(2), e)
    call MPI_Type_struct(2, [1, 1], at - at(1), [MPI_INTEGER, MPI_UB], spaced, e)
    call MPI_Type_hvector(2, 1, 100, spaced, a(1), e)
    call MPI_Type_extent(a(1), extent, e)
    call expect(extent == 112, 'MPI-1 has default integers for addresses')
  end subroutine

  subroutine legacy_copy(comm, key, state, value, copy, keep, ierror)
    integer :: comm, key, state, value, copy, ierror
    logical :: keep
    call MPI_DUP_FN(comm, key, state, value + state, copy, keep, ierror)
  end subroutine

  subroutine legacy_delete(comm, key, value, state, ierror)
    integer :: comm, key, value, state, ierror
    deleted = value * state
    call MPI_NULL_DELETE_FN(comm, key, value, state, ierror)
  end subroutine

  subroutine legacy_attributes()
    integer :: key, copy, value(2)
    integer(aint) :: wide
    logical :: flag
    call MPI_Keyval_create(legacy_copy, legacy_delete, key, -2, e)
    call MPI_Attr_put(MPI_COMM_SELF, key, -5, e)
    call MPI_Comm_dup(MPI_COMM_SELF, copy, e)
    value = 9
    call MPI_Attr_get(copy, key, value(1), flag, e)
    call expect(all(value == [-7, 9]), 'MPI_Attr_get gives a default integer')
    call MPI_Comm_get_attr(copy, key, wide, flag, e)
    call expect(wide == -7, 'the sign is extended')
    call MPI_Comm_free(copy, e)
    call expect(deleted == 14, 'a legacy delete callback')
#endif
  end subroutine

#ifdef F08
  subroutine append_digit(from, to, n, datatype)
    type(c_ptr), value :: from, to
    integer, pointer :: in(:), inout(:)
    integer :: n
    type(MPI_Datatype) :: datatype
    call c_f_pointer(from, in, [n])
    call c_f_pointer(to, inout, [n])
#else
  subroutine append_digit(in, inout, n, datatype)
    integer :: n, in(n), inout(n), datatype
#endif
    call expect(datatype == MPI_INTEGER, 'an operation gets Fortran''s handle')
    inout = 10 * in + inout
  end subroutine

  subroutine note_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    blamed = comm
    heard = code
  end subroutine

  subroutine query_work(state, status, ierror)
    integer(aint) :: state
    STATUS(status)
    integer :: ierror
    FIELD(status, MPI_TAG) = int(state / big)
    call MPI_Status_set_cancelled(status, .true., ierror)
  end subroutine

  subroutine free_work(state, ierror)
    integer(aint) :: state
    integer :: ierror
    state = 0
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel_work(state, is_complete, ierror)
    integer(aint) :: state
    logical :: is_complete
    integer :: ierror
    if (.not. is_complete) state = state + big
    ierror = MPI_SUCCESS
  end subroutine

  subroutine callbacks()
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Errhandler) :: handler
    HANDLE(MPI_Comm) :: comm, result
    HANDLE(MPI_Request) :: request
    STATUS(status)
    integer :: a(2)
    integer(aint), KEPT :: state
    logical :: flag
    call MPI_Op_create(append_digit, .false., op, e)
    a = [3, 4]
    call MPI_Reduce_local([1, 2], a, 2, MPI_INTEGER, op, e)
    call MPI_Op_commutative(op, flag, e)
    call expect(all(a == [13, 24]) .and. .not. flag, 'an operation of the program''s own')
    call MPI_Op_free(op, e)

    call MPI_Comm_create_errhandler(note_error, handler, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, comm, e)
    call MPI_Comm_set_errhandler(comm, handler, e)
    call MPI_Errhandler_free(handler, e)
    call MPI_Send(a, -1, MPI_INTEGER, 0, 0, comm, e)
    call expect(e == MPI_ERR_COUNT .and. heard == e .and. blamed == comm, 'an error handler')
    call MPI_Comm_create(comm, MPI_GROUP_NULL, result, e)
    call expect(e == MPI_ERR_GROUP, 'a constructor that fails')
    call MPI_Comm_free(comm, e)

    state = 4 * big
    call MPI_Grequest_start(query_work, free_work, cancel_work, state, request, e)
    call MPI_Cancel(request, e)
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    call MPI_Test_cancelled(status, flag, e)
    call expect(FIELD(status, MPI_TAG) == 5 .and. flag .and. state == 0, 'a generalized request')
  end subroutine
end module

program calls
  use cases
  implicit none
  call before_init()
  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call MPI_Pcontrol(1)
  call find_neighbours()
  call sentinels()
  call strings()
  call logicals()
  call requests()
  call arrays_of_types()
  call memory()
  call attributes()
  call callbacks()
  call MPI_Finalize(e)
  if (rank == 0) print '(a, l2)', 'passed; subarrays:', MPI_SUBARRAYS_SUPPORTED
end program
