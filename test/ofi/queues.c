/* The layer's operations and completions. It takes messages in with receives of its own, and puts
 * each into the program's buffer only as the program reads that completion. */
#include "test/ofi/layer.h"

enum { SCRIBBLE = 0xc5, SHUFFLED = 6, STALL_POLLS = 100 };

struct operation {
    struct opal_list link, in_receives;
    void *context;
    char *bytes;
    size_t length;
    uint64_t sum; /* of what is being sent */
    bool is_multi, is_retired, is_released;
    size_t used;
    unsigned completions; /* that the program has yet to read */
};

/* Also a message in the inbox, which has no operation yet. */
struct completion {
    struct opal_list link;
    struct operation *operation;
    uint64_t flags;
    int error;
    char *place;
    size_t length;
    char bytes[];
};

static unsigned draw(struct layer *layer, unsigned below)
{
    layer->random = layer->random * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(layer->random >> 33) % below;
}

/* One of the first few. */
static struct completion *pick(struct layer *layer, const struct opal_list *list, bool shuffles)
{
    struct opal_list *link = list->next;
    for (unsigned skip = shuffles ? draw(layer, SHUFFLED) : 0; skip > 0 && link->next != list;
         skip--)
        link = link->next;
    layer->counts[REORDERINGS] += link != list->next;
    return opal_container_of(link, struct completion, link);
}

static uint64_t sum_of(const char *bytes, size_t length)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < length; i += 1 + length / 64)
        sum = sum * 31 + (uint8_t)bytes[i];
    return sum;
}

static bool refuses(struct layer *layer)
{
    const bool is_refused = draw(layer, 4) == 0;
    layer->counts[REFUSALS] += is_refused;
    return is_refused;
}

static struct operation *begin(struct layer *layer, void *context, const void *bytes, size_t length)
{
    opal_list_for_each (link, &layer->operations)
        REQUIRE(opal_container_of(link, struct operation, link)->context != context,
                "a context or a receive buffer is used again before its last completion");
    struct operation *operation = allocate(sizeof *operation);
    *operation = (struct operation){.context = context, .bytes = (char *)bytes, .length = length};
    opal_list_append(&layer->operations, &operation->link);
    opal_list_init(&operation->in_receives);
    memset(context, SCRIBBLE, sizeof(struct fi_context2));
    return operation;
}

static void end(struct operation *operation)
{
    opal_list_remove(&operation->link);
    free(operation);
}

static ssize_t leave_posted(struct layer *layer, struct operation *operation, ssize_t result)
{
    if (result != 0)
        end(operation);
    return leave(layer, result);
}

static struct completion *add(struct opal_list *list, struct operation *operation,
                              const char *bytes, size_t length)
{
    struct completion *completion = allocate(sizeof *completion + length);
    *completion = (struct completion){.operation = operation, .length = length};
    if (length > 0)
        memcpy(completion->bytes, bytes, length);
    if (operation)
        operation->completions++;
    opal_list_append(list, &completion->link);
    return completion;
}

/* Sends and receives */

static ssize_t post_send(struct fid_ep *ep, const void *bytes, size_t length, void *descriptor,
                         fi_addr_t to, void *context)
{
    struct layer *layer = enter(opal_container_of(ep->msg, struct layer, msg_ops));
    REQUIRE(length <= rules->message_size, "a message is too long");
    check_local(layer, bytes, length, descriptor, FI_SEND);
    if (refuses(layer))
        return leave(layer, -FI_EAGAIN);
    struct operation *operation = begin(layer, context, bytes, length);
    operation->sum = sum_of(bytes, length);
    return leave_posted(layer, operation,
                        layer->real.msg->send(ep, bytes, length, NULL, to, operation));
}

/* The real provider injects less, so this is a send of a copy. */
static ssize_t post_inject(struct fid_ep *ep, const void *bytes, size_t length, fi_addr_t to)
{
    struct layer *layer = enter(opal_container_of(ep->msg, struct layer, msg_ops));
    REQUIRE(length <= rules->inject_size, "too much is injected");
    if (refuses(layer))
        return leave(layer, -FI_EAGAIN);
    struct operation *operation = allocate(sizeof *operation + length);
    opal_list_append(&layer->operations, &operation->link);
    memcpy(operation + 1, bytes, length);
    return leave_posted(layer, operation,
                        layer->real.msg->send(ep, operation + 1, length, NULL, to, operation));
}

