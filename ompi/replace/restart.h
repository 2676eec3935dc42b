/* Any audit library has two side effects in glibc. Where one would show, the process executes
 * itself again with another environment, before any of its own code has run. */
#ifndef OMPI_REPLACE_RESTART_H
#define OMPI_REPLACE_RESTART_H

#include <link.h>

/* First, with the arrays that the kernel made. */
void restart_prepare(char **argv, char **env);

/* The linker fixes the size of static thread-local storage before it has seen the libraries, so one
 * with much of it, such as jemalloc or ThreadSanitizer, would not load. For each object that is
 * loaded at the start, the program first. */
void restart_unless_tls_fits(const struct link_map *object);

/* At exit, Valgrind would report two invalid frees inside the linker, and LeakSanitizer can crash
 * on thread-local storage that is no longer static. So their programs find the libraries under
 * `folder` through LD_LIBRARY_PATH. */
void restart_with_library_path(const char *folder);

#endif
