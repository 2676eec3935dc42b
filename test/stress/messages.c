/* A storm of point-to-point messages.
 *
 * Whatever the order of arrival, MPI allows a receive only one message from the source that its
 * status names: the first that fits its pattern and that no earlier receive took. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test/stress/traffic.h"

enum { MESSAGES_MAX = 400, TAGS_MAX = 6, GUARD = 32 };

struct message {
    int from, to, tag;
    size_t length;
    uint64_t key;
    bool is_taken;
};

/* Bytes in blocks of `block`, which lie `stride` apart; the last may be short. */
struct layout {
    enum { CONTIGUOUS, VECTOR, BACKWARDS, RESIZED, LAYOUTS } kind;
    size_t bytes, block, stride;
};

struct transfer {
    int peer, tag; /* of a receive: its pattern */
    struct layout layout;
    uint8_t *buffer;
    bool is_persistent, is_truncated;
    MPI_Status status;
};

struct storm {
    struct round *round;
    struct message messages[MESSAGES_MAX];
    int count, tags;
    bool has_any_source;
    /* Both at once could deadlock. */
    enum { NOTHING_BLOCKS, SENDS_BLOCK, RECEIVES_BLOCK } blocking;
    struct transfer transfers[2 * MESSAGES_MAX]; /* the receives, as posted, and then the sends */
    MPI_Request requests[2 * MESSAGES_MAX];
    int receives, sends;
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t blocks_of(struct layout layout)
{
    return (layout.bytes + layout.block - 1) / layout.block;
}

static size_t span_of(struct layout layout)
{
    return blocks_of(layout) * layout.stride + GUARD;
}

static size_t offset_of(struct layout layout, size_t block)
{
    return (layout.kind == BACKWARDS ? blocks_of(layout) - 1 - block : block) * layout.stride;
}

static struct layout any_layout(struct dice *whim, size_t bytes)
{
    if (bytes == 0 || below(whim, 2))
        return (struct layout){CONTIGUOUS, bytes, bytes + 1, bytes + 1};
    struct layout layout = {1 + below(whim, LAYOUTS - 1), bytes, 0, 0};
    layout.block = 1 + bytes / 2000 + any_length(whim, bytes / 2);
    layout.stride = layout.block + any_length(whim, 20);
    if (layout.kind == RESIZED && bytes % layout.block != 0)
        layout.kind = VECTOR;
    return layout;
}

static MPI_Datatype backwards_type(struct layout layout)
{
    const size_t blocks = blocks_of(layout);
    int *lengths = allocate(blocks * sizeof *lengths);
    MPI_Aint *offsets = allocate(blocks * sizeof *offsets);
    for (size_t i = 0; i < blocks; i++) {
        lengths[i] = (int)smaller(layout.block, layout.bytes - i * layout.block);
        offsets[i] = (MPI_Aint)offset_of(layout, i);
    }
    MPI_Datatype type;
    MPI_Type_create_hindexed((int)blocks, lengths, offsets, MPI_BYTE, &type);
    free(lengths);
    free(offsets);
    return type;
}

struct typed {
    int count;
    MPI_Datatype type;
};

static struct typed type_of(struct layout layout)
{
    if (layout.kind == CONTIGUOUS)
        return (struct typed){(int)layout.bytes, MPI_BYTE};
    const int whole = (int)(layout.bytes / layout.block);
    struct typed typed = {1, MPI_DATATYPE_NULL};
    MPI_Datatype part = MPI_DATATYPE_NULL;
    if (layout.kind == BACKWARDS) {
        typed.type = backwards_type(layout);
    } else if (layout.kind == RESIZED) {
        MPI_Type_contiguous((int)layout.block, MPI_BYTE, &part);
        MPI_Type_create_resized(part, 0, (MPI_Aint)layout.stride, &typed.type);
        typed.count = whole;
    } else {
        MPI_Type_vector(whole, (int)layout.block, (int)layout.stride, MPI_BYTE, &part);
        MPI_Type_create_struct(2, (int[]){1, (int)(layout.bytes % layout.block)},
                               (MPI_Aint[]){0, whole * (MPI_Aint)layout.stride},
                               (MPI_Datatype[]){part, MPI_BYTE}, &typed.type);
    }
    if (part != MPI_DATATYPE_NULL)
        MPI_Type_free(&part);
    MPI_Type_commit(&typed.type);
    return typed;
}

/* At once, while the operation still needs it. */
static void let_go(struct typed typed)
{
    if (typed.type != MPI_BYTE)
        MPI_Type_free(&typed.type);
}

/* A buffer of this layout that holds the message, as far as it fits. */
static uint8_t *image_of(const struct message *message, struct layout layout)
{
    const size_t length = smaller(message->length, layout.bytes);
    uint64_t *words = allocate(length + sizeof *words);
    for (size_t i = 0; i * sizeof *words < length; i++)
        words[i] = scramble(message->key + i);
    uint8_t *image = allocate(span_of(layout));
    for (size_t block = 0, at = 0; at < length; block++, at += layout.block)
        memcpy(image + offset_of(layout, block), (uint8_t *)words + at,
               smaller(layout.block, length - at));
    free(words);
    return image;
}

/* A few long messages, or many short ones; between all, or all to one rank or from one. */
static void plan_messages(struct storm *storm)
{
    struct round *round = storm->round;
    struct dice *plan = &round->plan;
    storm->count = 1 + (int)any_length(plan, MESSAGES_MAX - 1);
    storm->tags = 1 + below(plan, TAGS_MAX);
    storm->has_any_source = below(plan, 2);
    storm->blocking = below(plan, 3);
    const size_t longest = round->longest / (1 + (size_t)storm->count / 8);
    const int shape = below(plan, 6), from = below(plan, (size_t)round->size),
              to = below(plan, (size_t)round->size);
    for (struct message *message = storm->messages; message < storm->messages + storm->count;
         message++) {
        message->from = shape == 0 || shape == 2 ? from : below(plan, (size_t)round->size);
        message->to = shape == 1 || shape == 2 ? to : below(plan, (size_t)round->size);
        message->tag = below(plan, (size_t)storm->tags);
        message->length = any_length(plan, longest);
        message->key = roll(plan);
        message->is_taken = false;
    }
}

static bool fits(const struct storm *storm, const struct message *message, int source, int tag)
{
    return message->to == storm->round->rank &&
           (source == MPI_ANY_SOURCE || source == message->from) &&
           (tag == MPI_ANY_TAG || tag == message->tag);
}

static void add_receive(struct storm *storm, int source, int tag, size_t room, bool is_truncated)
{
    const struct layout layout = any_layout(&storm->round->whim, room);
    storm->transfers[storm->receives++] = (struct transfer){.peer = source,
                                                            .tag = tag,
                                                            .layout = layout,
                                                            .buffer = allocate(span_of(layout)),
                                                            .is_truncated = is_truncated};
}

/* The nth receive from a source takes its nth message, so wild and exact tags may alternate. */
static void plan_receives_in_order(struct storm *storm)
{
    struct dice *whim = &storm->round->whim;
    for (const struct message *message = storm->messages; message < storm->messages + storm->count;
         message++) {
        if (message->to != storm->round->rank)
            continue;
        const bool is_truncated = message->length > 0 && below(whim, 16) == 0;
        add_receive(storm, message->from, below(whim, 3) ? message->tag : MPI_ANY_TAG,
                    is_truncated ? any_length(whim, message->length - 1)
                                 : message->length + any_length(whim, 8),
                    is_truncated);
    }
}

static size_t room_for(const struct storm *storm, int source, int tag)
{
    size_t room = 0;
    for (int i = 0; i < storm->count; i++)
        if (fits(storm, &storm->messages[i], source, tag) && storm->messages[i].length > room)
            room = storm->messages[i].length;
    return room;
}

/* From exact patterns to wider ones that nest, so that none can take what a later one needs. */
static void plan_wild_receives(struct storm *storm)
{
    struct dice *whim = &storm->round->whim;
    const bool keeps_source = below(whim, 2);
    const uint64_t key = roll(whim);
    for (uint64_t width = 0; width < 3; width++) {
        for (int i = storm->count - 1; i >= 0; i--) {
            const struct message *message = &storm->messages[i];
            if (message->to != storm->round->rank || scramble(key + (uint64_t)i) % 3 != width)
                continue;
            const int source =
                width == 0 || (width == 1 && keeps_source) ? message->from : MPI_ANY_SOURCE;
            const int tag =
                width == 0 || (width == 1 && !keeps_source) ? message->tag : MPI_ANY_TAG;
            add_receive(storm, source, tag, room_for(storm, source, tag), false);
        }
    }
}

static void start_send(struct storm *storm, const struct message *message, bool may_block)
{
    struct round *round = storm->round;
    const int index = storm->receives + storm->sends++;
    struct transfer *send = &storm->transfers[index];
    MPI_Request *request = &storm->requests[index];
    *send = (struct transfer){.layout = any_layout(&round->whim, message->length)};
    send->buffer = image_of(message, send->layout);
    const struct typed typed = type_of(send->layout);
    const int choice = below(&round->whim, 8);
    if (may_block && below(&round->whim, 2)) {
        (choice ? MPI_Send : MPI_Ssend)(send->buffer, typed.count, typed.type, message->to,
                                        message->tag, round->comm);
        memset(send->buffer, 0, span_of(send->layout));
    } else {
        send->is_persistent = choice == 0;
        (choice == 0   ? MPI_Send_init
         : choice == 1 ? MPI_Issend
                       : MPI_Isend)(send->buffer, typed.count, typed.type, message->to,
                                    message->tag, round->comm, request);
    }
    let_go(typed);
    if (send->is_persistent)
        MPI_Start(request);
}

static void expect_truncation(int error)
{
    expects_truncation = false;
    REQUIRE(error != MPI_SUCCESS);
}

static void start_receive(struct storm *storm, int index, bool may_block)
{
    enum { RECEIVE, PROBE, MPROBE, IMPROBE, PERSISTENT };
    MPI_Comm comm = storm->round->comm;
    struct transfer *receive = &storm->transfers[index];
    MPI_Request *request = &storm->requests[index];
    const struct typed typed = type_of(receive->layout);
    int choice = below(&storm->round->whim, 10);
    if (receive->is_truncated || (!may_block && choice < PERSISTENT))
        choice = -1;
    MPI_Message message;
    MPI_Status probed = {.MPI_SOURCE = receive->peer, .MPI_TAG = receive->tag};
    if (choice == PROBE)
        MPI_Probe(receive->peer, receive->tag, comm, &probed);
    if (choice == RECEIVE || choice == PROBE) {
        MPI_Recv(receive->buffer, typed.count, typed.type, probed.MPI_SOURCE, probed.MPI_TAG, comm,
                 &receive->status);
    } else if (choice == MPROBE) {
        MPI_Mprobe(receive->peer, receive->tag, comm, &message, &probed);
        MPI_Mrecv(receive->buffer, typed.count, typed.type, &message, &receive->status);
    } else if (choice == IMPROBE) {
        for (int is_there = 0; MPI_Improbe(receive->peer, receive->tag, comm, &is_there, &message,
                                           &probed) == MPI_SUCCESS &&
                               !is_there;)
            usleep(20);
        MPI_Imrecv(receive->buffer, typed.count, typed.type, &message, request);
    } else {
        receive->is_persistent = choice == PERSISTENT;
        (receive->is_persistent ? MPI_Recv_init : MPI_Irecv)(
            receive->buffer, typed.count, typed.type, receive->peer, receive->tag, comm, request);
    }
    let_go(typed);
    if (receive->is_persistent)
        MPI_Start(request);
}

/* Lets messages come early or late, and takes back a receive that nothing matches. */
static void dawdle(struct storm *storm)
{
    struct round *round = storm->round;
    const int choice = below(&round->whim, 64);
    MPI_Request request;
    MPI_Status status;
    int flag;
    if (choice == 0) {
        usleep((useconds_t)below(&round->whim, 500));
    } else if (choice == 1) {
        MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, TAGS_MAX, round->comm, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &flag);
        REQUIRE(flag);
    } else if (choice < 8) {
        MPI_Iprobe(MPI_ANY_SOURCE, TAGS_MAX, round->comm, &flag, &status);
        REQUIRE(!flag);
    }
}

