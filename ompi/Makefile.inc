include_HEADERS += include/mpi.h
lib_LTLIBRARIES += libmpi_abi.la

libmpi_abi_la_LIBADD = libweft.la
libmpi_abi_la_LDFLAGS = -version-info 1:0:0 -Wl,--as-needed
libmpi_abi_la_SOURCES = \
    ompi/comm/comm.h ompi/comm/group.h \
    ompi/core/attribute.h ompi/core/call.h ompi/core/handle.c ompi/core/handle.h \
    ompi/core/info.h ompi/core/object.h ompi/core/request.h ompi/core/status.h

include ompi/coll/Makefile.inc
include ompi/datatype/Makefile.inc
include ompi/op/Makefile.inc
include ompi/rma/Makefile.inc
