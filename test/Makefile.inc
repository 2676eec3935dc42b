.PHONY: built-sources test-programs
# Only "all", "check" and "install" make these by themselves before they compile.
built-sources: $(BUILT_SOURCES)
test-programs: $(check_PROGRAMS) $(MPI_TESTS)

# The other tests need Weft installed under the build directory; contrib/check sees to that.
CLEANFILES += test-results
check-local: test-programs
	$(srcdir)/test/run --build . test/unit

installcheck-local:
	'$(bindir)/mpirun' -n 2 '$(bindir)/weft_bench' --validate --sizes 8,64k collectives

# The tarball gets all of these folders, except what a build in the source tree leaves there.
dist-hook:
	target=$$(cd '$(distdir)' && pwd) && cd '$(srcdir)' && \
	find contrib docs test '(' -name '.?*' -o -name __pycache__ ')' -prune -o -type f \
	    ! -name '*.o' ! -name '*.a' ! -name '*~' \
	    $(patsubst %,! -path %,$(check_PROGRAMS) $(EXTRA_PROGRAMS) $(MPI_TESTS) $(DEBUG_TESTS)) -print0 | \
	tar -c --null -T - | tar -x -C "$$target"
include test/io/Makefile.inc
include test/stress/Makefile.inc
