/* Error classes and their texts, and those that the user adds. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/core/error.h"
#include "ompi/core/text.h"
#include "opal/lock.h"

#define CLASS(name, text) [MPI_ERR_##name] = "MPI_ERR_" #name ": " text
static const char *const class_texts[] = {
    [MPI_SUCCESS] = "MPI_SUCCESS: no error",
    CLASS(BUFFER, "invalid buffer"),
    CLASS(COUNT, "invalid count"),
    CLASS(TYPE, "invalid datatype"),
    CLASS(TAG, "invalid tag"),
    CLASS(COMM, "invalid communicator"),
    CLASS(RANK, "invalid rank"),
    CLASS(REQUEST, "invalid request"),
    CLASS(ROOT, "invalid root"),
    CLASS(GROUP, "invalid group"),
    CLASS(OP, "invalid operation"),
    CLASS(TOPOLOGY, "invalid topology"),
    CLASS(DIMS, "invalid dimensions"),
    CLASS(ARG, "invalid argument"),
    CLASS(UNKNOWN, "unknown error"),
    CLASS(TRUNCATE, "message truncated"),
    CLASS(OTHER, "error of no other class"),
    CLASS(INTERN, "internal error"),
    CLASS(PENDING, "request still pending"),
    CLASS(IN_STATUS, "the error is in a status"),
    CLASS(ACCESS, "permission denied"),
    CLASS(AMODE, "invalid access mode"),
    CLASS(ASSERT, "invalid assertion"),
    CLASS(BAD_FILE, "invalid file name"),
    CLASS(BASE, "invalid base address"),
    CLASS(CONVERSION, "data conversion failed"),
    CLASS(DISP, "invalid displacement"),
    CLASS(DUP_DATAREP, "data representation already defined"),
    CLASS(FILE_EXISTS, "file exists"),
    CLASS(FILE_IN_USE, "file in use"),
    CLASS(FILE, "invalid file"),
    CLASS(INFO_KEY, "invalid info key"),
    CLASS(INFO_NOKEY, "no such info key"),
    CLASS(INFO_VALUE, "invalid info value"),
    CLASS(INFO, "invalid info object"),
    CLASS(IO, "input or output failed"),
    CLASS(KEYVAL, "invalid attribute key"),
    CLASS(LOCKTYPE, "invalid lock type"),
    CLASS(NAME, "no such service name"),
    CLASS(NO_MEM, "out of memory"),
    CLASS(NOT_SAME, "the ranks gave different arguments"),
    CLASS(NO_SPACE, "no space left"),
    CLASS(NO_SUCH_FILE, "no such file"),
    CLASS(PORT, "invalid port"),
    CLASS(QUOTA, "quota exceeded"),
    CLASS(READ_ONLY, "read-only file"),
    CLASS(RMA_ATTACH, "memory cannot be attached"),
    CLASS(RMA_CONFLICT, "conflicting accesses to a window"),
    CLASS(RMA_RANGE, "access outside the window"),
    CLASS(RMA_SHARED, "memory cannot be shared"),
    CLASS(RMA_SYNC, "wrong synchronization of a window"),
    CLASS(SERVICE, "invalid service name"),
    CLASS(SIZE, "invalid size"),
    CLASS(SPAWN, "processes could not be started"),
    CLASS(UNSUPPORTED_DATAREP, "unsupported data representation"),
    CLASS(UNSUPPORTED_OPERATION, "unsupported operation"),
    CLASS(WIN, "invalid window"),
    CLASS(RMA_FLAVOR, "wrong kind of window"),
    CLASS(PROC_ABORTED, "a peer has failed"),
    CLASS(VALUE_TOO_LARGE, "value too large to store"),
    CLASS(SESSION, "invalid session"),
    CLASS(ERRHANDLER, "invalid error handler"),
    CLASS(ABI, "invalid use of the ABI calls"),
    [MPIX_ERR_PROC_FAILED] = "MPIX_ERR_PROC_FAILED: a rank has failed",
    [MPIX_ERR_PROC_FAILED_PENDING] =
        "MPIX_ERR_PROC_FAILED_PENDING: a possible sender has failed, and the receive stays posted",
    [MPIX_ERR_REVOKED] = "MPIX_ERR_REVOKED: the communicator is revoked",
};

enum { FIRST_TOOL_CLASS = MPI_T_ERR_CANNOT_INIT, FIRST_ADDED = MPI_ERR_LASTCODE + 1 };

#define TOOL_CLASS(name, text) [MPI_T_ERR_##name - FIRST_TOOL_CLASS] = "MPI_T_ERR_" #name ": " text
static const char *const tool_class_texts[] = {
    TOOL_CLASS(CANNOT_INIT, "the tool interface cannot start"),
    TOOL_CLASS(NOT_ACCESSIBLE, "not accessible now"),
    TOOL_CLASS(NOT_INITIALIZED, "the tool interface is not initialized"),
    TOOL_CLASS(NOT_SUPPORTED, "not supported"),
    TOOL_CLASS(MEMORY, "out of memory"),
    TOOL_CLASS(INVALID, "invalid argument"),
    TOOL_CLASS(INVALID_INDEX, "invalid index"),
    TOOL_CLASS(INVALID_ITEM, "invalid item"),
    TOOL_CLASS(INVALID_SESSION, "invalid session"),
    TOOL_CLASS(INVALID_HANDLE, "invalid handle"),
    TOOL_CLASS(INVALID_NAME, "no such name"),
    TOOL_CLASS(OUT_OF_HANDLES, "out of handles"),
    TOOL_CLASS(OUT_OF_SESSIONS, "out of sessions"),
    TOOL_CLASS(CVAR_SET_NOT_NOW, "the variable cannot be set now"),
    TOOL_CLASS(CVAR_SET_NEVER, "the variable cannot be set"),
    TOOL_CLASS(PVAR_NO_WRITE, "the variable cannot be written or reset"),
    TOOL_CLASS(PVAR_NO_STARTSTOP, "the variable cannot be started or stopped"),
    TOOL_CLASS(PVAR_NO_ATOMIC, "the variable cannot be read and reset at once"),
};

/* A class is a code that is its own class. */
struct added_code {
    int class; /* 0 once it is removed */
    char *text;
};

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static struct added_code *added;
static int added_count;
static struct ompi_attribute_value last_used_code = {OMPI_LEGACY_FORTRAN,
                                                     .integer = MPI_ERR_LASTCODE};

