/* The life of a file, and the collective calls that move no data. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "mca/base/mca.h"
#include "mca/io/base/base.h"
#include "mca/pml/fault/fault.h"
#include "mca/team/team.h"

static const char *default_hints;

static weft_status check_hints(const char *text, struct opal_reason *reason)
{
    while (*text) {
        const size_t length = strcspn(text, ","), key = strcspn(text, "=");
        if (key == 0 || key + 1 >= length)
            return opal_fail(reason, WEFT_ERR_INVALID, "expected key=value, separated by commas");
        text += length + (text[length] == ',');
    }
    return WEFT_OK;
}

static const struct mca_param params[] = {
    {"io_base_hints", MCA_STRING, 4, &default_hints, "",
     "Hints for every file, as key=value,key=value; those of the program go first",
     .check = check_hints},
    {0}};

MCA_LINKED(io, base, .params = params);

static struct mca_selection selection;

const char *io_default_hints(void)
{
    return default_hints;
}

const char *io_cause_text(int cause)
{
    if (cause == PML_ERR_RANK_FAILED || cause == PML_ERR_REVOKED)
        return cause == PML_ERR_REVOKED ? "the communicator is revoked" : "a rank has died";
    return cause > 0 ? strerror(cause) : weft_status_text(cause);
}

static weft_status select_components(void)
{
    return selection.count ? WEFT_OK : mca_select("io", &selection);
}

static const struct io_ops *ops_of(size_t index)
{
    return selection.components[index]->ops;
}

int io_delete(struct pml_worker *worker, const char *path)
{
    const weft_status status = select_components();
    int error = status == WEFT_OK ? EPROTONOSUPPORT : status;
    pml_leave(worker);
    for (size_t i = 0; i < selection.count && error == EPROTONOSUPPORT; i++)
        error = ops_of(i)->remove(path);
    pml_enter(worker);
    return error;
}

void io_close(void)
{
    io_thread_stop();
    io_exchange_free_spare();
}

static struct io_fault agree(struct io_file *file, struct io_fault own, int64_t value)
{
    int64_t maxima[] = {io_fault_encode(own), value, ~value};
    io_collective_drain(io_base_of(file));
    const weft_status status =
        coll_allreduce_in_place(file->team, maxima, opal_count_of(maxima), OPAL_INT64, OPAL_MAX);
    if (own.cause || status != WEFT_OK)
        return own.cause ? own : io_own_fault(file, status);
    if (maxima[0] == 0 && maxima[1] != ~maxima[2])
        return io_own_fault(file, WEFT_ERR_INVALID);
    return io_fault_decode(maxima[0]);
}

struct io_fault io_file_agree(struct io_file *file, int cause, int64_t value)
{
    return agree(file, io_own_fault(file, cause), value);
}

/* Opening */

static int open_storage(struct io_base_file *file, int flags, mode_t permissions)
{
    const weft_status status = select_components();
    int error = status == WEFT_OK ? EPROTONOSUPPORT : status;
    pml_leave(file->head.team->worker);
    for (size_t i = 0; i < selection.count && error == EPROTONOSUPPORT; i++)
        error = ops_of(i)->open(file->path, flags, permissions, &file->storage);
    pml_enter(file->head.team->worker);
    return error;
}

/* Only member 0 creates the file. So a folder that each host has of its own gives an error, and not
 * several files with a part of the data each. */
static struct io_fault open_on_all(struct io_base_file *file, struct io_mode mode)
{
    struct io_file *head = &file->head;
    const bool is_first = head->team->rank == 0;
    struct io_fault fault =
        io_file_agree(head, mode.is_refused ? WEFT_ERR_CANCELED : 0, mode.amode);
    if (!fault.cause)
        fault =
            io_file_agree(head, is_first ? open_storage(file, mode.flags, mode.permissions) : 0, 0);
    if (!fault.cause)
        fault =
            io_file_agree(head, is_first ? 0 : open_storage(file, mode.flags & O_ACCMODE, 0), 0);
    if (fault.cause)
        return fault;
    file->is_one_file = !io_file_agree(head, 0, (int64_t)file->storage->identity).cause;
    file->traits.block_size = file->storage->block_size;
    file->traits.is_local = file->storage->is_local;
    return io_own_fault(head, coll_bcast_bytes(head->team, &file->traits, sizeof file->traits, 0));
}

static weft_status find_host(struct io_base_file *file)
{
    struct pml_team *team = file->head.team, *host = NULL;
    weft_status status = team_find_layout(team);
    if (status != WEFT_OK || team->layout->host_count == team->size)
        return status;
    if (team->layout->host_count == 1)
        host = coll_team_retain(team);
    else
        status = team_of_host(team, &host);
    if (host && host->size > 1 && pml_team_shares_memory(host))
        file->host = host;
    else
        coll_team_release(host);
    return status;
}

static int close_storage(struct io_base_file *file)
{
    pml_leave(file->head.team->worker);
    const int error = file->storage ? file->storage->ops->close(file->storage) : 0;
    pml_enter(file->head.team->worker);
    file->storage = NULL;
    return error;
}

static void destroy(struct io_base_file *file)
{
    close_storage(file);
    io_pointer_close(file);
    io_exchange_destroy(file);
    coll_team_release(file->host);
    coll_team_release(file->head.team);
    opal_mutex_destroy(&file->atomic_lock);
    free(file);
}

