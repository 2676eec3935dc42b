/* What the library tells a program about itself and about its launch. */
#ifndef OMPI_CORE_ENVIRONMENT_H
#define OMPI_CORE_ENVIRONMENT_H

#include "ompi/core/info.h"

/* The answer to "mpi_memory_alloc_kinds". */
#define OMPI_MEMORY_KINDS "mpi,system"

/* Fills `info` for MPI_Info_create_env. Without `argv` the command line is this process's. */
int ompi_describe_launch(int argc, char *argv[], struct ompi_info *info);

#endif