static const struct message *next_to_send(const struct storm *storm, const struct message *from)
{
    while (from < storm->messages + storm->count && from->from != storm->round->rank)
        from++;
    return from < storm->messages + storm->count ? from : NULL;
}

static void start_all(struct storm *storm)
{
    struct dice *whim = &storm->round->whim;
    const int eagerness = below(whim, 5);
    const struct message *unsent = next_to_send(storm, storm->messages);
    for (int posted = 0; unsent || posted < storm->receives; dawdle(storm)) {
        if (unsent && (posted == storm->receives || below(whim, 4) < eagerness)) {
            start_send(storm, unsent, storm->blocking == SENDS_BLOCK && posted == storm->receives);
            unsent = next_to_send(storm, unsent + 1);
        } else {
            start_receive(storm, posted++, storm->blocking == RECEIVES_BLOCK && !unsent);
        }
    }
}

/* A send's buffer is spoilt the moment that it is ours again. */
static void note_done(struct storm *storm, int index, const MPI_Status *status)
{
    struct transfer *transfer = &storm->transfers[index];
    transfer->status = *status;
    if (transfer->is_persistent)
        MPI_Request_free(&storm->requests[index]);
    if (index >= storm->receives)
        memset(transfer->buffer, 0, span_of(transfer->layout));
}

