/* A file's hints. ROMIO's names are used where the standard has none, since programs set them. */
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "ompi/core/environment.h"
#include "ompi/file/file.h"

static const char *const choice_keys[] = {
    [IO_READ] = "romio_cb_read", [IO_WRITE] = "romio_cb_write"};
static const char *const choices[] = {
    [IO_AUTOMATIC] = "automatic", [IO_ALWAYS] = "enable", [IO_NEVER] = "disable"};

/* Each of these gives -1 unless `text`, which may be NULL, is a valid value. */

static long long number_in(const char *text, int base, long long least, long long most)
{
    char *end = NULL;
    errno = 0;
    const long long number = text ? strtoll(text, &end, base) : -1;
    return !text || errno || end == text || *end || number < least || number > most ? -1 : number;
}

static long long size_in(const char *text)
{
    return number_in(text, 10, 1, LLONG_MAX);
}

static long long permissions_in(const char *text)
{
    return number_in(text, 8, 0, 0777);
}

static long long choice_in(const char *text)
{
    for (size_t i = 0; text && i < opal_count_of(choices); i++)
        if (!strcasecmp(text, choices[i]))
            return (long long)i;
    return -1;
}

static long long truth_in(const char *text)
{
    return !text ? -1 : !strcasecmp(text, "true") ? 1 : !strcasecmp(text, "false") ? 0 : -1;
}

static const struct {
    const char *key;
    long long (*parse)(const char *text);
    bool is_only_for_open;
} known_hints[] = {
    {"cb_buffer_size", size_in, false},  {"cb_nodes", size_in, false},
    {"striping_unit", size_in, false},   {"collective_buffering", truth_in, false},
    {"romio_cb_read", choice_in, false}, {"romio_cb_write", choice_in, false},
    {"file_perm", permissions_in, true},
};

static int take(struct ompi_file *file, const struct ompi_info *given)
{
    for (size_t i = 0; i < opal_count_of(known_hints); i++) {
        const char *key = known_hints[i].key, *value = ompi_info_value(given, key);
        if (known_hints[i].parse(value) >= 0 && !(known_hints[i].is_only_for_open && file->io))
            OMPI_TRY(ompi_info_put(&file->hints, key, value));
    }
    return MPI_SUCCESS;
}

int ompi_file_take_hints(struct ompi_file *file, MPI_Info info)
{
    const struct ompi_info *given;
    OMPI_TRY(ompi_info_resolve(info, &given));
    return take(file, given);
}

int ompi_file_take_default_hints(struct ompi_file *file)
{
    char *text = strdup(io_default_hints()), *rest = text;
    struct ompi_info given = {0};
    int error = text ? MPI_SUCCESS : ompi_no_memory();
    while (!error && rest && *rest) {
        char *value = strsep(&rest, ",");
        const char *key = strsep(&value, "=");
        error = ompi_info_put(&given, key + strspn(key, " "), value);
    }
    if (!error)
        error = take(file, &given);
    ompi_info_clear(&given);
    free(text);
    return error;
}

static size_t size_hint(const struct ompi_file *file, const char *key)
{
    const long long size = size_in(ompi_info_value(&file->hints, key));
    return size < 0 ? 0 : (size_t)size;
}

struct io_hints ompi_file_io_hints(const struct ompi_file *file)
{
    struct io_hints hints = {.window = size_hint(file, "cb_buffer_size"),
                             .stripe = size_hint(file, "striping_unit"),
                             .aggregators = (int)opal_min(size_hint(file, "cb_nodes"), INT_MAX)};
    const bool refuses = truth_in(ompi_info_value(&file->hints, "collective_buffering")) == 0;
    for (size_t direction = 0; direction < IO_DIRECTIONS; direction++) {
        const long long choice = choice_in(ompi_info_value(&file->hints, choice_keys[direction]));
        hints.aggregates[direction] = choice >= 0 ? (enum io_choice)choice
                                      : refuses   ? IO_NEVER
                                                  : IO_AUTOMATIC;
    }
    return hints;
}

mode_t ompi_file_permissions(const struct ompi_file *file)
{
    const long long permissions = permissions_in(ompi_info_value(&file->hints, "file_perm"));
    return permissions < 0 ? 0666 : (mode_t)permissions;
}

int ompi_file_set_info(MPI_File fh, MPI_Info info)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_TRY(ompi_file_agree(file, "set the hints of", ompi_file_take_hints(file, info), 0));
    const struct io_fault fault = io_file_set_hints(file->io, ompi_file_io_hints(file));
    return ompi_file_error(file->name, "set the hints of", fault);
}

static int describe(const struct ompi_file *file, struct ompi_info *info)
{
    const struct io_hints *hints = &file->io->hints;
    const bool may_aggregate =
        hints->aggregates[IO_READ] != IO_NEVER || hints->aggregates[IO_WRITE] != IO_NEVER;
    OMPI_TRY(ompi_info_merge(info, &file->hints));
    OMPI_TRY(ompi_info_put_number(info, "cb_buffer_size", (long long)hints->window));
    OMPI_TRY(ompi_info_put_number(info, "cb_nodes", hints->aggregators));
    OMPI_TRY(ompi_info_put_number(info, "striping_unit", (long long)hints->stripe));
    OMPI_TRY(ompi_info_put(info, "collective_buffering", may_aggregate ? "true" : "false"));
    for (size_t direction = 0; direction < IO_DIRECTIONS; direction++)
        OMPI_TRY(
            ompi_info_put(info, choice_keys[direction], choices[hints->aggregates[direction]]));
    if (strlen(file->name) < MPI_MAX_INFO_VAL)
        OMPI_TRY(ompi_info_put(info, "filename", file->name));
    return ompi_info_put(info, "mpi_memory_alloc_kinds", OMPI_MEMORY_KINDS);
}

int ompi_file_get_info(MPI_File fh, MPI_Info *info_used)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_REQUIRE_POINTER(info_used);
    struct ompi_info info = {0};
    return ompi_info_hand_over(&info, describe(file, &info), info_used);
}
