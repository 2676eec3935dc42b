/* btl/sm on the engine: sending, polling and disconnecting. */
#include <stdlib.h>
#include <sys/socket.h>

#include "mca/btl/sm/sm.h"
#include "opal/valgrind.h"

enum { FRAMES_PER_PASS = 64, BULK_BODY_MIN = 2048, BULK_BEFORE_WIDENING = 64 << 10 };

static void mark_busy(struct sm_endpoint *endpoint)
{
    if (opal_list_is_empty(&endpoint->in_busy))
        opal_list_append(&sm_module_of(endpoint->base.module)->busy, &endpoint->in_busy);
}

OPAL_COLD static weft_status note_blocked(struct sm_endpoint *endpoint, size_t length)
{
    endpoint->is_blocked = true;
    endpoint->blocked_length = length;
    mark_busy(endpoint);
    return WEFT_BUSY;
}

/* Bodies walk through the whole data area, so the first lap would take a fault on each page, in
 * both processes. A ring that only ever carries inline bodies stays small. */
OPAL_INLINE void *place_body(struct sm_endpoint *endpoint, size_t length)
{
    if (opal_unlikely(!endpoint->is_populated) && length > SM_INLINE_MAX) {
        endpoint->is_populated = true;
        opal_segment_populate(endpoint->out.data, endpoint->out.size.data_size);
    }
    return sm_body(&endpoint->out, length);
}

OPAL_INLINE weft_status publish(struct sm_endpoint *endpoint, struct btl_envelope envelope,
                                size_t length)
{
    sm_publish(&endpoint->out, envelope, length);
    const uint64_t knock = atomic_load_explicit(&endpoint->out.ring->knock, memory_order_relaxed);
    if (opal_unlikely(knock))
        atomic_fetch_or(endpoint->bell.knocks, knock);
    opal_bell_notify(&endpoint->bell);
    return WEFT_OK;
}

/* Writing a line that is still in the reader's own cache costs about twice as much as one that has
 * left it. So the first few peers that get bulk data get a ring larger than that cache. */
OPAL_NOINLINE static void count_bulk(struct sm_endpoint *endpoint, size_t length)
{
    struct sm_module *module = sm_module_of(endpoint->base.module);
    endpoint->bulk_bytes += length;
    if (endpoint->bulk_bytes < BULK_BEFORE_WIDENING ||
        module->wide_rings >= sm_settings.wide_rings || !sm_has_room(&endpoint->out, 0))
        return;
    publish(endpoint, (struct btl_envelope){.head = btl_head(SM_WIDEN, 0)}, 0);
    sm_widen(&endpoint->out);
    module->wide_rings++;
    endpoint->is_wide = true;
    endpoint->is_populated = false;
}

OPAL_INLINE bool make_room(struct sm_endpoint *endpoint, size_t length)
{
    if (length >= BULK_BODY_MIN && endpoint->out.size.wide_size)
        count_bulk(endpoint, length);
    return sm_has_room(&endpoint->out, length);
}

/* False if there is no room. */
OPAL_INLINE bool find_place(struct sm_endpoint *endpoint, size_t length, struct sm_place *place)
{
    const struct sm_cell cell = length > SM_INLINE_MAX && sm_has_room(&endpoint->out, 0)
                                    ? sm_cell_take(&endpoint->cells, length)
                                    : (struct sm_cell){0};
    if (!cell.bytes && opal_unlikely(!make_room(endpoint, length)))
        return false;
    place->bytes = cell.bytes ? cell.bytes : place_body(endpoint, length);
    place->cell = cell.name;
    place->streams = 2 * (size_t)cell.warm < length &&
                     opal_should_stream(&endpoint->writer, &endpoint->out.ring->stamp, length);
    return true;
}

OPAL_INLINE weft_status publish_from(struct sm_endpoint *endpoint, struct btl_envelope envelope,
                                     struct sm_place place)
{
    const size_t length = btl_length(envelope);
    if (length > SM_INLINE_MAX)
        *sm_body(&endpoint->out, 0) = (char)place.cell;
    publish(endpoint, envelope, place.cell == SM_NO_CELL ? length : 0);
    if (place.cell == SM_NO_CELL && !place.streams)
        sm_write_ahead(&endpoint->out, length);
    return WEFT_OK;
}

OPAL_NOINLINE static weft_status send_any(struct sm_endpoint *endpoint,
                                          struct btl_envelope envelope, const void *body)
{
    const size_t length = btl_length(envelope);
    struct sm_place place;
    if (opal_unlikely(!find_place(endpoint, length, &place)))
        return note_blocked(endpoint, length);
    if (place.streams)
        opal_stream(place.bytes, body, length);
    else
        opal_copy(place.bytes, body, length);
    return publish_from(endpoint, envelope, place);
}

