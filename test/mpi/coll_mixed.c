/* Many collectives at once, of every form and length, on several communicators.
 *
 *     coll_mixed SEED BATCHES LARGEST_COUNT THREADS
 *
 * Each rank has its own order of starting and finishing them, its own types and its own kinds of
 * memory. It wipes or unmaps a call's buffers as soon as that is through. */
#include "test/mpi/seeded.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

enum { RANKS_MAX = 16, THREADS_MAX = 4, COMMS = 3, BATCH = 48, WIDE = 12, GAP = -1, ANYBODY = -1 };

enum kind {
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    NEIGHBOR,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    BARRIER,
    KINDS
};
enum form { BLOCKING, NONBLOCKING, PERSISTENT };
enum memory { MALLOCED, MAPPED, OF_MPI, MEMORIES };

/* A block for each peer. Counts and starts are in items. */
struct buffer {
    int *words;
    size_t bytes;
    enum memory memory;
    bool has_gaps;
    MPI_Datatype type;
    int blocks, counts[RANKS_MAX], starts[RANKS_MAX];
};

struct call {
    enum kind kind;
    enum form form;
    MPI_Comm comm;
    int comm_index, rank, size, root;
    int count, width; /* items in the longest block, and words in an item */
    unsigned salt;
    bool in_place;
    struct buffer send, recv;
    MPI_Request request;
};

struct thread {
    uint64_t common, own; /* the states of two random series */
    MPI_Comm comms[COMMS];
    struct call calls[BATCH];
};

static const int PLACES[WIDE] = {21, 0, 3, 4, 17, 9, 23, 7, 12, 1, 14, 19};
static int batches, largest;

static int draw(uint64_t *state, int limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)(*state >> 33) % limit;
}

/* What is sent */

static bool is_one_of(const struct call *call, enum kind first, enum kind last)
{
    return call->kind >= first && call->kind <= last;
}

static int count_of(const struct call *call, int from, int to)
{
    if (call->kind != GATHERV && call->kind != SCATTERV && call->kind != ALLGATHERV &&
        call->kind != ALLTOALLV && call->kind != REDUCE_SCATTER)
        return call->count;
    const int pair = call->kind == REDUCE_SCATTER ? to : (from + 2) * (to + 2);
    const unsigned choice = (call->salt + (unsigned)pair) * 2654435761U >> 30;
    return choice == 0 ? 0 : call->count >> (4 * (choice - 1));
}

static int word_of(const struct call *call, int from, int to, int index)
{
    return (int)((call->salt + (unsigned)(from * 1009 + to * 131 + index * 7)) & 0xffffff);
}

/* Block 0 of a neighbourhood call goes down a ring, and block 1 up. */
static int sender_of(const struct call *call, int block)
{
    if (call->kind == NEIGHBOR)
        return (call->rank + (block == 0 ? call->size - 1 : 1)) % call->size;
    return call->kind == BCAST || is_one_of(call, SCATTER, SCATTERV) ? call->root : block;
}

static int label_of_sent(const struct call *call, int block)
{
    return is_one_of(call, SCATTER, SCATTERV) || is_one_of(call, ALLTOALL, NEIGHBOR) ||
                   call->kind == REDUCE_SCATTER
               ? block
               : ANYBODY;
}

static int label_of_received(const struct call *call, int block)
{
    return label_of_sent(call, call->kind == NEIGHBOR ? block ^ 1 : call->rank);
}

/* Buffers */

static int *word_at(const struct call *call, const struct buffer *buffer, int block, int index)
{
    const size_t word = (size_t)buffer->starts[block] * (size_t)call->width + (size_t)index;
    if (!buffer->has_gaps)
        return &buffer->words[word];
    return &buffer
                ->words[call->width == 1 ? 2 * word
                                         : 2 * (word - word % WIDE) + (size_t)PLACES[word % WIDE]];
}

static MPI_Datatype make_type(const struct call *call, bool has_gaps)
{
    MPI_Datatype item, type;
    if (call->width == 1 && !has_gaps)
        return MPI_INT;
    if (call->width == 1 || !has_gaps)
        MPI_Type_contiguous(call->width, MPI_INT, &item);
    else
        MPI_Type_create_indexed_block(WIDE, 1, PLACES, MPI_INT, &item);
    MPI_Type_create_resized(item, 0, (MPI_Aint)sizeof(int) * call->width * (1 + has_gaps), &type);
    MPI_Type_free(&item);
    MPI_Type_commit(&type);
    return type;
}

