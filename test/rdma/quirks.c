/* The part of strict.so that makes Soft-RoCE behave as some real adapter, kernel or fabric does.
 *
 *   STRICT_DEVICE=no-inline     it accepts any inline size and grants none, as rdmavt does
 *   STRICT_DEVICE=limited-pkey  its first P_Key is a limited membership, and its third a full one
 *   STRICT_DEVICE=bad-resize    it refuses to resize a CQ and frees it, as bnxt_re does
 *   STRICT_DEVICE=old-kernel    registered pages have to be left out of a child, as before
 * Linux 5.12 STRICT_DEVICE=late-writes   a write completes, but lands only before its QP's next
 * read or send STRICT_MUTE=DEVICE          every datagram that the device sends is lost
 *   STRICT_FRAME=BYTES          so is every longer one, as on a switch without jumbo frames
 *   STRICT_CROSS=DEVICE         so are its own probes, and requests to connect until they cross
 *   STRICT_DROP=MASK            bit n drops the process's nth datagram
 *   STRICT_DOUBLE=MASK          bit n sends it twice
 *   STRICT_STALL=MASK           bit n holds up the sending thread for some seconds before it */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mca/btl/openib/udcm_protocol.h"
#include "test/rdma/strict.h"

enum { STALL_SECONDS = 4, LATE_MAX = 256, INLINE_MAX = 256, FULL_PKEY_INDEX = 2 };

struct late_write {
    struct ibv_qp *qp; /* NULL once it has been posted */
    struct ibv_send_wr wr;
    struct ibv_sge part;
    char inline_bytes[INLINE_MAX];
};

static pthread_mutex_t late_lock = PTHREAD_MUTEX_INITIALIZER;
static struct late_write late_writes[LATE_MAX];
static size_t late_count;
static atomic_uint datagrams;
static bool protects_from_fork;

static bool variable_is(const char *name, const char *value)
{
    const char *found = getenv(name);
    return found && strcmp(found, value) == 0;
}

bool device_is(const char *kind)
{
    return variable_is("STRICT_DEVICE", kind);
}

void quirk_query_port(struct ibv_port_attr *attr)
{
    if (device_is("limited-pkey"))
        attr->pkey_tbl_len = FULL_PKEY_INDEX + 1;
}

void quirk_create_qp(struct ibv_qp_cap *granted)
{
    if (device_is("no-inline"))
        granted->max_inline_data = 0;
}

void quirk_modify_qp(struct ibv_qp_attr *attr, int mask)
{
    if (!device_is("limited-pkey") || !(mask & IBV_QP_PKEY_INDEX))
        return;
    REQUIRE(attr->pkey_index == FULL_PKEY_INDEX);
    attr->pkey_index = 0;
}

static void advise_pages(const struct ibv_mr *mr, int advice)
{
    const size_t offset = (uintptr_t)mr->addr % (size_t)getpagesize();
    if (protects_from_fork)
        madvise((char *)mr->addr - offset, mr->length + offset, advice);
}

void quirk_reg_mr(const struct ibv_mr *mr)
{
    advise_pages(mr, MADV_DONTFORK);
}

void quirk_dereg_mr(const struct ibv_mr *mr)
{
    advise_pages(mr, MADV_DOFORK);
}

static bool is_chosen(const char *variable, unsigned datagram)
{
    const char *mask = getenv(variable);
    if (!mask || !(strtoull(mask, NULL, 0) >> (datagram < 63 ? datagram : 63) & 1))
        return false;
    fprintf(stderr, "%s hit datagram %u\n", variable, datagram);
    return true;
}

static const void *bytes_of(struct ibv_sge part)
{
    return (const void *)part.addr; /* NOLINT(performance-no-int-to-ptr): as verbs has it */
}

/* The rank that names a real device loses each request of its own. The other loses its requests
 * until the first rank has made one, which a file tells it. */
