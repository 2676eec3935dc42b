/* Text on its way to and from the program. Any thread may use this. */
#ifndef OMPI_CORE_TEXT_H
#define OMPI_CORE_TEXT_H

#include "ompi/core/call.h"

/* Copies as much of `text` as fits in `size` bytes, terminated; gives the length copied. */
int ompi_copy_text(char *to, size_t size, const char *text);

/* Copies as much as fits in `*size` bytes, and sets `*size` to what all of it takes. */
int ompi_give_text(const char *text, int *size, char *buffer);

/* What MPI_*_set_name and MPI_*_get_name do, once they have found the object's name. */
int ompi_name_set(char name[MPI_MAX_OBJECT_NAME], const char *text);
int ompi_name_get(const char *name, char *text, int *resultlen);

#endif
