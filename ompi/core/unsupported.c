/* The calls that Weft does not have: file I/O and dynamic processes. They are exported so that
 * programs load, and they raise MPI_ERR_UNSUPPORTED_OPERATION. */
#include "ompi/core/environment.h"
#include "ompi/core/object.h"

/* Files' errors go to the handler of MPI_FILE_NULL. */
int ompi_files_open(void)
{
    static struct ompi_object no_file;
    OMPI_TRY(ompi_object_init(&no_file, OMPI_FILE, MPI_FILE_NULL, NULL));
    return ompi_errhandler_set(&no_file, MPI_ERRORS_RETURN);
}

/* That handler returns by default, and a program that ignores the result would lose its output
 * without a word. */
static int refuse_file(const char *call)
{
    opal_log_once("mpi_io", "%s failed, because Weft has no MPI-IO", call);
    return ompi_fail(MPI_ERR_UNSUPPORTED_OPERATION, "Weft has no MPI-IO");
}

static int refuse_process(void)
{
    return ompi_fail(MPI_ERR_UNSUPPORTED_OPERATION, "Weft has no dynamic processes");
}

/* These look at no argument, so they are defined by the symbol's name alone. */
#define FILE_CALL(name)                                                            \
    OPAL_API int profiled_##name(void) __asm__("PMPI_" #name);                     \
    int profiled_##name(void)                                                      \
    {                                                                              \
        return ompi_raise("MPI_" #name, MPI_FILE_NULL, refuse_file("MPI_" #name)); \
    }                                                                              \
    OPAL_API int plain_##name(void) __asm__("MPI_" #name)                          \
        __attribute__((weak, alias("PMPI_" #name)))
#define FILE_CALL_C(name) \
    FILE_CALL(name);      \
    FILE_CALL(name##_c)
#define PROCESS_CALL(name, subject, ...) \
    OMPI_UNLOCKED_CALL(name, (__VA_ARGS__), subject, refuse_process())

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

OMPI_UNLOCKED_CALL(File_open,
                   (MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *file),
                   MPI_FILE_NULL,
                   (file ? *file = MPI_FILE_NULL : NULL, refuse_file("MPI_File_open")));
FILE_CALL(File_close);
FILE_CALL(File_delete);
FILE_CALL(File_get_amode);
FILE_CALL(File_get_atomicity);
FILE_CALL(File_get_byte_offset);
FILE_CALL(File_get_group);
FILE_CALL(File_get_info);
FILE_CALL(File_get_position);
FILE_CALL(File_get_position_shared);
FILE_CALL(File_get_size);
FILE_CALL_C(File_get_type_extent);
FILE_CALL(File_get_view);
FILE_CALL_C(File_iread);
FILE_CALL_C(File_iread_all);
FILE_CALL_C(File_iread_at);
FILE_CALL_C(File_iread_at_all);
FILE_CALL_C(File_iread_shared);
FILE_CALL_C(File_iwrite);
FILE_CALL_C(File_iwrite_all);
FILE_CALL_C(File_iwrite_at);
FILE_CALL_C(File_iwrite_at_all);
FILE_CALL_C(File_iwrite_shared);
FILE_CALL(File_preallocate);
FILE_CALL_C(File_read);
FILE_CALL_C(File_read_all);
FILE_CALL_C(File_read_all_begin);
FILE_CALL(File_read_all_end);
FILE_CALL_C(File_read_at);
FILE_CALL_C(File_read_at_all);
FILE_CALL_C(File_read_at_all_begin);
FILE_CALL(File_read_at_all_end);
FILE_CALL_C(File_read_ordered);
FILE_CALL_C(File_read_ordered_begin);
FILE_CALL(File_read_ordered_end);
FILE_CALL_C(File_read_shared);
FILE_CALL(File_seek);
FILE_CALL(File_seek_shared);
FILE_CALL(File_set_atomicity);
FILE_CALL(File_set_info);
FILE_CALL(File_set_size);
FILE_CALL(File_set_view);
FILE_CALL(File_sync);
FILE_CALL_C(File_write);
FILE_CALL_C(File_write_all);
FILE_CALL_C(File_write_all_begin);
FILE_CALL(File_write_all_end);
FILE_CALL_C(File_write_at);
FILE_CALL_C(File_write_at_all);
FILE_CALL_C(File_write_at_all_begin);
FILE_CALL(File_write_at_all_end);
FILE_CALL_C(File_write_ordered);
FILE_CALL_C(File_write_ordered_begin);
FILE_CALL(File_write_ordered_end);
FILE_CALL_C(File_write_shared);
FILE_CALL_C(Register_datarep);

PROCESS_CALL(Open_port, NULL, MPI_Info info, char *port);
PROCESS_CALL(Close_port, NULL, const char *port);
PROCESS_CALL(Publish_name, NULL, const char *service, MPI_Info info, const char *port);
PROCESS_CALL(Unpublish_name, NULL, const char *service, MPI_Info info, const char *port);
PROCESS_CALL(Lookup_name, NULL, const char *service, MPI_Info info, char *port);
PROCESS_CALL(Comm_join, NULL, int fd, MPI_Comm *newcomm);
PROCESS_CALL(Comm_accept, comm, const char *port, MPI_Info info, int root, MPI_Comm comm,
             MPI_Comm *newcomm);
PROCESS_CALL(Comm_connect, comm, const char *port, MPI_Info info, int root, MPI_Comm comm,
             MPI_Comm *newcomm);
PROCESS_CALL(Comm_spawn, comm, const char *command, char *argv[], int maxprocs, MPI_Info info,
             int root, MPI_Comm comm, MPI_Comm *newcomm, int errcodes[]);
PROCESS_CALL(Comm_spawn_multiple, comm, int count, char *commands[], char **argvs[],
             const int maxprocs[], const MPI_Info infos[], int root, MPI_Comm comm,
             MPI_Comm *newcomm, int errcodes[]);

/* NOLINTEND(misc-unused-parameters) */
