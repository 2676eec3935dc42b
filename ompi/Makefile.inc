include_HEADERS += include/mpi.h
lib_LTLIBRARIES += libmpi_abi.la

libmpi_abi_la_LIBADD = libweft.la $(HWLOC_LIBS)
# Never unloaded, since sessions leave an exit handler.
libmpi_abi_la_LDFLAGS = -version-info 1:0:0 -Wl,--as-needed -Wl,-z,nodelete
libmpi_abi_la_SOURCES = \
    ompi/core/attribute.c ompi/core/attribute.h ompi/core/call.h ompi/core/environment.c \
    ompi/core/environment.h ompi/core/errhandler.c ompi/core/error.h ompi/core/error_code.c \
    ompi/core/generalized.c ompi/core/handle.c ompi/core/handle.h ompi/core/info.c \
    ompi/core/info.h ompi/core/init.c ompi/core/object.h ompi/core/request.c ompi/core/request.h \
    ompi/core/session.c ompi/core/session.h ompi/core/status.c ompi/core/status.h ompi/core/text.c \
    ompi/core/unsupported.c ompi/core/wait.c \
    ompi/comm/comm.c ompi/comm/comm.h ompi/comm/construct.c ompi/comm/group.c ompi/comm/group.h \
    ompi/comm/hardware.c \
    ompi/p2p/buffered.c ompi/p2p/buffered.h ompi/p2p/exchange.c ompi/p2p/message.h \
    ompi/p2p/pairing.c ompi/p2p/pairing.h \
    ompi/p2p/partitioned.c ompi/p2p/persistent.c ompi/p2p/probe.c ompi/p2p/transfer.c \
    ompi/topo/cart.c ompi/topo/dims.c ompi/topo/distributed.c ompi/topo/graph.c \
    ompi/topo/topology.c ompi/topo/topology.h \
    ompi/tool/control.c ompi/tool/performance.c ompi/tool/tool.c ompi/tool/tool.h \
    ompi/coll/call.c ompi/coll/call.h ompi/coll/move.c ompi/coll/reduce.c \
    ompi/datatype/build.c ompi/datatype/create.c ompi/datatype/datatype.h ompi/datatype/pack.c \
    ompi/datatype/predefined.c ompi/datatype/query.c ompi/datatype/recipe.h \
    ompi/op/op.c ompi/op/op.h \
    ompi/rma/access.c ompi/rma/epoch.c ompi/rma/window.c ompi/rma/window.h

include test/mpi/Makefile.inc
