libmpi_abi_la_SOURCES += ompi/rma/access.c ompi/rma/epoch.c ompi/rma/window.c ompi/rma/window.h

check_PROGRAMS += test/mpi/rma
test_mpi_rma_LDADD = libmpi_abi.la
