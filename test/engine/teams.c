/* Teams below MPI: groups of several worlds, the agreement on a context, layouts of hosts, the
 * error state and progress sources. `teams CASE...` prints "ok CASE" for each. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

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

static int sum_of_ranks(struct pml_team *team)
{
    int32_t sum = team->rank;
    CHECK(coll_allreduce_in_place(team, &sum, 1, OPAL_INT32, OPAL_SUM) == WEFT_OK);
    return sum;
}

static void check_works(struct pml_team *team)
{
    CHECK(sum_of_ranks(team) == team->size * (team->size - 1) / 2);
}

static void groups(void)
{
    const struct opal_name ids[] = {{7, 9, 0}, {7, 6, 0}, {7, 3, 0}, {8, 3, 0}, {8, 0, 0},
                                    {8, 5, 0}, {7, 1, 0}, {9, 0, 0}, {9, 1, 0}};
    const int size = (int)opal_count_of(ids);
    struct pml_group *mixed = pml_group_create(ids, size);
    CHECK(mixed->span_count == 4 && !mixed->is_strided);
    CHECK(!mixed->spans[0].ranks && mixed->spans[1].ranks && !mixed->spans[3].ranks);
    for (int i = 0; i < size; i++)
        CHECK(opal_name_equal(pml_group_member(mixed, i), ids[i]) &&
              pml_group_find(mixed, ids[i]) == i);
    CHECK(pml_group_find(mixed, (struct opal_name){8, 9, 0}) < 0);
    CHECK(pml_group_find(mixed, (struct opal_name){7, 0, 0}) < 0);

    struct pml_group *front = pml_group_slice(mixed, 0, 1, 3);
    struct pml_group *same = pml_group_create_strided(ids[0], -3, 3);
    struct pml_group *elsewhere = pml_group_create_strided((struct opal_name){8, 9, 0}, -3, 3);
    CHECK(front->is_strided && pml_group_hash(front) == pml_group_hash(same));
    CHECK(pml_group_hash(front) != pml_group_hash(elsewhere));
    pml_group_release(elsewhere);
    pml_group_release(same);
    pml_group_release(front);
    pml_group_release(mixed);
}

/* A parent with the same context proposes the same one for its first child, which one rank keeps.
 */
static void collide(weft_status (*dup)(struct pml_team *parent, struct pml_team **team))
{
    struct pml_team *parent, *kept, *second;
    CHECK(team_create_predefined(worker, world->group, 64, &parent) == WEFT_OK);
    CHECK(dup(parent, &kept) == WEFT_OK);
    const uint32_t taken = kept->context;
    coll_team_release(parent);
    if (world->rank != 1)
        coll_team_release(kept);
    CHECK(coll_barrier(world) == WEFT_OK);

    CHECK(team_create_predefined(worker, world->group, 64, &parent) == WEFT_OK);
    CHECK(dup(parent, &second) == WEFT_OK);
    CHECK(second->context != taken);
    CHECK(pml_team_of(worker, taken) == (world->rank == 1 ? kept : NULL));
    check_works(second);
    coll_team_release(second);
    coll_team_release(parent);
    if (world->rank == 1)
        coll_team_release(kept);
}

static weft_status idup_and_wait(struct pml_team *parent, struct pml_team **team)
{
    struct pml_request done = {.callback = NULL};
    const weft_status status = team_idup(parent, team, &done);
    return status == WEFT_OK ? pml_wait(worker, &done) : status;
}

static void contexts(void)
{
    collide(team_dup);
    collide(idup_and_wait);
}

/* Against each member's own word of where it is. */
static void check_layout(struct pml_team *team)
{
    uint32_t *hosts = calloc((size_t)team->size, sizeof *hosts);
    CHECK(coll_allgather_bytes(team, worker->job->local_ranks, hosts, sizeof *hosts) == WEFT_OK);
    CHECK(team_find_layout(team) == WEFT_OK);
    const struct pml_layout *layout = team->layout;
    int host_count = 0;
    for (int member = 0; member < team->size; member++) {
        const struct pml_place place = pml_layout_place(layout, member);
        int index = 0, count = 0;
        for (int other = 0; other < team->size; other++) {
            const bool is_neighbor = hosts[other] == hosts[member];
            CHECK(is_neighbor == (pml_layout_place(layout, other).host == place.host));
            index += is_neighbor && other < member;
            count += is_neighbor;
        }
        CHECK(place.index == index && (index > 0 || place.host == host_count++));
        CHECK(pml_layout_start(layout, place.host + 1) - pml_layout_start(layout, place.host) ==
              count);
        CHECK(!layout->is_even || count * layout->host_count == team->size);
    }
    CHECK(layout->host_count == host_count);
    free(hosts);
    check_works(team);
}

