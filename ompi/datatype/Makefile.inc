libmpi_abi_la_SOURCES += ompi/datatype/build.c ompi/datatype/create.c ompi/datatype/datatype.h \
    ompi/datatype/pack.c ompi/datatype/predefined.c ompi/datatype/query.c ompi/datatype/recipe.h
