/* What the parts of io/base share. The rules of io.h hold. */
#ifndef MCA_IO_BASE_BASE_H
#define MCA_IO_BASE_BASE_H

#include "mca/coll/pool.h"
#include "mca/io/io.h"
#include "opal/lock.h"

/* The tags of messages on a file's team. */
enum io_tag {
    IO_TAG_POINTER_ADD,
    IO_TAG_POINTER_VALUE,
    IO_TAG_INVITATION,
    IO_TAG_PARCEL,
    IO_TAG_DATA /* and those after it */
};

/* The counter is in the pool of member 0's host. Members that cannot reach it ask member 0. */
struct io_pointer {
    _Atomic int64_t *counter; /* NULL for those */
    struct coll_pool_block block;
    _Atomic int64_t unshared; /* the counter, without a pool */
    struct pml_request request;
    int64_t message;
    bool is_serving, is_closing;
};

struct io_base_file {
    struct io_file head;
    struct pml_team *host; /* the members that share memory with this one; NULL if none does */
    struct io_storage *storage;
    char *path;
    bool is_writable, deletes_on_close;
    struct io_traits {
        size_t block_size;
        bool is_local;
    } traits;                      /* of member 0's storage, so that all decide alike */
    bool is_one_file;              /* and not one on each host, say, which share only their name */
    struct opal_mutex atomic_lock; /* a lock of the storage does not exclude our own threads */
    size_t started;                /* non-blocking accesses that are not done */
    struct io_fault failed_write;  /* the first */
    struct io_pointer pointer;
    struct io_exchange *exchange; /* NULL in a team of one */
};

static inline struct io_base_file *io_base_of(struct io_file *file)
{
    return opal_container_of(file, struct io_base_file, head);
}

static inline struct io_fault io_own_fault(const struct io_file *file, int cause)
{
    return (struct io_fault){cause, file->team->rank};
}

/* As a number whose maximum over the members is the fault of the lowest rank that has one. */
static inline int64_t io_fault_encode(struct io_fault fault)
{
    return fault.cause ? (int64_t)(INT32_MAX - fault.rank) << 32 | (uint32_t)fault.cause : 0;
}

static inline struct io_fault io_fault_decode(int64_t number)
{
    return (struct io_fault){(int32_t)number, number ? INT32_MAX - (int)(number >> 32) : 0};
}

/* view.c */

/* The most runs that are listed at a time. */
enum { IO_RUNS_MAX = 512 };

/* Lists the first runs of these bytes, with their offsets. Returns how many bytes those hold. */
size_t io_view_list(const struct io_view *view, size_t position, size_t length,
                    struct opal_run runs[IO_RUNS_MAX], size_t *run_count);

/* What an access touches. */
struct io_span {
    int64_t start, end; /* both 0 if it is empty */
    uint64_t bytes, pieces;
    uint64_t boundaries; /* as in io_view */
};

static inline bool io_span_is_full(const struct io_span *span)
{
    return (uint64_t)(span->end - span->start) <= span->bytes;
}

/* Whether offsets grow with positions throughout the access. If not, its span may be too wide. */
bool io_access_ascends(const struct io_access *access);
struct io_span io_access_span(const struct io_access *access);

/* How many bytes of an ascending access lie before `offset`. */
size_t io_access_bytes_before(const struct io_access *access, int64_t offset);

/* Ends an access of either kind. */
void io_access_finish(struct io_access *access);

/* Logs it, and keeps it for the close. Errors on files are returned by default, and many programs
 * never look at them. */
void io_note_failed_write(struct io_base_file *file, struct io_fault fault);

/* thread.c */

/* Runs the job on the library's thread for files, and then has its `done.callback` called. */
void io_thread_submit(struct pml_worker *worker, struct io_job *job);
void io_thread_stop(void);

/* Runs it on the calling thread, which drops the lock meanwhile. */
void io_job_run(struct pml_worker *worker, struct io_job *job);

/* pointer.c. The first is collective. The second follows a barrier. */

weft_status io_pointer_open(struct io_base_file *file);
void io_pointer_close(struct io_base_file *file);

/* exchange.c and collective.c */

/* Collective: settles the hints, and makes or remakes `file->exchange` to suit them. */
weft_status io_exchange_configure(struct io_base_file *file, struct io_hints hints);
void io_exchange_destroy(struct io_base_file *file);
void io_exchange_free_spare(void);

void io_collective_run(struct io_exchange *exchange, struct io_access *access);
void io_collective_start(struct io_exchange *exchange, struct io_access *access);

/* Waits for the collective accesses that have been started, so that other collectives may follow.
 */
void io_collective_drain(struct io_base_file *file);

#endif