static void layouts(void)
{
    static const char *const forms[] = {"blocks", "round-robin", "table"};
    struct pml_team *copy, *part;
    check_layout(world);
    if (world->rank == 0)
        printf("the layout is %s\n", forms[world->layout->form]);
    CHECK(team_dup(world, &copy) == WEFT_OK && copy->layout == world->layout);
    coll_team_release(copy);
    for (unsigned seed = 1; seed <= 30; seed++) {
        const unsigned draw = (seed * 2654435761U + (unsigned)world->rank * seed * 40503U) >> 7;
        CHECK(team_split(world, draw % 4 == 0, seed % 2 ? (int)(draw % 5) : 0, &part) == WEFT_OK);
        check_layout(part);
        coll_team_release(part);
    }
}

static bool never(void *unused)
{
    (void)unused;
    return false;
}

struct failure {
    struct pml_request request;
    struct pml_team *team;
};

static void fail_team(struct pml_request *request)
{
    pml_team_fail(opal_container_of(request, struct failure, request)->team, WEFT_ERR_PEER_FAILED);
}

static int32_t values[1 << 18];

/* Two sums at once, by the non-blocking or the persistent form. Both must end alike. */
static weft_status start_and_wait(struct pml_team *team, size_t count, enum coll_use use)
{
    struct coll_schedule *schedules[2];
    struct pml_request done[2] = {{0}};
    for (size_t i = 0; i < 2; i++) {
        int32_t *half = values + i * (count / 2);
        const struct coll_args args = {.kind = COLL_ALLREDUCE,
                                       .in_place = true,
                                       .reduction = {half, half, count / 2, NULL,
                                                     opal_datatype_of(OPAL_INT32),
                                                     opal_op_of(OPAL_SUM)}};
        CHECK(coll_prepare(team, &args, use, &schedules[i]) == WEFT_OK);
        coll_start(schedules[i], &done[i]);
    }
    CHECK(pml_wait(worker, &done[1]) == pml_wait(worker, &done[0]));
    coll_free(schedules[0]);
    coll_free(schedules[1]);
    return done[0].status;
}

/* A copy of the world that fails on rank 0, from a later pass of progress, while the others stay
 * away from it. */
static struct pml_team *doomed_team(struct failure *failure, bool is_used)
{
    *failure = (struct failure){.request.callback = fail_team};
    CHECK(team_dup(world, &failure->team) == WEFT_OK);
    for (int i = 0; is_used && i < 200; i++)
        check_works(failure->team);
    CHECK(!is_used || start_and_wait(failure->team, 2, COLL_ONCE) == WEFT_OK);
    if (world->rank == 0)
        pml_defer(worker, &failure->request);
    return failure->team;
}

static void end_doomed(struct pml_team *team)
{
    check_works(world);
    coll_team_release(team);
}

static void fail_messages(void)
{
    static char bytes[1 << 20];
    const struct opal_buffer buffer = opal_buffer_of_bytes(bytes, sizeof bytes);
    struct failure failure;
    struct pml_team *team = doomed_team(&failure, false);
    const struct pml_route other = {team, PML_CHANNEL_USER, 1, 5};
    const struct pml_route anyone = {team, PML_CHANNEL_USER, PML_ANY_SOURCE, PML_ANY_TAG};
    const struct pml_route healthy = {world, PML_CHANNEL_USER, 0, 5};
    if (world->rank == 0) {
        struct pml_request exact = {0}, masked = {0}, offer = {0}, unharmed = {0};
        pml_irecv(&exact, &other, &buffer);
        pml_irecv(&masked, &anyone, &buffer);
        pml_irecv(&unharmed, &healthy, &buffer);
        pml_isend(&offer, &other, &buffer, PML_SYNCHRONOUS);
        CHECK(pml_team_of(worker, offer.context) == team);
        CHECK(pml_wait_on(&other, never, NULL, NULL) == WEFT_ERR_PEER_FAILED);
        CHECK(pml_wait(worker, &exact) == WEFT_ERR_PEER_FAILED);
        CHECK(pml_wait(worker, &masked) == WEFT_ERR_PEER_FAILED);
        CHECK(pml_wait(worker, &offer) == WEFT_ERR_PEER_FAILED);
        CHECK(pml_send(&other, &buffer, PML_STANDARD) == WEFT_ERR_PEER_FAILED);
        CHECK(pml_recv(&other, &buffer, NULL) == WEFT_ERR_PEER_FAILED);
        CHECK(!unharmed.is_done && pml_cancel(worker, &unharmed));
        CHECK(unharmed.status == WEFT_ERR_CANCELED);
        CHECK(pml_wait_on_until(&healthy, never, NULL, 1) == WEFT_ERR_TIMEOUT);
    }
    end_doomed(team);
}

