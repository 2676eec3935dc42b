/* The bodies of the calls that read and write. Each only says which kind of access it is. */
#include "ompi/file/access.h"

static const struct ompi_access_kind reads_at = {IO_READ, OMPI_AT_OFFSET, false};
static const struct ompi_access_kind reads_at_all = {IO_READ, OMPI_AT_OFFSET, true};
static const struct ompi_access_kind reads = {IO_READ, OMPI_AT_OWN_POINTER, false};
static const struct ompi_access_kind reads_all = {IO_READ, OMPI_AT_OWN_POINTER, true};
static const struct ompi_access_kind reads_shared = {IO_READ, OMPI_AT_SHARED_POINTER, false};
static const struct ompi_access_kind reads_ordered = {IO_READ, OMPI_AT_SHARED_POINTER, true};
static const struct ompi_access_kind writes_at = {IO_WRITE, OMPI_AT_OFFSET, false};
static const struct ompi_access_kind writes_at_all = {IO_WRITE, OMPI_AT_OFFSET, true};
static const struct ompi_access_kind writes = {IO_WRITE, OMPI_AT_OWN_POINTER, false};
static const struct ompi_access_kind writes_all = {IO_WRITE, OMPI_AT_OWN_POINTER, true};
static const struct ompi_access_kind writes_shared = {IO_WRITE, OMPI_AT_SHARED_POINTER, false};
static const struct ompi_access_kind writes_ordered = {IO_WRITE, OMPI_AT_SHARED_POINTER, true};

int ompi_file_read_at(MPI_File fh, MPI_Offset offset, void *buf, MPI_Count count,
                      MPI_Datatype datatype, MPI_Status *status)
{
    return ompi_access_run((struct ompi_access_call){reads_at, fh, offset, buf, count, datatype},
                           status);
}

int ompi_file_iread_at(MPI_File fh, MPI_Offset offset, void *buf, MPI_Count count,
                       MPI_Datatype datatype, MPI_Request *request)
{
    return ompi_access_start((struct ompi_access_call){reads_at, fh, offset, buf, count, datatype},
                             request);
}

int ompi_file_read_at_all(MPI_File fh, MPI_Offset offset, void *buf, MPI_Count count,
                          MPI_Datatype datatype, MPI_Status *status)
{
    return ompi_access_run(
        (struct ompi_access_call){reads_at_all, fh, offset, buf, count, datatype}, status);
}

int ompi_file_iread_at_all(MPI_File fh, MPI_Offset offset, void *buf, MPI_Count count,
                           MPI_Datatype datatype, MPI_Request *request)
{
    return ompi_access_start(
        (struct ompi_access_call){reads_at_all, fh, offset, buf, count, datatype}, request);
}

int ompi_file_read_at_all_begin(MPI_File fh, MPI_Offset offset, void *buf, MPI_Count count,
                                MPI_Datatype datatype)
{
    return ompi_access_begin(
        (struct ompi_access_call){reads_at_all, fh, offset, buf, count, datatype});
}

int ompi_file_read_at_all_end(MPI_File fh, void *buf, MPI_Status *status)
{
    (void)buf;
    return ompi_access_end(reads_at_all, fh, status);
}

int ompi_file_read(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype,
                   MPI_Status *status)
{
    return ompi_access_run((struct ompi_access_call){reads, fh, 0, buf, count, datatype}, status);
}

int ompi_file_iread(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype,
                    MPI_Request *request)
{
    return ompi_access_start((struct ompi_access_call){reads, fh, 0, buf, count, datatype},
                             request);
}

int ompi_file_read_all(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype,
                       MPI_Status *status)
{
    return ompi_access_run((struct ompi_access_call){reads_all, fh, 0, buf, count, datatype},
                           status);
}

int ompi_file_iread_all(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype,
                        MPI_Request *request)
{
    return ompi_access_start((struct ompi_access_call){reads_all, fh, 0, buf, count, datatype},
                             request);
}

int ompi_file_read_all_begin(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype)
{
    return ompi_access_begin((struct ompi_access_call){reads_all, fh, 0, buf, count, datatype});
}

int ompi_file_read_all_end(MPI_File fh, void *buf, MPI_Status *status)
{
    (void)buf;
    return ompi_access_end(reads_all, fh, status);
}

int ompi_file_read_shared(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype,
                          MPI_Status *status)
{
    return ompi_access_run((struct ompi_access_call){reads_shared, fh, 0, buf, count, datatype},
                           status);
}

