/* What a collective call sends. With --check, each member tells every other what it has called and
 * what it will send there, in an all-to-all that goes before the call itself. */
#include <stdlib.h>

#include "mca/coll/coll.h"
#include "ompi/dynamic/dynamic.h"
#include "ompi/observe/check.h"
#include "ompi/observe/hooks.h"
#include "ompi/observe/origin.h"
#include "ompi/op/op.h"
#include "opal/job/findings.h"

/* A count below 0 is a mistake that the body will find. */
struct items {
    MPI_Count count;
    MPI_Datatype type;
};

static const struct items nothing = {0, MPI_BYTE};

static struct items block_at(const struct ompi_blocks *blocks, int index)
{
    if (blocks->is_varying && !blocks->counts.values)
        return (struct items){-1, MPI_BYTE};
    return (struct items){blocks->is_varying ? ompi_count_at(blocks->counts, (size_t)index)
                                             : blocks->count,
                          blocks->types ? blocks->types[index] : blocks->type};
}

static bool has_root(const struct ompi_flows *flows)
{
    return flows->pattern == OMPI_BROADCAST || flows->pattern == OMPI_GATHER ||
           flows->pattern == OMPI_SCATTER;
}

static bool is_root(const struct ompi_flows *flows, const struct ompi_comm *comm)
{
    return flows->root == (ompi_comm_is_inter(comm) ? MPI_ROOT : comm->rank);
}

static bool is_for_neighbors(const struct ompi_flows *flows)
{
    return flows->pattern >= OMPI_NEIGHBOR_ALLGATHER;
}

/* Whether the block that a member would send itself is in its place already. */
static bool stays(const struct ompi_flows *flows, const struct ompi_comm *comm, int peer)
{
    return peer == comm->rank && (flows->send.is_in_place || flows->recv.is_in_place);
}

/* Only what this member's call reads is touched. A neighbour is named by its index. */
static struct items items_to(const struct ompi_flows *flows, const struct ompi_comm *comm, int peer)
{
    const enum ompi_pattern pattern = flows->pattern;
    if (pattern == OMPI_NO_DATA || (pattern == OMPI_SHARES && ompi_comm_is_inter(comm)) ||
        (pattern == OMPI_GATHER && peer != flows->root) ||
        ((pattern == OMPI_BROADCAST || pattern == OMPI_SCATTER) && !is_root(flows, comm)) ||
        stays(flows, comm, peer))
        return nothing;
    if (flows->send.is_in_place && !ompi_comm_is_inter(comm))
        return pattern == OMPI_GATHER
                   ? nothing
                   : block_at(&flows->recv, pattern == OMPI_ALLGATHER ? comm->rank : peer);
    return block_at(&flows->send, peer);
}

static struct items items_from(const struct ompi_flows *flows, const struct ompi_comm *comm,
                               int peer)
{
    const enum ompi_pattern pattern = flows->pattern;
    if (pattern == OMPI_NO_DATA || (pattern == OMPI_SHARES && ompi_comm_is_inter(comm)) ||
        (pattern == OMPI_GATHER && !is_root(flows, comm)) ||
        ((pattern == OMPI_BROADCAST || pattern == OMPI_SCATTER) && peer != flows->root) ||
        stays(flows, comm, peer))
        return nothing;
    return block_at(&flows->recv, pattern == OMPI_SHARES ? comm->rank : peer);
}

static uint64_t size_of(struct items items)
{
    return ompi_bytes_of(items.count, items.type);
}

/* A block that goes to many counts once. Where one member sends, the others count what they get. */
static uint64_t count_bytes(const struct ompi_flows *flows, const struct ompi_comm *comm)
{
    const enum ompi_pattern pattern = flows->pattern;
    if (pattern == OMPI_ALLGATHER || pattern == OMPI_NEIGHBOR_ALLGATHER ||
        pattern == OMPI_BROADCAST || (pattern == OMPI_GATHER && flows->root >= 0))
        return !flows->send.is_in_place ? size_of(block_at(&flows->send, 0))
               : pattern == OMPI_ALLGATHER && !ompi_comm_is_inter(comm)
                   ? size_of(block_at(&flows->recv, comm->rank))
                   : 0;
    if (pattern == OMPI_SCATTER && !is_root(flows, comm))
        return flows->root >= 0 ? size_of(block_at(&flows->recv, 0)) : 0;
    if (pattern == OMPI_NO_DATA || pattern == OMPI_GATHER)
        return 0;
    const struct ompi_blocks *blocks = flows->send.is_in_place ? &flows->recv : &flows->send;
    const int count = pattern == OMPI_SHARES     ? comm->group->size
                      : !is_for_neighbors(flows) ? comm->peers
                      : comm->topology           ? comm->topology->outdegree
                                                 : 0;
    if (!blocks->is_varying)
        return size_of(block_at(blocks, 0)) * (uint64_t)count;
    uint64_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += size_of(block_at(blocks, i));
    return bytes;
}

