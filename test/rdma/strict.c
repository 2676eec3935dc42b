/* Preloaded over the real libibverbs, this ends the process at whatever an adapter would refuse or
 * suffer from, and Soft-RoCE lets pass: a send queue or completion queue that could overflow, a
 * request beyond what its queue was made for, and resources that are freed out of order.
 *
 *   STRICT_DEVICE=small     the device reports, and is held to, very low limits
 *   STRICT_DEVICE=no-srq    the same, and it has no shared receive queue
 *   STRICT_DEVICE=no-memory once connected, it registers no buffer to read into
 *
 * quirks.c has further variables. Between access("strict:start") and access("strict:stop") it
 * counts the calling thread's work requests and allocations, and then prints them.
 * access("strict:exposed") prints how many bytes are registered for remote reading. */
#include "test/rdma/strict.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC visibility push(default)

enum { QUEUES_MAX = 256, DEPTH_MAX = 256, EXPOSED_MAX = 4096 };
enum {
    SMALL_CQ = 128,
    SMALL_QUEUE = 16,
    SMALL_SRQ = 32,
    SMALL_INLINE = 40,
    SMALL_READS = 1,
    SMALL_MESSAGE = 64 * 1024
};

/* An adapter frees a slot only when a completion at or after it has been polled. */
struct queue {
    struct ibv_qp *qp;
    struct ibv_qp_cap cap;
    uint64_t posted, freed;
    uint64_t ids[DEPTH_MAX];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue queues[QUEUES_MAX];
static size_t queue_count;
struct ibv_context_ops real_ops;
static struct ibv_mr *exposed[EXPOSED_MAX];
static int (*real_query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t);
static uint32_t shared_receives;
static __thread __attribute__((tls_model("initial-exec"))) unsigned long requests, allocations;

void refuse(const char *condition)
{
    fprintf(stderr, "strict: an adapter needs %s\n", condition);
    abort();
}

static bool is_small(void)
{
    return device_is("small") || device_is("no-srq");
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
    uint64_t entries = 0;
    bool is_shared = false;
    for (const struct queue *queue = queues; queue < queues + queue_count; queue++) {
        if (!queue->qp || queue->qp->send_cq != cq)
            continue;
        entries += queue->posted - queue->freed;
        is_shared |= queue->qp->srq != NULL;
    }
    return entries + (is_shared ? shared_receives : 0);
}

static void admit(struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
    struct queue *queue = queue_of(qp->context, qp->qp_num);
    uint64_t length = 0;
    for (int i = 0; i < wr->num_sge; i++)
        length += wr->sg_list[i].length;
    const bool is_inline = wr->send_flags & IBV_SEND_INLINE;
    REQUIRE(queue != NULL && wr->next == NULL);
    REQUIRE(qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_ERR ||
            qp->context->device->transport_type == IBV_TRANSPORT_IWARP);
    REQUIRE(queue->posted - queue->freed < queue->cap.max_send_wr);
    REQUIRE((uint32_t)wr->num_sge <= queue->cap.max_send_sge);
    REQUIRE(!is_inline || (length <= queue->cap.max_inline_data && wr->opcode != IBV_WR_RDMA_READ));
    REQUIRE(!is_small() || length <= SMALL_MESSAGE);
    queue->ids[queue->posted++ % DEPTH_MAX] = wr->wr_id;
    REQUIRE(worst_case_entries(qp->send_cq) <= (uint64_t)qp->send_cq->cqe);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused)
{
    pthread_mutex_lock(&lock);
    admit(qp, wr);
    pthread_mutex_unlock(&lock);
    requests++;
    return quirk_post_send(qp, wr, refused);
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
    const int count = real_ops.poll_cq(cq, most, completions);
    pthread_mutex_lock(&lock);
    for (const struct ibv_wc *done = completions; done < completions + count; done++) {
        struct queue *queue = queue_of(cq->context, done->qp_num);
        if (!queue || queue->qp->send_cq != cq)
            continue;
        for (uint64_t place = queue->freed; place < queue->posted; place++) {
            if (queue->ids[place % DEPTH_MAX] == done->wr_id) {
                queue->freed = place + 1;
                break;
            }
        }
    }
    pthread_mutex_unlock(&lock);
    return count;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    if (context->ops.post_send != post_send)
        real_ops = context->ops;
    context->ops.post_send = post_send;
    context->ops.poll_cq = poll_cq;
    return REAL(ibv_alloc_pd)(context);
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
                      size_t length)
{
    const int error = real_query_port(context, port, attr, length);
    if (is_small())
        attr->max_msg_sz = SMALL_MESSAGE;
    quirk_query_port(attr);
    return error;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    const int error = REAL(ibv_query_device)(context, device_attr);
    if (verbs_get_ctx(context)->query_port != query_port)
        real_query_port = verbs_get_ctx(context)->query_port;
    verbs_get_ctx(context)->query_port = query_port;
    if (is_small()) {
        device_attr->max_cqe = SMALL_CQ;
        device_attr->max_qp_wr = SMALL_QUEUE;
        device_attr->max_srq_wr = SMALL_SRQ;
        device_attr->max_qp_rd_atom = device_attr->max_qp_init_rd_atom = SMALL_READS;
    }
    if (device_is("no-srq")) {
        device_attr->max_srq = 0;
        device_attr->max_sge = 1;
    }
    return error;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    REQUIRE(!is_small() || cqe <= SMALL_CQ);
    struct ibv_cq *cq = REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
    if (cq)
        cq->cqe = cqe; /* not every device rounds up */
    return cq;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    shared_receives = srq_init_attr->attr.max_wr;
    REQUIRE(!device_is("no-srq") && (!is_small() || shared_receives <= SMALL_SRQ));
    return REAL(ibv_create_srq)(pd, srq_init_attr);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct ibv_qp_cap cap = qp_init_attr->cap;
    REQUIRE(cap.max_send_wr <= DEPTH_MAX);
    REQUIRE(!is_small() || (cap.max_send_wr <= SMALL_QUEUE && cap.max_recv_wr <= SMALL_QUEUE));
    REQUIRE(!device_is("no-srq") || cap.max_send_sge == 1);
    if (is_small() && cap.max_inline_data > SMALL_INLINE) {
        errno = EINVAL;
        return NULL;
    }
    struct ibv_qp *qp = REAL(ibv_create_qp)(pd, qp_init_attr);
    quirk_create_qp(&cap);
    qp_init_attr->cap = cap; /* not every device rounds up */
    pthread_mutex_lock(&lock);
    REQUIRE(queue_count < QUEUES_MAX);
    queues[queue_count++] = (struct queue){.qp = qp, .cap = cap};
    pthread_mutex_unlock(&lock);
    return qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    if (is_small() && (attr_mask & IBV_QP_MAX_QP_RD_ATOMIC))
        REQUIRE(attr->max_rd_atomic == SMALL_READS);
    if (is_small() && (attr_mask & IBV_QP_MAX_DEST_RD_ATOMIC))
        REQUIRE(attr->max_dest_rd_atomic == SMALL_READS);
    struct ibv_qp_attr copy = *attr;
    quirk_modify_qp(&copy, attr_mask);
    return REAL(ibv_modify_qp)(qp, &copy, attr_mask);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    pthread_mutex_lock(&lock);
    queue_of(qp->context, qp->qp_num)->qp = NULL;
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
    if (device_is("no-memory") && access == IBV_ACCESS_LOCAL_WRITE && shared_receives > 0) {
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
    fprintf(stderr, "strict: closed\n");
    return 0;
}

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    allocations++;
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    allocations++;
    return __libc_realloc(ptr, size);
}

int access(const char *name, int type)
{
    if (strncmp(name, "strict:", strlen("strict:")) != 0)
        return faccessat(AT_FDCWD, name, type, 0);
    if (strcmp(name, "strict:stop") == 0)
        fprintf(stderr, "strict: %lu work requests, %lu allocations\n", requests, allocations);
    if (strcmp(name, "strict:exposed") == 0)
        fprintf(stderr, "%zu bytes are exposed\n", exposed_bytes());
    requests = allocations = 0;
    return 0;
}
