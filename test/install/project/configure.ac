AC_INIT([sum], [1])
AC_PROG_CC
AC_CHECK_FUNC([MPI_Init], [], [AC_MSG_ERROR([MPI_Init does not link])])
AC_CHECK_HEADER([mpi.h], [], [AC_MSG_ERROR([mpi.h does not compile])], [/**/])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
