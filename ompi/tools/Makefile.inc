bin_PROGRAMS += ompi/tools/weft_bench/weft_bench
dist_man1_MANS += ompi/tools/weft_bench/weft_bench.1
ompi_tools_weft_bench_weft_bench_SOURCES = ompi/tools/weft_bench/bench.h \
    ompi/tools/weft_bench/collectives.c ompi/tools/weft_bench/job.c ompi/tools/weft_bench/main.c \
    ompi/tools/weft_bench/datatypes.c ompi/tools/weft_bench/files.c ompi/tools/weft_bench/pairs.c \
    ompi/tools/weft_bench/patterns.c ompi/tools/weft_bench/threads.c \
    ompi/tools/weft_bench/progress.c ompi/tools/weft_bench/trial.c ompi/tools/weft_bench/windows.c
ompi_tools_weft_bench_weft_bench_LDADD = libmpi_abi.so.1
ompi_tools_weft_bench_weft_bench_CFLAGS = $(AM_CFLAGS) -fplt
ompi_tools_weft_bench_weft_bench_LDFLAGS = $(PROGRAM_RUN_PATH) \
    -Wl,--unresolved-symbols=ignore-all,--export-dynamic,-z,lazy,--no-as-needed

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = ompi/tools/mpicc/weft.pc ompi/tools/mpicc/weft-mpi.pc \
    ompi/tools/mpicc/weft-mpi-fort.pc
bin_SCRIPTS += ompi/tools/mpicc/mpicc
dist_man1_MANS += ompi/tools/mpicc/mpicc.1
CLEANFILES += ompi/tools/mpicc/mpicc $(pkgconfig_DATA)
EXTRA_DIST += ompi/tools/mpicc/mpicc.in $(pkgconfig_DATA:=.in)

pc_path = $(patsubst ./%,$${pcfiledir}/%,$(call way,$(pkgconfigdir),$(1)))
ompi/tools/mpicc/mpicc $(pkgconfig_DATA): %: %.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|[@]CC@|$(CC)|' -e 's|[@]CXX@|$(CXX)|' \
	    -e 's|[@]FC@|$(FC)|' -e 's|[@]WRAPPER_FCFLAGS@|$(WRAPPER_FCFLAGS)|' \
	    -e 's|[@]FORTRAN_REQUIRES@|$(if $(FC),,weft-was-built-without-fortran)|' \
	    -e 's|[@]includedir@|$(includedir)|g' -e 's|[@]libdir@|$(libdir)|g' \
	    -e 's|[@]bindir@|$(bindir)|' -e 's|[@]way_to_libdir@|$(call way,$(bindir),$(libdir))|' \
	    -e 's|[@]way_to_includedir@|$(call way,$(bindir),$(includedir))|' \
	    -e 's|[@]pc_includedir@|$(call pc_path,$(includedir))|' \
	    -e 's|[@]pc_libdir@|$(call pc_path,$(libdir))|' \
	    -e 's|[@]SANITIZE@|$(filter -fsanitize=%,$(CFLAGS))|' -e 's|[@]VERSION@|$(VERSION)|' $< >$@

# The names that build systems ask pkg-config for belong to the system's MPI, so they are kept in
# a folder that is searched only on request.
wrapper_names = mpicxx mpic++ mpiCC mpifort mpif90 mpif77
pkgconfig_names = mpi mpi-c mpi-cxx ompi ompi-c ompi-cxx
pkgconfig_fortran_names = mpi-fort ompi-fort ompi-f90 ompi-f77
INSTALL_HOOKS += install-wrapper-names
UNINSTALL_HOOKS += uninstall-wrapper-names
install-wrapper-names: $(pkgconfig_DATA)
	$(MKDIR_P) '$(DESTDIR)$(bindir)' '$(DESTDIR)$(man1dir)' '$(DESTDIR)$(pkgconfigdir)/weft'
	for name in $(wrapper_names); do ln -sf mpicc '$(DESTDIR)$(bindir)'/$$name && \
	    ln -sf mpicc.1 '$(DESTDIR)$(man1dir)'/$$name.1 || exit; done
	for pair in $(pkgconfig_names:=:weft-mpi) $(pkgconfig_fortran_names:=:weft-mpi-fort); do \
	    file='$(DESTDIR)$(pkgconfigdir)'/weft/$${pair%:*}.pc && rm -f "$$file" && \
	    sed 's|{pcfiledir}|&/..|' ompi/tools/mpicc/$${pair#*:}.pc >"$$file" && \
	    chmod 644 "$$file" || exit; done
uninstall-wrapper-names:
	for name in $(wrapper_names); do \
	    rm -f '$(DESTDIR)$(bindir)'/$$name '$(DESTDIR)$(man1dir)'/$$name.1; done
	for name in $(pkgconfig_names) $(pkgconfig_fortran_names); do \
	    rm -f '$(DESTDIR)$(pkgconfigdir)'/weft/$$name.pc; done
