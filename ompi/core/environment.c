/* What a program can ask about the library, the ABI, the host and its own launch. */
#include "ompi/core/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "config.h"
#include "ompi/datatype/datatype.h"
#include "opal/system.h"

/* The launch */

static int describe_command(int argc, char *argv[], struct ompi_info *info)
{
    char arguments[MPI_MAX_INFO_VAL];
    size_t length = 0;
    for (int i = 1; i < argc && argv[i]; i++) {
        if (i > 1)
            length += (size_t)ompi_copy_text(arguments + length, sizeof arguments - length, " ");
        length += (size_t)ompi_copy_text(arguments + length, sizeof arguments - length, argv[i]);
    }
    OMPI_TRY(ompi_info_set(info, "command", argv[0]));
    return length ? ompi_info_set(info, "argv", arguments) : MPI_SUCCESS;
}

static int describe_own_command(struct ompi_info *info)
{
    char line[2 * MPI_MAX_INFO_VAL], *words[MPI_MAX_INFO_VAL];
    const size_t length = opal_read_small_file(line, sizeof line, "/proc/self/cmdline");
    int count = 0;
    for (size_t at = 0; at < length && count < MPI_MAX_INFO_VAL; at += strlen(line + at) + 1)
        words[count++] = line + at;
    return count ? describe_command(count, words, info) : MPI_SUCCESS;
}

int ompi_describe_launch(int argc, char *argv[], struct ompi_info *info)
{
    char directory[MPI_MAX_INFO_VAL];
    struct utsname system;
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    OMPI_TRY(argc > 0 && argv && argv[0] ? describe_command(argc, argv, info)
                                         : describe_own_command(info));
    if (ompi_engine.worker)
        OMPI_TRY(ompi_info_set_number(info, "maxprocs", ompi_engine.worker->job->size));
    else
        OMPI_TRY(ompi_info_set(info, "maxprocs", size ? size : "1"));
    OMPI_TRY(ompi_info_set(info, "host", opal_hostname()));
    if (uname(&system) == 0)
        OMPI_TRY(ompi_info_set(info, "arch", system.machine));
    if (getcwd(directory, sizeof directory))
        OMPI_TRY(ompi_info_set(info, "wdir", directory));
    return ompi_info_set(info, "mpi_memory_alloc_kinds", OMPI_MEMORY_KINDS);
}

/* Versions and names */

static int give_version(int *major, int *minor, int major_value, int minor_value)
{
    OMPI_REQUIRE(major && minor, MPI_ERR_ARG, "a pointer for the version is NULL");
    *major = major_value;
    *minor = minor_value;
    return MPI_SUCCESS;
}

static int give_name(char *name, int *resultlen, size_t size, const char *text)
{
    OMPI_REQUIRE_POINTER(name);
    OMPI_REQUIRE_POINTER(resultlen);
    *resultlen = ompi_copy_text(name, size, text);
    return MPI_SUCCESS;
}

OMPI_UNLOCKED_CALL(Get_version, (int *version, int *subversion), NULL,
                   give_version(version, subversion, MPI_VERSION, MPI_SUBVERSION));
OMPI_UNLOCKED_CALL(Abi_get_version, (int *abi_major, int *abi_minor), NULL,
                   give_version(abi_major, abi_minor, MPI_ABI_VERSION, MPI_ABI_SUBVERSION));
OMPI_UNLOCKED_CALL(Get_library_version, (char *version, int *resultlen), NULL,
                   give_name(version, resultlen, MPI_MAX_LIBRARY_VERSION_STRING,
                             PACKAGE_STRING ", MPI 5.0, standard ABI 1.0"));
OMPI_UNLOCKED_CALL(Get_processor_name, (char *name, int *resultlen), NULL,
                   give_name(name, resultlen, MPI_MAX_PROCESSOR_NAME, opal_hostname()));

/* The ABI. Fortran's types have gfortran's default sizes, which cannot be changed. */

struct named_size {
    const char *key;
    int value;
};

static const struct named_size c_sizes[] = {{"mpi_aint_size", sizeof(MPI_Aint)},
                                            {"mpi_count_size", sizeof(MPI_Count)},
                                            {"mpi_offset_size", sizeof(MPI_Offset)},
                                            {NULL, 0}};
static const struct named_size fortran_sizes[] = {{"mpi_logical_size", 4},
                                                  {"mpi_integer_size", 4},
                                                  {"mpi_real_size", 4},
                                                  {"mpi_double_precision_size", 8},
                                                  {NULL, 0}};

static int describe_sizes(const struct named_size *sizes, struct ompi_info *info)
{
    for (; sizes->key; sizes++)
        OMPI_TRY(ompi_info_set_number(info, sizes->key, sizes->value));
    return MPI_SUCCESS;
}

