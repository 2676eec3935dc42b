/* The library's life, which the world model and sessions share. */
#ifndef OMPI_CORE_ENVIRONMENT_H
#define OMPI_CORE_ENVIRONMENT_H

#include "ompi/core/info.h"

/* The answer to "mpi_memory_alloc_kinds". */
#define OMPI_MEMORY_KINDS "mpi,system"

/* Counted, and without the lock; the first starts the engine. Lowers `*thread_level` to what the
 * engine can give. */
int ompi_session_begin(int *thread_level);
void ompi_session_end(void);

/* "MPI_THREAD_SINGLE" and so on. NULL and -1 stand for none. */
const char *ompi_thread_level_name(int level);
int ompi_thread_level_named(const char *name);

/* Fills `info` for MPI_Info_create_env. Without `argv` the command line is this process's. */
int ompi_describe_launch(int argc, char *argv[], struct ompi_info *info);

/* Gives MPI_FILE_NULL its error handler. */
int ompi_files_open(void);

/* MPI_COMM_WORLD's level, or -1 before MPI_Init. */
int ompi_world_thread_level(void);

#endif
