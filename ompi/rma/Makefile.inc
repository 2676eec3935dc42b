libmpi_abi_la_SOURCES += ompi/rma/access.c ompi/rma/epoch.c ompi/rma/window.c ompi/rma/window.h
