libmpi_abi_la_SOURCES += ompi/datatype/build.c ompi/datatype/create.c ompi/datatype/datatype.h \
    ompi/datatype/pack.c ompi/datatype/predefined.c ompi/datatype/query.c ompi/datatype/recipe.h

check_PROGRAMS += test/mpi/datatypes
test_mpi_datatypes_SOURCES = test/mpi/datatypes.c test/mpi/seeded.h
test_mpi_datatypes_LDADD = libmpi_abi.la
