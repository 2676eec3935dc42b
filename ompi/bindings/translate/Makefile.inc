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
    $(srcdir)/ompi/bindings/*/constants.txt)
$(X_GENERATED): $(X_INPUTS) $(srcdir)/ompi/datatype/nonstandard.h
$(X_DIR)/generated/wrappers.c: $(FORTRAN_INPUTS)
BUILT_SOURCES += $(X_INCLUDES)
EXTRA_DIST += $(X_INPUTS) $(X_DIR)/README.md

noinst_LTLIBRARIES += libtranslate.la libfamily_mpich.la libfamily_openmpi.la
libtranslate_la_SOURCES = $(X_INCLUDES) \
    ompi/bindings/translate/generated/hot.c ompi/bindings/translate/generated/cold.c \
    ompi/bindings/translate/callback.c ompi/bindings/translate/callback.h \
    ompi/bindings/translate/extensions.c ompi/bindings/translate/family.h \
    ompi/bindings/translate/handle.c ompi/bindings/translate/handle.h \
    ompi/bindings/translate/value.c ompi/bindings/translate/value.h ompi/bindings/c/foreign.c
libfamily_mpich_la_SOURCES = ompi/bindings/mpich/family.c ompi/bindings/mpich/cxx.c \
    ompi/bindings/mpich/generated/facts.c
libfamily_openmpi_la_SOURCES = ompi/bindings/openmpi/family.c ompi/bindings/openmpi/cxx.c \
    ompi/bindings/openmpi/generated/facts.c

# Their Fortran libraries are all C, and so need no Fortran compiler.
noinst_LTLIBRARIES += libtranslate_f.la libmodules_mpich.la libmodules_openmpi.la
libtranslate_f_la_CPPFLAGS = $(AM_CPPFLAGS) -DOMPI_F_TRANSLATED
libtranslate_f_la_SOURCES = ompi/bindings/translate/generated/wrappers.c \
    ompi/bindings/translate/dialect.c ompi/bindings/translate/dialect.h \
    ompi/bindings/translate/module.h ompi/bindings/fortran/callback.c \
    ompi/bindings/fortran/convert.c ompi/bindings/fortran/stage.c
libmodules_mpich_la_SOURCES = ompi/bindings/mpich/generated/modules.c
libmodules_openmpi_la_SOURCES = ompi/bindings/openmpi/generated/modules.c

# Hundreds of entry points that only pass their arguments on gain nothing from more.
X_HOT_OBJECT = $(X_DIR)/generated/hot.lo
X_COLD_OBJECTS = $(X_DIR)/generated/cold.lo $(X_DIR)/generated/libtranslate_f_la-wrappers.lo \
    ompi/bindings/mpich/generated/modules.lo ompi/bindings/openmpi/generated/modules.lo
$(X_HOT_OBJECT): private CFLAGS += -g1
$(X_COLD_OBJECTS): private CFLAGS += -Og -g0

# libtool cannot give a library another project's name and keep it out of LIBDIR. These find libweft
# and each other from where they lie, and so are installed as they are built.
X_FILES = abi/mpich/libmpi.so.12 abi/openmpi/libmpi.so.40 \
    abi/mpich/libmpifort.so.12 abi/openmpi/libmpi_mpifh.so.40
X_LINK = $(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -o $@ \
    -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../../..' -Wl,-z,nodelete,--no-undefined \
    -Wl,--whole-archive $(patsubst %.la,.libs/%.a,$(filter-out libweft.la,$(filter %.la,$^))) \
    -Wl,--no-whole-archive,--as-needed $(filter abi/%,$^) .libs/libweft.so $(HWLOC_LIBS) $(LIBS)
abi/mpich/libmpi.so.12: libfamily_mpich.la libtranslate.la libompi.la libweft.la
	$(X_LINK)
abi/openmpi/libmpi.so.40: libfamily_openmpi.la libtranslate.la libompi.la libweft.la
	$(X_LINK)
abi/mpich/libmpifort.so.12: libmodules_mpich.la libtranslate_f.la abi/mpich/libmpi.so.12
	$(X_LINK)
abi/openmpi/libmpi_mpifh.so.40: libmodules_openmpi.la libtranslate_f.la abi/openmpi/libmpi.so.40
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
.PHONY: install-abi-libraries uninstall-abi-libraries
install-abi-libraries: $(X_FILES)
	for file in $(X_FILES); do \
	    $(MKDIR_P) "$(DESTDIR)$(componentdir)/$${file%/*}" && \
	    $(INSTALL_PROGRAM) $$file "$(DESTDIR)$(componentdir)/$$file" || exit; done
	for name in $(X_NAMES); do \
	    ln -sf $${name#*:} "$(DESTDIR)$(componentdir)/$${name%:*}" || exit; done
uninstall-abi-libraries:
	for name in $(X_FILES) $(X_NAMES); do rm -f "$(DESTDIR)$(componentdir)/$${name%:*}"; done