static void fail_collective(bool is_used, size_t count)
{
    struct failure failure;
    struct pml_team *team = doomed_team(&failure, is_used), *child;
    if (world->rank == 0) {
        CHECK(coll_allreduce_in_place(team, values, count, OPAL_INT32, OPAL_SUM) ==
              WEFT_ERR_PEER_FAILED);
        CHECK(coll_barrier(team) == WEFT_ERR_PEER_FAILED);
        CHECK(team_dup(team, &child) == WEFT_ERR_PEER_FAILED && !child);
        CHECK(idup_and_wait(team, &child) == WEFT_ERR_PEER_FAILED && !child);
    }
    end_doomed(team);
}

static void fail_schedules(bool is_used, size_t count, enum coll_use use)
{
    struct failure failure;
    struct pml_team *team = doomed_team(&failure, is_used);
    for (int i = 0; world->rank == 0 && i < 2; i++)
        CHECK(start_and_wait(team, count, use) == WEFT_ERR_PEER_FAILED);
    end_doomed(team);
}

static void errors(void)
{
    fail_messages();
    for (int is_used = 0; is_used < 2; is_used++) {
        fail_collective(is_used, 1);
        fail_collective(is_used, 1 << 18);
        fail_schedules(is_used, 2, COLL_ONCE);
        fail_schedules(is_used, 1 << 18, COLL_ONCE);
        fail_schedules(is_used, 2, COLL_PERSISTENT);
    }
}

struct slow_step {
    pthread_t thread;
    atomic_bool is_ready;
    int calls, value;
};

/* Long enough for the engine to fall asleep. */
static void *finish_later(void *argument)
{
    struct slow_step *step = argument;
    usleep(100000);
    atomic_store(&step->is_ready, true);
    pml_alert(worker);
    return NULL;
}

static weft_status take_step(void *argument)
{
    struct slow_step *step = argument;
    if (step->calls++ == 0)
        CHECK(pthread_create(&step->thread, NULL, finish_later, step) == 0);
    if (!atomic_load(&step->is_ready))
        return WEFT_IN_PROGRESS;
    step->value = 42;
    return WEFT_OK;
}

static void sources(void)
{
    struct slow_step step = {0};
    struct coll_schedule *schedule;
    struct pml_request done = {.callback = NULL};
    struct coll_plan *plan = coll_plan_begin(world, COLL_ONCE);
    if (world->rank == 0)
        coll_plan_call(plan, take_step, &step);
    coll_plan_wait(plan);
    coll_plan_collective(
        plan, world,
        &(struct coll_args){.kind = COLL_BCAST,
                            .recv.first = opal_buffer_of_bytes(&step.value, sizeof step.value)});
    CHECK(coll_plan_end(plan, &schedule) == WEFT_OK);
    coll_start(schedule, &done);
    CHECK(pml_wait(worker, &done) == WEFT_OK && step.value == 42);
    coll_free(schedule);
    const int calls = step.calls;
    check_works(world);
    CHECK(step.calls == calls);
    if (world->rank == 0)
        pthread_join(step.thread, NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"groups", groups},
                 {"contexts", contexts},
                 {"layouts", layouts},
                 {"errors", errors},
                 {"sources", sources}};
    if (pml_worker_open(false, &worker) != WEFT_OK || pml_worker_begin_world(worker) != WEFT_OK ||
        coll_open(worker) != WEFT_OK)
        return 1;
    pml_enter(worker);
    const struct opal_job *job = worker->job;
    struct pml_group *all =
        pml_group_create_strided((struct opal_name){.world = job->self.world}, 1, (int)job->size);
    CHECK(team_create_predefined(worker, all, PML_CONTEXT_WORLD, &world) == WEFT_OK);
    pml_group_release(all);
    for (int i = 1; i < argc; i++) {
        for (size_t k = 0; k < opal_count_of(cases); k++) {
            if (strcmp(argv[i], cases[k].name) != 0)
                continue;
            cases[k].run();
            CHECK(coll_barrier(world) == WEFT_OK);
            if (world->rank == 0)
                printf("ok %s\n", argv[i]);
        }
    }
    coll_team_release(world);
    coll_close();
    pml_leave(worker);
    CHECK(pml_worker_end_world(worker, PML_SEQUEL_CLOSE) == WEFT_OK);
    pml_worker_close(worker);
    return 0;
}
