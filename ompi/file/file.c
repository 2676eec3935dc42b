/* Opening, closing and describing files, and their errors. */
#include "ompi/file/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "ompi/comm/comm.h"
#include "ompi/comm/group.h"
#include "ompi/core/error.h"

/* Errors */

static struct ompi_object no_file;

int ompi_files_open(void)
{
    OMPI_TRY(ompi_object_init(&no_file, OMPI_FILE, MPI_FILE_NULL, NULL));
    return ompi_errhandler_set(&no_file, MPI_ERRORS_RETURN);
}

int ompi_blame_no_file(int error)
{
    if (error && ompi_engine.worker)
        ompi_blame(&no_file);
    return error;
}

int ompi_file_resolve(MPI_File handle, struct ompi_file **file)
{
    *file = handle == MPI_FILE_NULL ? NULL : ompi_handle_find(OMPI_FILE, handle);
    if (*file)
        return MPI_SUCCESS;
    ompi_explain_handle(OMPI_FILE, handle, "fh");
    ompi_blame_no_file(MPI_ERR_FILE);
    return MPI_ERR_FILE;
}

static int class_of(int cause)
{
    switch (cause) {
    case ENOENT:
        return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
        return MPI_ERR_FILE_EXISTS;
    case EACCES:
    case EPERM:
        return MPI_ERR_ACCESS;
    case EROFS:
        return MPI_ERR_READ_ONLY;
    case ENOSPC:
        return MPI_ERR_NO_SPACE;
    case EDQUOT:
        return MPI_ERR_QUOTA;
    case ENAMETOOLONG:
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
        return MPI_ERR_BAD_FILE;
    case EBUSY:
    case ETXTBSY:
        return MPI_ERR_FILE_IN_USE;
    case ENOMEM:
        return MPI_ERR_NO_MEM;
    case WEFT_ERR_INVALID:
        return MPI_ERR_NOT_SAME;
    case WEFT_ERR_CANCELED:
        return MPI_ERR_ARG;
    default:
        return cause > 0 ? MPI_ERR_IO : ompi_fail_status(cause);
    }
}

int ompi_file_error(const char *name, const char *verb, struct io_fault fault)
{
    if (!fault.cause)
        return MPI_SUCCESS;
    const int class = class_of(fault.cause);
    if (class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_REVOKED)
        return class;
    const char *cause = fault.cause == WEFT_ERR_INVALID    ? "the ranks gave different arguments"
                        : fault.cause == WEFT_ERR_CANCELED ? "it gave an invalid argument"
                                                           : io_cause_text(fault.cause);
    char reason[OPAL_REASON_MAX];
    snprintf(reason, sizeof reason, "rank %d cannot %s \"%.300s\": %s", fault.rank, verb, name,
             cause);
    ompi_error_remember(class, reason);
    return ompi_fail(class, "%s", reason);
}

int ompi_file_agree(struct ompi_file *file, const char *verb, int error, int64_t value)
{
    const struct io_fault fault = io_file_agree(file->io, error ? WEFT_ERR_CANCELED : 0, value);
    return error ? error : ompi_file_error(file->name, verb, fault);
}

/* Opening and closing */

static int check_amode(int amode)
{
    const int options = MPI_MODE_APPEND | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE |
                        MPI_MODE_EXCL | MPI_MODE_SEQUENTIAL | MPI_MODE_UNIQUE_OPEN;
    const int access = amode & ~options;
    OMPI_REQUIRE(access == MPI_MODE_RDONLY || access == MPI_MODE_WRONLY || access == MPI_MODE_RDWR,
                 MPI_ERR_AMODE,
                 "amode is %d; it must have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and "
                 "MPI_MODE_RDWR, and only the modes of files",
                 amode);
    OMPI_REQUIRE(access != MPI_MODE_RDONLY || !(amode & (MPI_MODE_CREATE | MPI_MODE_EXCL)),
                 MPI_ERR_AMODE, "MPI_MODE_RDONLY excludes MPI_MODE_CREATE and MPI_MODE_EXCL");
    OMPI_REQUIRE(access != MPI_MODE_RDWR || !(amode & MPI_MODE_SEQUENTIAL), MPI_ERR_AMODE,
                 "MPI_MODE_RDWR excludes MPI_MODE_SEQUENTIAL");
    return MPI_SUCCESS;
}

