/* The host's pool below MPI, and coll/sm on a team that fails. `pool CASE` prints "ok CASE". */
#include <stdlib.h>

#include "mca/coll/pool.h"
#include "mca/team/team.h"

#define CHECK(condition) check_that(condition, #condition, __LINE__)

static struct pml_worker *worker;
static struct pml_team *world;

static void check_that(bool is_true, const char *text, int line)
{
    char message[256];
    snprintf(message, sizeof message, "line %d: not true: %s", line, text);
    if (!is_true)
        opal_job_abort(1, message);
}

static void use(struct pml_team *team)
{
    int32_t ones[100] = {[99] = 1};
    CHECK(coll_allreduce_in_place(team, ones, 100, OPAL_INT32, OPAL_SUM) == WEFT_OK);
    CHECK(ones[99] == team->size);
}

/* The second block lies where the first did, and must be zeroed again. */
static void shared_words(void)
{
    for (int round = 0; round < 2; round++) {
        const uint64_t initial = 1000 + (uint64_t)world->rank;
        struct coll_pool_block block;
        CHECK(coll_pool_allocate(world, 16, &initial, sizeof initial, &block) == WEFT_OK);
        _Atomic uint64_t *words = block.base;
        atomic_fetch_add(&words[0], 1);
        atomic_fetch_add(&words[1], 1);
        CHECK(coll_barrier(world) == WEFT_OK);
        CHECK(words[0] == 1000 + (uint64_t)world->size && words[1] == (uint64_t)world->size);
        coll_pool_release(&block);
        CHECK(coll_barrier(world) == WEFT_OK);
    }
    struct coll_pool_block block;
    const size_t too_much = (size_t)world->size * COLL_POOL_BLOCK_BYTES;
    CHECK(coll_pool_allocate(world, too_much, NULL, 0, &block) == WEFT_ERR_LIMIT);
    coll_pool_release(&block);
}

/* All ranks allocate at once, each for a team of its own, and no two get the same bytes. */
static void contention(void)
{
    enum { LIVE = 16, ROUNDS = 100000 };
    struct coll_pool_block blocks[LIVE] = {0};
    size_t sizes[LIVE] = {0};
    struct pml_team *self;
    use(world);
    CHECK(team_split(world, world->rank, 0, &self) == WEFT_OK);
    for (int i = 0; i < ROUNDS + LIVE; i++) {
        struct coll_pool_block *block = &blocks[i % LIVE];
        for (size_t at = 0; at < sizes[i % LIVE]; at += OPAL_FALSE_SHARING)
            CHECK(((char *)block->base)[at] == 1 + world->rank);
        coll_pool_release(block);
        if (i >= ROUNDS)
            continue;
        const size_t size = sizes[i % LIVE] = 1 + (size_t)i * 7919 % (i % 5 ? 500 : 20000);
        CHECK(coll_pool_allocate(self, size, NULL, 0, block) == WEFT_OK);
        memset(block->base, 1 + world->rank, size);
    }
    coll_team_release(self);
    CHECK(coll_barrier(world) == WEFT_OK);
    const size_t nearly_all = (size_t)world->size * COLL_POOL_BLOCK_BYTES - (64 << 10);
    CHECK(coll_pool_allocate(world, nearly_all, NULL, 0, blocks) == WEFT_OK);
    coll_pool_release(blocks);
}

static struct pml_team *doomed;

static void fail_doomed(struct pml_request *request)
{
    (void)request;
    pml_team_fail(doomed, WEFT_ERR_PEER_FAILED);
}

