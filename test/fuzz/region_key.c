/* Input: steps of eight bytes, in which a worker damages and forges keys, makes accesses to its own
 * regions with them, withdraws those, and sends itself any frame of an access. Its BTL is a loop
 * that can run out of room, share memory and act as an adapter.
 *
 * Only a key with the right handle and secret may succeed, or on the adapter one with the right
 * remote key. No byte outside a writable region may change, and every access completes once. */

#include "mca/pml/native/key.h"
#include "mca/pml/native/records.h"
#include "test/fuzz/fuzz.h"

enum { REGIONS = 3, LENGTH = 1000, GUARD = 64, FRAMES_MAX = 4, ADAPTED_MAX = 4 * REGIONS };

/* The BTL */

struct frame {
    struct opal_list link;
    struct btl_envelope envelope;
    char body[];
};

struct btl_region {
    char *base; /* NULL if the entry is free */
    size_t length;
    unsigned access;
    uint64_t rkey;
};

static struct {
    struct btl_module module;
    struct btl_endpoint *endpoint;
    struct opal_list frames, transfers;
    size_t frame_count;
    bool is_blocked;
    uint8_t ways; /* bit 0: it shares memory; 1: it is an adapter; 2: that declines */
    struct btl_region regions[ADAPTED_MAX];
    uint64_t last_rkey;
} loop;

static weft_status loop_open(struct btl_owner *owner, struct btl_module **module,
                             struct opal_reason *reason)
{
    (void)owner, (void)reason;
    opal_list_init(&loop.frames);
    opal_list_init(&loop.transfers);
    loop.module.wait_fd = -1;
    *module = &loop.module;
    return WEFT_OK;
}

static bool loop_reaches(const struct btl_module *module, const void *address, size_t length)
{
    (void)module, (void)address;
    return length == 0;
}

static void queue_frame(size_t length, void **body)
{
    struct frame *frame = malloc(sizeof *frame + length);
    REQUIRE(frame);
    opal_list_append(&loop.frames, &frame->link);
    loop.frame_count++;
    *body = frame->body;
}

static weft_status loop_reserve(struct btl_endpoint *endpoint, size_t length, void **body)
{
    REQUIRE(length <= endpoint->frame_limit);
    loop.is_blocked |= loop.frame_count >= FRAMES_MAX;
    if (loop.frame_count >= FRAMES_MAX)
        return WEFT_BUSY;
    queue_frame(length, body);
    return WEFT_OK;
}

static weft_status loop_commit(struct btl_endpoint *endpoint, struct btl_envelope envelope)
{
    (void)endpoint;
    opal_container_of(loop.frames.prev, struct frame, link)->envelope = envelope;
    return WEFT_OK;
}

static weft_status loop_send(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                             const void *body)
{
    void *copy;
    if (loop_reserve(endpoint, btl_length(envelope), &copy) != WEFT_OK)
        return WEFT_BUSY;
    opal_copy(copy, body, btl_length(envelope));
    return loop_commit(endpoint, envelope);
}

static weft_status loop_create(struct btl_module *module, struct btl_endpoint **endpoint)
{
    *endpoint = loop.endpoint = calloc(1, sizeof **endpoint);
    REQUIRE(*endpoint);
    loop.endpoint->send = loop_send;
    loop.endpoint->frame_limit = loop.endpoint->eager_limit = BTL_FRAME_MIN;
    loop.endpoint->bell = loop.ways & 1 ? &module->owner->bell : NULL;
    loop.endpoint->capabilities = loop.ways & 2 ? BTL_ONE_SIDED : 0;
    return WEFT_OK;
}

static weft_status loop_connect(struct btl_endpoint *endpoint, const struct opal_key *peer_key,
                                const void *address, size_t length)
{
    (void)peer_key, (void)address, (void)length;
    btl_announce_up(endpoint);
    return WEFT_OK;
}

