#include "mca/btl/openib/rail.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "mca/btl/openib/module.h"
#include "mca/btl/openib/qp.h"

enum {
    RECEIVES_PER_SEND_BUFFER = 4,
    PRIVATE_WINDOW_MIN = 8,
    QUEUE_BYTES = 512 * 1024, /* an allowance for queues and the connection manager */
    INLINE_REQUEST = 256
};

static size_t stride_for(size_t size)
{
    return opal_align_up(size, OPAL_CACHE_LINE);
}

/* For `count` receive buffers, and the send buffers that go with them. */
static size_t pool_bytes(size_t frame_limit, size_t count)
{
    return stride_for(sizeof(struct openib_header) + frame_limit) *
           (count + count / RECEIVES_PER_SEND_BUFFER);
}

size_t openib_least_locked_memory(void)
{
    struct openib_queue queue = {0};
    const char *text = openib_settings.receive_queues;
    openib_queues_parse(text, strlen(text), &queue, NULL);

    return pool_bytes(queue.size, OPENIB_RECEIVES_MIN) + QUEUE_BYTES;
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

int openib_post_shared(const struct openib_rail *rail, const uint32_t *indexes, uint32_t count)
{
    struct ibv_sge parts[OPENIB_BATCH];
    struct ibv_recv_wr requests[OPENIB_BATCH];
    for (uint32_t i = 0; i < count; i++) {
        parts[i] = (struct ibv_sge){(uintptr_t)openib_buffer(&rail->receives, indexes[i]),
                                    rail->receives.stride, rail->receives.lkey};
        requests[i] =
            (struct ibv_recv_wr){.wr_id = UINT64_C(1) << OPENIB_RECEIVE_SHIFT | indexes[i],
                                 .next = i + 1 < count ? &requests[i + 1] : NULL,
                                 .sg_list = &parts[i],
                                 .num_sge = 1};
    }
    struct ibv_recv_wr *refused;
    return count > 0 ? ibv_post_srq_recv(rail->srq, requests, &refused) : 0;
}

/* The user's count, cut to what the device takes and to a quarter of the memory we may lock. */
static uint32_t affordable_count(const struct openib_rail *rail)
{
    const struct openib_module *module = rail->module;
    size_t count = opal_min(module->queue.count, (size_t)rail->port.limits.max_cqe / 4);
    while (count > OPENIB_RECEIVES_MIN &&
           pool_bytes(module->queue.size, count) > module->memlock / 4)
        count = opal_max(count / 2, OPENIB_RECEIVES_MIN);
    return (uint32_t)count;
}

static uint32_t private_count(const struct openib_rail *rail)
{
    const size_t window = opal_max(rail->module->queue.count / 32, PRIVATE_WINDOW_MIN);
    return (uint32_t)opal_min(opal_min(window, OPENIB_WINDOW_MAX) + OPENIB_SPARE_RECEIVES,
                              openib_deepest_queue(rail));
}

weft_status openib_rail_open(struct openib_rail *rail, struct opal_reason *reason)
{
    /* iWARP breaks a connection that finds no receive posted, so peers must not share them. */
    if (!openib_is_iwarp(rail) && rail->port.limits.max_srq > 0 &&
        rail->port.limits.max_srq_wr >= OPENIB_RECEIVES_MIN)
        rail->shared_count =
            (uint32_t)opal_min(affordable_count(rail), (size_t)rail->port.limits.max_srq_wr);
    else
        rail->private_count = private_count(rail);
    rail->inline_request = INLINE_REQUEST;
    openib_keep_from_children(&rail->device_fd, rail->port.context->cmd_fd);
    rail->pd = ibv_alloc_pd(rail->port.context);
    rail->channel = rail->pd ? ibv_create_comp_channel(rail->port.context) : NULL;
    if (!rail->channel || fcntl(rail->channel->fd, F_SETFL, O_NONBLOCK) != 0 ||
        fcntl(rail->port.context->async_fd, F_SETFL, O_NONBLOCK) != 0)
        return openib_refused(rail, "be set up", errno, reason);
    return WEFT_OK;
}

bool openib_can_read(const struct openib_rail *rail)
{
    return !openib_is_iwarp(rail) || rail->module->base.owner->trusts_peers;
}

static weft_status create_sends(struct openib_rail *rail, size_t size, struct opal_reason *reason)
{
    /* They also take the RDMA reads that are copied. */
    const unsigned access = openib_can_read(rail) ? openib_read_sink_rights(rail) : 0;
    const uint32_t least = OPENIB_RECEIVES_MIN / RECEIVES_PER_SEND_BUFFER;
    const size_t count = opal_max(affordable_count(rail) / RECEIVES_PER_SEND_BUFFER, least);
    const weft_status status =
        openib_buffers_create(&rail->sends, rail, size, (uint32_t)count, least, access, reason);
    if (status != WEFT_OK)
        return status;
    rail->slots = calloc(rail->sends.count, sizeof *rail->slots);
    if (!rail->slots)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for send buffers");
    for (uint32_t i = 0; i < rail->sends.count; i++) {
        rail->slots[i].buffer = openib_buffer(&rail->sends, i);
        openib_return_slot(rail, &rail->slots[i]);
    }
    return WEFT_OK;
}

static weft_status create_receives(struct openib_rail *rail, size_t size,
                                   struct opal_reason *reason)
{
    const weft_status status =
        openib_buffers_create(&rail->receives, rail, size, rail->shared_count,
                              (uint32_t)opal_min(rail->shared_count, OPENIB_RECEIVES_MIN),
                              IBV_ACCESS_LOCAL_WRITE, reason);
    if (status != WEFT_OK)
        return status;
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = rail->receives.count, .max_sge = 1}};
    rail->srq = ibv_create_srq(rail->pd, &attr);
    if (!rail->srq)
        return openib_refused(rail, "create a shared receive queue", errno, reason);
    for (uint32_t i = 0; i < rail->receives.count; i++) {
        const int error = openib_post_shared(rail, &i, 1);
        if (error)
            return openib_refused(rail, "post receives", error, reason);
    }
    return WEFT_OK;
}

