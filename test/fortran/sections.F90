! Array sections with gaps in each family of calls. Every check compares whole arrays with what
! Fortran's own assignment gives, so a write into a gap is seen too. Three ranks.
module cases
  use checks
  use mpi_f08
  implicit none
  integer, parameter :: aint = MPI_ADDRESS_KIND, offset = MPI_OFFSET_KIND, length = 24
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer, asynchronous :: a(length), b(length)
  integer :: want(length)
  type(MPI_Datatype) :: triple, sparse
  type(MPI_Request) :: request, requests(2)
contains
  ! What a rank's `a` starts with.
  pure function of(owner)
    integer, intent(in) :: owner
    integer :: of(length), i
    of = [(100 * owner + i, i = 1, length)]
  end function

  pure function part(owner, first, last, step)
    integer, intent(in) :: owner, first, last, step
    integer :: part((last - first) / step + 1), whole(length)
    whole = of(owner)
    part = whole(first:last:step)
  end function

  ! Checks the last step, and prepares the next.
  subroutine verify(what)
    character(len=*), intent(in) :: what
    call expect(all(b == want) .and. all(a == of(rank)), what)
    b = -1
    want = -1
  end subroutine

  ! Every count, with a datatype that fits the runs and with one that does not.
  subroutine shapes(from, to)
    integer, asynchronous :: from(:, :, :), to(:, :, :)
    integer :: flat(size(from)), got(size(from)), n, i
    flat = pack(from, .true.)
    do n = 0, size(from)
      do i = 1, merge(2, 1, modulo(n, 3) == 0)
        to = -1
        call MPI_Irecv(to, n / (2 * i - 1), merge(MPI_INTEGER, triple, i == 1), 0, 0, &
                       MPI_COMM_SELF, requests(1))
        call MPI_Isend(from, n / (2 * i - 1), merge(MPI_INTEGER, triple, i == 1), 0, 0, &
                       MPI_COMM_SELF, requests(2))
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
        got = pack(to, .true.)
        call expect(all(got(:n) == flat(:n)) .and. all(got(n + 1:) == -1), 'a section''s start')
      end do
    end do
  end subroutine

  subroutine dimensions()
    integer, asynchronous :: x(20, 6, 4), y(20, 6, 4)
    integer :: i
    x = reshape([(i, i = 1, size(x))], shape(x))
    y = 0
    call shapes(x(1:20:2, :3, :1), y(2:6, 1:6:2, 4:1:-3))
    call expect(count(y /= 0) == 30, 'the gaps stay')
    call shapes(x(20:1:-7, 5:2:-1, 1:4:3), y(3:3, :, 4:1:-1))
    call shapes(x(:, 1:6:5, 2:3), y(20:1:-1, 2:3, 1:4:2))
    call shapes(x(1:0, 1:6:2, :), y(1:20:2, 1:0, :))
  end subroutine

  subroutine elements()
    type particle
      real(8) :: mass
      integer :: id
    end type
    type(particle), asynchronous :: particles(4)
    character(len=8), asynchronous :: words(4)
    particles = particle(1, -1)
    call MPI_Irecv(particles%id, 4, MPI_INTEGER, left, 0, world, request)
    call MPI_Barrier(world)
    call MPI_Send(a(1:8:2), 4, MPI_INTEGER, right, 0, world)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call expect(all(particles%id == part(left, 1, 8, 2)) .and. all(int(particles%mass) == 1), &
                'a component of an array')
    words = '-'
    call MPI_Sendrecv('abcdefghijk', 11, MPI_CHARACTER, right, 0, words(4:1:-2), 16, &
                      MPI_CHARACTER, left, 0, world, MPI_STATUS_IGNORE)
    call expect(all(words == ['-       ', 'ijk     ', '-       ', 'abcdefgh']), 'long elements')
  end subroutine

  subroutine messages()
    type(MPI_Status) :: status
    type(MPI_Message) :: message
    integer :: n, round
    logical :: flag
    call MPI_Sendrecv(a(9:1:-2), 5, MPI_INTEGER, right, 0, b(1:24:3), 8, MPI_INTEGER, left, 0, &
                      world, status)
    call MPI_Get_count(status, MPI_INTEGER, n)
    call expect(n == 5, 'the count is in the program''s type')
    want(1:13:3) = part(left, 9, 1, -2)
    call verify('a short message')

    ! `sparse` names the first and the third of three; the program goes on using the second.
    call MPI_Irecv(b(1:12:2), 2, sparse, left, 0, world, request)
    b(3) = 7
    call MPI_Send(a, 4, MPI_INTEGER, right, 0, world)
    flag = .false.
    do while (.not. flag)
      call MPI_Request_get_status(request, flag, status)
    end do
    want([1, 5, 7, 11]) = part(left, 1, 4, 1)
    want(3) = 7
    call verify('a type with holes')
    call MPI_Wait(request, status)
    call verify('one copy only')

    call MPI_Irecv(b(1:6:2), 1, triple, left, 0, world, request)
    call MPI_Request_free(request)
    call MPI_Barrier(world)
    call MPI_Send(a, 3, MPI_INTEGER, right, 0, world)
    call MPI_Sendrecv(a, 0, MPI_INTEGER, right, 0, n, 0, MPI_INTEGER, left, 0, world, status)
    want(1:6:2) = part(left, 1, 3, 1)
    call verify('a freed request')

    call MPI_Isend(a(1:6:2), 1, triple, right, 0, world, requests(1))
    call MPI_Mprobe(left, 0, world, message, status)
    call MPI_Imrecv(b(6:1:-2), 1, triple, message, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    want(6:1:-2) = part(left, 1, 6, 2)
    call verify('MPI_Imrecv')

    call MPI_Recv_init(b(12:1:-2), 2, triple, left, 0, world, requests(1))
    call MPI_Send_init(b(13:24:2), 6, MPI_INTEGER, right, 0, world, requests(2))
    do round = 1, 2
      b(13:24:2) = round * a(:6)
      want = b
      call MPI_Startall(2, requests)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      want(12:1:-2) = round * part(left, 1, 6, 1)
      call verify('persistent requests')
    end do
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
    call verify('freeing an inactive request')
  end subroutine

  subroutine partitions()
    integer :: i, round
    logical :: flag
    call MPI_Precv_init(b(12:1:-2), 3, 2_MPI_COUNT_KIND, MPI_INTEGER, left, 0, world, &
                        MPI_INFO_NULL, requests(1))
    call MPI_Psend_init(b(13:24:2), 2, 3_MPI_COUNT_KIND, MPI_INTEGER, right, 0, world, &
                        MPI_INFO_NULL, requests(2))
    do round = 1, 2
      call MPI_Startall(2, requests)
      do i = 1, 0, -1
        b(13 + 6 * i:18 + 6 * i:2) = round * a(1 + 3 * i:3 + 3 * i)
        call MPI_Pready(i, requests(2))
      end do
      want(13:) = b(13:)
      want(12:1:-2) = round * part(left, 1, 6, 1)
      flag = .false.
      do while (.not. flag)
        call MPI_Parrived(requests(1), 1, flag)
      end do
      call expect(all(b(6:8) == want(6:8)), 'a partition that has arrived')
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      call verify('partitions')
    end do
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
  end subroutine

  subroutine collectives()
    type(MPI_Comm) :: ring, side, inter
    integer :: i
    if (rank == 1) b(24:1:-5) = a(:5)
    call MPI_Ibcast(b(24:1:-5), 5, MPI_INTEGER, 1, world, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    want(24:1:-5) = part(1, 1, 5, 1)
    call verify('MPI_Ibcast')

    ! What only the root reads is nonsense elsewhere.
    call MPI_Gather(a(1:3:2), 2, MPI_INTEGER, b(12:1:-2), merge(2, 999, rank == 2), MPI_INTEGER, &
                    2, world)
    if (rank == 2) want(12:1:-2) = [(part(i, 1, 3, 2), i = 0, 2)]
    call verify('MPI_Gather')

    call MPI_Iscatterv(a(24:1:-2), [1, 2, 3], [9, 0, 4], MPI_INTEGER, b(1:9:4), rank + 1, &
                       MPI_INTEGER, 0, world, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (rank == 0) want(1) = 6
    if (rank == 1) want(1:5:4) = [24, 22]
    if (rank == 2) want(1:9:4) = [16, 14, 12]
    call verify('MPI_Iscatterv')

    b(1 + 2 * rank) = a(1)
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, b(1:5:2), 1, MPI_INTEGER, world)
    want(1:5:2) = [1, 101, 201]
    call verify('MPI_Allgather in place')

    call MPI_Alltoallw(a(1:24:2), [1, 1, 1], [0, 12, 24], [(triple, i = 0, 2)], b(24:1:-2), &
                       [3, 1, 3], [36, 16, 0], [MPI_INTEGER, triple, MPI_INTEGER], world)
    want(6:2:-2) = part(0, 1 + 6 * rank, 5 + 6 * rank, 2)
    want(16:12:-2) = part(1, 1 + 6 * rank, 5 + 6 * rank, 2)
    want(24:20:-2) = part(2, 1 + 6 * rank, 5 + 6 * rank, 2)
    call verify('MPI_Alltoallw')

    call MPI_Cart_create(world, 1, [3], [.false.], .false., ring)
    call MPI_Neighbor_alltoall(a(1:3:2), 1, MPI_INTEGER, b(9:1:-8), 1, MPI_INTEGER, ring)
    if (rank > 0) want(9) = 100 * left + 3
    if (rank < 2) want(1) = 100 * right + 1
    call verify('MPI_Neighbor_alltoall')
    call MPI_Comm_free(ring)

    ! The root's side gives no data, and the root gets a block for each rank of the other.
    call MPI_Comm_split(world, min(rank, 1), 0, side)
    call MPI_Intercomm_create(side, 0, world, 1 - min(rank, 1), 0, inter)
    call MPI_Gather(a(1:3:2), merge(999, 2, rank == 0), MPI_INTEGER, b(1:7:2), 2, MPI_INTEGER, &
                    merge(MPI_ROOT, 0, rank == 0), inter)
    if (rank == 0) want(1:7:2) = [101, 103, 201, 203]
    call verify('an intercommunicator')
    call MPI_Comm_free(inter)
    call MPI_Comm_free(side)
  end subroutine

  ! The compiler passes copies of the counts and the wrapper one of the types. None outlasts the call.
  subroutine fleeting_arguments()
    type(MPI_Comm) :: copy
    type(MPI_Datatype) :: types(3)
    integer :: sizes(2, 3), i
    call MPI_Comm_idup(world, copy, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    sizes = reshape([1, 0, 1, 4, 1, 8], shape(sizes))
    types = MPI_INTEGER
    call MPI_Alltoallw_init(a(1:5:2), sizes(1, :), sizes(2, :), types, b(5:1:-2), sizes(1, :), &
                            sizes(2, :), types, copy, MPI_INFO_NULL, requests(1))
    call MPI_Ialltoallw(a, 0 * sizes(1, :), 0 * sizes(2, :), types, b(7:), 0 * sizes(1, :), &
                        0 * sizes(2, :), [(MPI_BYTE, i = 1, 3)], copy, requests(2))
    call MPI_Start(requests(1))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    want(5:1:-2) = [1, 101, 201] + 2 * rank
    call verify('counts with gaps')
    call MPI_Request_free(requests(1))
    call MPI_Comm_free(copy)
  end subroutine

  subroutine without_bounds(assumed)
    integer :: assumed(2, *)
    integer, pointer :: none(:, :)
    integer, target :: some(4, 4)
    type(MPI_Win) :: win
    call MPI_Sendrecv(assumed, 6, MPI_INTEGER, right, 0, b(1:11:2), 6, MPI_INTEGER, left, 0, world, &
                      MPI_STATUS_IGNORE)
    want(1:11:2) = part(left, 1, 6, 1)
    call verify('an array of assumed size')
#ifdef __GFORTRAN__
    ! Not Fortran, but common. The old bounds stay in the descriptor.
    none => some(::2, ::2)
    nullify (none)
    call MPI_Win_create(none, 0_aint, 4, MPI_INFO_NULL, world, win)
    call MPI_Win_free(win)
#endif
  end subroutine

  subroutine reductions()
    integer :: round, sums(length)
    sums = of(0) + of(1) + of(2)
    call MPI_Allreduce(a(9:1:-2), b(1:15:3), 5, MPI_INTEGER, MPI_SUM, world)
    want(1:15:3) = sums(9:1:-2)
    call verify('MPI_Allreduce')

    call MPI_Ireduce(a(1:9:2), b(9:1:-2), 5, MPI_INTEGER, MPI_SUM, 1, world, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (rank == 1) want(9:1:-2) = sums(1:9:2)
    call verify('MPI_Ireduce')

    call MPI_Allreduce_init(MPI_IN_PLACE, b(1:7:2), 2, MPI_2INTEGER, MPI_MAXLOC, world, &
                            MPI_INFO_NULL, request)
    do round = 1, 2
      b(1:7:2) = [round * rank, rank, -rank, rank]
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      want(1:7:2) = [2 * round, 2, 0, 0]
      call verify('a persistent reduction of pairs')
    end do
    call MPI_Request_free(request)

    call MPI_Reduce_scatter(a(1:12:2), b(1:1 + 2 * rank:2), [1, 2, 3], MPI_INTEGER, MPI_SUM, world)
    want(1:1 + 2 * rank:2) = sums(1 + rank * (rank + 1):1 + rank * (rank + 3):2)
    call verify('MPI_Reduce_scatter')

    b(1:12:2) = a(:6)
    call MPI_Reduce_scatter_block(MPI_IN_PLACE, b(1:12:2), 2, MPI_INTEGER, MPI_SUM, world)
    b(5:12:2) = -1
    want(1:3:2) = sums(1 + 2 * rank:2 + 2 * rank)
    call verify('MPI_Reduce_scatter_block in place')

    call MPI_Reduce_local(a(1:5:2), b(5:1:-2), 3, MPI_INTEGER, MPI_SUM)
    want(5:1:-2) = a(1:5:2) - 1
    call verify('MPI_Reduce_local')
  end subroutine

  subroutine packing()
    integer :: position
    position = 4
    call MPI_Pack(a(9:1:-4), 3, MPI_INTEGER, b(1:9:2), 20, position, world)
    position = 4
    call MPI_Unpack(b(1:9:2), 20, position, b(20:16:-2), 1, triple, world)
    want(3:7:2) = a(9:1:-4)
    want(20:16:-2) = a(9:1:-4)
    call verify('packing')
  end subroutine

  subroutine windows()
    integer, asynchronous :: shown(length)
    type(MPI_Win) :: win
    shown = a
    call MPI_Win_create(shown, 4_aint * length, 4, MPI_INFO_NULL, world, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(b(9:1:-4), 3, MPI_INTEGER, right, 0_aint, 3, MPI_INTEGER, win)
    call MPI_Get(b(10:14:2), 1, triple, right, 3_aint, 3, MPI_INTEGER, win)
    call MPI_Put(a(5:1:-2), 1, triple, right, 6_aint, 3, MPI_INTEGER, win)
    call MPI_Put(a(5:1:-2), 1, triple, MPI_PROC_NULL, 6_aint, 3, MPI_INTEGER, win)
    call MPI_Accumulate(a(1:3:2), 2, MPI_INTEGER, right, 9_aint, 2, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_fence(MPI_MODE_NOSUCCEED, win)
    call expect(all(shown(7:9) == part(left, 5, 1, -2)), 'MPI_Put')
    call expect(all(shown(10:11) == a(10:11) + part(left, 1, 3, 2)), 'MPI_Accumulate')
    want(9:1:-4) = part(right, 1, 3, 1)
    want(10:14:2) = part(right, 4, 6, 1)
    call verify('MPI_Get')

    call MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win)
    call MPI_Rget_accumulate(a(1:5:2), 3, MPI_INTEGER, b(5:1:-2), 1, triple, right, 12_aint, 3, &
                             MPI_INTEGER, MPI_REPLACE, win, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Fetch_and_op(a(1:3:2), b(9:7:-2), MPI_2INTEGER, right, 20_aint, MPI_NO_OP, win)
    call MPI_Win_unlock(right, win)
    want(5:1:-2) = part(right, 13, 15, 1)
    want(9:7:-2) = part(right, 21, 22, 1)
    call verify('fetching')
    call MPI_Win_free(win)
  end subroutine

  subroutine files()
    type(MPI_File) :: file
    integer(offset) :: mine
    call MPI_File_open(world, 'data ', MPI_MODE_RDWR + MPI_MODE_CREATE + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file)
    call MPI_File_set_view(file, 0_offset, MPI_INTEGER, MPI_INTEGER, 'external32', MPI_INFO_NULL)
    mine = 9 * rank
    call MPI_File_write_at(file, mine, a(5:1:-2), 3, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_iwrite_at(file, mine + 3, a(7:11:2), 1, triple, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_File_write_at_all_begin(file, mine + 6, a(13:17:2), 1, triple)
    call MPI_File_write_at_all_end(file, a(13:17:2), MPI_STATUS_IGNORE)

    call MPI_File_iread_at_all(file, mine, b(18:1:-2), 9, MPI_INTEGER, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    want(18:1:-2) = a([5, 3, 1, 7, 9, 11, 13, 15, 17])
    call verify('a non-blocking read')
    call MPI_File_read_at_all_begin(file, mine + 3, b(12:1:-2), 2, triple)
    call MPI_File_read_at_all_end(file, b(12:1:-2), MPI_STATUS_IGNORE)
    want(12:1:-2) = a(7:17:2)
    call verify('a split collective')
    call MPI_File_close(file)
  end subroutine

  subroutine mistakes()
    type(MPI_Win) :: win
    integer :: error
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
    call MPI_Irecv(b(1:5:2), 4, MPI_INTEGER, left, 0, world, request, error)
    call expect(error == MPI_ERR_COUNT, 'a section that is too small')
    call MPI_Allgatherv(a, 1, MPI_INTEGER, b(1:5:2), [1, 1, 1], [0, 1, -1], MPI_INTEGER, world, error)
    call expect(error == MPI_ERR_COUNT, 'a block before the section')
    call MPI_Send(a(1:5:2), 3, MPI_DATATYPE_NULL, right, 0, world, error)
    call expect(error == MPI_ERR_TYPE, 'no datatype')
    call MPI_Iallreduce(a(1:5:2), b(1:5:2), 3, MPI_INTEGER, MPI_OP_NULL, world, request, error)
    call expect(error == MPI_ERR_OP, 'no operation')
    call MPI_Win_create(b(1:5:2), 12_aint, 4, MPI_INFO_NULL, world, win, error)
    call expect(error == MPI_ERR_BUFFER, 'a window with gaps')
    call verify('calls that fail')
  end subroutine
end module

program sections
  use cases
  implicit none
  call MPI_Init()
  call MPI_Comm_rank(world, rank)
  call MPI_Comm_size(world, ranks)
  call find_neighbours()
  call MPI_Type_contiguous(3, MPI_INTEGER, triple)
  call MPI_Type_commit(triple)
  call MPI_Type_vector(2, 1, 2, MPI_INTEGER, sparse)
  call MPI_Type_commit(sparse)
  a = of(rank)
  b = -1
  want = -1
  call dimensions()
  call elements()
  call messages()
  call partitions()
  call collectives()
  call fleeting_arguments()
  call without_bounds(a)
  call reductions()
  call packing()
  call windows()
  call files()
  call mistakes()
  call MPI_Type_free(triple)
  call MPI_Type_free(sparse)
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'passed'
end program