/* Checking */

/* What one member tells another. */
struct claim {
    char call[OPAL_CALL_NAME_MAX], op[24];
    int64_t root;
    struct ompi_signature data;
};

struct comparison {
    struct pml_request done;
    struct coll_schedule *schedule;
    struct ompi_origin origin;
    char comm_name[MPI_MAX_OBJECT_NAME];
    int rank, peers;
    bool is_inter, has_root;
    struct {
        struct claim told, heard;
        struct ompi_signature expected;
    } with[];
};

static size_t unfinished;

/* A neighbour can have several blocks, whose order differs between the two sides. */
static bool add_items(struct ompi_signature *sum, struct items items)
{
    const struct opal_datatype *layout;
    if (ompi_datatype_check(items.count, items.type, &layout) != MPI_SUCCESS)
        return false;
    const struct ompi_signature more =
        ompi_signature_of(ompi_datatype_of(layout), (size_t)items.count * layout->size);
    if (more.bytes > 0)
        *sum =
            (struct ompi_signature){sum->bytes + more.bytes, sum->hash + more.hash,
                                    !sum->bytes || sum->element == more.element ? more.element : 0};
    return true;
}

static bool describe_data(struct comparison *comparison, const struct ompi_flows *flows,
                          const struct ompi_comm *comm)
{
    const struct ompi_topology *topology = is_for_neighbors(flows) ? comm->topology : NULL;
    bool is_valid = topology || !is_for_neighbors(flows);
    for (int i = 0; is_valid && i < (topology ? topology->outdegree : comm->peers); i++) {
        const int peer = topology ? topology->destinations[i] : i;
        is_valid =
            peer < 0 || add_items(&comparison->with[peer].told.data, items_to(flows, comm, i));
    }
    for (int i = 0; is_valid && i < (topology ? topology->indegree : comm->peers); i++) {
        const int peer = topology ? topology->sources[i] : i;
        is_valid =
            peer < 0 || add_items(&comparison->with[peer].expected, items_from(flows, comm, i));
    }
    return is_valid;
}

/* False for a call that will fail by itself. */
static bool describe(struct comparison *comparison, const struct ompi_flows *flows,
                     const struct ompi_comm *comm)
{
    const struct opal_op *op = ompi_op_find(flows->op);
    const bool is_beside_data = comparison->is_inter && flows->root == MPI_PROC_NULL;
    if ((flows->op && !op) || (comparison->has_root && !is_root(flows, comm) && !is_beside_data &&
                               (unsigned)flows->root >= (unsigned)comm->peers))
        return false;
    /* The forms with large counts match the others. */
    const char *call = comparison->origin.call;
    const size_t length = strlen(call) - (strcmp(call + strlen(call) - 2, "_c") == 0 ? 2 : 0);
    struct claim claim = {.root = flows->root};
    snprintf(claim.call, sizeof claim.call, "%.*s", (int)length, call);
    if (op && !is_beside_data)
        snprintf(claim.op, sizeof claim.op, "%s", ompi_op_name(op));
    for (int peer = 0; peer < comm->peers; peer++)
        comparison->with[peer].told = claim;
    return describe_data(comparison, flows, comm);
}

/* Across an intercommunicator, each rank that names the root checks who takes itself for that. */
static bool roots_agree(const struct comparison *comparison, int peer)
{
    const int64_t own = comparison->with[peer].told.root, other = comparison->with[peer].heard.root;
    if (!comparison->is_inter)
        return own == other;
    return own < 0 ? other >= 0 : other == (own == peer ? MPI_ROOT : MPI_PROC_NULL);
}

static const char *root_text(int64_t root, char text[static 24])
{
    snprintf(text, 24, "%d", (int)root);
    return root == MPI_ROOT ? "MPI_ROOT" : root == MPI_PROC_NULL ? "MPI_PROC_NULL" : text;
}

