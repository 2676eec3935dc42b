#include "mca/pml/native/target.h"

enum { COPIED_MAX = 8192 }; /* a longer get leaves straight from its region */

/* A request that is still to be answered, or whose bytes are still coming. */
struct task {
    weft_region region;
    uint64_t offset; /* of the next byte; of an atomic, the old value */
    uint64_t left;   /* bytes */
    unsigned verb;
    weft_status status;
};

struct native_target {
    struct task put; /* while it has bytes left */
    size_t first, count;
    bool is_work; /* replies wait for room, so the stand-in must stay */
    struct task answers[NATIVE_WINDOW];
};

static struct native_target *target_of(const struct pml_peer *peer)
{
    const struct native_endpoint *endpoint = peer->front_end_data;
    return endpoint ? endpoint->target : NULL;
}

static struct native_region *region_of(const struct pml_peer *peer, weft_region handle)
{
    return pml_id_find(&native_worker_of(peer->engine)->region_ids, handle);
}

static struct task *answer_at(struct native_target *target, size_t index)
{
    return &target->answers[(target->first + index) % NATIVE_WINDOW];
}

/* The next byte of a put or a get. NULL if that has failed, which it does now if the region is
 * gone.
 */
static char *place_of(const struct pml_peer *peer, struct task *task)
{
    const struct native_region *region = region_of(peer, task->region);
    if (!region)
        task->status = WEFT_ERR_DENIED;
    return task->status == WEFT_OK ? region->base + task->offset : NULL;
}

/* Requests. Those that give a bool give false if the peer has broken the protocol. */

static void count_landed(struct native_target *target, size_t length)
{
    struct task *put = &target->put;
    put->offset += length;
    put->left -= length;
    if (put->left == 0)
        *answer_at(target, target->count++) = *put;
}

static bool take_request(const struct pml_peer *peer, struct native_target *target,
                         const struct native_request *request)
{
    if (request->verb >= NATIVE_VERBS || target->count == NATIVE_WINDOW)
        return false;
    struct task task = {.region = request->region,
                        .offset = request->offset,
                        .left = request->verb < NATIVE_ATOMIC ? request->operand : sizeof(uint64_t),
                        .verb = (unsigned)request->verb,
                        .status = WEFT_ERR_DENIED};
    const struct native_region *region = region_of(peer, request->region);
    if (region && region->key.secret == request->secret &&
        native_key_permits(&region->key, task.verb, task.offset, task.left) == WEFT_OK) {
        task.status = WEFT_OK;
        if (task.verb >= NATIVE_ATOMIC)
            task.offset = native_apply(region->base + task.offset, task.verb, request->operand,
                                       request->expected);
    }
    if (task.verb == NATIVE_PUT && task.left > 0)
        target->put = task;
    else
        *answer_at(target, target->count++) = task;
    return true;
}

static bool take_requests(const struct pml_peer *peer, struct native_target *target,
                          const char *body, size_t length)
{
    for (size_t at = 0, size; at < length; at += size) {
        struct native_request request;
        size = opal_min(target->put.left, length - at);
        if (size > 0) {
            char *place = place_of(peer, &target->put);
            if (place)
                opal_copy(place, body + at, size);
            count_landed(target, size);
        } else {
            size = sizeof request;
            if (length - at < size ||
                !take_request(peer, target, memcpy(&request, body + at, size)))
                return false;
        }
    }
    return true;
}

void native_target_take(struct pml_peer *peer, const char *body, size_t length)
{
    struct native_endpoint *endpoint = peer->front_end_data;
    if (!endpoint->target)
        endpoint->target = calloc(1, sizeof *endpoint->target);
    struct native_target *target = endpoint->target;
    if (!target)
        pml_peer_fail(peer, WEFT_ERR_NO_MEMORY, "out of memory");
    else if (!take_requests(peer, target, body, length))
        pml_peer_fail(peer, WEFT_ERR_PROTOCOL, "it sent a malformed access");
    else if (target->count > 0)
        pml_peer_defer(peer, PML_DO_RESUME);
}

/* Streams */

/* The BTL holds it until `done`, which may come after the peer has failed. */
struct landing {
    struct btl_transfer transfer;
    struct pml_peer *peer;
    struct opal_list link; /* in its region, while it lands there */
    void *sink;            /* otherwise, where the bytes go */
};

static bool divert(struct landing *landing)
{
    landing->sink = malloc(landing->transfer.length);
    if (landing->sink) {
        landing->transfer.local = landing->sink;
        opal_list_remove(&landing->link);
    }
    return landing->sink != NULL;
}