static void destroy_buffers(struct openib_rail *rail)
{
    if (rail->srq)
        ibv_destroy_srq(rail->srq);
    openib_buffers_destroy(&rail->receives);
    openib_buffers_destroy(&rail->sends);
    free(rail->slots);
    rail->srq = NULL;
    rail->slots = rail->free_slots = NULL;
    rail->free_count = 0;
}

weft_status openib_rail_prepare(struct openib_rail *rail, bool for_frames,
                                struct opal_reason *reason)
{
    /* On iWARP it is also what the peer's markers read. */
    const unsigned rights =
        openib_read_sink_rights(rail) | (openib_is_iwarp(rail) ? IBV_ACCESS_REMOTE_READ : 0);
    const uint32_t count = rail->module->has_atomics ? OPENIB_SCRATCH_BUFFERS : 1;
    weft_status status = rail->scratch.mr
                             ? WEFT_OK
                             : openib_buffers_create(&rail->scratch, rail, BTL_ATOMIC_LENGTH_MAX,
                                                     count, count, rights, reason);
    if (status != WEFT_OK || !for_frames ||
        atomic_load_explicit(&rail->has_buffers, memory_order_relaxed))
        return status;
    const size_t size = sizeof(struct openib_header) + rail->module->queue.size;
    status = create_sends(rail, size, reason);
    if (status == WEFT_OK && rail->shared_count > 0)
        status = create_receives(rail, size, reason);
    if (status == WEFT_OK) /* pairs with the engine's acquire, before it reads a receive */
        atomic_store_explicit(&rail->has_buffers, true, memory_order_release);
    else
        destroy_buffers(rail);
    return status;
}

void openib_rail_close(struct openib_rail *rail)
{
    destroy_buffers(rail);
    openib_buffers_destroy(&rail->scratch);
    openib_cq_destroy_all(rail);
    if (rail->channel)
        ibv_destroy_comp_channel(rail->channel);
    if (rail->pd)
        ibv_dealloc_pd(rail->pd);
    openib_forget_parent_fd(&rail->device_fd);
    ibv_close_device(rail->port.context);
}
