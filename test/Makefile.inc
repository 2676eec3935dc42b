EXTRA_DIST += test/run test/lib.sh test/lsan.supp \
    test/rig/agent test/rig/as-user test/rig/common.sh test/rig/guest \
    test/rig/guest-init test/rig/guest-main test/rig/hosts test/rig/kernel test/tools/faulty.c \
    test/install/libmpi_abi.symbols test/install/libweft.symbols test/install/project

dist-hook:
	cd $(srcdir) && find test -name '*.test' | xargs cp --parents -t $(abs_builddir)/$(distdir)

.PHONY: test-programs
test-programs: $(check_LTLIBRARIES) $(check_PROGRAMS)