static struct coll_args args_of(enum coll_kind kind, int root, size_t count)
{
    static int32_t in[4 << 16], out[4 << 16];
    const size_t bytes = count * sizeof *in;
    CHECK((size_t)world->size * count <= opal_count_of(in));
    struct coll_args args = {.kind = kind, .root = root};
    if (kind >= COLL_REDUCE) {
        args.reduction = (struct coll_reduction){.input = in,
                                                 .output = out,
                                                 .count = count,
                                                 .type = opal_datatype_of(OPAL_INT32),
                                                 .op = opal_op_of(OPAL_SUM)};
    } else {
        args.send = (struct coll_data){opal_buffer_of_bytes(in, bytes), (ptrdiff_t)bytes, NULL};
        args.recv = (struct coll_data){opal_buffer_of_bytes(out, bytes), (ptrdiff_t)bytes, NULL};
    }
    return args;
}

/* Rank 0 calls alone, until it has to wait for a post or for room. The team fails in that wait. */
static void call_alone(const struct coll_args *args)
{
    struct pml_request failure = {.callback = fail_doomed};
    CHECK(team_dup(world, &doomed) == WEFT_OK);
    use(doomed);
    CHECK(coll_barrier(world) == WEFT_OK);
    if (world->rank == 0) {
        pml_defer(worker, &failure);
        weft_status status = WEFT_OK;
        for (int i = 0; i < 100000 && status == WEFT_OK; i++)
            status = coll_run(doomed, args);
        CHECK(status == WEFT_ERR_PEER_FAILED);
        CHECK(coll_run(doomed, args) == WEFT_ERR_PEER_FAILED);
    }
    use(world);
    coll_team_release(doomed);
}

static void errors(void)
{
    static const enum coll_kind kinds[] = {COLL_BARRIER, COLL_BCAST,     COLL_GATHER,
                                           COLL_SCATTER, COLL_ALLGATHER, COLL_ALLTOALL,
                                           COLL_REDUCE,  COLL_ALLREDUCE, COLL_REDUCE_SCATTER_BLOCK};
    for (size_t k = 0; k < opal_count_of(kinds); k++) {
        for (size_t count = 1; count <= 1 << 16; count <<= 8) {
            for (int root = 0; root < 2; root++) {
                const struct coll_args args = args_of(kinds[k], root, count);
                call_alone(&args);
            }
        }
    }
}

static void errors_without_room(void)
{
    struct coll_pool_block blocks[64];
    size_t count = 0;
    use(world);
    for (size_t size = (size_t)1 << 30; size > 0; size /= 2)
        while (coll_pool_allocate(world, size, NULL, 0, &blocks[count]) == WEFT_OK)
            CHECK(++count < opal_count_of(blocks));
    for (enum coll_kind kind = COLL_REDUCE; kind <= COLL_ALLREDUCE; kind++) {
        for (size_t length = 1; length <= 1 << 16; length <<= 8) {
            const struct coll_args args = args_of(kind, 1, length);
            call_alone(&args);
        }
    }
    while (count > 0)
        coll_pool_release(&blocks[--count]);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"shared_words", shared_words},
                 {"contention", contention},
                 {"errors", errors},
                 {"errors_without_room", errors_without_room}};
    if (argc != 2 || pml_worker_open(false, &worker) != WEFT_OK ||
        pml_worker_begin_world(worker) != WEFT_OK || coll_open(worker) != WEFT_OK)
        return 1;
    pml_enter(worker);
    const struct opal_job *job = worker->job;
    struct pml_group *all =
        pml_group_create_strided((struct opal_name){.world = job->self.world}, 1, (int)job->size);
    CHECK(team_create_predefined(worker, all, PML_CONTEXT_WORLD, &world) == WEFT_OK);
    pml_group_release(all);
    for (size_t k = 0; k < opal_count_of(cases); k++) {
        if (strcmp(argv[1], cases[k].name) != 0)
            continue;
        cases[k].run();
        CHECK(coll_barrier(world) == WEFT_OK);
        if (world->rank == 0)
            printf("ok %s\n", argv[1]);
    }
    coll_team_release(world);
    pml_leave(worker);
    CHECK(pml_worker_end_world(worker, PML_SEQUEL_CLOSE) == WEFT_OK);
    pml_worker_close(worker);
    coll_close();
    return 0;
}
