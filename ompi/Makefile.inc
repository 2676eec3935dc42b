# The bodies of MPI's calls. They name no MPI_ function, so that any binding can be linked with them.
noinst_LIBRARIES += libompi.a
libompi_a_SOURCES = ompi/api/bodies.h ompi/api/observed.c ompi/api/observed.h \
    ompi/api/arguments.h ompi/core/abi.h \
    ompi/core/attribute.c ompi/core/attribute.h ompi/core/call.h ompi/core/environment.c \
    ompi/core/environment.h ompi/core/errhandler.c ompi/core/error.h ompi/core/error_code.c \
    ompi/core/foreign.c ompi/core/foreign.h \
    ompi/core/generalized.c ompi/core/handle.c ompi/core/handle.h ompi/core/info.c \
    ompi/core/info.h ompi/core/init.c ompi/core/init.h ompi/core/object.h ompi/core/request.c \
    ompi/core/request.h ompi/core/session.c ompi/core/session.h ompi/core/status.c \
    ompi/core/stage.h \
    ompi/core/status.h ompi/core/text.c ompi/core/text.h ompi/core/wait.c \
    ompi/comm/comm.c ompi/comm/comm.h ompi/comm/construct.c ompi/comm/group.c ompi/comm/group.h \
    ompi/comm/hardware.c \
    ompi/p2p/buffered.c ompi/p2p/buffered.h ompi/p2p/exchange.c ompi/p2p/message.h \
    ompi/p2p/pairing.c ompi/p2p/pairing.h ompi/p2p/partitioned.c ompi/p2p/persistent.c \
    ompi/p2p/probe.c ompi/p2p/transfer.h \
    ompi/topo/cart.c ompi/topo/dims.c ompi/topo/distributed.c ompi/topo/graph.c \
    ompi/topo/topology.c ompi/topo/topology.h \
    ompi/coll/call.c ompi/coll/call.h ompi/coll/move.c ompi/coll/reduce.c ompi/coll/reduce.h \
    ompi/datatype/build.c ompi/datatype/create.c ompi/datatype/datatype.h ompi/datatype/pack.c \
    ompi/datatype/predefined.c ompi/datatype/query.c ompi/datatype/recipe.h \
    ompi/datatype/nonstandard.h ompi/datatype/removed.c \
    ompi/file/access.c ompi/file/access.h ompi/file/calls.c ompi/file/datarep.c \
    ompi/file/datarep.h ompi/file/file.c ompi/file/file.h ompi/file/hints.c ompi/file/view.c \
    ompi/dynamic/connect.c ompi/dynamic/connect.h ompi/dynamic/dynamic.h ompi/dynamic/names.c \
    ompi/dynamic/names.h ompi/dynamic/parameters.c ompi/dynamic/parameters.h \
    ompi/dynamic/port.c ompi/dynamic/port.h ompi/dynamic/port_name.c \
    ompi/dynamic/port_name.h ompi/dynamic/request.c ompi/dynamic/request.h ompi/dynamic/spawn.c \
    ompi/fault/calls.c \
    ompi/op/op.c ompi/op/op.h \
    ompi/rma/access.c ompi/rma/access.h ompi/rma/epoch.c ompi/rma/window.c ompi/rma/window.h \
    ompi/mpi_t/control.c ompi/mpi_t/mpi_t.c ompi/mpi_t/mpi_t.h ompi/mpi_t/performance.c \
    ompi/mpi_t/bound.c ompi/mpi_t/bound.h ompi/mpi_t/events.c \
    ompi/observe/check.h ompi/observe/collective.c ompi/observe/hooks.h ompi/observe/leaks.c \
    ompi/observe/messages.c ompi/observe/observe.c ompi/observe/observing.h ompi/observe/origin.c \
    ompi/observe/origin.h ompi/observe/profile.c ompi/observe/profile.h ompi/observe/signature.c \
    ompi/observe/trace.c
ompi/api/observed.o: private CFLAGS += -g1