static ssize_t post_receive(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
    struct layer *layer = enter(opal_container_of(ep->msg, struct layer, msg_ops));
    const struct iovec *room = message->msg_iov;
    REQUIRE(message->iov_count == 1 && (!(flags & FI_MULTI_RECV) || layer->min_multi_receive > 0),
            "a multi-receive buffer has no minimum");
    check_local(layer, room->iov_base, room->iov_len, message->desc[0], FI_RECV);
    if (refuses(layer))
        return leave(layer, -FI_EAGAIN);
    struct operation *operation = begin(layer, message->context, room->iov_base, room->iov_len);
    operation->is_multi = flags & FI_MULTI_RECV;
    opal_list_append(&layer->receives, &operation->in_receives);
    return leave(layer, 0);
}

static void post_real_receive(struct layer *layer, char *buffer)
{
    REQUIRE(layer->real.msg->recv(layer->ep, buffer, REAL_MESSAGE_MAX, NULL, FI_ADDR_UNSPEC,
                                  buffer) == 0,
            "the real provider takes no receive");
}

void start_receiving(struct layer *layer)
{
    layer->real_receives = allocate((size_t)INBOX_RECEIVES * REAL_MESSAGE_MAX);
    for (size_t i = 0; i < INBOX_RECEIVES; i++)
        post_real_receive(layer, layer->real_receives + i * REAL_MESSAGE_MAX);
}

/* Ahead of a true message: its like with one wrong bit in the token and other bytes at the end, or
 * its first few bytes, or one that is too long for any buffer. */
static void add_strangers_message(struct layer *layer, const char *bytes, size_t length)
{
    const unsigned kind = draw(layer, 256);
    if (kind < 32) {
        struct completion *forged = add(&layer->inbox, NULL, bytes, length);
        forged->bytes[draw(layer, 8)] ^= (char)(1 << draw(layer, 8));
        forged->bytes[length - 1] ^= 1;
    } else if (kind < 40) {
        add(&layer->inbox, NULL, bytes, 1 + draw(layer, 15));
    } else if (kind == 40) {
        add(&layer->inbox, NULL, NULL, 0)->error = FI_ETRUNC;
    }
}

static void cut_slice(struct layer *layer)
{
    struct operation *buffer =
        opal_container_of(layer->receives.next, struct operation, in_receives);
    struct completion *slice = pick(layer, &layer->inbox, rules->reorders_messages);
    REQUIRE(slice->length <= buffer->length - buffer->used, "a message does not fit its buffer");
    opal_list_remove(&slice->link);
    const bool stalls = layer->stall_limit > 0 && buffer->used == 0;
    opal_list_append(stalls ? &layer->stalled : &layer->completions, &slice->link);
    layer->stall_count += stalls;
    layer->idle_polls = 0;
    slice->operation = buffer;
    slice->flags = FI_MSG | FI_RECV;
    slice->place = buffer->bytes + buffer->used;
    buffer->completions++;
    buffer->used = slice->error
                       ? buffer->length
                       : opal_min(buffer->length, opal_align_up(buffer->used + slice->length,
                                                                rules->slice_alignment));
    if (buffer->is_multi && buffer->length - buffer->used >= layer->min_multi_receive)
        return;
    buffer->is_retired = true;
    opal_list_remove(&buffer->in_receives);
    if (buffer->is_multi && rules->release == ON_ITS_OWN && !slice->error)
        add(&layer->completions, buffer, NULL, 0)->flags = FI_MULTI_RECV;
    else if (buffer->is_multi && rules->release != WITH_LAST_TO_FINISH)
        slice->flags |= FI_MULTI_RECV;
}

/* Reads, writes and atomics */

static uint64_t real_address(uint64_t address, uint64_t key)
{
    REQUIRE(key != FI_KEY_NOTAVAIL, "a region's key was taken before it was enabled");
    return address - (rules->mr_mode & FI_MR_VIRT_ADDR ? key & ((UINT64_C(1) << 48) - 1) : 0);
}

static ssize_t post_rma(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags,
                        bool writes)
{
    struct layer *layer = enter(opal_container_of(ep->rma, struct layer, rma_ops));
    const struct iovec *local = message->msg_iov;
    REQUIRE(local->iov_len <= rules->message_size, "a transfer is too long");
    REQUIRE(!writes || (flags & FI_DELIVERY_COMPLETE), "a write does not wait for its delivery");
    check_local(layer, local->iov_base, local->iov_len, message->desc[0],
                writes ? FI_WRITE : FI_READ);
    if (refuses(layer))
        return leave(layer, -FI_EAGAIN);
    struct fi_rma_iov target = *message->rma_iov;
    target.addr = real_address(target.addr, target.key);
    struct fi_msg_rma real = *message;
    real.rma_iov = &target;
    real.desc = NULL;
    real.context = begin(layer, message->context, NULL, 0);
    layer->counts[writes ? WRITES : READS]++;
    return leave_posted(
        layer, real.context,
        (writes ? layer->real.rma->writemsg : layer->real.rma->readmsg)(ep, &real, flags));
}

