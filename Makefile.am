# One Makefile builds the tree. Each folder's Makefile.inc adds to the lists that start here.
ACLOCAL_AMFLAGS = -I config
ARFLAGS = cr

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_builddir)/include -I$(top_srcdir) -I$(top_srcdir)/include \
    $(HWLOC_CFLAGS) $(EVENT_CFLAGS) $(PMIX_CFLAGS) $(SODIUM_CFLAGS) \
    -DWEFT_BINDIR_IN_PREFIX='"$(notdir $(bindir))"' \
    -DWEFT_LIBDIR_IN_PREFIX='"$(patsubst $(dir $(bindir))%,%,$(libdir))"'
# Pairing a struct's fields in vector registers only stalls the short paths.
AM_CFLAGS = -std=c11 -pthread -fPIC -fvisibility=hidden -fno-plt -fno-semantic-interposition \
    -fno-tree-slp-vectorize \
    -Wall -Wextra -Wshadow -Wundef -Wmissing-prototypes -Wstrict-prototypes $(WERROR)

# A shared library is linked as a program is, and takes the whole of each archive. What is installed
# finds its libraries by a relative path, so it is installed as it is built, and can be moved.
librarydir = $(libdir)
componentdir = $(libdir)/weft
SHARED_FLAGS = -shared -Wl,--as-needed,--whole-archive
LIBRARY_FLAGS = $(SHARED_FLAGS) -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN'
COMPONENT_FLAGS = $(SHARED_FLAGS) -Wl,--no-undefined -Wl,-rpath,'$$ORIGIN/..'
PROGRAM_RUN_PATH = -Wl,-rpath,'$(patsubst ./%,$$ORIGIN/%,$(call way,$(bindir),$(libdir)))'
# These programs fit only their own libweft, so their run path comes before LD_LIBRARY_PATH.
PROGRAM_FLAGS = $(PROGRAM_RUN_PATH) -Wl,--disable-new-dtags
# For the programs of the tests.
AM_LDFLAGS = -Wl,-rpath,$(abs_builddir)
# Otherwise the linker would look for libmpi_abi's libweft in an older installation first.
LIBS = -Wl,--no-whole-archive @LIBS@ -Wl,-rpath-link,$(abs_builddir)

# $(call way,FOLDER,PATH): "./" and a relative path if both lie in the prefix, or else PATH.
way = $(shell realpath -ms --relative-base='$(prefix)' --relative-to='$(1)' '$(2)' | sed 's|^[^/]|./&|')

bin_PROGRAMS =
bin_SCRIPTS =
check_PROGRAMS =
check_LIBRARIES =
component_PROGRAMS =
dist_man1_MANS =
include_HEADERS = include/weft_status.h
noinst_LIBRARIES = libweft_core.a
library_PROGRAMS = libweft.so.0
EXTRA_LIBRARIES =
EXTRA_PROGRAMS =
BUILT_SOURCES =
CLEANFILES = $(EXTRA_LIBRARIES)
EXTRA_DIST = autogen.pl VERSION config/libweft.map
INSTALL_HOOKS = install-link-names
UNINSTALL_HOOKS = uninstall-link-names

# The manual keeps its layout when installed, so that its links work.
MANUAL_PATTERNS = README.md NEWS LICENSE docs/*.* contrib/examples/*.c contrib/examples/*.java \
    contrib/examples/component/*.c contrib/examples/component/Makefile
nobase_dist_doc_DATA = $(patsubst $(srcdir)/%,%,$(wildcard $(addprefix $(srcdir)/,$(MANUAL_PATTERNS))))

# What a component from outside the tree builds against.
frameworkdir = $(includedir)/weft
nobase_framework_HEADERS =

# Unit tests link the core, which keeps the hidden symbols within their reach.
libweft_core_a_SOURCES =
CORE_LIBS = libweft_core.a $(HWLOC_LIBS) $(EVENT_LIBS) $(PMIX_LIBS) $(SODIUM_LIBS) \
    $(ICONV_LIBS) -ldl -lm

libweft_so_0_SOURCES =
libweft_so_0_LDADD = $(CORE_LIBS)
libweft_so_0_LDFLAGS = $(LIBRARY_FLAGS) -Wl,--version-script=$(srcdir)/config/libweft.map \
    -Wl,-Bsymbolic-functions
EXTRA_libweft_so_0_DEPENDENCIES = config/libweft.map

include opal/Makefile.inc
include opal/datatype/Makefile.inc
include opal/job/Makefile.inc
include opal/net/Makefile.inc
include opal/pmi/Makefile.inc
include opal/pmix/Makefile.inc
include opal/shm/Makefile.inc
include opal/stack/Makefile.inc
include opal/topology/Makefile.inc
include mca/base/Makefile.inc
include mca/btl/Makefile.inc
include mca/btl/ofi/Makefile.inc
include mca/btl/openib/Makefile.inc
include mca/btl/tcp/Makefile.inc
include mca/coll/Makefile.inc
include mca/io/Makefile.inc
include mca/oob/Makefile.inc
include mca/osc/Makefile.inc
include mca/plm/Makefile.inc
include mca/pml/Makefile.inc
include mca/ras/Makefile.inc
include mca/rcache/Makefile.inc
include mca/team/Makefile.inc
include orte/Makefile.inc
include orte/daemon/Makefile.inc
include ompi/Makefile.inc
include ompi/replace/Makefile.inc
include ompi/tools/Makefile.inc
include ompi/tools/weft_info/Makefile.inc
include java/Makefile.inc
include test/Makefile.inc
include test/debug/Makefile.inc
include test/engine/Makefile.inc
include test/fault/Makefile.inc
include test/native/Makefile.inc
include test/fuzz/Makefile.inc
include contrib/Makefile.inc

# The names that a linker looks for.
VERSIONED = $(filter-out %.so,$(library_PROGRAMS))
install-link-names:
	$(MKDIR_P) '$(DESTDIR)$(libdir)'
	for name in $(VERSIONED); do ln -sf $$name '$(DESTDIR)$(libdir)'/$${name%.*} || exit; done
uninstall-link-names:
	for name in $(basename $(VERSIONED)); do rm -f '$(DESTDIR)$(libdir)'/$$name; done

.PHONY: $(INSTALL_HOOKS) $(UNINSTALL_HOOKS)
install-exec-hook: $(INSTALL_HOOKS)
uninstall-hook: $(UNINSTALL_HOOKS)
