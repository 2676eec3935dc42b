/* weft.h on the engine. The engine's `ready` list is the completion queue: polling runs the
 * callbacks, and each of those writes at most one completion. Each call of weft.h takes the
 * worker's lock itself, and everything here needs it. */
#ifndef MCA_PML_NATIVE_NATIVE_H
#define MCA_PML_NATIVE_NATIVE_H

#include "mca/pml/request.h"
#include "weft.h"

enum { NATIVE_VIEW_BUCKETS = 512 };

struct weft_worker {
    struct pml_engine engine;
    struct opal_pool operations, accesses;
    struct pml_ids request_ids, region_ids;
    weft_completion *next_completion; /* while polling */

    struct opal_list probes;         /* that wait for a message, oldest first */
    struct opal_list matched_probes; /* that hold one */
    struct opal_list listeners;
    struct opal_list views; /* oldest first */
    size_t view_count;
    struct native_view *view_buckets[NATIVE_VIEW_BUCKETS];
};

/* A peer's `front_end_data`. */
struct native_endpoint {
    struct pml_request report; /* stands in the completion queue for the oldest of `unreported` */
    unsigned unreported;       /* bits of enum pml_peer_event */
    struct pml_peer *peer;
    void *context;
    /* Each is NULL until it is needed, and again once the peer has ceased to be live. */
    struct native_lookup *lookup;
    struct native_origin *origin;
    struct native_target *target;
};

struct native_operation {
    struct pml_request request;
    weft_worker *worker;
    void *context;
    weft_request id; /* 0 unless the user asked for one */
    weft_endpoint peer;
    void *parent; /* of a slice, or of one endpoint's part in a worker's flush */
};

static inline weft_worker *native_worker_of(struct pml_engine *engine)
{
    return opal_container_of(engine, weft_worker, engine);
}

static inline struct native_operation *native_operation_of(struct pml_request *request)
{
    return opal_container_of(request, struct native_operation, request);
}

static inline void native_emit(weft_worker *worker, weft_completion completion)
{
    *worker->next_completion++ = completion;
}

/* NULL without memory. */
static inline struct native_operation *native_operation_create(weft_worker *worker, void *context,
                                                               pml_callback *callback)
{
    struct native_operation *operation = opal_pool_get(&worker->operations);
    if (opal_likely(operation)) {
        operation->request.callback = callback;
        operation->worker = worker;
        operation->context = context;
        operation->id = 0;
        operation->peer = 0;
    }
    return operation;
}

static inline void native_operation_free(struct native_operation *operation)
{
    if (operation->id)
        pml_id_release(&operation->worker->request_ids, operation->id);
    opal_pool_put(&operation->worker->operations, operation);
}

/* The peer behind a handle that the user still holds. */
static inline weft_status native_peer_of(weft_worker *worker, weft_endpoint endpoint,
                                         struct pml_peer **peer)
{
    *peer = pml_id_find(&worker->engine.peer_ids, endpoint);
    if (opal_unlikely(!*peer || !(*peer)->front_end_data))
        return WEFT_ERR_INVALID;
    return pml_life_is_held((*peer)->life) ? WEFT_OK : WEFT_ERR_NOT_CONNECTED;
}

static inline bool native_is_buffer(const void *buffer, size_t length)
{
    return (buffer || length == 0) && length <= PTRDIFF_MAX;
}

/* A name for a new connection to that worker. */
struct opal_name native_name_on_new_link(struct pml_engine *engine, struct opal_name name);

/* The callback of a plain receive. */
pml_callback native_report_receive;

/* For struct pml_front_end. */
void native_on_event(struct pml_peer *peer, enum pml_peer_event event);
struct pml_request *native_cut(struct pml_engine *engine, struct pml_request *posted,
                               enum pml_multi_event event, size_t length);

#endif
