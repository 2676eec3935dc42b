libmpi_abi_la_SOURCES += ompi/coll/call.c ompi/coll/call.h ompi/coll/move.c ompi/coll/reduce.c
