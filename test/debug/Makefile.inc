# Without optimisation, so that each function keeps its frame and each statement its line.
DEBUG_TESTS = test/debug/crashes test/debug/mistakes test/debug/timed test/debug/waits
CLEANFILES += $(DEBUG_TESTS)
test-programs: $(DEBUG_TESTS)
$(DEBUG_TESTS): %: %.c test/mpi/seeded.h libmpi_abi.so.1
	@$(MKDIR_P) $(@D)
	$(AM_V_CCLD)$(LINK) $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(CPPFLAGS) -g -O0 \
	    $< libmpi_abi.so.1 $(LIBS)