weft_status sm_send(struct btl_endpoint *base, struct btl_envelope envelope, const void *body)
{
    struct sm_endpoint *endpoint = sm_endpoint_of(base);
    const size_t length = btl_length(envelope);
    if (length > SM_INLINE_MAX || opal_unlikely(!sm_fits(&endpoint->out, 0)))
        return send_any(endpoint, envelope, body);
    opal_copy(sm_body(&endpoint->out, 0), body, length);
    return publish(endpoint, envelope, 0);
}

weft_status sm_reserve(struct btl_endpoint *base, size_t length, void **body)
{
    struct sm_module *module = sm_module_of(base->module);
    struct sm_endpoint *endpoint = sm_endpoint_of(base);
    struct sm_place *place = &endpoint->reserved;
    if (!find_place(endpoint, length, place))
        return note_blocked(endpoint, length);
    if (place->streams && !module->staging)
        module->staging = malloc(sm_settings.frame_limit);
    place->streams &= module->staging != NULL;
    *body = place->streams ? module->staging : place->bytes;
    return WEFT_OK;
}

weft_status sm_commit(struct btl_endpoint *base, struct btl_envelope envelope)
{
    const struct sm_place place = sm_endpoint_of(base)->reserved;
    if (place.streams)
        opal_stream(place.bytes, sm_module_of(base->module)->staging, btl_length(envelope));
    return publish_from(sm_endpoint_of(base), envelope, place);
}

void sm_transfer(struct btl_endpoint *base, struct btl_transfer *transfer)
{
    struct sm_endpoint *endpoint = sm_endpoint_of(base);
    opal_list_append(&endpoint->reads, &transfer->link);
    mark_busy(endpoint);
}

bool sm_nudge(struct btl_endpoint *base)
{
    return send(sm_endpoint_of(base)->socket, &(char){SM_NUDGE}, 1, MSG_NOSIGNAL) == 1;
}

void sm_attach(struct btl_endpoint *base)
{
    struct sm_module *module = sm_module_of(base->module);
    struct sm_endpoint *endpoint = sm_endpoint_of(base);
    sm_watch_start(endpoint);
    if (atomic_load(&endpoint->has_hung_up))
        atomic_store(&module->has_hang_ups, true);
}

OPAL_NOINLINE static void handle_private_frame(struct sm_endpoint *endpoint,
                                               struct btl_envelope envelope)
{
    if (btl_kind(envelope) == SM_HELP) {
        sm_cma_help(endpoint);
    } else if (btl_kind(envelope) == SM_WIDEN && endpoint->in.size.wide_size) {
        sm_widen(&endpoint->in);
        opal_segment_populate(endpoint->in.data, endpoint->in.size.data_size);
        sm_offer_ring(endpoint);
    } else {
        btl_announce_failure(&endpoint->base, WEFT_ERR_PROTOCOL,
                             "its shared memory holds a frame that is out of place");
    }
}

/* For a frame whose body is not in its slot. False if the frame is impossible. */
OPAL_NOINLINE static bool deliver_long(struct sm_endpoint *endpoint, struct btl_envelope envelope,
                                       bool *go_on)
{
    struct sm_cursor *in = &endpoint->in;
    struct sm_cells *cells = &endpoint->cells;
    const size_t length = btl_length(envelope);
    const uint8_t name = *(volatile uint8_t *)sm_body(in, 0);
    const struct sm_cell cell = name == SM_NO_CELL
                                    ? (struct sm_cell){.bytes = sm_body(in, length)}
                                    : sm_cell_named(cells, in, &endpoint->out, name, length);
    if (opal_unlikely(!cell.bytes || length > sm_body_max(in->size) ||
                      btl_kind(envelope) >= BTL_KIND_PRIVATE))
        return false;
    __builtin_prefetch(cell.bytes);
    if (name != SM_NO_CELL) /* valgrind remembers only what this side wrote there */
        opal_mark_defined(cell.bytes, length);
    *go_on = endpoint->base.module->owner->up.deliver(&endpoint->base, envelope, cell.bytes);
    if (name != SM_NO_CELL)
        cells->held[cells->count++] = cell;
    if (length >= OPAL_STREAM_MIN)
        opal_stamp_read(&in->ring->stamp, in->slots + 1);
    if (sm_consume(in, name == SM_NO_CELL ? length : 0))
        opal_bell_notify(&endpoint->bell);
    return true;
}

