# One Makefile builds the tree. Each folder's Makefile.inc adds to the lists that start here.
ACLOCAL_AMFLAGS = -I config

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_builddir)/include -I$(top_srcdir) -I$(top_srcdir)/include \
    $(HWLOC_CFLAGS) $(EVENT_CFLAGS) $(PMIX_CFLAGS) $(SODIUM_CFLAGS) \
    -DWEFT_BINDIR='"$(bindir)"' -DWEFT_LIBDIR='"$(libdir)"' \
    -DWEFT_BINDIR_IN_PREFIX='"$(notdir $(bindir))"' \
    -DWEFT_LIBDIR_IN_PREFIX='"$(patsubst $(dir $(bindir))%,%,$(libdir))"' \
    -DWEFT_INCLUDEDIR='"$(includedir)"' -DWEFT_SYSCONFDIR='"$(sysconfdir)"'
# Pairing a struct's fields in vector registers only stalls the short paths.
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -fno-plt -fno-semantic-interposition \
    -fno-tree-slp-vectorize \
    -Wall -Wextra -Wshadow -Wundef -Wmissing-prototypes -Wstrict-prototypes $(WERROR)

# Otherwise the linker would look for libmpi_abi's libweft in an older installation first.
LIBS = @LIBS@ -Wl,-rpath-link,$(abs_builddir)/.libs

componentdir = $(libdir)/weft
COMPONENT_FLAGS = -module -avoid-version -shared -Wl,--no-undefined

bin_PROGRAMS =
bin_SCRIPTS =
check_PROGRAMS =
check_LTLIBRARIES =
component_LTLIBRARIES =
dist_man1_MANS =
include_HEADERS = include/weft_status.h
noinst_LTLIBRARIES = libweft_core.la
lib_LTLIBRARIES = libweft.la
EXTRA_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = autogen.pl VERSION config/libweft.map
INSTALL_HOOKS =
UNINSTALL_HOOKS =

# The manual keeps its layout when installed, so that its links work.
MANUAL_PATTERNS = README.md NEWS LICENSE docs/*.* contrib/examples/*.c contrib/examples/*.java \
    contrib/examples/component/*.c contrib/examples/component/Makefile
nobase_dist_doc_DATA = $(patsubst $(srcdir)/%,%,$(wildcard $(addprefix $(srcdir)/,$(MANUAL_PATTERNS))))

# What a component from outside the tree builds against.
frameworkdir = $(includedir)/weft
nobase_framework_HEADERS =

# Unit tests link the core, which keeps the hidden symbols within their reach.
libweft_core_la_SOURCES =
libweft_core_la_LIBADD = $(HWLOC_LIBS) $(EVENT_LIBS) $(PMIX_LIBS) $(SODIUM_LIBS) -ldl -lm

libweft_la_SOURCES =
libweft_la_LIBADD = libweft_core.la
libweft_la_LDFLAGS = -version-info 0:0:0 -Wl,--version-script=$(srcdir)/config/libweft.map \
    -Wl,-Bsymbolic-functions -Wl,--as-needed
EXTRA_libweft_la_DEPENDENCIES = config/libweft.map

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

# libtool relinks components against the installed libweft, so that has to be in place first.
install_components = install-componentLTLIBRARIES
$(install_components): install-libLTLIBRARIES

# The hooks run in a make of their own, after the programs are in place. One that depended on an
# install target would run it again, and replace libweft while the components are linked against it.
install-exec-hook: $(INSTALL_HOOKS)
uninstall-hook: $(UNINSTALL_HOOKS)
