/* Files that a team shares, and the contract of an io component, which reaches a kind of storage.
 *
 * Calls on a file need the worker's lock, and drop it for every access to storage. The members make
 * their collective calls on a file in the same order. The caller checks the arguments. */
#ifndef MCA_IO_IO_H
#define MCA_IO_IO_H

#include <sys/types.h>

#include "mca/coll/coll.h"

enum io_direction { IO_READ, IO_WRITE, IO_DIRECTIONS };

/* Why a call failed, and where. */
struct io_fault {
    int cause; /* 0 for success; an errno; or, below 0, a weft_status */
    int rank;
};

OPAL_API const char *io_cause_text(int cause);

/* Views. Any thread, without the lock.
 *
 * A view is a stream of bytes: those of a type that is repeated from some offset of the file on. A
 * *position* counts bytes of the stream, and an *offset* bytes of the file. */

struct io_view {
    int64_t displacement;
    const struct opal_datatype *type; /* NULL if the stream has no gaps; the caller keeps it */
    bool is_ascending;                /* within one item, offsets grow with positions */
    bool goes_back;                   /* within one item, a piece starts before an earlier one */
    size_t pieces;                    /* of one item */
    uint64_t boundaries;              /* all offsets and lengths of the type, ORed together */
};

/* The type's extent is not negative, and none of its bytes lies before the file's start. */
OPAL_API struct io_view io_view_of(int64_t displacement, const struct opal_datatype *type);

/* Whether these bytes exist, at offsets below 2^63. The other calls need that. */
OPAL_API bool io_view_holds(const struct io_view *view, size_t position, size_t length);

OPAL_API int64_t io_view_offset(const struct io_view *view, size_t position);

/* How many units of `unit` bytes start before `offset`. */
OPAL_API size_t io_view_units_before(const struct io_view *view, size_t unit, int64_t offset);

/* Files */

enum io_choice { IO_AUTOMATIC, IO_ALWAYS, IO_NEVER };

/* Zero leaves a choice to the library. */
struct io_hints {
    size_t window;   /* the bytes of the file that an aggregator takes at a time */
    size_t stripe;   /* windows are multiples of it */
    int aggregators; /* in the whole team */
    enum io_choice aggregates[IO_DIRECTIONS];
};

struct io_mode {
    int flags; /* O_RDONLY, O_WRONLY or O_RDWR, with O_CREAT and O_EXCL */
    mode_t permissions;
    bool deletes_on_close;
    int amode;       /* the caller's own form of all this, which is only compared */
    bool is_refused; /* this member's arguments are wrong, so all get WEFT_ERR_CANCELED */
};

/* The visible head of a file. */
struct io_file {
    struct pml_team *team; /* its own */
    struct io_hints hints; /* in use, and the same on all members */
    bool is_atomic;
};

/* The parameter io_base_hints: "key=value,key=value". */
OPAL_API const char *io_default_hints(void);

/* All of these are collective, and fail on all members or on none. Member 0's hints count. Closing
 * waits for the accesses in progress, frees the file whatever the result, and fails if any write
 * did. WEFT_ERR_INVALID says that the members gave different values. */
OPAL_API struct io_fault io_file_open(struct pml_team *parent, const char *path,
                                      struct io_mode mode, struct io_hints hints,
                                      struct io_file **file);
OPAL_API struct io_fault io_file_close(struct io_file *file);
OPAL_API struct io_fault io_file_set_hints(struct io_file *file, struct io_hints hints);
OPAL_API struct io_fault io_file_set_atomic(struct io_file *file, bool is_atomic);
OPAL_API struct io_fault io_file_resize(struct io_file *file, int64_t size);
OPAL_API struct io_fault io_file_reserve(struct io_file *file, int64_t size);
OPAL_API struct io_fault io_file_sync(struct io_file *file);

/* A barrier that spreads any member's `cause` to those without one, and compares `value`. */
OPAL_API struct io_fault io_file_agree(struct io_file *file, int cause, int64_t value);

