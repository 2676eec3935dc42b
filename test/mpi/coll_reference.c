/* Compares collectives with what the standard says they give, over seeded random calls.
 *
 *     coll_reference SEED ROUNDS LARGEST_COUNT
 *
 * Every word of data is a function of who sent it to whom, so each rank works out on its own what
 * its whole buffer must hold, gaps included. Nothing synchronises the ranks between calls. The
 * calls run on communicators of every size up to the job's, and between groups. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpi.h"

enum { RANKS_MAX = 64, GAP = 0x5a };

/* clang-format off */
#define KINDS(X) \
    X(BARRIER) X(BCAST) X(GATHER) X(GATHERV) X(SCATTER) X(SCATTERV) X(ALLGATHER) X(ALLGATHERV) \
    X(ALLTOALL) X(ALLTOALLV) X(ALLTOALLW) X(REDUCE) X(ALLREDUCE) X(REDUCE_SCATTER) \
    X(REDUCE_SCATTER_BLOCK) X(SCAN) X(EXSCAN)
/* clang-format on */
#define AS_ENUMERATOR(kind) kind,
#define AS_TEXT(kind) #kind,
enum kind { KINDS(AS_ENUMERATOR) KIND_COUNT };
static const char *const kind_names[] = {KINDS(AS_TEXT)};

enum form { BLOCKING, IMMEDIATE, PERSISTENT };
enum operation { SUM, USER_SUM, COMPOSE };

/* Item i of such a type is the word at first + i * step. */
struct layout {
    MPI_Datatype type;
    int first, step;
};

static struct layout layouts[4];
static MPI_Op operations[3];
static int world_rank;

/* Ranks are known by their rank in the world, their id. */
struct team {
    MPI_Comm comm;
    bool is_inter;
    int rank, size, peers;
    int ids[RANKS_MAX], peer_ids[RANKS_MAX];
};

struct buffer {
    const struct layout *layout;
    uint32_t *words, *wanted;
    size_t length;
    int counts[RANKS_MAX], starts[RANKS_MAX], byte_starts[RANKS_MAX];
    MPI_Count wide_counts[RANKS_MAX];
    MPI_Aint wide_starts[RANKS_MAX], wide_byte_starts[RANKS_MAX];
    MPI_Datatype types[RANKS_MAX];
};

struct trial {
    const struct team *team;
    uint32_t seed, salt;
    enum kind kind;
    enum form form;
    enum operation operation;
    bool is_wide, in_place, is_root, is_peer;
    int count, root, root_id;
    struct buffer send, recv;
    MPI_Request request;
};

static uint32_t mix(uint32_t a, uint32_t b)
{
    uint32_t x = a * 0x9e3779b1U + b + 0x7f4a7c15U;
    x = (x ^ x >> 16) * 0x85ebca6bU;
    x = (x ^ x >> 13) * 0xc2b2ae35U;
    return x ^ x >> 16;
}

static int pick(const struct trial *trial, uint32_t question, int choices)
{
    return (int)(mix(trial->seed, question) % (uint32_t)choices);
}

/* A word is the map x -> high * x + low, modulo 2^16. Composing such maps does not commute. */
static uint32_t combine(enum operation operation, uint32_t a, uint32_t b)
{
    if (operation != COMPOSE)
        return a + b;
    return (a >> 16) * (b >> 16) << 16 | (((a >> 16) * (b & 0xffff) + a) & 0xffff);
}

static void apply(enum operation operation, const uint32_t *in, uint32_t *inout, int count,
                  MPI_Datatype type)
{
    const struct layout *layout = layouts;
    while (layout->type != type)
        layout++;
    for (ptrdiff_t i = 0, at = layout->first; i < count; i++, at += layout->step)
        inout[at] = combine(operation, in[at], inout[at]);
}

/* NOLINTBEGIN(readability-non-const-parameter): the standard fixes the signature */
static void user_sum(void *in, void *inout, int *count, MPI_Datatype *type)
{
    apply(USER_SUM, in, inout, *count, *type);
}

static void compose(void *in, void *inout, int *count, MPI_Datatype *type)
{
    apply(COMPOSE, in, inout, *count, *type);
}
/* NOLINTEND(readability-non-const-parameter) */