static weft_status loop_expose(struct btl_module *module, void *base, size_t length,
                               unsigned access, struct btl_key *key, struct btl_region **region)
{
    (void)module;
    for (*region = loop.regions; (*region)->base;)
        REQUIRE(++*region < loop.regions + ADAPTED_MAX);
    **region = (struct btl_region){base, length, access, loop.last_rkey += 0x9e3779b97f4a7c15U};
    memcpy(key->bytes, &loop.last_rkey, sizeof loop.last_rkey);
    return WEFT_OK;
}

static void loop_withdraw(struct btl_module *module, struct btl_region *region)
{
    (void)module;
    region->base = NULL;
}

static void loop_transfer(struct btl_endpoint *endpoint, struct btl_transfer *transfer)
{
    (void)endpoint;
    opal_list_append(&loop.transfers, &transfer->link);
}

static weft_status carry_out(const struct btl_transfer *transfer)
{
    const bool writes = transfer->kind == BTL_WRITE;
    for (const struct btl_region *r = loop.regions; r < loop.regions + ADAPTED_MAX; r++) {
        const uint64_t at = transfer->remote_address - (uintptr_t)r->base;
        if (!r->base || memcmp(transfer->key.bytes, &r->rkey, sizeof r->rkey) != 0 ||
            at > r->length || transfer->length > r->length - at ||
            (writes && !(r->access & BTL_ACCESS_WRITE)))
            continue;
        memcpy(writes ? r->base + at : transfer->local, writes ? transfer->local : r->base + at,
               transfer->length);
        return WEFT_OK;
    }
    return WEFT_ERR_DENIED;
}

static bool take_one(bool delivers)
{
    struct opal_list *link = opal_list_pop(&loop.transfers);
    if (link) {
        struct btl_transfer *transfer = opal_container_of(link, struct btl_transfer, link);
        transfer->done(transfer, !delivers       ? WEFT_ERR_CANCELED
                                 : loop.ways & 4 ? WEFT_ERR_UNSUPPORTED
                                                 : carry_out(transfer));
    } else if ((link = opal_list_pop(&loop.frames))) {
        struct frame *frame = opal_container_of(link, struct frame, link);
        loop.frame_count--;
        if (delivers)
            loop.module.owner->up.deliver(loop.endpoint, frame->envelope, frame->body);
        free(frame);
    }
    return link != NULL;
}

static unsigned loop_progress(struct btl_module *module)
{
    if (take_one(true))
        return 1;
    if (!loop.is_blocked)
        return 0;
    loop.is_blocked = false;
    module->owner->up.writable(loop.endpoint);
    return 1;
}

static void loop_disconnect(struct btl_endpoint *endpoint)
{
    while (take_one(false))
        continue;
    loop.is_blocked = false;
    loop.module.owner->up.closed(endpoint);
}

static void loop_destroy(struct btl_endpoint *endpoint)
{
    free(endpoint);
}

static const struct btl_ops ops = {.properties = BTL_CONNECTIONLESS | BTL_GUARDS_REGIONS,
                                   .open = loop_open,
                                   .reaches = loop_reaches,
                                   .create = loop_create,
                                   .connect = loop_connect,
                                   .reserve = loop_reserve,
                                   .commit = loop_commit,
                                   .transfer = loop_transfer,
                                   .expose = loop_expose,
                                   .withdraw = loop_withdraw,
                                   .progress = loop_progress,
                                   .disconnect = loop_disconnect,
                                   .destroy = loop_destroy};

MCA_LINKED(btl, loop, .ops = &ops);

/* The user */

enum action { ACCESS, POLL, CHANGE_KEY, RESTORE_KEY, WITHDRAW, FRAME, ACTIONS };

struct step {
    uint8_t action, region, verb, option;
    uint16_t offset, length;
};

/* Number 0 is allocated, 1 the user's own, and 2 that and read-only. */
static struct slot {
    char *base;
    weft_region handle; /* 0 once withdrawn */
    struct native_key key, changed;
    char last_seen[LENGTH]; /* since when it must not change */
} slots[REGIONS];