/* `style` is the same on all ranks, so that now and then all of them can be read directly. */
static void make_buffer(struct thread *thread, const struct call *call, struct buffer *buffer,
                        int style)
{
    size_t items = 0;
    for (int block = 0; block < buffer->blocks; items += (size_t)buffer->counts[block++])
        buffer->starts[block] = (int)items;
    buffer->memory = (enum memory)(style < MEMORIES ? style : draw(&thread->own, MEMORIES));
    buffer->has_gaps = style > MEMORIES && call->kind < REDUCE && draw(&thread->own, 2);
    buffer->type = make_type(call, buffer->has_gaps);
    buffer->bytes = (items * (size_t)call->width * (1 + buffer->has_gaps) + 1) * sizeof(int);
    if (buffer->memory == MALLOCED)
        buffer->words = allocate(buffer->bytes);
    else if (buffer->memory == OF_MPI)
        MPI_Alloc_mem((MPI_Aint)buffer->bytes, MPI_INFO_NULL, &buffer->words);
    else
        buffer->words =
            mmap(NULL, buffer->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer->words != MAP_FAILED);
    memset(buffer->words, GAP, buffer->bytes);
}

static void free_buffer(struct buffer *buffer)
{
    if (buffer->memory == MALLOCED)
        free(buffer->words);
    else if (buffer->memory == OF_MPI)
        MPI_Free_mem(buffer->words);
    else
        munmap(buffer->words, buffer->bytes);
}

static void make_buffers(struct thread *thread, struct call *call)
{
    const int style = draw(&thread->common, MEMORIES + 3);
    const bool is_root = call->rank == call->root;
    struct buffer *send = &call->send, *recv = &call->recv;
    send->blocks = label_of_sent(call, 0) == ANYBODY ? 1 : call->size;
    recv->blocks = call->kind != BCAST && !is_one_of(call, SCATTER, SCATTERV) && call->kind < REDUCE
                       ? call->size
                       : 1;
    if (call->kind == NEIGHBOR)
        send->blocks = recv->blocks = 2;
    if (call->kind == BARRIER || call->kind == BCAST ||
        (is_one_of(call, SCATTER, SCATTERV) && !is_root))
        send->blocks = 0;
    if (call->kind == BARRIER ||
        ((is_one_of(call, GATHER, GATHERV) || call->kind == REDUCE) && !is_root))
        recv->blocks = 0;
    for (int i = 0; i < send->blocks; i++)
        send->counts[i] = count_of(call, call->rank, label_of_sent(call, i));
    for (int i = 0; i < recv->blocks; i++)
        recv->counts[i] = count_of(call, sender_of(call, i), label_of_received(call, i));
    make_buffer(thread, call, send, style);
    make_buffer(thread, call, recv, style);
}

static void fill(const struct call *call)
{
    const bool is_in_recv = call->in_place || call->kind == BCAST;
    const int blocks = call->kind == BCAST ? call->rank == call->root : call->send.blocks;
    const struct buffer *buffer = is_in_recv ? &call->recv : &call->send;
    for (int i = 0; i < blocks; i++) {
        const int block = is_in_recv && is_one_of(call, GATHER, ALLGATHERV) ? call->rank : i;
        for (int index = 0; index < buffer->counts[block] * call->width; index++)
            *word_at(call, buffer, block, index) =
                word_of(call, call->rank, label_of_sent(call, i), index);
    }
}

/* Leaves both buffers wiped. */
static void verify(const struct call *call)
{
    const struct buffer *recv = &call->recv;
    memset(call->send.words, GAP, call->send.bytes);
    for (int block = 0; block < recv->blocks; block++)
        for (int index = 0; index < recv->counts[block] * call->width; index++) {
            const int label = label_of_received(call, block);
            int expected =
                call->kind < REDUCE ? word_of(call, sender_of(call, block), label, index) : 0;
            for (int from = 0; call->kind >= REDUCE && from < call->size; from++)
                expected += word_of(call, from, label, index);
            int *word = word_at(call, recv, block, index);
            if (*word != expected)
                fprintf(stderr, "kind %d, form %d, %d ranks, count %d: word %d of block %d\n",
                        call->kind, call->form, call->size, call->count, index, block);
            CHECK(*word == expected);
            *word = GAP;
        }
    for (size_t i = 0; i < recv->bytes / sizeof(int); i++)
        CHECK(recv->words[i] == GAP);
}

/* Calls */

