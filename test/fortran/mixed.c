/* The C half of mixed.f90: a library that shares objects with Fortran, and a profiler. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int c_value;

/* What the profiler saw goes to standard output. */

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    printf("MPI_Allreduce%s of %d\n", sendbuf == MPI_IN_PLACE ? " in place" : "", count);
    return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Type_commit(MPI_Datatype *datatype)
{
    puts("MPI_Type_commit");
    return PMPI_Type_commit(datatype);
}

int MPI_Comm_create_keyval(MPI_Comm_copy_attr_function *copy_attr_fn,
                           MPI_Comm_delete_attr_function *delete_attr_fn, int *keyval,
                           void *extra_state)
{
    if (copy_attr_fn == MPI_COMM_DUP_FN && delete_attr_fn == MPI_COMM_NULL_DELETE_FN)
        puts("MPI_Comm_create_keyval with the predefined callbacks");
    return PMPI_Comm_create_keyval(copy_attr_fn, delete_attr_fn, keyval, extra_state);
}

/* An attribute of the profiler's own, set in the midst of Fortran's call, stays one of C's. */
int MPI_Comm_set_attr(MPI_Comm comm, int keyval, void *attribute_val)
{
    void *seen;
    int flag;
    PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, &c_value);
    PMPI_Comm_get_attr(MPI_COMM_SELF, keyval, &seen, &flag);
    if (seen != &c_value)
        abort();
    return PMPI_Comm_set_attr(comm, keyval, attribute_val);
}

static void show_program(const char *command, char **argv)
{
    printf("[%s]", command);
    for (; argv && *argv; argv++)
        printf("(%s)", *argv);
}

int MPI_Comm_spawn(const char *command, char *argv[], int maxprocs, MPI_Info info, int root,
                   MPI_Comm comm, MPI_Comm *intercomm, int *array_of_errcodes)
{
    (void)maxprocs, (void)info, (void)root, (void)comm, (void)intercomm;
    show_program(command ? command : "not the root", argv);
    puts(array_of_errcodes == MPI_ERRCODES_IGNORE ? " without codes" : " with codes");
    return MPI_SUCCESS;
}

int MPI_Comm_spawn_multiple(int count, char *commands[], char **array_of_argv[],
                            const int maxprocs[], const MPI_Info array_of_info[], int root,
                            MPI_Comm comm, MPI_Comm *intercomm, int *array_of_errcodes)
{
    (void)maxprocs, (void)root, (void)comm, (void)intercomm, (void)array_of_errcodes;
    for (int i = 0; i < count; i++)
        show_program(commands[i], array_of_argv ? array_of_argv[i] : NULL);
    puts(array_of_info[count - 1] == MPI_INFO_ENV ? " with infos" : "");
    return MPI_SUCCESS;
}

/* The library */

MPI_Aint read_in_c(MPI_Fint comm, int keyval, int is_legacy);
MPI_Aint read_in_c(MPI_Fint comm, int keyval, int is_legacy)
{
    void *value;
    int flag;
    MPI_Comm_get_attr(MPI_Comm_f2c(comm), keyval, &value, &flag);
    return is_legacy ? *(MPI_Fint *)value : *(MPI_Aint *)value;
}

MPI_Aint set_in_c(MPI_Fint comm, int keyval);
MPI_Aint set_in_c(MPI_Fint comm, int keyval)
{
    MPI_Comm_set_attr(MPI_Comm_f2c(comm), keyval, &c_value);
    return (MPI_Aint)&c_value;
}

void wait_in_c(MPI_Fint *request, MPI_F08_status *status);
void wait_in_c(MPI_Fint *request, MPI_F08_status *status)
{
    MPI_Request handle = MPI_Request_f2c(*request);
    MPI_Status seen, again;
    MPI_Wait(&handle, &seen);
    *request = MPI_Request_c2f(handle);
    if (status == MPI_F08_STATUS_IGNORE)
        return;
    MPI_Status_c2f08(&seen, status);
    MPI_Status_f082c(status, &again);
    if (again.MPI_TAG != seen.MPI_TAG)
        abort();
}

int are_ignored(const MPI_Fint *status, const MPI_Fint *statuses);
int are_ignored(const MPI_Fint *status, const MPI_Fint *statuses)
{
    return status == MPI_F_STATUS_IGNORE && statuses == MPI_F_STATUSES_IGNORE;
}
