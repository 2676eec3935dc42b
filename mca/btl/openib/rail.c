/* A port's shared resources: its completion queue, receive queue and buffers. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "mca/btl/openib/openib.h"

enum {
    RECEIVES_PER_SEND_BUFFER = 4,
    PRIVATE_WINDOW_MIN = 8,
    FIRST_LANES = 4,          /* that a new CQ has full room for */
    PEERS_OF_SERVER = 256,    /* expected outside a job */
    QUEUE_BYTES = 512 * 1024, /* an allowance for queues and the connection manager */
    INLINE_WISH = 256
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
                              (size_t)rail->port.limits.max_qp_wr);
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
    rail->inline_wish = INLINE_WISH;
    rail->pd = ibv_alloc_pd(rail->port.context);
    rail->channel = rail->pd ? ibv_create_comp_channel(rail->port.context) : NULL;
    if (!rail->channel || fcntl(rail->channel->fd, F_SETFL, O_NONBLOCK) != 0 ||
        fcntl(rail->port.context->async_fd, F_SETFL, O_NONBLOCK) != 0)
        return openib_refused(rail, "be set up", errno, reason);
    return WEFT_OK;
}

/* Many devices cannot resize a CQ, and a private receive can complete before the engine has made
 * room. So it starts with twice the entries that every expected peer will have set aside. */
static weft_status create_cq(struct openib_rail *rail, struct opal_reason *reason)
{
    const size_t job_size = rail->module->base.owner->job_size;
    const size_t peers = job_size > 1 ? job_size : PEERS_OF_SERVER;
    const size_t entries =
        2 * (rail->shared_count + peers * (OPENIB_SPARE_SLOTS + rail->private_count)) +
        FIRST_LANES * OPENIB_SEND_DEPTH;
    rail->cq =
        ibv_create_cq(rail->port.context, (int)opal_min(entries, (size_t)rail->port.limits.max_cqe),
                      NULL, rail->channel, 0);
    return rail->cq ? WEFT_OK : openib_refused(rail, "create a completion queue", errno, reason);
}

static weft_status create_sends(struct openib_rail *rail, size_t size, struct opal_reason *reason)
{
    /* They also take RDMA reads, which iWARP delivers as remote writes. */
    const unsigned access =
        IBV_ACCESS_LOCAL_WRITE | (openib_is_iwarp(rail) ? IBV_ACCESS_REMOTE_WRITE : 0);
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
    openib_buffers_destroy(&rail->mark);
    free(rail->slots);
    rail->srq = NULL;
    rail->slots = rail->free_slots = NULL;
    rail->free_count = 0;
}

weft_status openib_rail_prepare(struct openib_rail *rail, bool for_frames,
                                struct opal_reason *reason)
{
    weft_status status = rail->cq ? WEFT_OK : create_cq(rail, reason);
    if (status != WEFT_OK || !for_frames ||
        atomic_load_explicit(&rail->has_buffers, memory_order_relaxed))
        return status;
    const size_t size = sizeof(struct openib_header) + rail->module->queue.size;
    status = create_sends(rail, size, reason);
    if (status == WEFT_OK && rail->shared_count > 0)
        status = create_receives(rail, size, reason);
    if (status == WEFT_OK && openib_is_iwarp(rail))
        status = openib_buffers_create(
            &rail->mark, rail, 1, 1, 1,
            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ, reason);
    if (status == WEFT_OK) /* pairs with the engine's acquire, before it reads a receive */
        atomic_store_explicit(&rail->has_buffers, true, memory_order_release);
    else
        destroy_buffers(rail);
    return status;
}

void openib_rail_close(struct openib_rail *rail)
{
    destroy_buffers(rail);
    if (rail->cq)
        ibv_destroy_cq(rail->cq);
    if (rail->channel)
        ibv_destroy_comp_channel(rail->channel);
    if (rail->pd)
        ibv_dealloc_pd(rail->pd);
    ibv_close_device(rail->port.context);
}

/* A QP that fails completes every request, signalled or not, so each needs its entry. Where the
 * device's largest CQ is too small for that, sends wait for entries instead. */
static bool share_entries(struct openib_rail *rail)
{
    const size_t entries = (size_t)rail->cq->cqe;
    const size_t set_aside = rail->shared_count + rail->reserved;
    rail->capacity = (uint32_t)(entries > set_aside ? entries - set_aside : 0);
    /* Unsignalled sends can sit for ever, so they get only a part. */
    rail->signal_from =
        (uint32_t)(rail->shared_count + rail->demand <= entries ? entries : entries / 8);
    return rail->capacity > entries / 4;
}

bool openib_rail_add_lane(struct openib_rail *rail, uint32_t sends, uint32_t receives)
{
    rail->lane_count++;
    rail->demand += sends + receives;
    rail->reserved += OPENIB_SPARE_SLOTS + receives;
    const size_t needed = rail->shared_count + rail->demand;
    const size_t entries = (size_t)rail->cq->cqe;
    const size_t most = (size_t)rail->port.limits.max_cqe;
    /* Resizing is slow, so it doubles. A refusal only makes sends wait sooner. */
    if (needed > entries && entries < most)
        ibv_resize_cq(rail->cq, (int)opal_min(opal_max(needed, 2 * entries), most));
    return share_entries(rail);
}

void openib_rail_remove_lane(struct openib_rail *rail, uint32_t sends, uint32_t receives)
{
    rail->lane_count--;
    rail->demand -= sends + receives;
    rail->reserved -= OPENIB_SPARE_SLOTS + receives;
    share_entries(rail);
}
