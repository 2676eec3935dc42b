/* weft.h: puts, gets and atomics. */
#include "mca/pml/native/origin.h"
#include "mca/pml/native/view.h"

/* The arguments of any of the three. */
struct call {
    weft_endpoint endpoint;
    const weft_key *key;
    unsigned verb;
    uint64_t offset;
    struct opal_buffer local;
    struct btl_atomic atomic;
    void *context;
};

static void report(struct pml_request *request)
{
    struct native_access *access = opal_container_of(request, struct native_access, request);
    const size_t length = request->buffer.bytes;
    native_emit(access->worker, (weft_completion){.kind = WEFT_ACCESSED,
                                                  .status = request->status,
                                                  .context = access->context,
                                                  .peer = access->peer,
                                                  .buffer = request->buffer.base,
                                                  .length = length,
                                                  .message_length = length});
    opal_pool_put(&access->worker->accesses, access);
}

OPAL_NOINLINE static weft_status start(weft_worker *worker, const struct call *call)
{
    struct pml_peer *peer;
    weft_status status = native_peer_of(worker, call->endpoint, &peer);
    if (status != WEFT_OK)
        return status;
    if (!pml_life_is_live(peer->life))
        return peer->failure;
    struct native_key key;
    memcpy(&key, call->key, sizeof key);
    if (key.check != native_key_check(&key))
        return WEFT_ERR_DENIED;
    status = native_key_permits(&key, call->verb, call->offset, call->local.bytes);
    if (status != WEFT_OK)
        return status;

    struct native_access *access = opal_pool_get(&worker->accesses);
    if (!access)
        return WEFT_ERR_NO_MEMORY;
    access->request.callback = report;
    access->request.buffer = call->local;
    access->worker = worker;
    access->context = call->context;
    access->peer = call->endpoint;
    access->verb = call->verb;
    access->offset = call->offset;
    access->atomic = call->atomic;
    access->key = key;
    if (native_origin_start(peer, access))
        return WEFT_IN_PROGRESS;
    opal_pool_put(&worker->accesses, access);
    return WEFT_ERR_NO_MEMORY;
}

/* A region that is mapped already takes no request. */
OPAL_INLINE weft_status make(weft_worker *worker, struct call call)
{
    if (opal_unlikely(!worker || !call.key))
        return WEFT_ERR_INVALID;
    weft_status status;
    pml_enter(&worker->engine.worker);
    struct native_view *view = native_view_find(worker, call.endpoint, call.key);
    if (view && opal_likely(view->header && pml_life_is_held(view->peer->life))) {
        status = native_key_permits(&view->key, call.verb, call.offset, call.local.bytes);
        if (opal_likely(status == WEFT_OK))
            status = native_view_access(view, call.verb, call.offset, call.local.base,
                                        call.local.bytes, call.atomic);
    } else {
        /* Only this copy has to be in memory. */
        const struct call copy = call;
        status = start(worker, &copy);
    }
    pml_leave(&worker->engine.worker);
    return status;
}

weft_status weft_put(weft_worker *worker, weft_endpoint endpoint, const weft_key *key,
                     uint64_t offset, const void *buffer, size_t length, void *context)
{
    if (opal_unlikely(!native_is_buffer(buffer, length)))
        return WEFT_ERR_INVALID;
    return make(worker, (struct call){endpoint, key, NATIVE_PUT, offset,
                                      opal_buffer_of_bytes(buffer, length), .context = context});
}

weft_status weft_get(weft_worker *worker, weft_endpoint endpoint, const weft_key *key,
                     uint64_t offset, void *buffer, size_t length, void *context)
{
    if (opal_unlikely(!native_is_buffer(buffer, length)))
        return WEFT_ERR_INVALID;
    return make(worker, (struct call){endpoint, key, NATIVE_GET, offset,
                                      opal_buffer_of_bytes(buffer, length), .context = context});
}

weft_status weft_atomic(weft_worker *worker, weft_endpoint endpoint, const weft_key *key,
                        uint64_t offset, weft_atomic_op op, uint64_t operand, uint64_t expected,
                        uint64_t *old, void *context)
{
    if (opal_unlikely((unsigned)op > WEFT_ATOMIC_COMPARE_SWAP))
        return WEFT_ERR_INVALID;
    return make(worker, (struct call){endpoint, key, NATIVE_ATOMIC + op, offset,
                                      opal_buffer_of_bytes(old, sizeof *old),
                                      (struct btl_atomic){operand, expected}, context});
}
