#include "ompi/bindings/fortran/convert.h"

#include <stdlib.h>
#include <string.h>

/* These have a value because the linker binds a common block only to a library's initialised data.
 * Otherwise each library that Python loads would have sentinels of its own. Their sizes are those
 * of the blocks, and no compiler asks for more alignment. */
_Alignas(OPAL_CACHE_LINE) MPI_Fint weft_bottom_ = 1, weft_in_place_ = 1, weft_buffer_automatic_ = 1,
                                   weft_errcodes_ignore_ = 1, weft_unweighted_ = 1,
                                   weft_weights_empty_ = 1;
_Alignas(OPAL_CACHE_LINE) char weft_argv_null_ = ' ', weft_argvs_null_ = ' ';

/* A call's own memory */

struct ompi_f_scratch {
    struct ompi_f_scratch *next;
    MPI_Datatype type; /* to free, or NULL */
    max_align_t memory[];
};

void ompi_f_fail(struct ompi_f_call *call, int error, const char *argument, const char *complaint)
{
    if (call->error)
        return;
    call->error = error;
    call->argument = argument;
    call->complaint = complaint;
}

void ompi_f_no_memory(struct ompi_f_call *call)
{
    ompi_f_fail(call, MPI_ERR_NO_MEM, "an argument", "cannot be converted: out of memory");
}

int ompi_f_raise(const struct ompi_f_call *call, const char *name, const void *subject)
{
    return ompi_foreign_raise(name, subject, call->error, call->argument, call->complaint);
}

void *ompi_f_allocate(struct ompi_f_call *call, size_t count, size_t size)
{
    struct ompi_f_scratch *scratch = NULL;
    size_t bytes;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes <= PTRDIFF_MAX)
        scratch = calloc(1, sizeof *scratch + bytes);
    if (!scratch) {
        ompi_f_no_memory(call);
        return NULL;
    }
    scratch->next = call->scratch;
    call->scratch = scratch;
    return scratch->memory;
}

MPI_Datatype *ompi_f_temporary_type(struct ompi_f_call *call)
{
    return ompi_f_allocate(call, 0, 0) ? &call->scratch->type : NULL;
}

void ompi_f_release(struct ompi_f_call *call)
{
    while (call->scratch) {
        struct ompi_f_scratch *scratch = call->scratch;
        call->scratch = scratch->next;
        if (scratch->type && scratch->type != MPI_DATATYPE_NULL)
            PMPI_Type_free(&scratch->type);
        free(scratch);
    }
}

bool ompi_f_is_root(int root, MPI_Comm comm)
{
    const struct ompi_comm_shape shape = ompi_foreign_shape(comm);
    return shape.size > 0 && root == (shape.is_inter ? MPI_ROOT : shape.rank);
}

/* Strings */

static size_t trimmed_length(const char *text, size_t length)
{
    while (length > 0 && text[length - 1] == ' ')
        length--;
    return length;
}

char *ompi_f_name(struct ompi_f_call *call, const char *text, size_t length)
{
    length = trimmed_length(text, length);
    char *copy = ompi_f_allocate(call, length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

char *ompi_f_string(struct ompi_f_call *call, const char *text, size_t length)
{
    char *copy = ompi_f_name(call, text, length);
    return copy ? copy + strspn(copy, " ") : NULL;
}

/* With a NULL after the last. */
static char **list(struct ompi_f_call *call, const char *texts, size_t length, size_t stride,
                   size_t count)
{
    char **strings = ompi_f_allocate(call, count + 1, sizeof *strings);
    for (size_t i = 0; strings && i < count; i++)
        strings[i] = ompi_f_string(call, texts + i * stride, length);
    return strings;
}

static char **list_until_blank(struct ompi_f_call *call, const char *texts, size_t length,
                               size_t stride)
{
    size_t count = 0;
    while (trimmed_length(texts + count * stride, length) > 0)
        count++;
    return list(call, texts, length, stride, count);
}

char **ompi_f_strings(struct ompi_f_call *call, const char *texts, size_t length, int count)
{
    return list(call, texts, length, length, (size_t)opal_max(count, 0));
}

char **ompi_f_argv(struct ompi_f_call *call, const char *texts, size_t length)
{
    return texts == &weft_argv_null_ ? MPI_ARGV_NULL
                                     : list_until_blank(call, texts, length, length);
}

/* The program's number is the first subscript, so its arguments lie `count` strings apart. */
char ***ompi_f_argvs(struct ompi_f_call *call, const char *texts, size_t length, int count)
{
    if (texts == &weft_argvs_null_ || count <= 0)
        return MPI_ARGVS_NULL;
    char ***lists = ompi_f_allocate(call, (size_t)count, sizeof *lists);
    for (size_t i = 0; lists && i < (size_t)count; i++)
        lists[i] = list_until_blank(call, texts + i * length, length, (size_t)count * length);
    return lists;
}

void ompi_f_give_string(char *to, size_t length, const char *text)
{
    const size_t used = strnlen(text, length);
    memcpy(to, text, used);
    memset(to + used, ' ', length - used);
}