static bool is_vector(enum kind kind)
{
    return kind == GATHERV || kind == SCATTERV || kind == ALLGATHERV || kind == ALLTOALLV ||
           kind == ALLTOALLW;
}

static bool is_same_for_all(enum kind kind)
{
    return kind == BCAST || kind == ALLGATHER || kind == ALLGATHERV || kind >= REDUCE;
}

/* A third of the blocks of a vector form are empty. */
static int amount(const struct trial *trial, int from, int to)
{
    if (!is_vector(trial->kind))
        return trial->count;
    if (is_same_for_all(trial->kind))
        to = 0;
    const uint32_t pair = (uint32_t)(trial->in_place ? from + to + from * to : from * 64 + to);
    return pick(trial, 100 + pair, 3) ? pick(trial, 5000 + pair, trial->count + 1) : 0;
}

/* The high half is odd, so that composing loses nothing. */
static uint32_t word(const struct trial *trial, int from, int to, int index)
{
    const int route = from * RANKS_MAX + (is_same_for_all(trial->kind) ? 0 : to);
    return mix(trial->salt + (uint32_t)route, (uint32_t)index) | 0x10000;
}

/* With `counts` set: places the blocks, backwards and apart in a vector form. */
static void allocate(struct buffer *buffer, int blocks, bool is_scattered)
{
    int items = 0;
    for (int i = 0; i < blocks; i++) {
        const int block = is_scattered ? blocks - 1 - i : i;
        buffer->wide_starts[block] = buffer->starts[block] = items;
        buffer->wide_byte_starts[block] = buffer->byte_starts[block] =
            items * buffer->layout->step * (int)sizeof(uint32_t);
        buffer->wide_counts[block] = buffer->counts[block];
        buffer->types[block] = buffer->layout->type;
        items += buffer->counts[block] + is_scattered;
    }
    buffer->length = (size_t)items * (size_t)abs(buffer->layout->step) + 8;
    /* With mpi_alloc_mem_shared_min low, other ranks can map it. */
    MPI_Alloc_mem((MPI_Aint)(2 * buffer->length * sizeof(uint32_t)), MPI_INFO_NULL, &buffer->words);
    buffer->wanted = buffer->words + buffer->length;
}

static size_t origin(const struct buffer *buffer)
{
    return buffer->layout->step > 0 ? 2 : buffer->length - 6;
}

static void *base(const struct buffer *buffer)
{
    return buffer->words + origin(buffer);
}

static size_t at(const struct buffer *buffer, int block, int index)
{
    const ptrdiff_t item = buffer->starts[block] + index;
    return origin(buffer) + (size_t)(buffer->layout->first + item * buffer->layout->step);
}

static void fill(const struct trial *trial, const struct buffer *buffer, uint32_t *words, int block,
                 int from, int to)
{
    for (int i = 0; i < buffer->counts[block]; i++)
        words[at(buffer, block, i)] = word(trial, from, to, i);
}

static bool is_gather(enum kind kind)
{
    return kind == GATHER || kind == GATHERV;
}

static bool is_scatter(enum kind kind)
{
    return kind == SCATTER || kind == SCATTERV;
}

static bool is_rooted(enum kind kind)
{
    return kind == BCAST || kind == REDUCE || is_gather(kind) || is_scatter(kind);
}

static int blocks_sent(const struct trial *trial)
{
    if (trial->kind == BARRIER || trial->kind == BCAST)
        return 0;
    if (is_scatter(trial->kind))
        return trial->is_root ? trial->team->peers : 0;
    return trial->kind >= ALLTOALL ? trial->team->peers : trial->is_peer;
}

static int blocks_received(const struct trial *trial)
{
    if (trial->kind == BARRIER)
        return 0;
    if (trial->kind == BCAST || is_scatter(trial->kind))
        return trial->is_peer || (trial->kind == BCAST && trial->is_root);
    return trial->is_root ? trial->team->peers : 0;
}

static int destination(const struct trial *trial, int block)
{
    return is_gather(trial->kind) ? trial->root_id : trial->team->peer_ids[block];
}

