# Each C file here is one program.
MPI_TESTS = $(patsubst $(srcdir)/%.c,%,$(wildcard $(srcdir)/test/mpi/*.c))
CLEANFILES += $(MPI_TESTS)
$(MPI_TESTS): %: %.c $(wildcard $(srcdir)/test/*/*.h) libmpi_abi.la
	@$(MKDIR_P) $(@D)
	$(AM_V_CCLD)$(LINK) -no-install $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(CPPFLAGS) $< \
	    libmpi_abi.la -ldl -lm $(LIBS)