#define IN_ITS_FORM(blocking, nonblocking, ...)                             \
    (call->form == BLOCKING      ? blocking(__VA_ARGS__)                    \
     : call->form == NONBLOCKING ? nonblocking(__VA_ARGS__, &call->request) \
                                 : blocking##_init(__VA_ARGS__, MPI_INFO_NULL, &call->request))

static int make_call(struct call *call)
{
    const struct buffer *s = &call->send, *r = &call->recv;
    const void *from = call->in_place ? MPI_IN_PLACE : s->words;
    const int count = call->count, root = call->root;
    MPI_Comm comm = call->comm;
    switch (call->kind) {
    case BCAST:
        return IN_ITS_FORM(MPI_Bcast, MPI_Ibcast, r->words, count, r->type, root, comm);
    case GATHER:
        return IN_ITS_FORM(MPI_Gather, MPI_Igather, from, count, s->type, r->words, count, r->type,
                           root, comm);
    case GATHERV:
        return IN_ITS_FORM(MPI_Gatherv, MPI_Igatherv, from, s->counts[0], s->type, r->words,
                           r->counts, r->starts, r->type, root, comm);
    case SCATTER:
        return IN_ITS_FORM(MPI_Scatter, MPI_Iscatter, from, count, s->type, r->words, count,
                           r->type, root, comm);
    case SCATTERV:
        return IN_ITS_FORM(MPI_Scatterv, MPI_Iscatterv, from, s->counts, s->starts, s->type,
                           r->words, r->counts[0], r->type, root, comm);
    case ALLGATHER:
        return IN_ITS_FORM(MPI_Allgather, MPI_Iallgather, from, count, s->type, r->words, count,
                           r->type, comm);
    case ALLGATHERV:
        return IN_ITS_FORM(MPI_Allgatherv, MPI_Iallgatherv, from, s->counts[0], s->type, r->words,
                           r->counts, r->starts, r->type, comm);
    case ALLTOALL:
        return IN_ITS_FORM(MPI_Alltoall, MPI_Ialltoall, from, count, s->type, r->words, count,
                           r->type, comm);
    case ALLTOALLV:
        return IN_ITS_FORM(MPI_Alltoallv, MPI_Ialltoallv, from, s->counts, s->starts, s->type,
                           r->words, r->counts, r->starts, r->type, comm);
    case NEIGHBOR:
        return IN_ITS_FORM(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, from, count, s->type,
                           r->words, count, r->type, comm);
    case REDUCE:
        return IN_ITS_FORM(MPI_Reduce, MPI_Ireduce, from, r->words, count, MPI_INT, MPI_SUM, root,
                           comm);
    case ALLREDUCE:
        return IN_ITS_FORM(MPI_Allreduce, MPI_Iallreduce, from, r->words, count, MPI_INT, MPI_SUM,
                           comm);
    case REDUCE_SCATTER:
        return IN_ITS_FORM(MPI_Reduce_scatter, MPI_Ireduce_scatter, from, r->words, s->counts,
                           MPI_INT, MPI_SUM, comm);
    default:
        return IN_ITS_FORM(MPI_Barrier, MPI_Ibarrier, comm);
    }
}

static void choose_call(struct thread *thread, struct call *call)
{
    uint64_t *common = &thread->common;
    *call = (struct call){.kind = (enum kind)draw(common, KINDS), .request = MPI_REQUEST_NULL};
    const int form = draw(common, 8);
    call->form = form == 0 ? BLOCKING : form < 6 ? NONBLOCKING : PERSISTENT;
    call->comm = thread->comms[call->comm_index = draw(common, COMMS)];
    call->rank = rank_in(call->comm);
    call->size = size_of(call->comm);
    call->root = draw(common, RANKS_MAX) % call->size;
    call->width = draw(common, 2) && call->kind < REDUCE ? WIDE : 1;
    const int most = largest >> 2 * draw(common, 8);
    call->count = draw(common, most / call->width + 2);
    call->salt = (unsigned)draw(common, 1 << 24);
    const bool has_root = is_one_of(call, GATHER, GATHERV) || call->kind == REDUCE;
    call->in_place = draw(common, 3) == 0 &&
                     (has_root ? call->rank == call->root
                               : is_one_of(call, ALLGATHER, ALLTOALLV) || call->kind == ALLREDUCE);
    make_buffers(thread, call);
}

static void begin(struct call *call)
{
    fill(call);
    make_call(call);
    if (call->send.type != MPI_INT)
        MPI_Type_free(&call->send.type);
    if (call->recv.type != MPI_INT)
        MPI_Type_free(&call->recv.type);
}

static void end(struct call *call)
{
    verify(call);
    if (call->form == PERSISTENT)
        MPI_Request_free(&call->request);
    free_buffer(&call->send);
    free_buffer(&call->recv);
}

/* Only the calls of one communicator stay in order, and those that may wait for other ranks. */
static void begin_all(struct thread *thread)
{
    for (int first = 0, last = 0; first < BATCH; first = ++last) {
        while (last < BATCH && thread->calls[last].form == NONBLOCKING)
            last++;
        for (int turn = 0, comm = draw(&thread->own, COMMS); turn < COMMS; turn++)
            for (int i = first; i < last; i++)
                if (thread->calls[i].comm_index == (comm + turn) % COMMS)
                    begin(&thread->calls[i]);
        if (last < BATCH)
            begin(&thread->calls[last]);
        if (last < BATCH && thread->calls[last].form == BLOCKING)
            end(&thread->calls[last]);
    }
}

/* Persistent calls run twice, with other data. */
static void run_batch(struct thread *thread)
{
    struct call *order[BATCH];
    for (int i = 0; i < BATCH; i++) {
        choose_call(thread, &thread->calls[i]);
        const int other = draw(&thread->own, i + 1);
        order[i] = other < i ? order[other] : NULL;
        order[other] = &thread->calls[i];
    }
    begin_all(thread);
    for (int run = 0; run < 2; run++) {
        for (int i = 0; i < BATCH; i++)
            if (order[i]->form == PERSISTENT)
                MPI_Start(&order[i]->request);
        if (draw(&thread->own, 2 * ranks) == 0)
            usleep(3000);
        for (int i = BATCH - 1; i >= 0; i--) {
            struct call *call = order[i];
            if (call->form == BLOCKING || (call->form == NONBLOCKING && run > 0))
                continue;
            for (int is_done = draw(&thread->own, 4); !is_done;)
                MPI_Test(&call->request, &is_done, MPI_STATUS_IGNORE);
            MPI_Wait(&call->request, MPI_STATUS_IGNORE);
            if (call->form == NONBLOCKING || run > 0) {
                end(call);
                continue;
            }
            verify(call);
            call->salt++; /* the counts are fixed by now */
            fill(call);
        }
    }
}

static void *run_thread(void *argument)
{
    struct thread *thread = argument;
    for (int batch = 0; batch < batches; batch++) {
        run_batch(thread);
        MPI_Comm *renewed = &thread->comms[batch % COMMS], old = *renewed;
        MPI_Comm_dup(old, renewed);
        MPI_Comm_free(&old);
    }
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&thread->comms[i]);
    return NULL;
}

