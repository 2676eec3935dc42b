libmpi_abi_la_SOURCES += ompi/coll/call.c ompi/coll/call.h ompi/coll/move.c ompi/coll/reduce.c

check_PROGRAMS += test/mpi/coll_cases test/mpi/coll_reference
test_mpi_coll_cases_LDADD = libmpi_abi.la
test_mpi_coll_reference_LDADD = libmpi_abi.la