static void compare(const struct comparison *comparison, int peer)
{
    const struct ompi_origin *origin = &comparison->origin;
    const struct claim *own = &comparison->with[peer].told, *other = &comparison->with[peer].heard;
    const char *comm = *comparison->comm_name ? comparison->comm_name : "the communicator";
    const char *side = comparison->is_inter ? "remote rank" : "rank";
    const int rank = comparison->rank;
    char texts[2][24];
    if (strncmp(own->call, other->call, sizeof own->call) != 0)
        ompi_report_mistake(origin, "the calls differ on %s. Rank %d is in %s, and %s %d in %.*s",
                            comm, rank, own->call, side, peer, (int)sizeof other->call,
                            other->call);
    if (comparison->has_root && !roots_agree(comparison, peer))
        ompi_report_mistake(origin, "the roots differ on %s. Rank %d gives %s, and %s %d gives %s",
                            comm, rank, root_text(own->root, texts[0]), side, peer,
                            root_text(other->root, texts[1]));
    if (*own->op && *other->op && strncmp(own->op, other->op, sizeof own->op) != 0)
        ompi_report_mistake(origin,
                            "the operations differ on %s. Rank %d gives %s, and %s %d gives %.*s",
                            comm, rank, own->op, side, peer, (int)sizeof other->op, other->op);
}

static void compare_data(const struct comparison *comparison, int peer)
{
    const struct ompi_signature sent = comparison->with[peer].heard.data;
    const struct ompi_signature expected = comparison->with[peer].expected;
    if (!ompi_signatures_match(sent, expected))
        ompi_report_mistake(
            &comparison->origin, "the %s differ on %s. Rank %d expects %s, but %s %d gives it %s",
            sent.bytes == expected.bytes ? "type signatures" : "sizes",
            *comparison->comm_name ? comparison->comm_name : "the communicator", comparison->rank,
            ompi_signature_text(expected).text, comparison->is_inter ? "remote rank" : "rank", peer,
            ompi_signature_text(sent).text);
}

/* Another call or root makes the data differ too, so those come first. */
static void conclude(struct pml_request *done)
{
    struct comparison *comparison = opal_container_of(done, struct comparison, done);
    for (int peer = 0; done->status == WEFT_OK && peer < comparison->peers; peer++)
        compare(comparison, peer);
    for (int peer = 0; done->status == WEFT_OK && peer < comparison->peers; peer++)
        compare_data(comparison, peer);
    coll_free(comparison->schedule);
    free(comparison);
    unfinished--;
}

static void check(const char *call, const struct ompi_flows *flows, const struct ompi_comm *comm,
                  bool blocks)
{
    struct comparison *comparison =
        calloc(1, sizeof *comparison + (size_t)comm->peers * sizeof *comparison->with);
    if (!comparison)
        opal_job_abort(1, "out of memory for --check");
    comparison->origin = ompi_origin_here(call);
    comparison->rank = comm->rank;
    comparison->peers = comm->peers;
    comparison->is_inter = ompi_comm_is_inter(comm);
    comparison->has_root = has_root(flows);
    memcpy(comparison->comm_name, comm->name, sizeof comm->name);
    const struct coll_args args = {
        .kind = COLL_ALLTOALL,
        .send = {.first = opal_buffer_of_bytes(&comparison->with->told, sizeof(struct claim)),
                 .stride = sizeof *comparison->with},
        .recv = {.first = opal_buffer_of_bytes(&comparison->with->heard, sizeof(struct claim)),
                 .stride = sizeof *comparison->with}};
    if (!describe(comparison, flows, comm) ||
        coll_prepare(comm->team, &args, COLL_ONCE, &comparison->schedule) != WEFT_OK) {
        free(comparison);
        return;
    }
    unfinished++;
    comparison->done.callback = blocks ? NULL : conclude;
    coll_start(comparison->schedule, &comparison->done);
    if (blocks) {
        pml_wait(ompi_engine.worker, &comparison->done);
        conclude(&comparison->done);
    }
}

void ompi_see_collective(struct ompi_observation *seen, const struct ompi_flows *flows,
                         const struct ompi_form *form)
{
    const struct ompi_comm *comm = seen->comm;
    if (!comm)
        return;
    seen->bytes = count_bytes(flows, comm);
    seen->is_message = flows->pattern != OMPI_NO_DATA;
    /* Another job may run without --check, and would never answer. */
    if (opal_unlikely(ompi_observing.checks) && !ompi_comm_is_joined(comm))
        check(seen->call, flows, comm, form == OMPI_BLOCKING);
}

static bool are_all_finished(void *unused)
{
    (void)unused;
    return unfinished == 0;
}

void ompi_check_finish_collectives(void)
{
    if (unfinished > 0)
        pml_wait_until(ompi_engine.worker, are_all_finished, NULL);
}
