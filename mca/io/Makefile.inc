nobase_framework_HEADERS += mca/io/io.h
libweft_core_a_SOURCES += mca/io/base/access.c mca/io/base/aggregator.c mca/io/base/base.h \
    mca/io/base/collective.c mca/io/base/coverage.c mca/io/base/coverage.h mca/io/base/exchange.c \
    mca/io/base/exchange.h mca/io/base/file.c mca/io/base/member.c mca/io/base/pointer.c \
    mca/io/base/thread.c mca/io/base/view.c

component_PROGRAMS += mca_io_posix.so
mca_io_posix_so_SOURCES = mca/io/posix/component.c mca/io/posix/guard.c mca/io/posix/pieces.h \
    mca/io/posix/posix.h mca/io/posix/read.c mca/io/posix/write.c
mca_io_posix_so_LDFLAGS = $(COMPONENT_FLAGS)
mca_io_posix_so_LDADD = libweft.so.0
