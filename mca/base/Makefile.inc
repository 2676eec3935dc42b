nobase_framework_HEADERS += mca/base/mca.h mca/base/text.h
libweft_core_a_SOURCES += mca/base/audit.c mca/base/catalog.h mca/base/compat.c \
    mca/base/compat.h mca/base/elf.c mca/base/foreign.c mca/base/foreign.h mca/base/frameworks.c \
    mca/base/globals.c mca/base/globals.h mca/base/help.c mca/base/help.h mca/base/loader.c \
    mca/base/private.h mca/base/registry.c mca/base/settings.c mca/base/settings.h \
    mca/base/sources.c mca/base/text.c mca/base/value.c mca/base/value.h

check_PROGRAMS += test/fuzz/param_file
test_fuzz_param_file_LDADD = $(FUZZ_LIBS)