bool native_divert_landings(struct native_region *region)
{
    opal_list_for_each (link, &region->landings)
        if (!divert(opal_container_of(link, struct landing, link)))
            return false;
    return true;
}

static void end_landing(struct btl_transfer *transfer, weft_status status)
{
    struct landing *landing = opal_container_of(transfer, struct landing, transfer);
    struct native_target *target = target_of(landing->peer);
    if (target && status == WEFT_OK) {
        if (landing->sink)
            target->put.status = WEFT_ERR_DENIED;
        count_landed(target, transfer->length);
        pml_peer_defer(landing->peer, PML_DO_RESUME);
    }
    opal_list_remove(&landing->link);
    free(landing->sink);
    free(landing);
}

struct btl_transfer *native_target_land(struct pml_peer *peer, uint64_t length)
{
    struct native_target *target = target_of(peer);
    if (!target || length == 0 || length > target->put.left || length > NATIVE_STREAM_MAX) {
        pml_peer_fail(peer, WEFT_ERR_PROTOCOL, "it sent a stream that belongs to no put");
        return NULL;
    }
    struct landing *landing = malloc(sizeof *landing);
    if (landing) {
        *landing = (struct landing){.transfer = {.kind = BTL_STREAM,
                                                 .local = place_of(peer, &target->put),
                                                 .length = length,
                                                 .done = end_landing},
                                    .peer = peer};
        opal_list_init(&landing->link);
        if (landing->transfer.local)
            opal_list_append(&region_of(peer, target->put.region)->landings, &landing->link);
        if (landing->transfer.local || divert(landing))
            return &landing->transfer;
    }
    free(landing);
    pml_peer_fail(peer, WEFT_ERR_NO_MEMORY, "out of memory");
    return NULL;
}

/* Replies */

static void drop_first(struct native_target *target)
{
    target->first++;
    target->count--;
}

/* The bytes that its reply carries. */
static size_t bytes_of(const struct pml_peer *peer, struct task *task)
{
    if (task->verb == NATIVE_GET && task->left > 0)
        place_of(peer, task);
    return task->status == WEFT_OK ? task->left : 0;
}

static bool send_part_of_get(struct pml_peer *peer, struct native_target *target)
{
    struct task *get = answer_at(target, 0);
    const size_t length = opal_min(get->left, native_frame_limit(peer));
    if (!native_send_bytes(peer, NATIVE_GET_BYTES, place_of(peer, get), length))
        return false;
    get->offset += length;
    get->left -= length;
    if (get->left == 0)
        drop_first(target);
    return true;
}

/* Of the replies that can share the next frame; 0 if the first is a long get's. */
static size_t size_of_replies(const struct pml_peer *peer, struct native_target *target)
{
    size_t size = 0;
    for (size_t i = 0; i < target->count; i++) {
        const size_t bytes = bytes_of(peer, answer_at(target, i));
        if (bytes > COPIED_MAX ||
            size + sizeof(struct native_reply) + bytes > native_frame_limit(peer))
            break;
        size += sizeof(struct native_reply) + bytes;
    }
    return size;
}

static bool send_replies(struct pml_peer *peer, struct native_target *target)
{
    const size_t size = size_of_replies(peer, target);
    if (size == 0)
        return send_part_of_get(peer, target);
    void *body;
    if (!native_reserve(peer, size, &body))
        return false;
    for (size_t at = 0; at < size; drop_first(target)) {
        struct task *task = answer_at(target, 0);
        const size_t bytes = bytes_of(peer, task);
        const struct native_reply reply = {task->status, (uint32_t)bytes};
        memcpy((char *)body + at, &reply, sizeof reply);
        at += sizeof reply;
        if (bytes > 0)
            opal_copy((char *)body + at,
                      task->verb == NATIVE_GET ? place_of(peer, task) : (char *)&task->offset,
                      bytes);
        at += bytes;
    }
    native_commit(peer, NATIVE_REPLIES, size);
    return true;
}

static void count_as_work(struct native_target *target, struct pml_peer *peer, bool is_work)
{
    if (is_work != target->is_work)
        (is_work ? pml_work_begin : pml_work_end)(&peer->engine->worker);
    target->is_work = is_work;
}

bool native_target_send(struct pml_peer *peer)
{
    struct native_target *target = target_of(peer);
    if (!target || target->count == 0 || peer->cannot_send)
        return false;
    const bool has_sent = send_replies(peer, target);
    count_as_work(target, peer, target->count > 0);
    return has_sent;
}

void native_target_destroy(struct native_target *target, struct pml_peer *peer)
{
    if (target)
        count_as_work(target, peer, false);
    free(target);
}
