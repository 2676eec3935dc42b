#include "mca/btl/openib/rail.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "mca/btl/openib/module.h"
#include "mca/btl/openib/pool.h"

enum {
    SHORT_SENDS = 512,
    LONG_SENDS = 128,
    SENDS_MIN = 8,
    UNSHARED_COUNT = 16,      /* each peer's buffers, in place of a queue that cannot be shared */
    QUEUE_BYTES = 512 * 1024, /* an allowance for queues and the connection manager */
    INLINE_REQUEST = 160      /* more would double the size of a ConnectX send queue */
};

static size_t stride_for(size_t size)
{
    return opal_align_up(size, OPAL_CACHE_LINE);
}

size_t openib_least_locked_memory(void)
{
    struct openib_queues queues = {0};
    const char *text = openib_settings.receive_queues;
    openib_queues_parse(text, strlen(text), &queues, NULL);
    size_t bytes = QUEUE_BYTES;
    for (unsigned i = 0; i < queues.count; i++)
        bytes += stride_for(sizeof(struct openib_header) + queues.all[i].size) *
                 ((queues.all[i].is_shared ? OPENIB_SHARED_MIN : openib_least_window(0)) +
                  (i + 1 == queues.count ? SENDS_MIN : 0));
    return bytes;
}

weft_status openib_refused(const struct openib_rail *rail, const char *what, int error,
                           struct opal_reason *reason)
{
    const size_t limit = rail->module->memlock;
    if ((error == ENOMEM || error == EPERM) && limit != SIZE_MAX)
        return opal_fail(reason, WEFT_ERR_LIMIT,
                         "%s on %s cannot %s within %zu KiB of locked memory; %s", rail->port.name,
                         opal_hostname(), what, limit >> 10, openib_memlock_advice);
    return opal_fail(reason, WEFT_ERR_SYSTEM, "%s on %s cannot %s: %s", rail->port.name,
                     opal_hostname(), what, strerror(error));
}

