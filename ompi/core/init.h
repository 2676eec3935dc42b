/* Starting and ending the library, which the world model and sessions share. */
#ifndef OMPI_CORE_INIT_H
#define OMPI_CORE_INIT_H

/* Counted, and without the lock; the first starts the engine. Lowers `*thread_level` to what the
 * engine can give. */
int ompi_session_begin(int *thread_level);
void ompi_session_end(void);

/* From a thread level to its name, such as "MPI_THREAD_SINGLE", or NULL; and back, or -1. */
const char *ompi_thread_level_name(int level);
int ompi_thread_level_named(const char *name);

/* The level that MPI_Init gave, or -1 before it. */
int ompi_world_thread_level(void);

#endif
