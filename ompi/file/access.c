#include "ompi/file/access.h"

#include <stdlib.h>

struct transfer {
    struct ompi_access_kind kind;
    struct ompi_file *file;
    struct io_access io;               /* both of its types are retained */
    struct ompi_conversion conversion; /* if it has `bytes`; then its type is retained too */
    size_t native_bytes;               /* what the status reports */
    bool is_converted;
    int conversion_error;
};

static const char *verb_of(const struct transfer *transfer)
{
    return transfer->kind.direction == IO_READ ? "read" : "write";
}

/* Errors on files are returned by default, and many programs never look at them. */
static int report(struct ompi_access_kind kind, int error)
{
    if (error && kind.direction == IO_WRITE)
        opal_log_once("refused-write", "%s wrote nothing: %s", ompi_engine.lock->call,
                      ompi_reason());
    return error;
}

/* These faults are the same on all ranks. */
static int check_file(const struct ompi_access_call *call, struct ompi_file **result)
{
    OMPI_TRY(ompi_file_resolve(call->fh, result));
    const struct ompi_file *file = *result;
    if (call->kind.direction == IO_WRITE)
        OMPI_REQUIRE(!(file->amode & MPI_MODE_RDONLY), MPI_ERR_READ_ONLY,
                     "\"%s\" was opened with MPI_MODE_RDONLY", file->name);
    else
        OMPI_REQUIRE(!(file->amode & MPI_MODE_WRONLY), MPI_ERR_ACCESS,
                     "\"%s\" was opened with MPI_MODE_WRONLY", file->name);
    return call->kind.positioning == OMPI_AT_SHARED_POINTER ? MPI_SUCCESS
                                                            : ompi_file_require_seekable(file);
}

static int prepare_conversion(struct transfer *transfer, struct ompi_conversion conversion)
{
    conversion.bytes = malloc(conversion.length);
    if (!conversion.bytes)
        return ompi_no_memory();
    transfer->conversion = conversion;
    opal_datatype_retain(&conversion.type->layout);
    if (transfer->kind.direction == IO_WRITE)
        OMPI_TRY(ompi_datarep_convert(&conversion, IO_WRITE, &transfer->native_bytes));
    transfer->io.memory = opal_buffer_of_bytes(conversion.bytes, conversion.length);
    return MPI_SUCCESS;
}

/* Sets the memory of the access, unless it fails. */
static int prepare_memory(struct transfer *transfer, const struct ompi_access_call *call)
{
    const struct ompi_view *view = &transfer->file->view;
    struct opal_buffer memory;
    OMPI_TRY(ompi_buffer_check(call->buf, call->count, call->datatype, &memory));
    if (memory.bytes == 0)
        return MPI_SUCCESS;
    struct ompi_conversion conversion = {.datarep = view->datarep,
                                         .base = (void *)call->buf,
                                         .type = ompi_datatype_find(call->datatype)};
    OMPI_TRY(ompi_datarep_size(view->datarep, conversion.type, &conversion.item_size));
    OMPI_REQUIRE(!__builtin_mul_overflow(call->count, conversion.item_size, &conversion.length),
                 MPI_ERR_COUNT, "count is %lld; that many items exceed 2^63 bytes",
                 (long long)call->count);
    OMPI_REQUIRE(view->unit > 0 && conversion.length % view->unit == 0, MPI_ERR_TYPE,
                 "count and datatype give %zu bytes, which is no whole number of etypes of %zu",
                 conversion.length, view->unit);
    if (ompi_datarep_converts(view->datarep, transfer->kind.direction))
        return prepare_conversion(transfer, conversion);
    OMPI_REQUIRE(conversion.length == memory.bytes, MPI_ERR_CONVERSION,
                 "\"%s\" has no %s function, but other sizes than memory has", view->datarep->name,
                 verb_of(transfer));
    transfer->io.memory = memory;
    opal_datatype_retain(memory.type);
    return MPI_SUCCESS;
}

/* A pointer moves by what is asked for, even if the file ends before that. */
static int position(struct transfer *transfer, MPI_Offset offset)
{
    struct ompi_file *file = transfer->file;
    const struct ompi_access_kind kind = transfer->kind;
    /* An empty view has nothing to read, like the end of a file. */
    if (kind.direction == IO_READ && file->view.layout->size == 0)
        transfer->io.memory.bytes = 0;
    const size_t bytes = transfer->io.memory.bytes;
    const int64_t etypes = bytes ? (int64_t)(bytes / file->view.unit) : 0;
    if (kind.positioning == OMPI_AT_OWN_POINTER) {
        offset = file->pointer;
    } else if (kind.positioning == OMPI_AT_SHARED_POINTER) {
        int64_t before = 0;
        const struct io_fault fault = kind.is_collective
                                          ? io_pointer_add_in_order(file->io, etypes, &before)
                                          : io_pointer_add(file->io, etypes, &before);
        OMPI_TRY(ompi_file_error(file->name, verb_of(transfer), fault));
        offset = before;
    }
    OMPI_TRY(ompi_view_locate(&file->view, offset, bytes, &transfer->io.position));
    if (kind.positioning == OMPI_AT_OWN_POINTER)
        file->pointer += etypes;
    return MPI_SUCCESS;
}

/* After an error the access is empty. The rank still takes part in a collective with that, so that
 * the others do not wait for ever. */