struct operation {
    bool may_succeed, must_succeed;
};

static weft_worker *worker;
static weft_endpoint endpoint;
static size_t open_accesses;
static bool has_sent_frame, has_withdrawn;

static void end_access(struct operation *operation, weft_status status)
{
    /* A reply that the input made up can claim anything. */
    if (!has_sent_frame) {
        REQUIRE(status == WEFT_OK || status == WEFT_ERR_DENIED || status == WEFT_ERR_INVALID);
        REQUIRE(status == WEFT_OK ? operation->may_succeed
                                  : !operation->must_succeed || has_withdrawn);
    }
    free(operation);
    open_accesses--;
}

static void poll_once(void)
{
    weft_completion done;
    size_t count;
    REQUIRE(weft_poll(worker, &done, 1, &count) == WEFT_OK);
    if (count > 0 && done.kind == WEFT_ACCESSED)
        end_access(done.context, done.status);
    else if (count > 0)
        REQUIRE(done.kind == WEFT_FLUSHED || has_sent_frame);
}

static bool names_a_region(const struct native_key *key)
{
    for (const struct slot *slot = slots; slot < slots + REGIONS; slot++)
        if (slot->handle && ((key->region == slot->handle && key->secret == slot->key.secret) ||
                             ((loop.ways & 2) && !memcmp(&key->adapter, &slot->key.adapter, 8))))
            return key->check == native_key_check(key);
    return false;
}

static void start_access(const struct slot *slot, struct step step)
{
    const unsigned verb = step.verb % NATIVE_VERBS;
    const size_t length = verb < NATIVE_ATOMIC ? step.length % (2 * LENGTH) : sizeof(uint64_t);
    const uint64_t offset = step.option & 1 ? -(uint64_t)step.offset : step.offset % (2 * LENGTH);
    const weft_key *key = (const weft_key *)&slot->changed;
    /* An exact fit, so that a sanitizer sees a write past the end. */
    struct operation *operation = malloc(sizeof(uint64_t) + length);
    REQUIRE(operation);
    void *buffer = memset((char *)operation + sizeof(uint64_t), 0xee, length);
    operation->may_succeed = names_a_region(&slot->changed);
    operation->must_succeed = memcmp(key, &slot->key, sizeof *key) == 0 &&
                              native_key_permits(&slot->key, verb, offset, length) == WEFT_OK;
    open_accesses++;
    const weft_status status =
        verb == NATIVE_PUT   ? weft_put(worker, endpoint, key, offset, buffer, length, operation)
        : verb == NATIVE_GET ? weft_get(worker, endpoint, key, offset, buffer, length, operation)
                             : weft_atomic(worker, endpoint, key, offset, verb - NATIVE_ATOMIC,
                                           step.length, 0, buffer, operation);
    if (status != WEFT_IN_PROGRESS)
        end_access(operation, status);
}

/* The PID stays, so that no input looks into other processes. */
static void change_key(struct slot *slot, struct step step)
{
    ((uint8_t *)&slot->changed)[step.offset % sizeof slot->changed] ^= (uint8_t)step.length;
    slot->changed.pid = slot->key.pid;
    if (step.option & 1)
        slot->changed.check = native_key_check(&slot->changed);
}

static void withdraw(struct slot *slot)
{
    if (!slot->handle)
        return;
    char before[LENGTH];
    memcpy(before, slot->base, LENGTH);
    REQUIRE(weft_withdraw(worker, slot->handle, WEFT_KEEP_CONTENTS) == WEFT_OK);
    REQUIRE(memcmp(before, slot->base, LENGTH) == 0);
    if (!(slot->key.flags & WEFT_READ_ONLY))
        memcpy(slot->last_seen, before, LENGTH);
    slot->handle = 0;
    has_withdrawn = true;
}