struct io_fault io_file_open(struct pml_team *parent, const char *path, struct io_mode mode,
                             struct io_hints hints, struct io_file **result)
{
    const size_t path_size = strlen(path) + 1;
    struct io_base_file *file = calloc(1, sizeof *file + path_size);
    if (!file)
        coll_abort_for_memory(parent->size);
    weft_status status = file ? team_dup(parent, &file->head.team) : WEFT_ERR_NO_MEMORY;
    if (status != WEFT_OK) {
        free(file);
        return (struct io_fault){status, parent->rank};
    }
    pml_team_make_fragile(file->head.team, parent);
    file->path = memcpy(file + 1, path, path_size);
    file->is_writable = (mode.flags & O_ACCMODE) != O_RDONLY;
    file->deletes_on_close = mode.deletes_on_close;
    opal_mutex_init(&file->atomic_lock);
    struct io_fault fault = open_on_all(file, mode);
    if (!fault.cause) {
        status = find_host(file);
        if (status == WEFT_OK)
            status = io_pointer_open(file);
        fault = status == WEFT_OK ? io_file_set_hints(&file->head, hints)
                                  : io_own_fault(&file->head, status);
    }
    if (fault.cause)
        destroy(file);
    else
        *result = &file->head;
    return fault;
}

/* Closing */

static bool is_quiet(void *file)
{
    return ((const struct io_base_file *)file)->started == 0;
}

static void wait_for_accesses(struct io_base_file *file)
{
    pml_wait_until(file->head.team->worker, is_quiet, file);
}

/* The file goes last on member 0: NFS keeps one that its own client has open under another name,
 * but takes it away from other clients at once. */
struct io_fault io_file_close(struct io_file *head)
{
    struct io_base_file *file = io_base_of(head);
    const bool deletes = file->deletes_on_close && head->team->rank == 0;
    wait_for_accesses(file);
    const int error = deletes ? 0 : close_storage(file);
    if (error)
        io_note_failed_write(file, io_own_fault(head, error));
    struct io_fault fault = agree(head, file->failed_write, 0);
    if (file->deletes_on_close) {
        pml_leave(head->team->worker);
        const int unlink_error = deletes ? file->storage->ops->unlink(file->storage) : 0;
        pml_enter(head->team->worker);
        close_storage(file);
        fault = agree(head, fault.cause ? fault : io_own_fault(head, unlink_error), 0);
    }
    destroy(file);
    return fault;
}

/* The rest */

struct io_fault io_file_set_hints(struct io_file *file, struct io_hints hints)
{
    io_collective_drain(io_base_of(file));
    weft_status status = coll_bcast_bytes(file->team, &hints, sizeof hints, 0);
    if (status == WEFT_OK)
        status = io_exchange_configure(io_base_of(file), hints);
    return io_own_fault(file, status);
}

static int lock_first_byte(struct io_file *file, enum io_lock lock)
{
    struct io_storage *storage = io_base_of(file)->storage;
    pml_leave(file->team->worker);
    const int error = storage->ops->lock(storage, lock, 0, 1);
    pml_enter(file->team->worker);
    return error;
}

/* Some mounts, such as NFS with nolock, grant locks that no other host sees. So member 0 takes one,
 * which each of the others must then be refused. */
static struct io_fault prove_locks(struct io_file *file)
{
    const bool is_first = file->team->rank == 0;
    struct io_fault fault =
        io_file_agree(file, is_first ? lock_first_byte(file, IO_LOCK_EXCLUSIVE) : 0, 0);
    if (!fault.cause) {
        const int answer = is_first ? EAGAIN : lock_first_byte(file, IO_LOCK_IF_FREE);
        fault = io_file_agree(file, answer == EAGAIN ? 0 : answer ? answer : ENOLCK, 0);
    }
    lock_first_byte(file, IO_UNLOCKED);
    return fault;
}

struct io_fault io_file_set_atomic(struct io_file *file, bool is_atomic)
{
    struct io_base_file *base = io_base_of(file);
    wait_for_accesses(base);
    /* A file system without locks refuses this too. */
    const int error = is_atomic ? lock_first_byte(file, IO_UNLOCKED) : 0;
    struct io_fault fault = io_file_agree(file, error, is_atomic);
    if (!fault.cause && is_atomic && base->is_writable && base->is_one_file)
        fault = prove_locks(file);
    if (!fault.cause)
        file->is_atomic = is_atomic;
    return fault;
}

/* Member 0 makes the change, after every earlier access and before every later one. */
static struct io_fault change_size(struct io_file *file, int64_t size,
                                   int (*change)(struct io_storage *storage, int64_t size))
{
    wait_for_accesses(io_base_of(file));
    const struct io_fault fault = io_file_agree(file, 0, 0);
    if (fault.cause)
        return fault;
    pml_leave(file->team->worker);
    const int error = file->team->rank == 0 ? change(io_base_of(file)->storage, size) : 0;
    pml_enter(file->team->worker);
    return io_file_agree(file, error, 0);
}

struct io_fault io_file_resize(struct io_file *file, int64_t size)
{
    return change_size(file, size, io_base_of(file)->storage->ops->resize);
}

struct io_fault io_file_reserve(struct io_file *file, int64_t size)
{
    return change_size(file, size, io_base_of(file)->storage->ops->reserve);
}

struct io_fault io_file_sync(struct io_file *head)
{
    struct io_base_file *file = io_base_of(head);
    wait_for_accesses(file);
    pml_leave(head->team->worker);
    const int error = file->storage->ops->sync(file->storage);
    pml_enter(head->team->worker);
    if (error)
        io_note_failed_write(file, io_own_fault(head, error));
    return io_file_agree(head, error, 0);
}

struct io_fault io_file_size(struct io_file *file, int64_t *size)
{
    struct io_storage *storage = io_base_of(file)->storage;
    pml_leave(file->team->worker);
    const int error = storage->ops->size(storage, size);
    pml_enter(file->team->worker);
    return io_own_fault(file, error);
}