/* These two are local. */
OPAL_API struct io_fault io_file_size(struct io_file *file, int64_t *size);
OPAL_API int io_delete(struct pml_worker *worker, const char *path);

/* Before the worker closes: ends the thread that non-blocking accesses have started. */
OPAL_API void io_close(void);

/* The shared pointer: one counter for each file, which starts at 0. */

/* Local; but away from member 0's host it waits for that member's answer. */
OPAL_API struct io_fault io_pointer_add(struct io_file *file, int64_t amount, int64_t *before);

/* Both are collective. The first adds the members' amounts in the order of their ranks; the second
 * takes member 0's value. */
OPAL_API struct io_fault io_pointer_add_in_order(struct io_file *file, int64_t amount,
                                                 int64_t *before);
OPAL_API struct io_fault io_pointer_set(struct io_file *file, int64_t value);

/* Accesses */

/* Work on storage, which runs without the lock. The framework's. */
struct io_job {
    struct pml_request done;
    void (*run)(struct io_job *job);
    struct opal_list link;
};

/* It stays in place until it is done, and so do the memory and both types. */
struct io_access {
    enum io_direction direction;
    bool is_collective;
    struct io_view view;
    size_t position;
    struct opal_buffer memory;

    /* The outcome. A read ends early at the first byte that lies beyond the end of the file. */
    size_t moved;
    struct io_fault fault;

    /* The rest is the framework's. */
    struct io_file *file;
    struct pml_request *done;
    struct opal_list link;
    struct io_job job;
};

OPAL_API void io_access_run(struct io_file *file, struct io_access *access);

/* Completes `done` as coll_start does, always with WEFT_OK. */
OPAL_API void io_access_start(struct io_file *file, struct io_access *access,
                              struct pml_request *done);

/* For components. Their operations give 0 or an errno, and are called by several threads at once,
 * without the lock. */

/* An open file. A component embeds it in its own struct. */
struct io_storage {
    const struct io_ops *ops;
    uint64_t identity; /* the same wherever the same file is open */
    size_t block_size; /* writers should not share one */
    bool is_local;     /* to this host, so that an access costs little more than its copy */
};

enum io_lock { IO_UNLOCKED, IO_LOCK_SHARED, IO_LOCK_EXCLUSIVE, IO_LOCK_IF_FREE };

/* Pieces of the file, and the memory that has them one after the other. */
struct io_pieces {
    const struct opal_run *runs;
    size_t run_count;
    char *bytes;
};

struct io_ops {
    /* These two give EPROTONOSUPPORT to leave the path to the next component. */
    int (*open)(const char *path, int flags, mode_t permissions, struct io_storage **storage);
    int (*remove)(const char *path);
    /* Frees `storage` whatever the result. */
    int (*close)(struct io_storage *storage);
    /* Deletes the file that is open. */
    int (*unlink)(struct io_storage *storage);

    /* Both add to `*moved`. A read stops at the first byte beyond the end of the file. A write
     * changes no other byte, whatever other processes or hosts write meanwhile. */
    int (*read)(struct io_storage *storage, const struct io_pieces *pieces, size_t *moved);
    int (*write)(struct io_storage *storage, const struct io_pieces *pieces, size_t *moved);
    /* Advice: these bytes, or most of their blocks, are about to be written. */
    void (*expect)(struct io_storage *storage, int64_t start, int64_t end);

    int (*size)(struct io_storage *storage, int64_t *size);
    int (*resize)(struct io_storage *storage, int64_t size);
    int (*reserve)(struct io_storage *storage, int64_t size);
    /* Makes own writes last, and those that others have synced visible. */
    int (*sync)(struct io_storage *storage);

    /* Waits until no other io_storage of the file holds a lock in the way. IO_LOCK_IF_FREE is
     * exclusive, and gives EAGAIN where it would have to wait. */
    int (*lock)(struct io_storage *storage, enum io_lock lock, int64_t start, int64_t end);
};

#endif