void ompi_error_codes_enter(void)
{
    opal_lock(&lock);
}

void ompi_error_codes_leave(void)
{
    opal_unlock(&lock);
}

static const char *predefined_text(int code)
{
    if ((size_t)code < opal_count_of(class_texts))
        return class_texts[code];
    if (code >= FIRST_TOOL_CLASS && code <= MPI_T_ERR_PVAR_NO_ATOMIC)
        return tool_class_texts[code - FIRST_TOOL_CLASS];
    return code == MPI_ERR_LASTCODE ? "MPI_ERR_LASTCODE: the last predefined code" : NULL;
}

static struct added_code *find_added(int code)
{
    if (code < FIRST_ADDED || code - FIRST_ADDED >= added_count)
        return NULL;
    return added[code - FIRST_ADDED].class ? &added[code - FIRST_ADDED] : NULL;
}

struct ompi_attribute_value *ompi_last_used_code(void)
{
    return &last_used_code;
}

bool ompi_error_text(int code, char text[MPI_MAX_ERROR_STRING])
{
    opal_lock(&lock);
    const struct added_code *entry = find_added(code);
    const char *found = entry ? entry->text : predefined_text(code);
    ompi_copy_text(text, MPI_MAX_ERROR_STRING, found ? found : "");
    opal_unlock(&lock);
    return entry || found;
}

static _Thread_local struct {
    int class;
    char reason[OPAL_REASON_MAX];
} remembered;

void ompi_error_remember(int class, const char *reason)
{
    remembered.class = class;
    ompi_copy_text(remembered.reason, sizeof remembered.reason, reason);
}

void ompi_error_outdate(int class, const char *reason)
{
    if (class == remembered.class && strcmp(reason, remembered.reason) != 0)
        remembered.class = MPI_SUCCESS;
}