/* False when no request is left. */
static bool finish_some(struct storm *storm)
{
    const int count = storm->receives + storm->sends;
    int indices[2 * MESSAGES_MAX], done = 1, flag;
    MPI_Status statuses[2 * MESSAGES_MAX];
    maybe_stay_away(storm->round);
    switch (below(&storm->round->whim, 8)) {
    case 0:
        MPI_Testsome(count, storm->requests, &done, indices, statuses);
        break;
    case 1:
        MPI_Testany(count, storm->requests, indices, &flag, statuses);
        done = !flag ? 0 : *indices == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
        break;
    case 2:
        done = 0;
        for (int i = 0; i < count; i++)
            if (storm->requests[i] != MPI_REQUEST_NULL)
                indices[done++] = i;
        MPI_Waitall(count, storm->requests, statuses);
        for (int i = 0; i < done; i++)
            statuses[i] = statuses[indices[i]];
        break;
    case 3:
    case 4:
        MPI_Waitany(count, storm->requests, indices, statuses);
        done = *indices == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
        break;
    default:
        MPI_Waitsome(count, storm->requests, &done, indices, statuses);
    }
    for (int i = 0; done != MPI_UNDEFINED && i < done; i++)
        note_done(storm, indices[i], &statuses[i]);
    return done != MPI_UNDEFINED;
}