static unsigned receive(struct sm_endpoint *endpoint, struct btl_envelope envelope)
{
    const struct btl_upcalls *up = &endpoint->base.module->owner->up;
    struct sm_cursor *in = &endpoint->in;
    unsigned frames = 0;
    bool go_on = true;
    do {
        sm_read_ahead(in);
        if (btl_length(envelope) > SM_INLINE_MAX) {
            bool wants_more;
            if (opal_unlikely(!deliver_long(endpoint, envelope, &wants_more))) {
                btl_announce_failure(
                    &endpoint->base, WEFT_ERR_PROTOCOL,
                    "its shared memory holds a frame of impossible length or place");
                return frames;
            }
            go_on = wants_more;
            continue;
        }
        if (opal_unlikely(btl_kind(envelope) >= BTL_KIND_PRIVATE))
            handle_private_frame(endpoint, envelope);
        else
            go_on = up->deliver(&endpoint->base, envelope, sm_body(in, 0));
        if (sm_consume(in, 0))
            opal_bell_notify(&endpoint->bell);
    } while (++frames < FRAMES_PER_PASS && go_on && sm_peek(in, &envelope));
    return frames;
}

static bool finish_disconnect(struct sm_endpoint *endpoint)
{
    if (!sm_cma_cancel(endpoint))
        return false;
    opal_list_remove(&endpoint->in_busy);
    sm_module_of(endpoint->base.module)->wide_rings -= endpoint->is_wide;
    shutdown(endpoint->socket, SHUT_RDWR);
    endpoint->base.module->owner->up.closed(&endpoint->base);
    return true;
}

OPAL_NOINLINE static unsigned progress_busy(struct sm_endpoint *endpoint)
{
    if (endpoint->is_disconnecting)
        return finish_disconnect(endpoint);
    unsigned work = 0;
    if (endpoint->is_blocked && sm_has_room(&endpoint->out, endpoint->blocked_length)) {
        endpoint->is_blocked = false;
        endpoint->base.module->owner->up.writable(&endpoint->base);
        work++;
    }
    if (!opal_list_is_empty(&endpoint->reads))
        work += sm_cma_advance(endpoint);
    if (!endpoint->is_blocked && opal_list_is_empty(&endpoint->reads))
        opal_list_remove(&endpoint->in_busy);
    return work;
}

/* A peer counts as failed only once the frames that it left behind have been delivered. */
static void report_hang_ups_among(struct sm_module *module, struct opal_list *endpoints)
{
    opal_list_for_each (link, endpoints) {
        struct sm_endpoint *endpoint = opal_container_of(link, struct sm_endpoint, in_polled);
        struct btl_envelope envelope;
        if (!atomic_load(&endpoint->has_hung_up))
            continue;
        if (sm_peek(&endpoint->in, &envelope)) {
            sm_watch(endpoint);
            atomic_store(&module->has_hang_ups, true);
        } else {
            btl_announce_failure(&endpoint->base, WEFT_ERR_PEER_FAILED,
                                 "its process has ended, or has dropped the connection over sm");
        }
    }
}

OPAL_COLD static void report_hang_ups(struct sm_module *module)
{
    atomic_store(&module->has_hang_ups, false);
    report_hang_ups_among(module, &module->watched);
    for (size_t door = 0; door < SM_DOORS; door++)
        report_hang_ups_among(module, &module->doors[door]);
}

unsigned sm_progress(struct btl_module *base)
{
    struct sm_module *module = sm_module_of(base);
    unsigned work = 0;
    if (module->is_choosy)
        sm_choose_rings(module);
    for (struct opal_list *link = module->watched.next; link != &module->watched;
         link = link->next) {
        struct sm_endpoint *endpoint = opal_container_of(link, struct sm_endpoint, in_polled);
        struct btl_envelope envelope;
        if (sm_peek(&endpoint->in, &envelope))
            work += receive(endpoint, envelope);
    }
    opal_list_for_each (link, &module->busy)
        work += progress_busy(opal_container_of(link, struct sm_endpoint, in_busy));
    if (opal_unlikely(atomic_load_explicit(&module->has_hang_ups, memory_order_relaxed)))
        report_hang_ups(module);
    return work;
}

void sm_disconnect(struct btl_endpoint *base)
{
    struct sm_endpoint *endpoint = sm_endpoint_of(base);
    opal_list_remove(&endpoint->in_polled);
    atomic_store(&endpoint->out.ring->is_abandoned, 1);
    endpoint->is_disconnecting = true;
    mark_busy(endpoint);
    finish_disconnect(endpoint);
}
