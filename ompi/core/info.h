/* Info objects. They exist before MPI_Init and after MPI_Finalize, and need no lock of MPI's. */
#ifndef OMPI_CORE_INFO_H
#define OMPI_CORE_INFO_H

#include "ompi/core/handle.h"

/* Keys in the order of their first setting. Empty when zeroed; its owner does any locking. */
struct ompi_info {
    int count;
    struct ompi_info_pair *pairs;
};

/* The lock of the MPI_Info calls. */
void ompi_info_enter(void);
void ompi_info_leave(void);

/* For an argument that holds hints, which are borrowed for this call and read without a lock.
 * MPI_INFO_NULL and MPI_INFO_ENV give an empty set. */
int ompi_info_resolve(MPI_Info info, const struct ompi_info **hints);

/* Sets a key in such an argument, under the lock of the MPI_Info calls, unless it is predefined. */
int ompi_info_write_back(MPI_Info info, const char *key, const char *value);

/* NULL if it is not set. Lasts until the key changes. */
const char *ompi_info_value(const struct ompi_info *info, const char *key);
bool ompi_info_is_true(const struct ompi_info *info, const char *key);
int ompi_info_put(struct ompi_info *info, const char *key, const char *value);
int ompi_info_put_number(struct ompi_info *info, const char *key, long long value);

/* Sets every key of `from` in `to`. */
int ompi_info_merge(struct ompi_info *to, const struct ompi_info *from);
void ompi_info_clear(struct ompi_info *info);

/* Gives the user a new object with a copy of `info`. */
int ompi_info_publish(const struct ompi_info *info, MPI_Info *handle);

/* Makes a new object of the contents of `info`; or, if filling it gave an `error`, clears it. */
int ompi_info_hand_over(struct ompi_info *info, int error, MPI_Info *handle);

#endif
