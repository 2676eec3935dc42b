check_PROGRAMS += test/io/access test/io/faults test/io/handles test/io/model
test_io_access_LDADD = libmpi_abi.so.1
test_io_faults_LDADD = libmpi_abi.so.1
test_io_faults_LDFLAGS = $(AM_LDFLAGS) -rdynamic
test_io_handles_LDADD = libmpi_abi.so.1
test_io_model_LDADD = libmpi_abi.so.1
