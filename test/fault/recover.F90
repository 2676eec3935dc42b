! Rank 1 dies, and the others make every call of fault tolerance.
program recover
#if defined(USE_MPI_F08)
  use mpi_f08
  use mpi_f08_ext
  implicit none
  type(MPI_Comm) :: smaller
  type(MPI_Group) :: failed
  type(MPI_Request) :: request
#else
#if defined(USE_MPI)
  use mpi
  use mpi_ext
  implicit none
#else
  implicit none
  include 'mpif.h'
  include 'mpif-ext.h'
#endif
  integer :: smaller, failed, request
#endif
  integer :: rank, number, error
  integer, asynchronous :: flag
  logical :: is_revoked

  call MPI_Init(error)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 1) call kill(getpid(), 9)

  flag = 4 + rank
  call MPIX_Comm_agree(MPI_COMM_WORLD, flag, error)
  if (error /= MPIX_ERR_PROC_FAILED .or. flag /= 4) error stop 'agree'
  call MPIX_Comm_get_failed(MPI_COMM_WORLD, failed, error)
  call MPI_Group_size(failed, number, error)
  if (number /= 1) error stop 'get_failed'
  call MPIX_Comm_failure_ack(MPI_COMM_WORLD, error)
  call MPIX_Comm_ack_failed(MPI_COMM_WORLD, 0, number, error)
  if (number /= 1) error stop 'ack_failed'
  call MPIX_Comm_failure_get_acked(MPI_COMM_WORLD, failed, error)
  call MPI_Group_size(failed, number, error)
  if (number /= 1) error stop 'failure_get_acked'
  flag = 1 + rank
  call MPIX_Comm_iagree(MPI_COMM_WORLD, flag, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  if (error /= MPI_SUCCESS .or. flag /= 1) error stop 'iagree'

  call MPIX_Comm_revoke(MPI_COMM_WORLD, error)
  call MPIX_Comm_is_revoked(MPI_COMM_WORLD, is_revoked, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  if (error /= MPIX_ERR_REVOKED .or. .not. is_revoked) error stop 'revoke'
  call MPIX_Comm_shrink(MPI_COMM_WORLD, smaller, error)
  call MPIX_Comm_ishrink(MPI_COMM_WORLD, smaller, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_Comm_size(smaller, number, error)
  if (number /= 2) error stop 'shrink'
  call MPI_Finalize(error)
  print '(a)', 'ok'
end program
