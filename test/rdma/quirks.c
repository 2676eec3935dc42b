/* The part of strict.so that brings about faults, and the odd ways of some kernels and fabrics.
 *
 * STRICT_QUIRK is one of these:
 *   old-kernel      registered pages have to be left out of a child, as before Linux 5.12
 *   no-memory       the program's long buffers cannot be registered to read into
 *   late-writes     a write completes, but lands only before its QP's next read or send
 *   shuffled        the bytes of a short write land in parts, in any order and with pauses
 *   fatal           a port that goes down takes its device with it
 *   service-levels  on InfiniBand, each LID must be reached on the level of its path record
 *   trials          on InfiniBand, weft_info may try the limited partition, and rdmacm's RoCE path
 *
 * A program can also call access("strict:COMMAND", N):
 *   break           the QP that takes the Nth request from now goes to the error state
 *   mute            the datagrams of the Nth UD queue pair are lost from now on; -1 for none
 *   lose-answer     the RDMA read after N others is carried out, but completes with an error
 *   lose-frame      the next receive completes unseen, and its QP goes to the error state
 *
 *   STRICT_BREAK=N              one request in N, at random, breaks its QP like that
 *   STRICT_MUTE=DEVICE          every datagram that the device sends is lost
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

enum { STALL_SECONDS = 4, LATE_MAX = 256, INLINE_MAX = 256, PARTS = 4, UD_MAX = 16 };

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
static struct ibv_qp *datagram_qps[UD_MAX];
static size_t datagram_qp_count;
static atomic_int muted = -1, requests_to_break, reads_to_loss;
static atomic_bool loses_frame;
static __thread unsigned short seed[3];

static bool variable_is(const char *name, const char *value)
{
    const char *found = getenv(name);
    return found && strcmp(found, value) == 0;
}

bool quirk_is(const char *kind)
{
    return variable_is("STRICT_QUIRK", kind);
}

static unsigned long random_below(unsigned long limit)
{
    if (seed[0] == 0)
        seed[0] = (unsigned short)gettid();
    return (unsigned long)nrand48(seed) % limit;
}

void quirk_command(const char *command, int argument)
{
    if (strcmp(command, "break") == 0)
        requests_to_break = argument;
    if (strcmp(command, "mute") == 0)
        muted = argument;
    if (strcmp(command, "lose-answer") == 0)
        reads_to_loss = argument + 1;
    if (strcmp(command, "lose-frame") == 0)
        loses_frame = true;
}

void quirk_create_qp(struct ibv_qp_init_attr *attr)
{
    if (quirk_is("shuffled") || quirk_is("late-writes"))
        attr->cap.max_send_wr *= PARTS;
}

void quirk_note_qp(struct ibv_qp *qp)
{
    if (qp->qp_type == IBV_QPT_UD && datagram_qp_count < UD_MAX)
        datagram_qps[datagram_qp_count++] = qp;
}

static void break_qp(struct ibv_qp *qp)
{
    REAL(ibv_modify_qp)(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

bool quirk_complete(struct ibv_qp *qp, struct ibv_wc *completion)
{
    if (completion->status != IBV_WC_SUCCESS || qp->qp_type != IBV_QPT_RC)
        return true;
    if (completion->opcode == IBV_WC_RDMA_READ && reads_to_loss > 0 && --reads_to_loss == 0)
        completion->status = IBV_WC_RETRY_EXC_ERR;
    if (completion->opcode != IBV_WC_RECV || !atomic_exchange(&loses_frame, false))
        return true;
    break_qp(qp);
    return false;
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
        (muted >= 0 && datagram_qps[muted] == qp) ||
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

/* Only the last part is signalled, if the write is. */
static int post_shuffled(struct ibv_qp *qp, struct ibv_send_wr wr)
{
    const struct ibv_sge whole = wr.sg_list[0];
    uint32_t cuts[PARTS + 1] = {[PARTS] = whole.length}, order[PARTS] = {0};
    for (unsigned i = 1; i < PARTS; i++) {
        cuts[i] = cuts[i - 1] + 1 + (uint32_t)random_below(whole.length / PARTS);
        const unsigned other = (unsigned)random_below(i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    int error = 0;
    for (unsigned i = 0; i < PARTS && !error; i++) {
        const uint32_t start = cuts[order[i]];
        struct ibv_sge part = {whole.addr + start, cuts[order[i] + 1] - start, whole.lkey};
        struct ibv_send_wr piece = wr, *refused;
        piece.sg_list = &part;
        piece.wr.rdma.remote_addr += start;
        if (i + 1 < PARTS)
            piece.send_flags &= ~(unsigned)IBV_SEND_SIGNALED;
        if (i > 0)
            usleep(100);
        error = real_ops.post_send(qp, &piece, &refused);
    }
    return error;
}

int quirk_post_send(struct ibv_qp *qp, struct ibv_send_wr wr)
{
    struct ibv_send_wr *refused;
    wr.next = NULL;
    if (qp->qp_type == IBV_QPT_UD)
        return post_datagram(qp, wr, &refused);
    const bool writes = wr.opcode == IBV_WR_RDMA_WRITE;
    if (quirk_is("shuffled") && writes && wr.num_sge > 0 && wr.sg_list->length >= PARTS)
        return post_shuffled(qp, wr);
    if (quirk_is("late-writes") && wr.num_sge > 0) {
        pthread_mutex_lock(&late_lock);
        if (writes)
            hold_write(qp, &wr);
        else
            land_writes(qp);
        pthread_mutex_unlock(&late_lock);
    }
    const char *odds = getenv("STRICT_BREAK");
    const bool breaks = (requests_to_break > 0 && --requests_to_break == 0) ||
                        (odds && random_below(strtoul(odds, NULL, 0)) == 0);
    const bool breaks_first =
        breaks && (!odds || variable_is("STRICT_BREAK", "1") || random_below(2));
    if (breaks_first)
        break_qp(qp);
    const int error = real_ops.post_send(qp, &wr, &refused);
    if (breaks && !breaks_first)
        break_qp(qp);
    return error;
}

#pragma GCC visibility push(default)

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    const int error = REAL(ibv_get_async_event)(context, event);
    if (!error && event->event_type == IBV_EVENT_PORT_ERR && quirk_is("fatal"))
        event->event_type = IBV_EVENT_DEVICE_FATAL;
    return error;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    if (!quirk_is("old-kernel"))
        return REAL(ibv_is_fork_initialized)();
    return protects_from_fork ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

int ibv_fork_init(void)
{
    protects_from_fork = quirk_is("old-kernel");
    return protects_from_fork ? 0 : REAL(ibv_fork_init)();
}
