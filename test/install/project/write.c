/* A user's program: each rank writes its line of the file "ranks". */
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_File file;
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char line[] = {(char)('0' + rank), '\n'};
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "ranks", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_ordered(file, line, sizeof line, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    return MPI_Finalize();
}
