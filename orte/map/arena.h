/* The memory of mpirun's front end, which is all freed at once. Running out of it ends mpirun with
 * a message. One thread. */
#ifndef ORTE_MAP_ARENA_H
#define ORTE_MAP_ARENA_H

#include "opal/base.h"

/* Filled with zeros. */
void *orte_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
char *orte_text(const char *format, ...) OPAL_PRINTF(1, 2) __attribute__((returns_nonnull));

/* Returns an array with the same `count` elements and room for one more, plus a zeroed one. The
 * array must have come from this call, or be NULL. */
void *orte_grow(void *array, size_t count, size_t size) __attribute__((returns_nonnull));

/* For a spawn: frees what has been allocated since the mark. NULL marks the start. */
const void *orte_arena_mark(void);
void orte_arena_release_to(const void *mark);

/* Starts as all zeros. It keeps the strings themselves, not copies. */
struct orte_strings {
    char **items; /* ends with NULL, once there is one */
    size_t count;
};
void orte_strings_add(struct orte_strings *strings, char *item);
void orte_strings_add_all(struct orte_strings *strings, const struct orte_strings *more);

/* Never NULL. */
char **orte_strings_list(const struct orte_strings *strings);

#endif