static struct io_mode mode_of(const struct ompi_file *file)
{
    const int amode = file->amode;
    int flags = amode & MPI_MODE_RDONLY ? O_RDONLY : amode & MPI_MODE_WRONLY ? O_WRONLY : O_RDWR;
    if (amode & MPI_MODE_CREATE)
        flags |= O_CREAT | (amode & MPI_MODE_EXCL ? O_EXCL : 0);
    return (struct io_mode){flags, ompi_file_permissions(file), amode & MPI_MODE_DELETE_ON_CLOSE,
                            .amode = amode};
}

static void destroy(struct ompi_object *object)
{
    struct ompi_file *file = opal_container_of(object, struct ompi_file, object);
    ompi_view_release(&file->view);
    ompi_info_clear(&file->hints);
    free(file);
}

/* The agreement also keeps any rank from writing before all have seen the size. */
static struct io_fault move_to_end(struct ompi_file *file)
{
    int64_t size = 0;
    struct io_fault fault = io_file_agree(file->io, io_file_size(file->io, &size).cause, 0);
    file->pointer = size;
    if (!fault.cause)
        fault = io_pointer_set(file->io, size);
    if (fault.cause)
        io_file_close(file->io);
    return fault;
}

/* A rank with a wrong argument still takes part, so that the others do not wait for ever. */
static int refuse_to_open(struct pml_team *team, int error)
{
    io_file_open(team, "", (struct io_mode){.is_refused = true}, (struct io_hints){0}, NULL);
    return error;
}

static int check_opening(const char *filename, int amode, const MPI_File *fh)
{
    OMPI_REQUIRE_POINTER(fh);
    OMPI_REQUIRE_POINTER(filename);
    return check_amode(amode);
}

static int open_in_team(struct ompi_file *file, struct pml_team *team, MPI_Info info)
{
    int error = ompi_file_take_default_hints(file);
    if (!error)
        error = ompi_file_take_hints(file, info);
    if (error)
        return refuse_to_open(team, error);
    struct io_fault fault =
        io_file_open(team, file->name, mode_of(file), ompi_file_io_hints(file), &file->io);
    if (!fault.cause && file->amode & MPI_MODE_APPEND)
        fault = move_to_end(file);
    return ompi_file_error(file->name, "open", fault);
}

static int open_file(MPI_Comm comm, const char *filename, int amode, MPI_Info info, MPI_File *fh)
{
    if (fh)
        *fh = MPI_FILE_NULL;
    struct ompi_comm *communicator;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &communicator));
    OMPI_REQUIRE_INTRA(communicator);
    int error = check_opening(filename, amode, fh);
    if (error)
        return refuse_to_open(communicator->team, error);
    const size_t name_size = strlen(filename) + 1;
    struct ompi_file *file = calloc(1, sizeof *file + name_size);
    if (!file || ompi_object_init(&file->object, OMPI_FILE, NULL, destroy)) {
        coll_abort_for_memory(communicator->team->size);
        free(file);
        return ompi_no_memory();
    }
    ompi_errhandler_inherit(&file->object, &no_file);
    memcpy(file->name, filename, name_size);
    file->session = communicator->session;
    file->amode = amode;
    file->view = ompi_view_of_bytes();
    error = open_in_team(file, communicator->team, info);
    if (error)
        ompi_object_close(&file->object);
    else
        *fh = file->object.handle;
    return error;
}

int ompi_file_open(MPI_Comm comm, const char *filename, int amode, MPI_Info info, MPI_File *fh)
{
    return ompi_blame_no_file(open_file(comm, filename, amode, info, fh));
}