static int source(const struct trial *trial, int block)
{
    const bool is_from_root = trial->kind == BCAST || is_scatter(trial->kind);
    return is_from_root ? trial->root_id : trial->team->peer_ids[block];
}

static void shape_movement(struct trial *trial)
{
    for (int i = 0; i < blocks_sent(trial); i++)
        trial->send.counts[i] = amount(trial, world_rank, destination(trial, i));
    for (int i = 0; i < blocks_received(trial); i++)
        trial->recv.counts[i] = amount(trial, source(trial, i), world_rank);
    allocate(&trial->send, blocks_sent(trial), is_vector(trial->kind));
    allocate(&trial->recv, blocks_received(trial), is_vector(trial->kind));
}

static bool is_in_place_here(const struct trial *trial)
{
    return trial->in_place && trial->is_root;
}

static void prepare_movement(const struct trial *trial)
{
    const struct buffer *send = &trial->send, *recv = &trial->recv;
    for (int i = 0; i < blocks_sent(trial); i++)
        fill(trial, send, send->words, i, world_rank, destination(trial, i));
    if (is_in_place_here(trial) && is_scatter(trial->kind))
        return;
    for (int i = 0; i < blocks_received(trial); i++) {
        fill(trial, recv, recv->wanted, i, source(trial, i), world_rank);
        if (trial->kind >= ALLTOALL && trial->in_place)
            fill(trial, recv, recv->words, i, world_rank, destination(trial, i));
        else if (source(trial, i) == world_rank && (trial->kind == BCAST || trial->in_place))
            fill(trial, recv, recv->words, i, world_rank, world_rank);
    }
}

static bool has_shares(enum kind kind)
{
    return kind == REDUCE_SCATTER || kind == REDUCE_SCATTER_BLOCK;
}

/* The send buffer's blocks are the shares; between groups, both sides' add up to the same. */
static void shape_reduction(struct trial *trial)
{
    const struct team *team = trial->team;
    const int shares = has_shares(trial->kind) ? team->size : 1;
    const int each =
        has_shares(trial->kind) && team->is_inter ? trial->count / 4 * team->peers : trial->count;
    int left = each * shares;
    for (int i = 0; i < shares; i++) {
        int share = each;
        if (trial->kind == REDUCE_SCATTER)
            share = i == shares - 1 ? left : pick(trial, 100 + (uint32_t)i, 3) * each / 2;
        trial->send.counts[i] = share;
        left -= share;
    }
    trial->recv.counts[0] = each * shares;
    allocate(&trial->send, shares, false);
    allocate(&trial->recv, 1, false);
}

static void prepare_reduction(const struct trial *trial)
{
    const struct team *team = trial->team;
    const struct buffer *recv = &trial->recv;
    const struct buffer *input = is_in_place_here(trial) ? recv : &trial->send;
    for (int i = 0; i < recv->counts[0]; i++)
        input->words[at(input, 0, i)] = word(trial, world_rank, 0, i);
    memcpy(recv->wanted, recv->words, recv->length * sizeof(uint32_t));
    int operands = trial->is_root ? team->peers : 0;
    if (trial->kind == SCAN || trial->kind == EXSCAN)
        operands = team->rank + (trial->kind == SCAN);
    const int share = has_shares(trial->kind) ? team->rank : 0;
    for (int i = 0; operands > 0 && i < trial->send.counts[share]; i++) {
        const int index = trial->send.starts[share] + i;
        uint32_t sum = word(trial, team->peer_ids[0], 0, index);
        for (int peer = 1; peer < operands; peer++)
            sum = combine(trial->operation, sum, word(trial, team->peer_ids[peer], 0, index));
        recv->wanted[at(recv, 0, i)] = sum;
    }
}

static void prepare(struct trial *trial, uint32_t repetition)
{
    trial->salt = mix(trial->seed, repetition);
    memset(trial->send.words, GAP, trial->send.length * sizeof(uint32_t));
    memset(trial->recv.words, GAP, 2 * trial->recv.length * sizeof(uint32_t));
    if (trial->kind >= REDUCE)
        prepare_reduction(trial);
    else
        prepare_movement(trial);
    memcpy(trial->send.wanted, trial->send.words, trial->send.length * sizeof(uint32_t));
}