static void finish_all(struct storm *storm)
{
    for (int i = 0; i < storm->receives; i++) {
        expects_truncation = storm->transfers[i].is_truncated;
        if (expects_truncation)
            expect_truncation(MPI_Wait(&storm->requests[i], &storm->transfers[i].status));
    }
    while (finish_some(storm))
        ;
}

static void check_receive(struct storm *storm, const struct transfer *receive)
{
    const int source = receive->status.MPI_SOURCE;
    REQUIRE(source >= 0 && (receive->peer == MPI_ANY_SOURCE || receive->peer == source));
    struct message *message = storm->messages;
    while (message->is_taken || !fits(storm, message, source, receive->tag))
        REQUIRE(++message < storm->messages + storm->count);
    message->is_taken = true;

    int length;
    MPI_Get_count(&receive->status, MPI_BYTE, &length);
    if (receive->status.MPI_TAG != message->tag ||
        (!receive->is_truncated && (size_t)length != message->length))
        give_up("from rank %d came tag %d with %d bytes, in place of tag %d with %zu", source,
                receive->status.MPI_TAG, length, message->tag, message->length);
    uint8_t *expected = image_of(message, receive->layout);
    if (memcmp(expected, receive->buffer, span_of(receive->layout)) != 0) {
        size_t at = 0;
        while (expected[at] == receive->buffer[at])
            at++;
        give_up("a message of %zu bytes from rank %d is wrong at %zu, in layout %d (%zu of %zu)",
                message->length, source, at, receive->layout.kind, receive->layout.block,
                receive->layout.stride);
    }
    free(expected);
    *storm->round->checked_bytes += smaller(message->length, receive->layout.bytes);
}

void play_messages(struct round *round)
{
    struct storm *storm = allocate(sizeof *storm);
    storm->round = round;
    storm->receives = storm->sends = 0;
    for (int i = 0; i < 2 * MESSAGES_MAX; i++)
        storm->requests[i] = MPI_REQUEST_NULL;
    plan_messages(storm);
    if (storm->has_any_source)
        plan_wild_receives(storm);
    else
        plan_receives_in_order(storm);
    start_all(storm);
    finish_all(storm);
    for (int i = 0; i < storm->receives; i++)
        check_receive(storm, &storm->transfers[i]);
    for (int i = 0; i < storm->receives + storm->sends; i++)
        free(storm->transfers[i].buffer);
    /* Or a receive from any source could take a message of the next storm. */
    if (storm->has_any_source)
        MPI_Barrier(round->comm);
    free(storm);
}
