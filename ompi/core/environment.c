/* What a program can ask about the library, the ABI, the host and its own launch. */
#include "ompi/core/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "config.h"
#include "mca/base/globals.h"
#include "ompi/core/abi.h"
#include "ompi/core/text.h"
#include "ompi/datatype/datatype.h"
#include "opal/shm/heap.h"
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
    OMPI_TRY(ompi_info_put(info, "command", argv[0]));
    return length ? ompi_info_put(info, "argv", arguments) : MPI_SUCCESS;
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
        OMPI_TRY(ompi_info_put_number(info, "maxprocs", ompi_engine.worker->job->size));
    else
        OMPI_TRY(ompi_info_put(info, "maxprocs", size ? size : "1"));
    OMPI_TRY(ompi_info_put(info, "host", opal_hostname()));
    if (uname(&system) == 0)
        OMPI_TRY(ompi_info_put(info, "arch", system.machine));
    if (getcwd(directory, sizeof directory))
        OMPI_TRY(ompi_info_put(info, "wdir", directory));
    if (mca_init() == WEFT_OK)
        OMPI_TRY(
            ompi_info_put(info, "mpi_initial_errhandler",
                          mca_errhandler_names[mca_globals.initial_errhandler % MCA_ERRHANDLERS]));
    return ompi_info_put(info, "mpi_memory_alloc_kinds", OMPI_MEMORY_KINDS);
}

/* Versions and names */

struct ompi_abi ompi_abi = {.name = "standard",
                            .description = "standard ABI 1.0",
                            .version = MPI_VERSION,
                            .subversion = MPI_SUBVERSION,
                            .abi_version = MPI_ABI_VERSION,
                            .abi_subversion = MPI_ABI_SUBVERSION,
                            .max_info_key = MPI_MAX_INFO_KEY,
                            .max_info_val = MPI_MAX_INFO_VAL,
                            .default_darg = MPI_DISTRIBUTE_DFLT_DARG};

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

int ompi_get_version(int *version, int *subversion)
{
    return give_version(version, subversion, ompi_abi.version, ompi_abi.subversion);
}

int ompi_abi_get_version(int *abi_major, int *abi_minor)
{
    return give_version(abi_major, abi_minor, ompi_abi.abi_version, ompi_abi.abi_subversion);
}

int ompi_get_library_version(char *version, int *resultlen)
{
    char text[128];
    snprintf(text, sizeof text, PACKAGE_STRING ", MPI 5.0, %s", ompi_abi.description);
    return give_name(version, resultlen, MPI_MAX_LIBRARY_VERSION_STRING, text);
}

int ompi_get_processor_name(char *name, int *resultlen)
{
    return give_name(name, resultlen, MPI_MAX_PROCESSOR_NAME, opal_hostname());
}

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
        OMPI_TRY(ompi_info_put_number(info, sizes->key, sizes->value));
    return MPI_SUCCESS;
}

static bool is_supported(MPI_Datatype type)
{
    for (const MPI_Datatype *each = ompi_abi.unnamed_types; each && *each; each++)
        if (*each == type)
            return false;
    return ompi_datatype_find(type);
}

static int describe_fortran(struct ompi_info *info)
{
    static const struct {
        const char *key;
        MPI_Datatype type;
    } optional[] = {
        {"mpi_logical1_supported", MPI_LOGICAL1},
        {"mpi_logical2_supported", MPI_LOGICAL2},
        {"mpi_logical4_supported", MPI_LOGICAL4},
        {"mpi_logical8_supported", MPI_LOGICAL8},
        {"mpi_logical16_supported", MPI_LOGICAL16},
        {"mpi_integer1_supported", MPI_INTEGER1},
        {"mpi_integer2_supported", MPI_INTEGER2},
        {"mpi_integer4_supported", MPI_INTEGER4},
        {"mpi_integer8_supported", MPI_INTEGER8},
        {"mpi_integer16_supported", MPI_INTEGER16},
        {"mpi_real2_supported", MPI_REAL2},
        {"mpi_real4_supported", MPI_REAL4},
        {"mpi_real8_supported", MPI_REAL8},
        {"mpi_real16_supported", MPI_REAL16},
        {"mpi_complex4_supported", MPI_COMPLEX4},
        {"mpi_complex8_supported", MPI_COMPLEX8},
        {"mpi_complex16_supported", MPI_COMPLEX16},
        {"mpi_complex32_supported", MPI_COMPLEX32},
        {"mpi_double_complex_supported", MPI_DOUBLE_COMPLEX},
    };
    for (size_t i = 0; i < opal_count_of(optional); i++)
        OMPI_TRY(ompi_info_put(info, optional[i].key,
                               is_supported(optional[i].type) ? "true" : "false"));
    return describe_sizes(fortran_sizes, info);
}

int ompi_abi_get_info(MPI_Info *info)
{
    struct ompi_info sizes = {0};
    return ompi_info_hand_over(&sizes, describe_sizes(c_sizes, &sizes), info);
}

int ompi_abi_get_fortran_info(MPI_Info *info)
{
    struct ompi_info types = {0};
    return ompi_info_hand_over(&types, describe_fortran(&types), info);
}

int ompi_abi_get_fortran_booleans(int logical_size, void *logical_true, void *logical_false,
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

int ompi_abi_set_fortran_info(MPI_Info info)
{
    (void)info;
    return refuse_fortran_settings();
}

int ompi_abi_set_fortran_booleans(int logical_size, void *logical_true, void *logical_false)
{
    (void)logical_size, (void)logical_true, (void)logical_false;
    return refuse_fortran_settings();
}

/* Memory */

int ompi_alloc_mem(MPI_Aint size, MPI_Info info, void *baseptr)
{
    const struct ompi_info *hints;
    OMPI_REQUIRE_NATURAL(size, MPI_ERR_ARG);
    OMPI_TRY(ompi_info_resolve(info, &hints));
    OMPI_REQUIRE_POINTER(baseptr);
    const char *text = ompi_info_value(hints, "mpi_minimum_memory_alignment");
    size_t alignment = text ? strtoull(text, NULL, 10) : 0;
    if (alignment < OPAL_CACHE_LINE || alignment & (alignment - 1))
        alignment = OPAL_CACHE_LINE;
    const size_t shared_min = mca_globals.alloc_mem_shared_min;
    void *base = shared_min && (size_t)size >= shared_min
                     ? opal_heap_allocate((size_t)size, alignment)
                     : NULL;
    OMPI_REQUIRE(base || posix_memalign(&base, alignment, opal_max((size_t)size, 1)) == 0,
                 MPI_ERR_NO_MEM, "size is %lld, and that much memory is not to be had",
                 (long long)size);
    *(void **)baseptr = base;
    return MPI_SUCCESS;
}

int ompi_free_mem(void *base)
{
    const weft_status status = opal_heap_free(base);
    OMPI_REQUIRE(status != WEFT_ERR_INVALID, MPI_ERR_BASE,
                 "base has been freed already, or is not the start of its buffer");
    if (status == WEFT_ERR_NOT_FOUND)
        free(base);
    return MPI_SUCCESS;
}

/* Time, and the hook for profilers */

static double seconds_from(int (*read_clock)(clockid_t clock, struct timespec *time))
{
    struct timespec time = {0};
    read_clock(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double ompi_wtime(void)
{
    return seconds_from(clock_gettime);
}

double ompi_wtick(void)
{
    return seconds_from(clock_getres);
}

int ompi_pcontrol(const int level)
{
    (void)level;
    return MPI_SUCCESS;
}
