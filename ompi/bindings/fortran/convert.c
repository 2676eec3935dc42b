#include "ompi/bindings/fortran/convert.h"

#include <stdlib.h>
#include <string.h>

/* A call's own memory */

struct ompi_f_scratch {
    struct ompi_f_scratch *next;
    void (*release)(void *memory); /* may be NULL */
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
    return ompi_f_give_error(
        ompi_foreign_raise(name, subject, call->error, call->argument, call->complaint));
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

void ompi_f_on_end(struct ompi_f_call *call, void (*release)(void *memory))
{
    call->scratch->release = release;
}

void ompi_f_release(struct ompi_f_call *call)
{
    while (call->scratch) {
        struct ompi_f_scratch *scratch = call->scratch;
        call->scratch = scratch->next;
        if (scratch->release)
            scratch->release(scratch->memory);
        free(scratch);
    }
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
    return list(call, texts, length, length, count > 0 ? (size_t)count : 0);
}

char **ompi_f_argv(struct ompi_f_call *call, const char *texts, size_t length)
{
    return ompi_f_is_argv_null(texts) ? MPI_ARGV_NULL
                                      : list_until_blank(call, texts, length, length);
}

/* The program's number is the first subscript, so its arguments lie `count` strings apart. */
char ***ompi_f_argvs(struct ompi_f_call *call, const char *texts, size_t length, int count)
{
    if (ompi_f_is_argv_null(texts) || count <= 0)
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
