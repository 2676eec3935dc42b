/* Input: steps of five bytes (what, slot, size, two options), in which a peer sends the engine any
 * frame while the user posts, sends and cancels. Each buffer is freed as its request completes,
 * and every request must complete once. */
#include "mca/pml/bulk.h"
#include "mca/pml/flush.h"
#include "mca/pml/progress.h"
#include "mca/pml/receive.h"
#include "mca/pml/send.h"
#include "opal/datatype/datatype.h"
#include "test/fuzz/fuzz.h"

enum { SLOTS = 4, SIZE_UNIT = 6, BODY_MAX = UINT8_MAX * SIZE_UNIT };

enum action { FRAME, STREAM, RECEIVE, SEND, CANCEL, FLUSH, SET_ENDPOINT, END_TRANSFER, ACTIONS };

struct step {
    uint8_t action, slot, size, option, number;
};

struct slot {
    struct pml_request request;
    void *memory; /* NULL while the slot is free */
};

static struct {
    struct pml_engine engine;
    struct pml_peer peer;
    struct btl_endpoint endpoint;
    struct slot slots[SLOTS];
    struct opal_list transfers;
    weft_status answer; /* the endpoint's, to each send */
} world;

static char scratch[BODY_MAX];

static weft_status take_frame(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                              const void *body)
{
    REQUIRE(btl_length(envelope) <= endpoint->frame_limit);
    opal_copy(scratch, body, btl_length(envelope));
    return world.answer;
}

static weft_status reserve(struct btl_endpoint *endpoint, size_t length, void **body)
{
    REQUIRE(length <= endpoint->frame_limit);
    *body = scratch;
    return world.answer == WEFT_BUSY ? WEFT_BUSY : WEFT_OK;
}

static weft_status commit(struct btl_endpoint *endpoint, struct btl_envelope envelope)
{
    REQUIRE(btl_length(envelope) <= endpoint->frame_limit);
    return world.answer;
}

static void start_transfer(struct btl_endpoint *endpoint, struct btl_transfer *transfer)
{
    (void)endpoint;
    opal_list_append(&world.transfers, &transfer->link);
}

static bool end_transfer(weft_status status)
{
    struct opal_list *link = opal_list_pop(&world.transfers);
    if (!link)
        return false;
    struct btl_transfer *transfer = opal_container_of(link, struct btl_transfer, link);
    memset(transfer->local, 1, transfer->length);
    const bool may_decline = transfer->kind == BTL_READ;
    transfer->done(transfer, status == WEFT_ERR_UNSUPPORTED && !may_decline ? WEFT_OK : status);
    return true;
}

static void disconnect(struct btl_endpoint *endpoint)
{
    while (end_transfer(WEFT_ERR_CANCELED))
        continue;
    pml_on_disconnected(endpoint);
}

static void on_event(struct pml_peer *peer, enum pml_peer_event event)
{
    REQUIRE(event != PML_PEER_FAILED || peer->failure != WEFT_OK);
}

static void make_world(void)
{
    static const struct btl_ops ops = {
        .reserve = reserve, .commit = commit, .transfer = start_transfer, .disconnect = disconnect};
    static const struct pml_front_end front_end = {.on_event = on_event};
    static struct btl_module module = {.ops = &ops};
    struct pml_engine *engine = &world.engine;
    struct pml_peer *peer = &world.peer;
    memset(&world, 0, sizeof world);
    pml_settings.eager_credit = 16 * PML_FIRST_WINDOW_MIN;
    pml_settings.eager_credit_total = 4 * PML_FIRST_WINDOW_MIN;
    pml_settings.envelope_limit = 8;
    engine->owner.job_size = 1000;
    pml_credit_start(engine);
    engine->front_end = &front_end;
    engine->bulks.block_size = sizeof(struct pml_bulk);
    opal_list_init(&engine->ready);
    opal_list_init(&engine->deferred);
    opal_list_init(&world.transfers);
    REQUIRE(pml_matcher_init(&engine->matcher) == WEFT_OK);
    engine->only_queue = pml_queue_get(&engine->matcher, PML_CONTEXT_NO_TEAM);
    REQUIRE(engine->only_queue);
    world.endpoint = (struct btl_endpoint){.module = &module,
                                           .proc = &peer->proc,
                                           .send = take_frame,
                                           .capabilities = BTL_CAN_READ | BTL_CAN_STREAM,
                                           .frame_limit = BTL_FRAME_MIN,
                                           .eager_limit = BODY_MAX / 2};
    pml_peer_build(&engine->owner.procs, &peer->proc);
    peer->id = pml_id_assign(&engine->peer_ids, peer);
    peer->endpoint = &world.endpoint;
    peer->send = take_frame;
    peer->totals = &engine->uncounted;
}

static void release(struct pml_request *request)
{
    struct slot *slot = opal_container_of(request, struct slot, request);
    REQUIRE(slot->memory);
    free(slot->memory);
    slot->memory = NULL;
}

