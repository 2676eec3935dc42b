! What the test programs share. It uses no interface of MPI, so that each can bring its own.
module checks
  implicit none
  integer :: rank, ranks, left, right
contains
  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(len=*), intent(in) :: what
    if (holds) return
    print '(a, i0, 2a)', 'rank ', rank, ' expected: ', what
    error stop 1
  end subroutine

  subroutine find_neighbours()
    left = modulo(rank - 1, ranks)
    right = modulo(rank + 1, ranks)
  end subroutine
end module
