check_PROGRAMS += test/mpi/coll_cases test/mpi/coll_reference test/mpi/comms test/mpi/datatypes \
    test/mpi/errors test/mpi/lifecycle test/mpi/p2p test/mpi/requests test/mpi/rma test/mpi/scale \
    test/mpi/threads test/mpi/tools test/mpi/topologies
test_mpi_coll_cases_LDADD = libmpi_abi.la
test_mpi_coll_reference_LDADD = libmpi_abi.la
test_mpi_comms_LDADD = libmpi_abi.la
test_mpi_datatypes_LDADD = libmpi_abi.la
test_mpi_errors_LDADD = libmpi_abi.la
test_mpi_lifecycle_LDADD = libmpi_abi.la -ldl
test_mpi_p2p_LDADD = libmpi_abi.la
test_mpi_requests_LDADD = libmpi_abi.la
test_mpi_rma_LDADD = libmpi_abi.la
test_mpi_scale_LDADD = libmpi_abi.la
test_mpi_threads_LDADD = libmpi_abi.la
test_mpi_tools_LDADD = libmpi_abi.la
test_mpi_topologies_LDADD = libmpi_abi.la