int ompi_file_iread_shared(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype,
                           MPI_Request *request)
{
    return ompi_access_start((struct ompi_access_call){reads_shared, fh, 0, buf, count, datatype},
                             request);
}

int ompi_file_read_ordered(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype,
                           MPI_Status *status)
{
    return ompi_access_run((struct ompi_access_call){reads_ordered, fh, 0, buf, count, datatype},
                           status);
}

int ompi_file_read_ordered_begin(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype)
{
    return ompi_access_begin((struct ompi_access_call){reads_ordered, fh, 0, buf, count, datatype});
}

int ompi_file_read_ordered_end(MPI_File fh, void *buf, MPI_Status *status)
{
    (void)buf;
    return ompi_access_end(reads_ordered, fh, status);
}

int ompi_file_write_at(MPI_File fh, MPI_Offset offset, const void *buf, MPI_Count count,
                       MPI_Datatype datatype, MPI_Status *status)
{
    return ompi_access_run((struct ompi_access_call){writes_at, fh, offset, buf, count, datatype},
                           status);
}

int ompi_file_iwrite_at(MPI_File fh, MPI_Offset offset, const void *buf, MPI_Count count,
                        MPI_Datatype datatype, MPI_Request *request)
{
    return ompi_access_start((struct ompi_access_call){writes_at, fh, offset, buf, count, datatype},
                             request);
}

int ompi_file_write_at_all(MPI_File fh, MPI_Offset offset, const void *buf, MPI_Count count,
                           MPI_Datatype datatype, MPI_Status *status)
{
    return ompi_access_run(
        (struct ompi_access_call){writes_at_all, fh, offset, buf, count, datatype}, status);
}

int ompi_file_iwrite_at_all(MPI_File fh, MPI_Offset offset, const void *buf, MPI_Count count,
                            MPI_Datatype datatype, MPI_Request *request)
{
    return ompi_access_start(
        (struct ompi_access_call){writes_at_all, fh, offset, buf, count, datatype}, request);
}

int ompi_file_write_at_all_begin(MPI_File fh, MPI_Offset offset, const void *buf, MPI_Count count,
                                 MPI_Datatype datatype)
{
    return ompi_access_begin(
        (struct ompi_access_call){writes_at_all, fh, offset, buf, count, datatype});
}

int ompi_file_write_at_all_end(MPI_File fh, const void *buf, MPI_Status *status)
{
    (void)buf;
    return ompi_access_end(writes_at_all, fh, status);
}

int ompi_file_write(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                    MPI_Status *status)
{
    return ompi_access_run((struct ompi_access_call){writes, fh, 0, buf, count, datatype}, status);
}

int ompi_file_iwrite(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                     MPI_Request *request)
{
    return ompi_access_start((struct ompi_access_call){writes, fh, 0, buf, count, datatype},
                             request);
}

int ompi_file_write_all(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                        MPI_Status *status)
{
    return ompi_access_run((struct ompi_access_call){writes_all, fh, 0, buf, count, datatype},
                           status);
}

int ompi_file_iwrite_all(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                         MPI_Request *request)
{
    return ompi_access_start((struct ompi_access_call){writes_all, fh, 0, buf, count, datatype},
                             request);
}

int ompi_file_write_all_begin(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype)
{
    return ompi_access_begin((struct ompi_access_call){writes_all, fh, 0, buf, count, datatype});
}

int ompi_file_write_all_end(MPI_File fh, const void *buf, MPI_Status *status)
{
    (void)buf;
    return ompi_access_end(writes_all, fh, status);
}

int ompi_file_write_shared(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                           MPI_Status *status)
{
    return ompi_access_run((struct ompi_access_call){writes_shared, fh, 0, buf, count, datatype},
                           status);
}

int ompi_file_iwrite_shared(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                            MPI_Request *request)
{
    return ompi_access_start((struct ompi_access_call){writes_shared, fh, 0, buf, count, datatype},
                             request);
}

int ompi_file_write_ordered(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                            MPI_Status *status)
{
    return ompi_access_run((struct ompi_access_call){writes_ordered, fh, 0, buf, count, datatype},
                           status);
}

int ompi_file_write_ordered_begin(MPI_File fh, const void *buf, MPI_Count count,
                                  MPI_Datatype datatype)
{
    return ompi_access_begin(
        (struct ompi_access_call){writes_ordered, fh, 0, buf, count, datatype});
}

int ompi_file_write_ordered_end(MPI_File fh, const void *buf, MPI_Status *status)
{
    (void)buf;
    return ompi_access_end(writes_ordered, fh, status);
}