static int describe_fortran(struct ompi_info *info)
{
#define OPTIONAL(name, NAME)                  \
    {                                         \
        "mpi_" #name "_supported", MPI_##NAME \
    }
    static const struct {
        const char *key;
        MPI_Datatype type;
    } optional[] = {
        OPTIONAL(logical1, LOGICAL1),
        OPTIONAL(logical2, LOGICAL2),
        OPTIONAL(logical4, LOGICAL4),
        OPTIONAL(logical8, LOGICAL8),
        OPTIONAL(logical16, LOGICAL16),
        OPTIONAL(integer1, INTEGER1),
        OPTIONAL(integer2, INTEGER2),
        OPTIONAL(integer4, INTEGER4),
        OPTIONAL(integer8, INTEGER8),
        OPTIONAL(integer16, INTEGER16),
        OPTIONAL(real2, REAL2),
        OPTIONAL(real4, REAL4),
        OPTIONAL(real8, REAL8),
        OPTIONAL(real16, REAL16),
        OPTIONAL(complex4, COMPLEX4),
        OPTIONAL(complex8, COMPLEX8),
        OPTIONAL(complex16, COMPLEX16),
        OPTIONAL(complex32, COMPLEX32),
        OPTIONAL(double_complex, DOUBLE_COMPLEX),
    };
    for (size_t i = 0; i < opal_count_of(optional); i++)
        OMPI_TRY(ompi_info_set(info, optional[i].key,
                               ompi_datatype_find(optional[i].type) ? "true" : "false"));
    return describe_sizes(fortran_sizes, info);
}

static int get_abi_info(bool is_fortran, MPI_Info *handle)
{
    struct ompi_info info = {0};
    const int error = is_fortran ? describe_fortran(&info) : describe_sizes(c_sizes, &info);
    return ompi_info_hand_over(&info, error, handle);
}

static int get_fortran_booleans(int logical_size, void *logical_true, void *logical_false,
                                int *is_set)
{
    OMPI_REQUIRE(logical_size > 0 && logical_size <= 16 && !(logical_size & (logical_size - 1)),
                 MPI_ERR_ARG, "logical_size is %d; it must be 1, 2, 4, 8 or 16", logical_size);
    OMPI_REQUIRE_POINTER(logical_true);
    OMPI_REQUIRE_POINTER(logical_false);
    OMPI_REQUIRE_POINTER(is_set);
    memset(logical_false, 0, (size_t)logical_size);
    memset(logical_true, 0, (size_t)logical_size);
    *(char *)logical_true = 1;
    *is_set = true;
    return MPI_SUCCESS;
}

/* The standard's answer from a library that knows these already. */
static int refuse_fortran_settings(void)
{
    return ompi_fail(MPI_ERR_ABI, "the properties of Fortran's types are already set");
}

OMPI_UNLOCKED_CALL(Abi_get_info, (MPI_Info * info), NULL, get_abi_info(false, info));
OMPI_UNLOCKED_CALL(Abi_get_fortran_info, (MPI_Info * info), NULL, get_abi_info(true, info));
OMPI_UNLOCKED_CALL(Abi_set_fortran_info, (MPI_Info info), NULL,
                   ((void)info, refuse_fortran_settings()));
OMPI_UNLOCKED_CALL(Abi_get_fortran_booleans,
                   (int logical_size, void *logical_true, void *logical_false, int *is_set), NULL,
                   get_fortran_booleans(logical_size, logical_true, logical_false, is_set));
OMPI_UNLOCKED_CALL(Abi_set_fortran_booleans, (int size, void *logical_true, void *logical_false),
                   NULL,
                   ((void)size, (void)logical_true, (void)logical_false,
                    refuse_fortran_settings()));

/* Memory */

static int alloc_mem(MPI_Aint size, MPI_Info info, void *baseptr)
{
    const struct ompi_info *hints;
    OMPI_REQUIRE_NATURAL(size, MPI_ERR_ARG);
    OMPI_TRY(ompi_info_resolve(info, &hints));
    OMPI_REQUIRE_POINTER(baseptr);
    const char *text = ompi_info_get(hints, "mpi_minimum_memory_alignment");
    size_t alignment = text ? strtoull(text, NULL, 10) : 0;
    if (alignment < OPAL_CACHE_LINE || alignment & (alignment - 1))
        alignment = OPAL_CACHE_LINE;
    OMPI_REQUIRE(posix_memalign(baseptr, alignment, opal_max((size_t)size, 1)) == 0, MPI_ERR_NO_MEM,
                 "size is %lld, and that much memory is not to be had", (long long)size);
    return MPI_SUCCESS;
}

OMPI_UNLOCKED_CALL(Alloc_mem, (MPI_Aint size, MPI_Info info, void *baseptr), NULL,
                   alloc_mem(size, info, baseptr));
OMPI_UNLOCKED_CALL(Free_mem, (void *base), NULL, (free(base), MPI_SUCCESS));

/* Time, and the hook for profilers */

static double seconds_from(int (*read_clock)(clockid_t clock, struct timespec *time))
{
    struct timespec time = {0};
    read_clock(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double PMPI_Wtime(void)
{
    return seconds_from(clock_gettime);
}
OMPI_ALIAS(Wtime);

double PMPI_Wtick(void)
{
    return seconds_from(clock_getres);
}
OMPI_ALIAS(Wtick);

OMPI_UNLOCKED_CALL(Pcontrol, (const int level, ...), NULL, ((void)level, MPI_SUCCESS));