static ssize_t post_read(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    return post_rma(ep, message, flags, false);
}

static ssize_t post_write(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    return post_rma(ep, message, flags, true);
}

/* Without `expected`, it only fetches. */
static ssize_t post_compare(struct fid_ep *ep, const struct fi_msg_atomic *message,
                            const struct fi_ioc *expected, void **expected_descriptors,
                            size_t expected_count, struct fi_ioc *result, void **result_descriptors,
                            size_t result_count, uint64_t flags)
{
    struct layer *layer = enter(opal_container_of(ep->atomic, struct layer, atomic_ops));
    REQUIRE((rules->caps & FI_ATOMIC) && (flags & FI_DELIVERY_COMPLETE), "an odd atomic");
    check_local(layer, message->msg_iov->addr, sizeof(uint64_t), message->desc[0], FI_WRITE);
    check_local(layer, result->addr, sizeof(uint64_t), result_descriptors[0], FI_READ);
    if (expected)
        check_local(layer, expected->addr, sizeof(uint64_t), expected_descriptors[0], FI_WRITE);
    if (refuses(layer))
        return leave(layer, -FI_EAGAIN);
    struct fi_rma_ioc target = *message->rma_iov;
    target.addr = real_address(target.addr, target.key);
    struct fi_msg_atomic real = *message;
    real.rma_iov = &target;
    real.desc = NULL;
    real.context = begin(layer, message->context, NULL, 0);
    layer->counts[ATOMICS]++;
    const struct fi_ops_atomic *ops = layer->real.atomic;
    return leave_posted(layer, real.context,
                        expected ? ops->compwritemsg(ep, &real, expected, NULL, expected_count,
                                                     result, NULL, result_count, flags)
                                 : ops->readwritemsg(ep, &real, result, NULL, result_count, flags));
}

static ssize_t post_fetch(struct fid_ep *ep, const struct fi_msg_atomic *message,
                          struct fi_ioc *result, void **descriptors, size_t count, uint64_t flags)
{
    return post_compare(ep, message, NULL, NULL, 0, result, descriptors, count, flags);
}

void take_over_transfers(struct layer *layer)
{
    struct fid_ep *ep = layer->ep;
    layer->real.msg = ep->msg;
    layer->real.rma = ep->rma;
    layer->real.atomic = ep->atomic;
    layer->msg_ops = (struct fi_ops_msg){sizeof layer->msg_ops, .send = post_send,
                                         .inject = post_inject, .recvmsg = post_receive};
    layer->rma_ops =
        (struct fi_ops_rma){sizeof layer->rma_ops, .readmsg = post_read, .writemsg = post_write};
    layer->atomic_ops = (struct fi_ops_atomic){sizeof layer->atomic_ops, .readwritemsg = post_fetch,
                                               .compwritemsg = post_compare};
    ep->msg = &layer->msg_ops;
    ep->rma = &layer->rma_ops;
    ep->atomic = &layer->atomic_ops;
}

/* Completions */

static void take_real(struct layer *layer, void *context, uint64_t flags, size_t length, int error)
{
    struct operation *operation = context;
    if (flags & FI_RECV) {
        if (!error && rules->has_strangers)
            add_strangers_message(layer, context, length);
        if (!error)
            add(&layer->inbox, NULL, context, length);
        post_real_receive(layer, context);
    } else if (operation && !operation->context) {
        end(operation);
    } else if (operation) {
        struct completion *completion = add(&layer->completions, operation, NULL, 0);
        completion->flags = flags;
        completion->error = error;
        operation->is_retired = true;
    }
}

static void poll_real(struct layer *layer)
{
    struct fi_cq_data_entry entries[INBOX_RECEIVES];
    struct fi_cq_err_entry error = {0};
    for (ssize_t count;
         (count = layer->real.cq->read(layer->cq, entries, INBOX_RECEIVES)) != -FI_EAGAIN;) {
        if (count < 0 && layer->real.cq->readerr(layer->cq, &error, 0) == 1)
            take_real(layer, error.op_context, error.flags, 0, error.err);
        for (ssize_t i = 0; i < count; i++)
            take_real(layer, entries[i].op_context, entries[i].flags, entries[i].len, 0);
    }
    while (!opal_list_is_empty(&layer->inbox) && !opal_list_is_empty(&layer->receives))
        cut_slice(layer);
    if (layer->stall_count > 0 &&
        (layer->stall_count >= layer->stall_limit || ++layer->idle_polls > STALL_POLLS)) {
        layer->counts[STALLS] += layer->stall_count >= layer->stall_limit;
        layer->stall_count = 0;
        opal_list_splice(&layer->completions, &layer->stalled);
    }
}

