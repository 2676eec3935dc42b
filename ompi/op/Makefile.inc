libmpi_abi_la_SOURCES += ompi/op/op.c ompi/op/op.h
