C     A program as they were written for MPI 1: fixed form, implicit
C     types, and buffers of several types in one call.
      PROGRAM FIXED
      INCLUDE 'mpif.h'
      INTEGER STATUS(MPI_STATUS_SIZE)
      DOUBLE PRECISION D, START
      CALL MPI_INIT(IERR)
      START = MPI_WTIME()
      CALL MPI_COMM_RANK(MPI_COMM_WORLD, ME, IERR)
      N = ME + 1
      D = ME + 0.5D0
      CALL MPI_ALLREDUCE(MPI_IN_PLACE, N, 1, MPI_INTEGER, MPI_SUM,
     &                   MPI_COMM_WORLD, IERR)
      CALL MPI_ALLREDUCE(MPI_IN_PLACE, D, 1, MPI_DOUBLE_PRECISION,
     &                   MPI_MAX, MPI_COMM_WORLD, IERR)
      CALL MPI_SENDRECV(ME, 1, MPI_INTEGER, 1 - ME, 7, K, 1,
     &                  MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG,
     &                  MPI_COMM_WORLD, STATUS, IERR)
      IF (MPI_WTIME() .LT. START .OR. MPI_WTICK() .GT. 1) STOP 1
      IF (ME .EQ. 0) PRINT '(I2, F4.1, 3I2)', N, D, K,
     &                     STATUS(MPI_SOURCE), STATUS(MPI_TAG)
      CALL MPI_FINALIZE(IERR)
      END
