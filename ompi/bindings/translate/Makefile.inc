# The libraries with the ABIs of MPICH and Open MPI. Each is the bodies, this folder, and the few
# objects of its family, so a second family costs little more than a link.
X_DIR = ompi/bindings/translate
X_INCLUDES = ompi/bindings/translate/generated/kinds.h ompi/bindings/translate/generated/calls.h
X_GENERATED = $(X_INCLUDES) \
    ompi/bindings/translate/generated/hot.c ompi/bindings/translate/generated/cold.c \
    ompi/bindings/translate/generated/wrappers.c \
    ompi/bindings/mpich/generated/facts.c ompi/bindings/openmpi/generated/facts.c \
    ompi/bindings/mpich/generated/modules.c ompi/bindings/openmpi/generated/modules.c
X_INPUTS = $(wildcard $(srcdir)/$(X_DIR)/*.py $(srcdir)/$(X_DIR)/*.api \
    $(srcdir)/ompi/bindings/*/constants.txt) $(srcdir)/ompi/datatype/nonstandard.h
EXTRA_DIST += $(X_INPUTS) $(X_DIR)/README.md

EXTRA_LIBRARIES += libtranslate.a libfamily_mpich.a libfamily_openmpi.a
libtranslate_a_SOURCES = $(X_INCLUDES) \
    ompi/bindings/translate/generated/hot.c ompi/bindings/translate/generated/cold.c \
    ompi/bindings/translate/callback.c ompi/bindings/translate/callback.h \
    ompi/bindings/translate/extensions.c ompi/bindings/translate/family.h \
    ompi/bindings/translate/handle.c ompi/bindings/translate/handle.h \
    ompi/bindings/translate/value.c ompi/bindings/translate/value.h ompi/bindings/c/foreign.c
libfamily_mpich_a_SOURCES = ompi/bindings/mpich/family.c ompi/bindings/mpich/cxx.c \
    ompi/bindings/mpich/generated/facts.c
libfamily_openmpi_a_SOURCES = ompi/bindings/openmpi/family.c ompi/bindings/openmpi/cxx.c \
    ompi/bindings/openmpi/generated/facts.c

# Their Fortran libraries are all C, and so need no Fortran compiler.
EXTRA_LIBRARIES += libtranslate_f.a libmodules_mpich.a libmodules_openmpi.a
libtranslate_f_a_CPPFLAGS = $(AM_CPPFLAGS) -DOMPI_F_TRANSLATED
libtranslate_f_a_SOURCES = ompi/bindings/translate/generated/wrappers.c \
    ompi/bindings/translate/dialect.c ompi/bindings/translate/dialect.h \
    ompi/bindings/translate/module.h ompi/bindings/fortran/callback.c \
    ompi/bindings/fortran/convert.c ompi/bindings/fortran/stage.c
libmodules_mpich_a_SOURCES = ompi/bindings/mpich/generated/modules.c
libmodules_openmpi_a_SOURCES = ompi/bindings/openmpi/generated/modules.c

# Hundreds of entry points that only pass their arguments on gain nothing from more.
X_HOT_OBJECT = $(X_DIR)/generated/hot.o
X_COLD_OBJECTS = $(X_DIR)/generated/cold.o $(X_DIR)/generated/libtranslate_f_a-wrappers.o \
    ompi/bindings/mpich/generated/modules.o ompi/bindings/openmpi/generated/modules.o
$(X_HOT_OBJECT): private CFLAGS += -g1
$(X_COLD_OBJECTS): private CFLAGS += -Og -g0

# By hand, since automake would install them all in one folder.
X_FILES = abi/mpich/libmpi.so.12 abi/openmpi/libmpi.so.40 \
    abi/mpich/libmpifort.so.12 abi/openmpi/libmpi_mpifh.so.40
X_LINK = $(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -o $@ \
    -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../../..' -Wl,-z,nodelete,--no-undefined \
    -Wl,--whole-archive $(filter %.a,$^) \
    -Wl,--no-whole-archive,--as-needed $(filter abi/%,$^) libweft.so.0 $(HWLOC_LIBS) $(LIBS)
abi/mpich/libmpi.so.12: libfamily_mpich.a libtranslate.a libompi.a libweft.so.0
	$(X_LINK)
abi/openmpi/libmpi.so.40: libfamily_openmpi.a libtranslate.a libompi.a libweft.so.0
	$(X_LINK)
abi/mpich/libmpifort.so.12: libmodules_mpich.a libtranslate_f.a abi/mpich/libmpi.so.12
	$(X_LINK)
abi/openmpi/libmpi_mpifh.so.40: libmodules_openmpi.a libtranslate_f.a abi/openmpi/libmpi.so.40
	$(X_LINK)

# Further names, as NAME:LIBRARY. The loader knows one file under two names for one library.
X_NAMES = abi/mpich/libmpich.so.12:libmpi.so.12 abi/mpich/libmpichfort.so.12:libmpifort.so.12 \
    abi/openmpi/libmpi_usempi_ignore_tkr.so.40:libmpi_mpifh.so.40 \
    abi/openmpi/libmpi_usempi.so.40:libmpi_mpifh.so.40 \
    abi/openmpi/libmpi_usempif08.so.40:libmpi_mpifh.so.40

noinst_DATA = $(X_FILES)
CLEANFILES += $(X_FILES)
INSTALL_HOOKS += install-abi-libraries
UNINSTALL_HOOKS += uninstall-abi-libraries
install-abi-libraries: $(X_FILES)
	for file in $(X_FILES); do \
	    $(MKDIR_P) "$(DESTDIR)$(componentdir)/$${file%/*}" && \
	    $(INSTALL_PROGRAM) $$file "$(DESTDIR)$(componentdir)/$$file" || exit; done
	for name in $(X_NAMES); do \
	    ln -sf $${name#*:} "$(DESTDIR)$(componentdir)/$${name%:*}" || exit; done
uninstall-abi-libraries:
	for name in $(X_FILES) $(X_NAMES); do rm -f "$(DESTDIR)$(componentdir)/$${name%:*}"; done