static void verify(const struct trial *trial, const struct buffer *buffer, const char *name)
{
    for (size_t i = 0; i < buffer->length; i++) {
        if (buffer->words[i] == buffer->wanted[i])
            continue;
        fprintf(stderr,
                "%s: rank %d of %d%s, form %d, count %d, root %d, in place %d, operation %d: word "
                "%zu of the %s buffer (step %d) is %08x, not %08x\n",
                kind_names[trial->kind], trial->team->rank, trial->team->size,
                trial->team->is_inter ? " (inter)" : "", trial->form, trial->count, trial->root,
                trial->in_place, trial->operation, i, name, buffer->layout->step, buffer->words[i],
                buffer->wanted[i]);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

#define FORMS(name, iname, width, ...)                        \
    (trial->form == BLOCKING ? MPI_##name##width(__VA_ARGS__) \
     : trial->form == IMMEDIATE                               \
         ? MPI_##iname##width(__VA_ARGS__, &trial->request)   \
         : MPI_##name##_init##width(__VA_ARGS__, MPI_INFO_NULL, &trial->request))
#define CALL(name, iname, ARGUMENTS)                                              \
    (trial->is_wide ? FORMS(name, iname, _c, ARGUMENTS(wide_), trial->team->comm) \
                    : FORMS(name, iname, , ARGUMENTS(), trial->team->comm))

#define SEND sendbuf, send->counts[0], send->layout->type
#define RECV recvbuf, recv->counts[0], recv->layout->type
#define SENDV(w) sendbuf, send->w##counts, send->w##starts, send->layout->type
#define RECVV(w) recvbuf, recv->w##counts, recv->w##starts, recv->layout->type
#define BCAST_ARGUMENTS(w) RECV, trial->root
#define ROOTED_ARGUMENTS(w) SEND, RECV, trial->root
#define GATHERV_ARGUMENTS(w) SEND, RECVV(w), trial->root
#define SCATTERV_ARGUMENTS(w) SENDV(w), RECV, trial->root
#define ALL_ARGUMENTS(w) SEND, RECV
#define ALLGATHERV_ARGUMENTS(w) SEND, RECVV(w)
#define ALLTOALLV_ARGUMENTS(w) SENDV(w), RECVV(w)
#define ALLTOALLW_ARGUMENTS(w)                                                             \
    sendbuf, send->w##counts, send->w##byte_starts, send->types, recvbuf, recv->w##counts, \
        recv->w##byte_starts, recv->types
#define ALLREDUCE_ARGUMENTS(w) \
    sendbuf, recvbuf, send->counts[0], send->layout->type, operations[trial->operation]
#define REDUCE_ARGUMENTS(w) ALLREDUCE_ARGUMENTS(w), trial->root
#define REDUCE_SCATTER_ARGUMENTS(w) \
    sendbuf, recvbuf, send->w##counts, send->layout->type, operations[trial->operation]

static int call(struct trial *trial)
{
    const struct buffer *send = &trial->send, *recv = &trial->recv;
    const bool in_place = is_in_place_here(trial);
    const void *sendbuf = in_place && !is_scatter(trial->kind) ? MPI_IN_PLACE : base(send);
    void *recvbuf = in_place && is_scatter(trial->kind) ? MPI_IN_PLACE : base(recv);
    switch (trial->kind) {
    case BCAST:
        return CALL(Bcast, Ibcast, BCAST_ARGUMENTS);
    case GATHER:
        return CALL(Gather, Igather, ROOTED_ARGUMENTS);
    case GATHERV:
        return CALL(Gatherv, Igatherv, GATHERV_ARGUMENTS);
    case SCATTER:
        return CALL(Scatter, Iscatter, ROOTED_ARGUMENTS);
    case SCATTERV:
        return CALL(Scatterv, Iscatterv, SCATTERV_ARGUMENTS);
    case ALLGATHER:
        return CALL(Allgather, Iallgather, ALL_ARGUMENTS);
    case ALLGATHERV:
        return CALL(Allgatherv, Iallgatherv, ALLGATHERV_ARGUMENTS);
    case ALLTOALL:
        return CALL(Alltoall, Ialltoall, ALL_ARGUMENTS);
    case ALLTOALLV:
        return CALL(Alltoallv, Ialltoallv, ALLTOALLV_ARGUMENTS);
    case ALLTOALLW:
        return CALL(Alltoallw, Ialltoallw, ALLTOALLW_ARGUMENTS);
    case REDUCE:
        return CALL(Reduce, Ireduce, REDUCE_ARGUMENTS);
    case ALLREDUCE:
        return CALL(Allreduce, Iallreduce, ALLREDUCE_ARGUMENTS);
    case REDUCE_SCATTER:
        return CALL(Reduce_scatter, Ireduce_scatter, REDUCE_SCATTER_ARGUMENTS);
    case REDUCE_SCATTER_BLOCK:
        return CALL(Reduce_scatter_block, Ireduce_scatter_block, ALLREDUCE_ARGUMENTS);
    case SCAN:
        return CALL(Scan, Iscan, ALLREDUCE_ARGUMENTS);
    case EXSCAN:
        return CALL(Exscan, Iexscan, ALLREDUCE_ARGUMENTS);
    default:
        return FORMS(Barrier, Ibarrier, , trial->team->comm);
    }
}

static void choose_root(struct trial *trial)
{
    const struct team *team = trial->team;
    const bool is_ours = !team->is_inter || (team->ids[0] < team->peer_ids[0]) == pick(trial, 8, 2);
    trial->root = pick(trial, 9, is_ours ? team->size : team->peers);
    trial->root_id = (is_ours ? team->ids : team->peer_ids)[trial->root];
    trial->is_root = !is_rooted(trial->kind) || trial->root_id == world_rank;
    trial->is_peer = !is_rooted(trial->kind) || !team->is_inter || !is_ours;
    if (team->is_inter && is_ours)
        trial->root = trial->root_id == world_rank ? MPI_ROOT : MPI_PROC_NULL;
}

/* The first rounds have the counts 0, 1, 2 and 3; in later ones, each magnitude is as likely. */
static void choose(struct trial *trial, int round, int largest)
{
    trial->form = pick(trial, 1, 2) ? BLOCKING : IMMEDIATE + pick(trial, 2, 2);
    trial->is_wide = pick(trial, 3, 2);
    trial->in_place = !trial->team->is_inter && trial->kind != BCAST && pick(trial, 4, 3) == 0;
    const int magnitudes = 32 - __builtin_clz((unsigned)largest);
    trial->count = round < 4 ? round : pick(trial, 5, (largest >> pick(trial, 6, magnitudes)) + 1);
    trial->operation = pick(trial, 7, 3) ? pick(trial, 10, 2) * COMPOSE : pick(trial, 10, 2);
    choose_root(trial);
    /* Ranks may lay out what they move in different ways, but must reduce by the same type. */
    const uint32_t own = 200000 + 2 * (uint32_t)world_rank;
    trial->send.layout = &layouts[pick(trial, own, 8) % 5 % 4];
    trial->recv.layout = &layouts[pick(trial, own + 1, 8) % 5 % 4];
    if (trial->kind >= REDUCE)
        trial->send.layout = trial->recv.layout =
            &layouts[trial->operation == SUM && pick(trial, 11, 8) ? 0 : pick(trial, 12, 4)];
}

static void run_trial(struct trial *trial)
{
    if (trial->kind >= REDUCE)
        shape_reduction(trial);
    else
        shape_movement(trial);
    if (trial->form == PERSISTENT)
        call(trial);
    for (uint32_t repetition = 0; repetition <= (trial->form == PERSISTENT); repetition++) {
        prepare(trial, repetition);
        /* Now and then a rank is late, and the others get as far ahead as they can. */
        if (pick(trial, 300000 + (uint32_t)world_rank, 256) == 0)
            usleep(1000);
        if (trial->form == PERSISTENT)
            MPI_Start(&trial->request);
        else
            call(trial);
        if (trial->form != BLOCKING)
            MPI_Wait(&trial->request, MPI_STATUS_IGNORE);
        verify(trial, &trial->send, "send");
        verify(trial, &trial->recv, "receive");
    }
    if (trial->form == PERSISTENT)
        MPI_Request_free(&trial->request);
    MPI_Free_mem(trial->send.words);
    MPI_Free_mem(trial->recv.words);
}

static int list_ids(MPI_Group group, int *ids)
{
    MPI_Group world;
    int size;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_size(group, &size);
    for (int rank = 0; rank < size; rank++)
        MPI_Group_translate_ranks(group, 1, &rank, world, &ids[rank]);
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    return size;
}

struct campaign {
    uint32_t seed;
    int rounds, largest;
    long trials;
};

static void run_on(struct campaign *campaign, MPI_Comm comm)
{
    struct team team = {.comm = comm};
    MPI_Group group;
    int is_inter;
    MPI_Comm_test_inter(comm, &is_inter);
    MPI_Comm_rank(comm, &team.rank);
    MPI_Comm_group(comm, &group);
    team.is_inter = is_inter;
    team.size = list_ids(group, team.ids);
    (is_inter ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &group);
    team.peers = list_ids(group, team.peer_ids);
    const uint32_t seed = mix(campaign->seed++, (uint32_t)(team.size + team.peers));
    for (int round = 0; round < (is_inter ? campaign->rounds / 2 : campaign->rounds); round++) {
        for (enum kind kind = 0; kind < (is_inter ? SCAN : KIND_COUNT); kind++) {
            struct trial trial = {
                .team = &team, .kind = kind, .seed = mix(seed, (uint32_t)round * 32 + kind)};
            choose(&trial, round, campaign->largest);
            run_trial(&trial);
            campaign->trials++;
        }
    }
}

/* Cuts the world in two, the second part starting at `cut`, and shuffles the first part's ranks. */
static void run_on_parts(struct campaign *campaign, int cut)
{
    MPI_Comm part, inter;
    const bool is_first = world_rank < cut;
    const int key = is_first && world_rank > 0 ? 1 + (int)(mix((uint32_t)cut, world_rank) % 64) : 0;
    MPI_Comm_split(MPI_COMM_WORLD, is_first, key, &part);
    run_on(campaign, part);
    MPI_Intercomm_create(part, 0, MPI_COMM_WORLD, is_first ? cut : 0, 0, &inter);
    run_on(campaign, inter);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&part);
}

static struct layout make_layout(int first, int step)
{
    struct layout layout = {.first = first, .step = step};
    MPI_Datatype shifted;
    MPI_Type_create_indexed_block(1, 1, &first, MPI_UINT32_T, &shifted);
    MPI_Type_create_resized(shifted, 0, step * (MPI_Aint)sizeof(uint32_t), &layout.type);
    MPI_Type_commit(&layout.type);
    MPI_Type_free(&shifted);
    return layout;
}

int main(int argc, char **argv)
{
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc != 4 || size > RANKS_MAX)
        return 2;
    struct campaign campaign = {(uint32_t)strtoul(argv[1], NULL, 10),
                                (int)strtol(argv[2], NULL, 10), (int)strtol(argv[3], NULL, 10), 0};
    layouts[0] = (struct layout){MPI_UINT32_T, 0, 1};
    layouts[1] = make_layout(3, 1);
    layouts[2] = make_layout(1, 2);
    layouts[3] = make_layout(-1, -3);
    operations[SUM] = MPI_SUM;
    MPI_Op_create(user_sum, true, &operations[USER_SUM]);
    MPI_Op_create(compose, false, &operations[COMPOSE]);
    run_on(&campaign, MPI_COMM_WORLD);
    for (int cut = size - 1; 2 * cut >= size; cut--)
        run_on_parts(&campaign, cut);
    for (int i = 1; i < 4; i++)
        MPI_Type_free(&layouts[i].type);
    MPI_Op_free(&operations[USER_SUM]);
    MPI_Op_free(&operations[COMPOSE]);
    MPI_Finalize();
    if (world_rank == 0)
        printf("%ld calls gave the right result\n", campaign.trials);
    return 0;
}
