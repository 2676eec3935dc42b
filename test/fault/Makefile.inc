check_PROGRAMS += test/fault/cases test/fault/chaos test/fault/initial test/fault/interrupt \
    test/fault/joined test/fault/leaks
test_fault_cases_LDADD = libmpi_abi.so.1
test_fault_chaos_SOURCES = test/fault/chaos.c test/fault/faults.c test/fault/faults.h
test_fault_chaos_LDADD = libmpi_abi.so.1 -ldl
test_fault_chaos_LDFLAGS = $(AM_LDFLAGS) -rdynamic
test_fault_initial_LDADD = libmpi_abi.so.1
test_fault_interrupt_LDADD = libmpi_abi.so.1
test_fault_joined_LDADD = libmpi_abi.so.1
test_fault_leaks_LDADD = libmpi_abi.so.1