static int prepare(struct transfer *transfer, struct ompi_file *file,
                   const struct ompi_access_call *call)
{
    *transfer = (struct transfer){.kind = call->kind,
                                  .file = file,
                                  .io = {.direction = call->kind.direction,
                                         .is_collective = call->kind.is_collective,
                                         .view = file->view.stream}};
    opal_datatype_retain(transfer->io.view.type);
    int error = prepare_memory(transfer, call);
    if (!error)
        error = position(transfer, call->offset);
    else if (call->kind.positioning == OMPI_AT_SHARED_POINTER && call->kind.is_collective)
        io_pointer_add_in_order(file->io, 0, &(int64_t){0});
    if (error)
        transfer->io.memory.bytes = 0;
    return report(call->kind, error);
}

/* For an access that is done. The program's conversion runs here, and so on one of its threads. */
static int conclude(struct transfer *transfer, MPI_Status *status)
{
    const struct io_access *io = &transfer->io;
    struct ompi_conversion *conversion = &transfer->conversion;
    if (!conversion->bytes) {
        transfer->native_bytes = io->moved;
    } else if (io->direction == IO_READ && !transfer->is_converted) {
        conversion->length = io->moved;
        transfer->is_converted = true;
        transfer->conversion_error =
            ompi_datarep_convert(conversion, IO_READ, &transfer->native_bytes);
    } else if (io->direction == IO_WRITE && io->fault.cause) {
        transfer->native_bytes = 0;
    }
    ompi_status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, transfer->native_bytes);
    OMPI_TRY(ompi_file_error(transfer->file->name, verb_of(transfer), io->fault));
    return transfer->conversion_error;
}

static void release_transfer(struct transfer *transfer)
{
    opal_datatype_release(transfer->io.view.type);
    opal_datatype_release(transfer->io.memory.type);
    if (transfer->conversion.bytes)
        opal_datatype_release(&transfer->conversion.type->layout);
    free(transfer->conversion.bytes);
}

int ompi_access_run(struct ompi_access_call call, MPI_Status *status)
{
    struct ompi_file *file;
    struct transfer transfer;
    OMPI_TRY(report(call.kind, check_file(&call, &file)));
    int error = prepare(&transfer, file, &call);
    io_access_run(file->io, &transfer.io);
    if (!error)
        error = conclude(&transfer, status);
    release_transfer(&transfer);
    return error;
}

/* Requests */

struct file_request {
    struct ompi_request request;
    struct transfer transfer;
};

static struct transfer *transfer_of(struct ompi_request *request)
{
    return &opal_container_of(request, struct file_request, request)->transfer;
}

static int query(struct ompi_request *request, MPI_Status *status)
{
    return conclude(transfer_of(request), status);
}

/* The data of a read whose request was freed still has to reach the program. */
static int release(struct ompi_request *request)
{
    struct transfer *transfer = transfer_of(request);
    if (transfer->conversion.bytes && transfer->io.direction == IO_READ && !transfer->is_converted)
        conclude(transfer, MPI_STATUS_IGNORE);
    release_transfer(transfer);
    return MPI_SUCCESS;
}

/* An access cannot be taken back, so it completes as usual. */
static int cancel(struct ompi_request *request)
{
    (void)request;
    return MPI_SUCCESS;
}

static const struct ompi_request_ops independent_ops = {
    .cancel = cancel, .query = query, .release = release};
static const struct ompi_request_ops collective_ops = {
    .query = query, .release = release, .is_collective = true};

static int start(struct ompi_file *file, const struct ompi_access_call *call,
                 struct ompi_request **result)
{
    const bool is_collective = call->kind.is_collective;
    struct ompi_request *request =
        ompi_request_create(sizeof(struct file_request),
                            is_collective ? &collective_ops : &independent_ops, &file->object);
    if (!request) {
        coll_abort_for_memory(is_collective ? file->io->team->size : 1);
        return report(call->kind, MPI_ERR_NO_MEM);
    }
    const int error = prepare(transfer_of(request), file, call);
    io_access_start(file->io, &transfer_of(request)->io, &request->engine);
    if (error)
        ompi_request_abandon(request);
    else
        *result = request;
    return error;
}

int ompi_access_start(struct ompi_access_call call, MPI_Request *request)
{
    struct ompi_file *file;
    struct ompi_request *started = NULL;
    if (request)
        *request = MPI_REQUEST_NULL;
    OMPI_TRY(report(call.kind, check_file(&call, &file)));
    if (!request)
        return report(call.kind, ompi_fail(MPI_ERR_ARG, "request is NULL"));
    const int error = start(file, &call, &started);
    if (started)
        *request = started->handle;
    return error;
}

/* Split collectives */

int ompi_access_begin(struct ompi_access_call call)
{
    struct ompi_file *file;
    OMPI_TRY(report(call.kind, check_file(&call, &file)));
    if (file->split)
        return report(call.kind, ompi_fail(MPI_ERR_IO, "a split collective on \"%s\" has not ended",
                                           file->name));
    return start(file, &call, &file->split);
}

static int end_split(struct ompi_file *file, MPI_Status *status)
{
    struct ompi_request *request = file->split;
    file->split = NULL;
    pml_wait(ompi_engine.worker, &request->engine);
    const int error = query(request, status);
    ompi_request_destroy(request);
    return error;
}

int ompi_access_end(struct ompi_access_kind kind, MPI_File fh, MPI_Status *status)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    const struct ompi_access_kind *begun = file->split ? &transfer_of(file->split)->kind : NULL;
    OMPI_REQUIRE(begun && begun->direction == kind.direction &&
                     begun->positioning == kind.positioning,
                 MPI_ERR_IO, "no such split collective on \"%s\" has begun", file->name);
    return end_split(file, status);
}

void ompi_file_drop_split(struct ompi_file *file)
{
    if (file->split)
        end_split(file, MPI_STATUS_IGNORE);
}
