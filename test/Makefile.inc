EXTRA_DIST += test/run test/lib.sh

.PHONY: test-programs
test-programs: $(check_LTLIBRARIES) $(check_PROGRAMS)
