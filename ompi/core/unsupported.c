/* The calls that Weft does not have: file I/O and dynamic processes. They are exported so that
 * programs load, and they raise MPI_ERR_UNSUPPORTED_OPERATION. */
#include "ompi/core/error.h"

/* Files' errors go to the handler of MPI_FILE_NULL. */
int ompi_files_open(void)
{
    static struct ompi_object no_file;
    OMPI_TRY(ompi_object_init(&no_file, OMPI_FILE, MPI_FILE_NULL, NULL));
    return ompi_errhandler_set(&no_file, MPI_ERRORS_RETURN);
}

/* That handler returns by default, and a program that ignores the result would lose its output
 * without a word. */
int ompi_refuse_file(const char *call)
{
    opal_log_once("mpi_io", "%s failed, because Weft has no MPI-IO", call);
    ompi_enter();
    ompi_blame(ompi_object_find(OMPI_FILE, MPI_FILE_NULL));
    ompi_leave();
    return ompi_fail(MPI_ERR_UNSUPPORTED_OPERATION, "Weft has no MPI-IO");
}

int ompi_file_open(MPI_Comm comm, const char *filename, int amode, MPI_Info info, MPI_File *fh)
{
    (void)comm, (void)filename, (void)amode, (void)info;
    if (fh)
        *fh = MPI_FILE_NULL;
    return ompi_refuse_file("MPI_File_open");
}

int ompi_refuse_process(const char *call)
{
    (void)call;
    return ompi_fail(MPI_ERR_UNSUPPORTED_OPERATION, "Weft has no dynamic processes");
}