static void start_request(struct slot *slot, struct step step)
{
    const struct opal_datatype *holed = opal_datatype_of(OPAL_INT16_INT);
    const size_t bytes = step.size * (step.option & 1 ? (size_t)holed->extent : SIZE_UNIT);
    slot->memory = calloc(1, opal_max(bytes, 1));
    REQUIRE(slot->memory && holed->size == SIZE_UNIT);
    struct pml_request *request = &slot->request;
    *request = (struct pml_request){.callback = release,
                                    .is_synchronous = step.option & 2,
                                    .word = step.number % SLOTS,
                                    .mask = step.option & 4 ? 0 : UINT64_MAX,
                                    .buffer = step.option & 1
                                                  ? opal_buffer_of(slot->memory, step.size, holed)
                                                  : opal_buffer_of_bytes(slot->memory, bytes)};
    if (step.action == RECEIVE)
        pml_post(&world.engine, world.engine.only_queue, request, PML_POSTED);
    else if (step.action == SEND)
        pml_send_continue(request, &world.peer, WEFT_BUSY);
    else
        pml_flush(request, &world.peer, false);
}

static unsigned kind_of(struct step step)
{
    return step.option % 16 + (step.option & 128 ? 16 : 0);
}

/* Ids are random, so a frame names a request by its slot. */
static struct btl_envelope envelope_of(struct step step, size_t length)
{
    const unsigned kind = kind_of(step);
    const bool names_request = kind >= PML_ACCEPT && kind <= PML_RECALLED;
    const size_t slot = step.slot % SLOTS;
    return pml_envelope(kind, length, 0, names_request ? world.slots[slot].request.id : slot);
}

static void deliver(struct step step)
{
    const uint64_t size = (uint64_t)step.size * SIZE_UNIT;
    const uint64_t announced = step.option & 16 ? UINT64_MAX >> step.size % 64 : size;
    const bool is_accept = kind_of(step) == PML_ACCEPT;
    const uint64_t fields[] = {announced, is_accept ? announced : step.slot, step.option & 32};
    const size_t length = step.option & 64 ? size : step.number;
    /* An exact fit, so that a sanitizer sees a read past the end. */
    void *body = calloc(1, opal_max(length, 1));
    REQUIRE(body);
    memcpy(body, fields, opal_min(length, sizeof fields));
    pml_on_frame(&world.endpoint, envelope_of(step, length), body);
    free(body);
}

static void take(struct step step)
{
    static const weft_status answers[] = {WEFT_OK, WEFT_BUSY, WEFT_IN_PROGRESS};
    struct slot *slot = &world.slots[step.slot % SLOTS];
    struct btl_transfer *stream;
    switch (step.action) {
    case FRAME:
        deliver(step);
        break;
    case STREAM:
        stream =
            pml_on_landing(&world.endpoint, envelope_of(step, 0), (uint64_t)step.size * SIZE_UNIT);
        if (stream)
            start_transfer(&world.endpoint, stream);
        break;
    case CANCEL:
        if (slot->memory)
            pml_cancel(&world.engine.worker, &slot->request);
        break;
    case SET_ENDPOINT:
        world.answer = answers[step.option % opal_count_of(answers)];
        pml_on_writable(&world.endpoint);
        break;
    case END_TRANSFER:
        end_transfer(step.option & 1 ? WEFT_ERR_UNSUPPORTED : WEFT_OK);
        break;
    default:
        if (!slot->memory)
            start_request(slot, step);
    }
}

static void settle(void)
{
    pml_run_deferred(&world.engine);
    while (pml_run_callback(&world.engine))
        continue;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    make_world();
    for (struct step step; length >= sizeof step; bytes += sizeof step, length -= sizeof step) {
        memcpy(&step, bytes, sizeof step);
        step.action %= ACTIONS;
        take(step);
        settle();
    }
    pml_peer_fail(&world.peer, WEFT_ERR_CANCELED, "the input has ended");
    settle();
    for (size_t i = 0; i < SLOTS; i++) {
        take((struct step){.action = CANCEL, .slot = (uint8_t)i});
        settle();
        REQUIRE(!world.slots[i].memory);
    }
    REQUIRE(world.peer.sends_in_flight == 0 && world.peer.offers_kept == 0);
    opal_list_for_each (link, &world.engine.only_queue->arrivals)
        pml_discard_message(&world.engine, opal_container_of(link, struct pml_message, order));
    REQUIRE(world.engine.credit_pool.lent == 0 && world.engine.credit_pool.orphaned == 0);
    free(world.peer.failure_reason);
    opal_pool_drain(&world.engine.bulks);
    pml_ids_destroy(&world.engine.peer_ids);
    pml_ids_destroy(&world.engine.request_ids);
    pml_matcher_destroy(&world.engine.matcher);
    return 0;
}