int ompi_error_string(int errorcode, char *string, int *resultlen)
{
    OMPI_REQUIRE_POINTER(string);
    OMPI_REQUIRE_POINTER(resultlen);
    OMPI_REQUIRE(ompi_error_text(errorcode, string), MPI_ERR_ARG, "errorcode %d is unknown",
                 errorcode);
    const size_t length = strlen(string);
    if (errorcode != MPI_SUCCESS && errorcode == remembered.class)
        snprintf(string + length, MPI_MAX_ERROR_STRING - length, " (%.400s)", remembered.reason);
    *resultlen = (int)strlen(string);
    return MPI_SUCCESS;
}

int ompi_error_class(int errorcode, int *errorclass)
{
    OMPI_REQUIRE_POINTER(errorclass);
    const struct added_code *entry = find_added(errorcode);
    OMPI_REQUIRE(entry || predefined_text(errorcode), MPI_ERR_ARG, "errorcode %d is unknown",
                 errorcode);
    *errorclass = entry ? entry->class : errorcode;
    return MPI_SUCCESS;
}

/* With a `class` of 0, the new code is a class of its own. */
static int add(int class, int *code)
{
    int index = 0;
    while (index < added_count && added[index].class)
        index++;
    if (index == added_count) {
        struct added_code *grown = realloc(added, ((size_t)index + 1) * sizeof *grown);
        if (!grown)
            return ompi_no_memory();
        added = grown;
        last_used_code.integer = FIRST_ADDED + added_count++;
    }
    *code = FIRST_ADDED + index;
    added[index] = (struct added_code){.class = class ? class : *code};
    return MPI_SUCCESS;
}

int ompi_add_error_class(int *errorclass)
{
    OMPI_REQUIRE_POINTER(errorclass);
    return add(0, errorclass);
}

int ompi_add_error_code(int errorclass, int *errorcode)
{
    OMPI_REQUIRE_POINTER(errorcode);
    const struct added_code *entry = find_added(errorclass);
    OMPI_REQUIRE(entry ? entry->class == errorclass : errorclass && predefined_text(errorclass),
                 MPI_ERR_ARG, "errorclass %d is not an error class", errorclass);
    return add(errorclass, errorcode);
}

static int resolve_added(int code, const char *name, struct added_code **entry)
{
    *entry = find_added(code);
    OMPI_REQUIRE(*entry, MPI_ERR_ARG, "%s %d is not one that the program added", name, code);
    return MPI_SUCCESS;
}

int ompi_add_error_string(int errorcode, const char *string)
{
    struct added_code *entry;
    OMPI_TRY(resolve_added(errorcode, "errorcode", &entry));
    OMPI_REQUIRE_POINTER(string);
    OMPI_REQUIRE(strlen(string) < MPI_MAX_ERROR_STRING, MPI_ERR_ARG,
                 "string is longer than MPI_MAX_ERROR_STRING allows");
    char *copy = strdup(string);
    if (!copy)
        return ompi_no_memory();
    free(entry->text);
    entry->text = copy;
    return MPI_SUCCESS;
}

int ompi_remove_error_string(int errorcode)
{
    struct added_code *entry;
    OMPI_TRY(resolve_added(errorcode, "errorcode", &entry));
    OMPI_REQUIRE(entry->text, MPI_ERR_ARG, "errorcode %d has no string", errorcode);
    free(entry->text);
    entry->text = NULL;
    return MPI_SUCCESS;
}

static int remove_code(int code, const char *name, bool is_class)
{
    struct added_code *entry;
    OMPI_TRY(resolve_added(code, name, &entry));
    OMPI_REQUIRE((entry->class == code) == is_class, MPI_ERR_ARG, "%d is %s error class", code,
                 is_class ? "not an" : "an");
    OMPI_REQUIRE(!entry->text, MPI_ERR_ARG, "%d still has a string; remove that first", code);
    for (int i = 0; i < added_count; i++)
        OMPI_REQUIRE(added[i].class != code || &added[i] == entry, MPI_ERR_ARG,
                     "errorclass %d still has the code %d", code, FIRST_ADDED + i);
    entry->class = 0;
    return MPI_SUCCESS;
}

int ompi_remove_error_class(int errorclass)
{
    return remove_code(errorclass, "errorclass", true);
}

int ompi_remove_error_code(int errorcode)
{
    return remove_code(errorcode, "errorcode", false);
}