# The standard ABI, with one file of entry points for each file of the table.
include_HEADERS += include/mpi.h include/mpi-ext.h
library_PROGRAMS += libmpi_abi.so.1
C_ENTRY_POINTS = \
    ompi/bindings/c/generated/abi.c ompi/bindings/c/generated/attribute.c \
    ompi/bindings/c/generated/coll.c ompi/bindings/c/generated/comm.c \
    ompi/bindings/c/generated/datatype.c ompi/bindings/c/generated/dynamic.c \
    ompi/bindings/c/generated/environment.c ompi/bindings/c/generated/error.c \
    ompi/bindings/c/generated/file.c ompi/bindings/c/generated/group.c \
    ompi/bindings/c/generated/info.c ompi/bindings/c/generated/mpi_t.c \
    ompi/bindings/c/generated/op.c ompi/bindings/c/generated/p2p.c \
    ompi/bindings/c/generated/request.c ompi/bindings/c/generated/rma.c \
    ompi/bindings/c/generated/session.c ompi/bindings/c/generated/topology.c \
    ompi/bindings/c/generated/removed.c ompi/bindings/c/generated/fault.c
libmpi_abi_so_1_SOURCES = $(C_ENTRY_POINTS) ompi/bindings/c/convert.c ompi/bindings/c/convert.h \
    ompi/bindings/c/foreign.c ompi/bindings/c/foreign.h
libmpi_abi_so_1_LDADD = libompi.a libweft.so.0 $(HWLOC_LIBS)
# Never unloaded, since sessions leave an exit handler.
libmpi_abi_so_1_LDFLAGS = $(LIBRARY_FLAGS) -Wl,-z,nodelete

# What comes from the table. The tarball carries it, so only a checkout needs Python.
GENERATED = include/mpi.h include/mpi-ext.h ompi/api/bodies.h ompi/api/observed.h \
    ompi/api/observed.c ompi/api/pages.man $(C_ENTRY_POINTS) $(FORTRAN_GENERATED) $(X_GENERATED)
GENERATOR_INPUTS = $(srcdir)/VERSION $(srcdir)/include/mpi.h.in $(srcdir)/include/mpi-ext.h.in \
    $(srcdir)/ompi/api/notes.txt $(wildcard $(srcdir)/ompi/api/*.api $(srcdir)/ompi/bindings/*.py)
BUILT_SOURCES += $(GENERATED)
MAINTAINERCLEANFILES = $(GENERATED)
EXTRA_DIST += $(GENERATOR_INPUTS) ompi/api/README.md ompi/api/pages.man
# One run writes them all. Only a pattern rule can say so before GNU make 4.3, so % stands for an "i".
GENERATED_PATTERNS = $(subst include/,%nclude/,$(subst ompi/,omp%/,$(GENERATED)))
$(GENERATED_PATTERNS): $(GENERATOR_INPUTS) $(FORTRAN_INPUTS) $(X_INPUTS)
	$(AM_V_GEN)$(PYTHON) -B $(srcdir)/ompi/bindings/generate.py --in-place $(GENERATED)

# The man pages come as one file, which is quicker to make and to pack than seven hundred.
INSTALL_HOOKS += install-call-pages
UNINSTALL_HOOKS += uninstall-call-pages
REMOVE_CALL_PAGES = sed -n 's/^\.\\" file //p' $< | (cd '$(DESTDIR)$(mandir)/man3' && xargs rm -f)
install-call-pages: ompi/api/pages.man
	$(MKDIR_P) '$(DESTDIR)$(mandir)/man3' && $(REMOVE_CALL_PAGES)
	umask 022 && $(AWK) -v folder='$(DESTDIR)$(mandir)/man3/' \
	    '/^\.\\" file / { close(page); page = folder $$3; next } { print >page }' $<
uninstall-call-pages: ompi/api/pages.man
	test ! -d '$(DESTDIR)$(mandir)/man3' || $(REMOVE_CALL_PAGES)

include ompi/bindings/fortran/Makefile.inc
include ompi/bindings/translate/Makefile.inc

if HAVE_CMOCKA
check_PROGRAMS += test/unit/attribute
test_unit_attribute_LDADD = libompi.a libweft.so.0 $(HWLOC_LIBS) $(CMOCKA_LIBS)
endif

check_PROGRAMS += test/fuzz/port_name
test_fuzz_port_name_LDADD = libompi.a $(FUZZ_LIBS)

include test/mpi/Makefile.inc
