# What every daemon needs to bind its ranks.
noinst_LIBRARIES += liborte_map.a
liborte_map_a_SOURCES = orte/plan.h orte/map/bind.c orte/map/bind.h orte/map/cpu_list.c \
    orte/map/cpu_list.h orte/map/machine.c orte/map/machine.h orte/map/policy.c orte/map/policy.h

# mpirun up to the moment of launch.
noinst_LIBRARIES += liborte_cli.a
liborte_cli_a_SOURCES = orte/cli/cmdline.c orte/cli/cmdline.h orte/cli/display.c \
    orte/cli/display.h orte/cli/environment.c orte/cli/environment.h orte/cli/hosts.c \
    orte/cli/hosts.h orte/cli/local.c orte/cli/local.h orte/cli/options.c orte/cli/options.h \
    orte/cli/parameters.c orte/cli/parameters.h orte/cli/placement.c orte/cli/placement.h \
    orte/cli/planner.c orte/cli/planner.h orte/cli/rankfile.c orte/cli/rankfile.h \
    orte/cli/tools.c orte/cli/tools.h \
    orte/map/arena.c orte/map/arena.h orte/map/mapper.c orte/map/mapper.h

bin_PROGRAMS += mpirun
mpirun_SOURCES = orte/tools/mpirun/main.c
mpirun_LDADD = liborte_daemon.a liborte_cli.a liborte_map.a libweft.so.0 $(DAEMON_LIBS)
# So that a debugger finds the MPIR table after the program has been stripped.
mpirun_LDFLAGS = $(PROGRAM_FLAGS) -rdynamic
dist_man1_MANS += orte/tools/mpirun/mpirun.1

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = contrib/completion/mpirun

check_PROGRAMS += test/fuzz/appfile test/fuzz/rankfile
test_fuzz_appfile_LDADD = liborte_cli.a liborte_map.a $(FUZZ_LIBS)
test_fuzz_rankfile_LDADD = liborte_cli.a liborte_map.a $(FUZZ_LIBS)

INSTALL_HOOKS += install-mpiexec
UNINSTALL_HOOKS += uninstall-mpiexec
completed_names = mpiexec ompi_info weft_info
install-mpiexec:
	$(MKDIR_P) '$(DESTDIR)$(man1dir)' '$(DESTDIR)$(completiondir)'
	ln -sf mpirun '$(DESTDIR)$(bindir)/mpiexec'
	ln -sf mpirun.1 '$(DESTDIR)$(man1dir)/mpiexec.1'
	for name in $(completed_names); do ln -sf mpirun '$(DESTDIR)$(completiondir)'/$$name || exit; done
uninstall-mpiexec:
	rm -f '$(DESTDIR)$(bindir)/mpiexec' '$(DESTDIR)$(man1dir)/mpiexec.1'
	for name in $(completed_names); do rm -f '$(DESTDIR)$(completiondir)'/$$name; done
