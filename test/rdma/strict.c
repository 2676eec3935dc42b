/* Preloaded over the real libibverbs, this ends the process at whatever an adapter would refuse or
 * suffer from, and Soft-RoCE lets pass: a send queue or completion queue that could overflow, a
 * request beyond what its queue was made for, and resources that are freed out of order.
 *
 * profiles.c has the adapters that it can pose as, and quirks.c the faults that it can bring about.
 * With STRICT_LAX=1 it only poses, and adds no instruction to sending or polling.
 *
 * Between access("strict:start") and access("strict:stop") it counts what the calling thread posts
 * and allocates, and then prints that. access("strict:exposed") prints how many bytes are
 * registered for remote reading. */
#include "test/rdma/strict.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC visibility push(default)

enum { QUEUES_MAX = 256, DEPTH_MAX = 256, EXPOSED_MAX = 4096 };

/* An adapter frees a slot only when a completion at or after it has been polled. */
struct queue {
    struct ibv_qp *qp;
    struct ibv_qp_cap cap;
    uint32_t receives; /* of its own queue or its shared one */
    uint64_t posted, freed;
    uint64_t ids[DEPTH_MAX];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue queues[QUEUES_MAX];
static size_t queue_count;
struct ibv_context_ops real_ops;
static struct ibv_mr *exposed[EXPOSED_MAX];

static atomic_uint relaxed; /* registrations */

struct tally {
    unsigned long doorbells, requests, signalled, receives, allocations;
};
static __thread __attribute__((tls_model("initial-exec"))) struct tally tally;

void refuse(const char *condition)
{
    fprintf(stderr, "strict: an adapter needs %s\n", condition);
    abort();
}

static struct queue *queue_of(const struct ibv_context *context, uint32_t number)
{
    for (size_t i = 0; i < queue_count; i++)
        if (queues[i].qp && queues[i].qp->context == context && queues[i].qp->qp_num == number)
            return &queues[i];
    return NULL;
}

/* When a QP fails, every request completes, signalled or not. */
static uint64_t worst_case_entries(const struct ibv_cq *cq)
{
    uint64_t entries = 0, shared = 0;
    for (const struct queue *queue = queues; queue < queues + queue_count; queue++) {
        if (!queue->qp || queue->qp->send_cq != cq)
            continue;
        entries += queue->posted - queue->freed;
        if (!queue->qp->srq && queue->qp->recv_cq == cq)
            entries += queue->receives;
        else if (queue->qp->srq && queue->receives > shared)
            shared = queue->receives;
    }
    return entries + shared;
}

static void admit(struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
    struct queue *queue = queue_of(qp->context, qp->qp_num);
    uint64_t length = 0;
    for (int i = 0; i < wr->num_sge; i++)
        length += wr->sg_list[i].length;
    const bool is_inline = wr->send_flags & IBV_SEND_INLINE;
    REQUIRE(queue != NULL);
    REQUIRE(qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_ERR ||
            qp->context->device->transport_type == IBV_TRANSPORT_IWARP);
    REQUIRE(queue->posted - queue->freed < queue->cap.max_send_wr);
    REQUIRE((uint32_t)wr->num_sge <= queue->cap.max_send_sge);
    REQUIRE(!is_inline || (length <= queue->cap.max_inline_data && wr->opcode != IBV_WR_RDMA_READ));
    REQUIRE(length <= profile()->message);
    REQUIRE(!(profile()->traits & NO_ATOMICS) ||
            (wr->opcode != IBV_WR_ATOMIC_FETCH_AND_ADD && wr->opcode != IBV_WR_ATOMIC_CMP_AND_SWP));
    queue->ids[queue->posted++ % DEPTH_MAX] = wr->wr_id;
    REQUIRE(worst_case_entries(qp->send_cq) <= (uint64_t)qp->send_cq->cqe);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused)
{
    int error = (profile()->traits & REFUSES_IN_ERROR) && qp->state == IBV_QPS_ERR ? EINVAL : 0;
    tally.doorbells++;
    for (; wr && !error; wr = wr->next) {
        pthread_mutex_lock(&lock);
        admit(qp, wr);
        pthread_mutex_unlock(&lock);
        tally.requests++;
        tally.signalled += (wr->send_flags & IBV_SEND_SIGNALED) != 0;
        *refused = wr;
        error = quirk_post_send(qp, *wr);
    }
    return error;
}

/* False to drop it. */
static bool note_completion(struct ibv_cq *cq, struct ibv_wc *done)
{
    struct queue *queue = queue_of(cq->context, done->qp_num);
    if (!queue)
        return !(profile()->traits & PURGES_CQ);
    tally.receives += done->status == IBV_WC_SUCCESS && done->opcode == IBV_WC_RECV;
    for (uint64_t place = queue->freed; queue->qp->send_cq == cq && place < queue->posted;
         place++) {
        if (queue->ids[place % DEPTH_MAX] == done->wr_id) {
            queue->freed = place + 1;
            break;
        }
    }
    return quirk_complete(queue->qp, done);
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
    int count, kept = 0;
    while (kept == 0 && (count = real_ops.poll_cq(cq, most, completions)) > 0) {
        pthread_mutex_lock(&lock);
        for (int i = 0; i < count; i++)
            if (note_completion(cq, &completions[i]))
                completions[kept++] = completions[i];
        pthread_mutex_unlock(&lock);
    }
    return kept > 0 ? kept : count;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device)(device);
    if (!context)
        return NULL;
    profile_open_device(context);
    if (!real_ops.post_send)
        real_ops = context->ops;
    if (!getenv("STRICT_LAX")) {
        context->ops.post_send = post_send;
        context->ops.poll_cq = poll_cq;
    }
    return context;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    REQUIRE(cqe <= profile()->cqe);
    struct ibv_cq *cq = REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
    if (cq)
        cq->cqe = cqe; /* not every device rounds up */
    return cq;
}