static void send_frame(const struct slot *slot, struct step step)
{
    const struct native_request request = {
        slot->changed.region, slot->changed.secret, step.offset, step.length, 0, step.verb};
    const struct native_reply reply = {(int8_t)step.verb, step.length};
    const unsigned frame = step.action / ACTIONS % 4;
    const size_t length = step.option;
    weft_endpoint_info info;
    if (weft_endpoint_query(worker, endpoint, &info) != WEFT_OK || info.status != WEFT_OK)
        return;
    void *body;
    queue_frame(length, &body);
    memset(body, 0, length);
    if (frame == NATIVE_REQUESTS)
        memcpy(body, &request, opal_min(length, sizeof request));
    else
        memcpy(body, &reply, opal_min(length, sizeof reply));
    loop_commit(NULL, pml_envelope(PML_ACCESS, length, frame, 0));
    has_sent_frame = true;
}

static void take(struct step step)
{
    struct slot *slot = &slots[step.region % REGIONS];
    switch (step.action % ACTIONS) {
    case ACCESS:
        start_access(slot, step);
        break;
    case POLL:
        poll_once();
        break;
    case CHANGE_KEY:
        change_key(slot, step);
        break;
    case RESTORE_KEY:
        slot->changed = slot->key;
        break;
    case WITHDRAW:
        withdraw(slot);
        break;
    default:
        send_frame(slot, step);
    }
}

static _Alignas(uint64_t) char memory[REGIONS][GUARD + LENGTH + GUARD];

static void begin(uint8_t ways)
{
    const void *address;
    size_t length;
    if (!worker) {
        setenv("WEFT_MCA_btl", "loop", 1);
        REQUIRE(weft_worker_create(0, &worker) == WEFT_OK);
    }
    loop.ways = ways;
    has_sent_frame = has_withdrawn = false;
    memset(memory, 0, sizeof memory);
    memset(slots, 0, sizeof slots);
    for (struct slot *slot = slots; slot < slots + REGIONS; slot++) {
        void *base = memory[slot - slots] + GUARD;
        weft_key *key = (weft_key *)&slot->key;
        REQUIRE((slot == slots ? weft_allocate(worker, LENGTH, 0, &base, &slot->handle, key)
                               : weft_expose(worker, base, LENGTH, slot == &slots[2], &slot->handle,
                                             key)) == WEFT_OK);
        slot->base = base;
        slot->changed = slot->key;
    }
    REQUIRE(weft_worker_address(worker, &address, &length) == WEFT_OK);
    REQUIRE(weft_connect(worker, address, length, WEFT_ERRORS_PEER, NULL, &endpoint) == WEFT_OK);
    REQUIRE(weft_flush(worker, endpoint, NULL) == WEFT_IN_PROGRESS);
    poll_once();
}

static void end(void)
{
    static const char zeros[GUARD];
    while (open_accesses > 0 && !has_sent_frame)
        poll_once();
    while (loop.frame_count > 0)
        poll_once();
    REQUIRE(weft_close(worker, endpoint, WEFT_CLOSE_FORCE, NULL) == WEFT_OK);
    while (open_accesses > 0)
        poll_once();
    for (struct slot *slot = slots; slot < slots + REGIONS; slot++) {
        withdraw(slot);
        REQUIRE(memcmp(slot->base, slot->last_seen, LENGTH) == 0);
        REQUIRE(!memcmp(slot->base - GUARD, zeros, GUARD) &&
                !memcmp(slot->base + LENGTH, zeros, GUARD));
    }
    REQUIRE(weft_free(slots[0].base, LENGTH) == WEFT_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    if (length == 0)
        return 0;
    begin(bytes[0]);
    for (size_t at = 1; length - at >= sizeof(struct step); at += sizeof(struct step)) {
        struct step step;
        memcpy(&step, bytes + at, sizeof step);
        take(step);
    }
    end();
    return 0;
}