int ompi_file_close(MPI_File *fh)
{
    if (!fh)
        return ompi_blame_no_file(ompi_fail(MPI_ERR_ARG, "fh is NULL"));
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(*fh, &file));
    ompi_file_drop_split(file);
    const struct io_fault fault = io_file_close(file->io);
    file->io = NULL;
    /* The stand-in leaves the conversion of a freed read to the program, and it is due by now. */
    pml_progress(ompi_engine.worker);
    const int error = ompi_file_error(file->name, "finish with", fault);
    if (error)
        ompi_blame(&file->object);
    ompi_object_close(&file->object);
    *fh = MPI_FILE_NULL;
    return error;
}

static int delete_file(const char *filename, MPI_Info info)
{
    const struct ompi_info *hints;
    OMPI_REQUIRE_INITIALIZED();
    OMPI_REQUIRE_POINTER(filename);
    OMPI_TRY(ompi_info_resolve(info, &hints));
    struct pml_worker *worker = ompi_engine.worker;
    const struct io_fault fault = {io_delete(worker, filename), (int)worker->job->self.rank};
    return ompi_file_error(filename, "delete", fault);
}

int ompi_file_delete(const char *filename, MPI_Info info)
{
    return ompi_blame_no_file(delete_file(filename, info));
}

/* Sizes and consistency */

int ompi_file_require_seekable(const struct ompi_file *file)
{
    OMPI_REQUIRE(!(file->amode & MPI_MODE_SEQUENTIAL), MPI_ERR_UNSUPPORTED_OPERATION,
                 "\"%s\" was opened with MPI_MODE_SEQUENTIAL, and so has only the shared pointer",
                 file->name);
    return MPI_SUCCESS;
}

static int check_new_size(const struct ompi_file *file, MPI_Offset size)
{
    OMPI_REQUIRE_NATURAL(size, MPI_ERR_ARG);
    OMPI_REQUIRE(!(file->amode & MPI_MODE_RDONLY), MPI_ERR_READ_ONLY,
                 "\"%s\" was opened with MPI_MODE_RDONLY", file->name);
    return ompi_file_require_seekable(file);
}

int ompi_file_set_size(MPI_File fh, MPI_Offset size)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_TRY(ompi_file_agree(file, "resize", check_new_size(file, size), size));
    return ompi_file_error(file->name, "resize", io_file_resize(file->io, size));
}

int ompi_file_preallocate(MPI_File fh, MPI_Offset size)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_TRY(ompi_file_agree(file, "reserve room for", check_new_size(file, size), size));
    return ompi_file_error(file->name, "reserve room for", io_file_reserve(file->io, size));
}

int ompi_file_get_size(MPI_File fh, MPI_Offset *size)
{
    struct ompi_file *file;
    int64_t bytes;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_REQUIRE_POINTER(size);
    OMPI_TRY(ompi_file_error(file->name, "measure", io_file_size(file->io, &bytes)));
    *size = bytes;
    return MPI_SUCCESS;
}

int ompi_file_sync(MPI_File fh)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    return ompi_file_error(file->name, "sync", io_file_sync(file->io));
}

int ompi_file_set_atomicity(MPI_File fh, int flag)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    return ompi_file_error(file->name, "set the locking of", io_file_set_atomic(file->io, flag));
}

int ompi_file_get_atomicity(MPI_File fh, int *flag)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_REQUIRE_POINTER(flag);
    *flag = file->io->is_atomic;
    return MPI_SUCCESS;
}

/* Describing */

int ompi_file_get_amode(MPI_File fh, int *amode)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_REQUIRE_POINTER(amode);
    *amode = file->amode;
    return MPI_SUCCESS;
}

int ompi_file_get_group(MPI_File fh, MPI_Group *group)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_REQUIRE_POINTER(group);
    return ompi_group_publish(file->session, file->io->team->group, group);
}