/* Its size is kept in a field that verbs leaves to us. */
struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    const uint32_t receives = srq_init_attr->attr.max_wr;
    REQUIRE(receives <= (uint32_t)profile()->srq_wr);
    struct ibv_srq *srq = REAL(ibv_create_srq)(pd, srq_init_attr);
    if (srq && !getenv("STRICT_LAX"))
        srq->srq_context = (void *)(uintptr_t)receives; /* NOLINT(performance-no-int-to-ptr) */
    return srq;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct ibv_qp_cap cap = qp_init_attr->cap;
    if (getenv("STRICT_LAX"))
        return REAL(ibv_create_qp)(pd, qp_init_attr);
    /* libfabric tries out such deep ones as weft_info loads it. */
    if (cap.max_send_wr > DEPTH_MAX) {
        errno = EINVAL;
        return NULL;
    }
    REQUIRE(cap.max_send_wr <= (uint32_t)profile()->qp_wr);
    REQUIRE(cap.max_recv_wr <= (uint32_t)profile()->qp_wr);
    REQUIRE(cap.max_send_sge <= (uint32_t)profile()->sge);
    if (cap.max_inline_data > profile()->inline_data) {
        errno = EINVAL;
        return NULL;
    }
    quirk_create_qp(qp_init_attr);
    struct ibv_qp *qp = REAL(ibv_create_qp)(pd, qp_init_attr);
    if (profile()->traits & GRANTS_NO_INLINE)
        cap.max_inline_data = 0;
    qp_init_attr->cap = cap; /* not every device rounds up */
    if (!qp)
        return NULL;
    pthread_mutex_lock(&lock);
    struct queue *queue = queues;
    while (queue < queues + queue_count && queue->qp)
        queue++;
    queue_count += queue == queues + queue_count;
    REQUIRE(queue_count <= QUEUES_MAX);
    *queue = (struct queue){.qp = qp,
                            .cap = cap,
                            .receives = qp->srq ? (uint32_t)(uintptr_t)qp->srq->srq_context
                                                : cap.max_recv_wr};
    quirk_note_qp(qp);
    pthread_mutex_unlock(&lock);
    return qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    struct ibv_qp_attr copy = *attr;
    profile_modify_qp(qp, &copy, attr_mask);
    return REAL(ibv_modify_qp)(qp, &copy, attr_mask);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    pthread_mutex_lock(&lock);
    struct queue *queue = queue_of(qp->context, qp->qp_num);
    if (queue)
        queue->qp = NULL;
    pthread_mutex_unlock(&lock);
    REQUIRE(REAL(ibv_destroy_qp)(qp) == 0);
    return 0;
}

static void replace_exposed(const struct ibv_mr *old, struct ibv_mr *new)
{
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < EXPOSED_MAX && exposed[i] != old)
        i++;
    if (i < EXPOSED_MAX)
        exposed[i] = new;
    pthread_mutex_unlock(&lock);
}

static size_t exposed_bytes(void)
{
    size_t bytes = 0;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < EXPOSED_MAX; i++)
        bytes += exposed[i] ? exposed[i]->length : 0;
    pthread_mutex_unlock(&lock);
    return bytes;
}

/* The cache's flags are not constants, so verbs.h sends its registrations here. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access)
{
    const unsigned rights = access & ~(unsigned)IBV_ACCESS_RELAXED_ORDERING;
    REQUIRE(rights == access || !(access & IBV_ACCESS_REMOTE_ATOMIC));
    relaxed += rights != access;
    if (quirk_is("no-memory") && rights == IBV_ACCESS_LOCAL_WRITE && gettid() == getpid() &&
        length > (size_t)256 * 1024) {
        errno = EFAULT;
        return NULL;
    }
    struct ibv_mr *mr = REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
    if (mr)
        quirk_reg_mr(mr);
    if (mr && (access & IBV_ACCESS_REMOTE_READ))
        replace_exposed(NULL, mr);
    return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    replace_exposed(mr, NULL);
    quirk_dereg_mr(mr);
    return REAL(ibv_dereg_mr)(mr);
}

/* These two fail while anything made from them is left. */
int ibv_destroy_cq(struct ibv_cq *cq)
{
    REQUIRE(REAL(ibv_destroy_cq)(cq) == 0);
    return 0;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    REQUIRE(REAL(ibv_dealloc_pd)(pd) == 0);
    fprintf(stderr, "strict: closed, after %u relaxed registrations\n", relaxed);
    return 0;
}

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);

void *malloc(size_t size)
{
    tally.allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    tally.allocations++;
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    tally.allocations++;
    return __libc_realloc(ptr, size);
}

int access(const char *name, int type)
{
    if (strncmp(name, "strict:", strlen("strict:")) != 0)
        return faccessat(AT_FDCWD, name, type, 0);
    if (strcmp(name, "strict:stop") == 0)
        fprintf(stderr,
                "strict: %lu doorbells, %lu work requests, %lu signalled, %lu receives, %lu "
                "allocations\n",
                tally.doorbells, tally.requests, tally.signalled, tally.receives,
                tally.allocations);
    if (strcmp(name, "strict:exposed") == 0)
        fprintf(stderr, "%zu bytes are exposed\n", exposed_bytes());
    quirk_command(name + strlen("strict:"), type);
    tally = (struct tally){0};
    return 0;
}
