check_PROGRAMS += test/fault/cases test/fault/chaos
test_fault_cases_LDADD = libmpi_abi.la
test_fault_cases_LDFLAGS = -no-install
test_fault_chaos_SOURCES = test/fault/chaos.c test/fault/faults.c test/fault/faults.h
test_fault_chaos_LDADD = libmpi_abi.la -ldl
test_fault_chaos_LDFLAGS = -no-install -export-dynamic
