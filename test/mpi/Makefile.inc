# Each C file here is one program.
MPI_TESTS = $(patsubst $(srcdir)/%.c,%,$(wildcard $(srcdir)/test/mpi/*.c))
MPI_TEST_OBJECTS = $(MPI_TESTS:=.o)
CLEANFILES += $(MPI_TESTS) $(MPI_TEST_OBJECTS)
$(MPI_TEST_OBJECTS): %.o: %.c $(wildcard $(srcdir)/test/*/*.h) include/mpi.h
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(COMPILE) -c -o $@ $<
$(MPI_TESTS): %: %.o libmpi_abi.so.1
	$(AM_V_CCLD)$(LINK) $^ -ldl -lm $(LIBS)