bool has_news(const struct layer *layer)
{
    return !opal_list_is_empty(&layer->completions) ||
           (!opal_list_is_empty(&layer->inbox) && !opal_list_is_empty(&layer->receives));
}

static struct fi_cq_data_entry hand_over(struct layer *layer, struct completion *completion)
{
    struct operation *operation = completion->operation;
    const bool is_last = --operation->completions == 0 && operation->is_retired;
    struct fi_cq_data_entry entry = {operation->context, completion->flags, completion->length,
                                     operation->is_multi ? completion->place : NULL, 0};
    if (completion->length > 0)
        memcpy(completion->place, completion->bytes, completion->length);
    if (is_last && operation->is_multi && rules->release == WITH_LAST_TO_FINISH)
        entry.flags |= FI_MULTI_RECV;
    if (entry.flags & FI_MULTI_RECV)
        layer->counts[is_last ? RELEASES : EARLY_RELEASES]++;
    for (size_t i = 0; i < sizeof(struct fi_context2); i++)
        REQUIRE(((const uint8_t *)operation->context)[i] == SCRIBBLE, "a context was touched");
    REQUIRE(!(entry.flags & FI_SEND) ||
                operation->sum == sum_of(operation->bytes, operation->length),
            "a message was changed while it was being sent");
    if (is_last)
        end(operation);
    opal_list_remove(&completion->link);
    free(completion);
    return entry;
}

static ssize_t read_queue(struct fid_cq *cq, void *entries, size_t room)
{
    struct layer *layer = opal_container_of(cq->ops, struct layer, cq_ops);
    if (room == 0) /* the real fi_trywait calls this */
        return layer->real.cq->read(cq, entries, 0);
    poll_real(enter(layer));
    const size_t most = opal_min(room, 1 + draw(layer, 3));
    size_t count = 0;
    while (count < most && !opal_list_is_empty(&layer->completions)) {
        struct completion *completion = pick(layer, &layer->completions, true);
        if (completion->error) {
            opal_list_remove(&completion->link);
            opal_list_prepend(&layer->completions, &completion->link);
            return leave(layer, count > 0 ? (ssize_t)count : -FI_EAVAIL);
        }
        ((struct fi_cq_data_entry *)entries)[count++] = hand_over(layer, completion);
    }
    return leave(layer, count > 0 ? (ssize_t)count : -FI_EAGAIN);
}

static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *error, uint64_t flags)
{
    struct layer *layer = enter(opal_container_of(cq->ops, struct layer, cq_ops));
    REQUIRE(!flags && !opal_list_is_empty(&layer->completions), "an error is read unannounced");
    struct completion *completion = pick(layer, &layer->completions, false);
    error->err = completion->error;
    const struct fi_cq_data_entry entry = hand_over(layer, completion);
    error->op_context = entry.op_context;
    error->flags = entry.flags;
    return leave(layer, 1);
}

static int close_queue(struct fid *fid)
{
    struct layer *layer = opal_container_of(fid->ops, struct layer, cq_base);
    REQUIRE(!layer->ep, "a queue is closed before its endpoint");
    layer->cq = NULL;
    return layer->real.cq_base->close(fid);
}

void take_over_queue(struct layer *layer)
{
    layer->cq_base = *(layer->real.cq_base = layer->cq->fid.ops);
    layer->cq_base.close = close_queue;
    layer->cq->fid.ops = &layer->cq_base;
    layer->cq_ops = *(layer->real.cq = layer->cq->ops);
    layer->cq_ops.read = read_queue;
    layer->cq_ops.readerr = read_error;
    layer->cq->ops = &layer->cq_ops;
}

void drop_operations(struct layer *layer)
{
    opal_list_splice(&layer->completions, &layer->inbox);
    opal_list_splice(&layer->completions, &layer->stalled);
    opal_list_for_each (link, &layer->completions)
        free(opal_container_of(link, struct completion, link));
    opal_list_for_each (link, &layer->operations)
        free(opal_container_of(link, struct operation, link));
    free(layer->real_receives);
}