/* Rings: of all ranks, of all backwards, and of either part of them. */
static void make_comms(MPI_Comm *comms)
{
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm part;
        MPI_Comm_split(WORLD, i == 2 && me % 3 == 2, i == 1 ? -me : me, &part);
        MPI_Cart_create(part, 1, &(int){size_of(part)}, &(int){true}, false, &comms[i]);
        MPI_Comm_free(&part);
    }
}

int main(int argc, char **argv)
{
    static struct thread threads[THREADS_MAX];
    pthread_t ids[THREADS_MAX];
    CHECK(argc == 5);
    const uint64_t seed = strtoul(argv[1], NULL, 10);
    const int count = (int)strtol(argv[4], NULL, 10);
    batches = (int)strtol(argv[2], NULL, 10);
    largest = (int)strtol(argv[3], NULL, 10);
    MPI_Init_thread(NULL, NULL, count > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &(int){0});
    me = rank_in(WORLD);
    ranks = size_of(WORLD);
    CHECK(ranks <= RANKS_MAX && count >= 1 && count <= THREADS_MAX);
    for (int i = 0; i < count; i++) {
        threads[i].common = seed * THREADS_MAX + (uint64_t)i;
        threads[i].own = ~threads[i].common * (uint64_t)(me + 1);
        make_comms(threads[i].comms);
    }
    for (int i = 1; i < count; i++)
        CHECK(pthread_create(&ids[i], NULL, run_thread, &threads[i]) == 0);
    run_thread(&threads[0]);
    for (int i = 1; i < count; i++)
        pthread_join(ids[i], NULL);
    if (me == 0)
        printf("%d calls gave the right result\n", count * batches * BATCH);
    return MPI_Finalize();
}
