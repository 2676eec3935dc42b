# Fortran's library, include file and modules.
FORTRAN_DIR = ompi/bindings/fortran
FORTRAN_GENERATED = include/mpif.h ompi/bindings/fortran/generated/wrappers.c \
    ompi/bindings/fortran/generated/mpi_f08_types.f90 ompi/bindings/fortran/generated/mpi.f90 \
    ompi/bindings/fortran/generated/mpi_f08.f90 ompi/bindings/fortran/generated/mpi_ext.f90 \
    ompi/bindings/fortran/generated/mpi_f08_ext.f90
FORTRAN_INPUTS = $(wildcard $(srcdir)/$(FORTRAN_DIR)/*.py $(srcdir)/$(FORTRAN_DIR)/*.f90.in)
EXTRA_DIST += $(FORTRAN_GENERATED) $(FORTRAN_INPUTS) $(FORTRAN_DIR)/README.md

if HAVE_FORTRAN
library_PROGRAMS += libmpifort_abi.so.1
include_HEADERS += include/mpif.h include/mpif-ext.h
nodist_include_HEADERS = include/mpi_f08_types.mod include/mpi.mod include/mpi_f08.mod \
    include/mpi_ext.mod include/mpi_f08_ext.mod
FORTRAN_OBJECTS = $(FORTRAN_DIR)/mpi_f08_types.o $(FORTRAN_DIR)/mpi.o $(FORTRAN_DIR)/mpi_f08.o \
    $(FORTRAN_DIR)/mpi_ext.o $(FORTRAN_DIR)/mpi_f08_ext.o
CLEANFILES += $(nodist_include_HEADERS) $(FORTRAN_OBJECTS)

libmpifort_abi_so_1_SOURCES = ompi/bindings/fortran/generated/wrappers.c \
    ompi/bindings/fortran/callback.c ompi/bindings/fortran/callback.h \
    ompi/bindings/fortran/convert.c ompi/bindings/fortran/convert.h \
    ompi/bindings/fortran/dialect.c ompi/bindings/fortran/dialect.h \
    ompi/bindings/fortran/section.c ompi/bindings/fortran/section.h ompi/bindings/fortran/stage.c
libmpifort_abi_so_1_LDADD = $(FORTRAN_OBJECTS) libmpi_abi.so.1 libweft.so.0
# Never unloaded, since libmpi_abi keeps its callbacks.
libmpifort_abi_so_1_LDFLAGS = $(LIBRARY_FLAGS) -Wl,-z,nodelete

# Two thousand tiny functions gain nothing from more, and would take three times as long to compile.
WRAPPERS_OBJECT = $(FORTRAN_DIR)/generated/wrappers.o
$(WRAPPERS_OBJECT): private CFLAGS += -O1 -foptimize-sibling-calls -g1

# A compiler writes modules into the current folder, and looks for them there.
$(FORTRAN_DIR)/mpi.o $(FORTRAN_DIR)/mpi_f08.o: $(FORTRAN_DIR)/mpi_f08_types.o
$(FORTRAN_DIR)/mpi_ext.o: $(FORTRAN_DIR)/mpi.o
$(FORTRAN_DIR)/mpi_f08_ext.o: $(FORTRAN_DIR)/mpi_f08.o
$(FORTRAN_OBJECTS): $(FORTRAN_DIR)/%.o: $(FORTRAN_DIR)/generated/%.f90 config.status
	$(AM_V_GEN)$(MKDIR_P) $(@D) include && cd include && \
	    $(FC) -fPIC $(FC_WARNINGS) $(WERROR) $(FCFLAGS) -c $(abspath $<) -o ../$@
$(nodist_include_HEADERS): include/%.mod: $(FORTRAN_DIR)/%.o ;
endif