static bool is_lost_to_cross(const struct ibv_qp *qp, const struct udcm_datagram *datagram)
{
    if (datagram->kind == UDCM_PROBE)
        return variable_is("STRICT_CROSS", qp->context->device->name);
    if (datagram->kind != UDCM_CONNECT || datagram->echo != 0 || !getenv("STRICT_CROSS"))
        return false;
    if (variable_is("STRICT_CROSS", "none"))
        return access("requested", F_OK) != 0;
    REQUIRE(close(creat("requested", 0600)) == 0);
    return true;
}

static int post_datagram(struct ibv_qp *qp, struct ibv_send_wr wr, struct ibv_send_wr **refused)
{
    const unsigned number = datagrams++;
    const char *frame = getenv("STRICT_FRAME");
    unsigned long length = 0;
    for (int i = 0; i < wr.num_sge; i++)
        length += wr.sg_list[i].length;
    if (is_chosen("STRICT_STALL", number))
        sleep(STALL_SECONDS);
    if (is_chosen("STRICT_DOUBLE", number)) {
        struct ibv_send_wr copy = wr;
        copy.send_flags &= ~(unsigned)IBV_SEND_SIGNALED;
        REQUIRE(real_ops.post_send(qp, &copy, refused) == 0);
    }
    if (is_chosen("STRICT_DROP", number) || variable_is("STRICT_MUTE", qp->context->device->name) ||
        is_lost_to_cross(qp, bytes_of(wr.sg_list[0])) ||
        (frame && length > strtoul(frame, NULL, 0)))
        wr.wr.ud.remote_qkey ^= 1;
    return real_ops.post_send(qp, &wr, refused);
}

/* An empty write completes in its place. */
static void hold_write(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
    REQUIRE(late_count < LATE_MAX && wr->num_sge == 1);
    struct late_write *late = &late_writes[late_count++];
    *late = (struct late_write){.qp = qp, .wr = *wr, .part = wr->sg_list[0]};
    late->wr.sg_list = &late->part;
    late->wr.send_flags &= ~(unsigned)IBV_SEND_SIGNALED;
    if (wr->send_flags & IBV_SEND_INLINE) {
        memcpy(late->inline_bytes, bytes_of(late->part), late->part.length);
        late->part.addr = (uintptr_t)late->inline_bytes;
    }
    wr->num_sge = 0;
}

static void land_writes(struct ibv_qp *qp)
{
    struct ibv_send_wr *refused;
    for (struct late_write *late = late_writes; late < late_writes + late_count; late++) {
        if (late->qp != qp)
            continue;
        REQUIRE(real_ops.post_send(qp, &late->wr, &refused) == 0);
        late->qp = NULL;
    }
    while (late_count > 0 && !late_writes[late_count - 1].qp)
        late_count--;
}

int quirk_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused)
{
    struct ibv_send_wr copy = *wr;
    if (qp->qp_type == IBV_QPT_UD)
        return post_datagram(qp, copy, refused);
    if (device_is("late-writes") && wr->num_sge > 0) {
        pthread_mutex_lock(&late_lock);
        if (wr->opcode == IBV_WR_RDMA_WRITE)
            hold_write(qp, &copy);
        else
            land_writes(qp);
        pthread_mutex_unlock(&late_lock);
    }
    return real_ops.post_send(qp, &copy, refused);
}

#pragma GCC visibility push(default)

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    static const uint16_t table[] = {0x7fff, 0, [FULL_PKEY_INDEX] = 0x8001};
    if (!device_is("limited-pkey"))
        return REAL(ibv_query_pkey)(context, port_num, index, pkey);
    *pkey = htobe16(table[index]);
    return 0;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    if (device_is("bad-resize"))
        refuse("the CQ that its failed resize has just freed");
    return REAL(ibv_resize_cq)(cq, cqe);
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    if (!device_is("old-kernel"))
        return REAL(ibv_is_fork_initialized)();
    return protects_from_fork ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

int ibv_fork_init(void)
{
    protects_from_fork = device_is("old-kernel");
    return protects_from_fork ? 0 : REAL(ibv_fork_init)();
}