weft_status openib_buffers_create(struct openib_buffers *buffers, const struct openib_rail *rail,
                                  size_t size, uint32_t count, uint32_t least, unsigned access,
                                  struct opal_reason *reason)
{
    const size_t stride = stride_for(size);
    int error;
    for (;; count = (uint32_t)opal_max(count / 2, least)) {
        /* Pages of their own, so that protecting them from fork takes nothing from a child. */
        void *base =
            mmap(NULL, stride * count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        struct ibv_mr *mr =
            base == MAP_FAILED ? NULL : ibv_reg_mr(rail->pd, base, stride * count, access);
        if (mr) {
            *buffers = (struct openib_buffers){base, (uint32_t)stride, count, mr->lkey, mr};
            return WEFT_OK;
        }
        error = errno;
        if (base != MAP_FAILED)
            munmap(base, stride * count);
        if (count <= least)
            return openib_refused(rail, "register its buffers", error, reason);
    }
}

void openib_buffers_destroy(struct openib_buffers *buffers)
{
    if (!buffers->mr)
        return;
    ibv_dereg_mr(buffers->mr);
    munmap(buffers->base, (size_t)buffers->stride * buffers->count);
    *buffers = (struct openib_buffers){0};
}

/* Halves a count of frame buffers until they fit into a part of the memory that we may lock. */
static uint32_t affordable(const struct openib_rail *rail, size_t body, size_t count, size_t least,
                           size_t parts)
{
    const size_t stride = stride_for(sizeof(struct openib_header) + body);
    while (count > least && stride * count > rail->module->memlock / parts)
        count /= 2;
    return (uint32_t)opal_max(count, least);
}

static struct openib_queue fit_queue(const struct openib_rail *rail, struct openib_queue queue)
{
    const struct ibv_device_attr *limits = &rail->port.limits;
    const size_t queue_count = rail->module->queues.count;
    const size_t most =
        opal_min((size_t)limits->max_srq_wr, (size_t)limits->max_cqe / 2 / queue_count);
    /* iWARP breaks a connection that finds no receive posted, and has nothing to drain one by. */
    if (queue.is_shared && (openib_is_iwarp(rail) || limits->max_srq == 0 || most < UNSHARED_COUNT))
        queue = (struct openib_queue){false, queue.size, UNSHARED_COUNT, UNSHARED_COUNT / 2};
    if (queue.is_shared) {
        const size_t count =
            affordable(rail, queue.size, queue.count, OPENIB_SHARED_MIN, 2 * queue_count + 2);
        queue.count = (uint32_t)opal_min(count, most);
        queue.window =
            (uint32_t)opal_min(opal_min(queue.window, queue.count / 2), OPENIB_WINDOW_MAX);
        queue.window = (uint32_t)opal_max(queue.window, openib_least_window(0));
    } else {
        const size_t count = affordable(rail, queue.size, queue.count, openib_least_window(0), 64);
        queue.count =
            (uint32_t)opal_min(opal_min(count, OPENIB_WINDOW_MAX), openib_deepest_queue(rail));
    }
    return queue;
}

weft_status openib_rail_open(struct openib_rail *rail, struct opal_reason *reason)
{
    rail->queues = rail->module->queues;
    for (unsigned i = 0; i < rail->queues.count; i++) {
        struct openib_queue *queue = &rail->queues.all[i];
        *queue = fit_queue(rail, *queue);
        rail->shared_count += queue->is_shared ? queue->count : 0;
    }
    rail->inline_request = INLINE_REQUEST;
    openib_keep_from_children(&rail->device_fd, rail->port.context->cmd_fd);
    rail->pd = ibv_alloc_pd(rail->port.context);
    rail->channel = rail->pd ? ibv_create_comp_channel(rail->port.context) : NULL;
    if (!rail->channel || fcntl(rail->channel->fd, F_SETFL, O_NONBLOCK) != 0 ||
        fcntl(rail->port.context->async_fd, F_SETFL, O_NONBLOCK) != 0)
        return openib_refused(rail, "be set up", errno, reason);
    return WEFT_OK;
}

unsigned openib_relaxed_ordering(void)
{
    return openib_settings.relaxed_ordering ? IBV_ACCESS_RELAXED_ORDERING : 0;
}

bool openib_can_read(const struct openib_rail *rail)
{
    return !openib_is_iwarp(rail) || rail->module->base.owner->trusts_peers;
}

static weft_status create_sends(struct openib_rail *rail, bool is_long, struct opal_reason *reason)
{
    struct openib_sends *sends = &rail->sends[is_long];
    if (sends->slots)
        return WEFT_OK;
    const size_t body = is_long ? rail->queues.all[rail->queues.count - 1].size : OPENIB_SHORT_BODY;
    const uint32_t count =
        affordable(rail, body, is_long ? LONG_SENDS : SHORT_SENDS, SENDS_MIN, is_long ? 16 : 64);
    /* They also take the RDMA reads that are copied. */
    const unsigned access = openib_can_read(rail) ? openib_read_sink_rights(rail) : 0;
    const weft_status status =
        openib_buffers_create(&sends->buffers, rail, sizeof(struct openib_header) + body, count,
                              SENDS_MIN, access | openib_relaxed_ordering(), reason);
    if (status != WEFT_OK)
        return status;
    sends->slots = calloc(sends->buffers.count, sizeof *sends->slots);
    if (!sends->slots) {
        openib_buffers_destroy(&sends->buffers);
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for send buffers");
    }
    for (uint32_t i = 0; i < sends->buffers.count; i++) {
        sends->slots[i].buffer = openib_buffer(&sends->buffers, i);
        sends->slots[i].is_long = is_long;
        openib_return_slot(rail, &sends->slots[i]);
    }
    return WEFT_OK;
}

weft_status openib_rail_prepare(struct openib_rail *rail, bool for_frames,
                                struct opal_reason *reason)
{
    if (atomic_load(&rail->is_dead))
        return opal_fail(reason, WEFT_ERR_UNREACHABLE, "%s on %s has failed; see the kernel's log",
                         rail->port.name, opal_hostname());
    /* On iWARP it is also what the peer's markers read. */
    const unsigned rights =
        openib_read_sink_rights(rail) | (openib_is_iwarp(rail) ? IBV_ACCESS_REMOTE_READ : 0);
    const uint32_t count = rail->module->has_atomics ? OPENIB_SCRATCH_BUFFERS : 1;
    weft_status status = rail->scratch.mr
                             ? WEFT_OK
                             : openib_buffers_create(&rail->scratch, rail, BTL_ATOMIC_LENGTH_MAX,
                                                     count, count, rights, reason);
    if (status == WEFT_OK && for_frames)
        status = create_sends(rail, false, reason);
    if (status == WEFT_OK && for_frames)
        status = create_sends(rail, true, reason);
    return status;
}

void openib_rail_close(struct openib_rail *rail)
{
    openib_pool_destroy_all(rail);
    for (size_t i = 0; i < opal_count_of(rail->sends); i++) {
        openib_buffers_destroy(&rail->sends[i].buffers);
        free(rail->sends[i].slots);
    }
    openib_buffers_destroy(&rail->scratch);
    openib_cq_destroy_all(rail);
    free(rail->service_levels);
    if (rail->channel)
        ibv_destroy_comp_channel(rail->channel);
    if (rail->pd)
        ibv_dealloc_pd(rail->pd);
    openib_forget_parent_fd(&rail->device_fd);
    ibv_close_device(rail->port.context);
}
