#include "ompi/core/text.h"

#include <string.h>

int ompi_copy_text(char *to, size_t size, const char *text)
{
    if (size == 0)
        return 0;
    const size_t length = strnlen(text, size - 1);
    memcpy(to, text, length);
    to[length] = '\0';
    return (int)length;
}

int ompi_name_set(char name[MPI_MAX_OBJECT_NAME], const char *text)
{
    OMPI_REQUIRE(text, MPI_ERR_ARG, "the name is NULL");
    int length = ompi_copy_text(name, MPI_MAX_OBJECT_NAME, text);
    while (length > 0 && name[length - 1] == ' ')
        name[--length] = '\0';
    return MPI_SUCCESS;
}

int ompi_name_get(const char *name, char *text, int *resultlen)
{
    OMPI_REQUIRE(text, MPI_ERR_ARG, "the buffer for the name is NULL");
    OMPI_REQUIRE_POINTER(resultlen);
    *resultlen = ompi_copy_text(text, MPI_MAX_OBJECT_NAME, name);
    return MPI_SUCCESS;
}

int ompi_give_text(const char *text, int *size, char *buffer)
{
    OMPI_REQUIRE(size && *size >= 0, MPI_ERR_ARG, "the buffer's length is NULL or negative");
    OMPI_REQUIRE(buffer || *size == 0, MPI_ERR_ARG, "the buffer is NULL");
    ompi_copy_text(buffer, (size_t)*size, text);
    *size = (int)strlen(text) + 1;
    return MPI_SUCCESS;
}
