/* Two worlds in one engine. The first job spawns the second through PMIx, and their ranks form one
 * team: worlds CASE RANKS [HOSTS] */
#include <pmix.h>
#include <stdlib.h>
#include <unistd.h>

#include "mca/team/team.h"

#define CHECK(condition) check_that(condition, #condition, __LINE__)

enum { LONG = 1 << 20, HOST_MAX = 64 };

static struct pml_worker *worker;
static pmix_nspace_t nspaces[2]; /* the parents', then the children's */
static bool is_child;

static void check_that(bool is_true, const char *text, int line)
{
    char message[256];
    snprintf(message, sizeof message, "line %d: not true: %s", line, text);
    if (!is_true)
        opal_job_abort(1, message);
}

static pmix_status_t spawn(char **argv)
{
    pmix_info_t hosts = {.key = PMIX_HOST, .value = {PMIX_STRING, .data.string = argv[3]}};
    const pmix_app_t app = {.cmd = argv[0],
                            .argv = argv,
                            .env = (char *[]){"IS_CHILD=1", NULL},
                            .maxprocs = (int)strtol(argv[2], NULL, 10),
                            .info = argv[3] ? &hosts : NULL,
                            .ninfo = argv[3] != NULL};
    return PMIx_Spawn(NULL, 0, &app, 1, nspaces[1]);
}

static void find_other_world(struct pml_team *own, char **argv)
{
    snprintf(nspaces[is_child], sizeof *nspaces, "%s", getenv("PMIX_NAMESPACE"));
    if (!is_child) {
        CHECK(own->rank != 0 || spawn(argv) == PMIX_SUCCESS);
        CHECK(coll_bcast_bytes(own, nspaces[1], sizeof *nspaces, 0) == WEFT_OK);
        return;
    }
    pmix_proc_t all = {.rank = PMIX_RANK_WILDCARD};
    pmix_value_t *parent;
    memcpy(all.nspace, nspaces[1], sizeof *nspaces);
    CHECK(PMIx_Get(&all, PMIX_PARENT_ID, NULL, 0, &parent) == PMIX_SUCCESS);
    memcpy(nspaces[0], parent->data.proc->nspace, sizeof *nspaces);
    PMIX_VALUE_RELEASE(parent);
}

static struct pml_team *join_worlds(void)
{
    struct opal_name members[64];
    int count = 0;
    for (size_t side = 0; side < opal_count_of(nspaces); side++) {
        uint64_t world;
        uint32_t size;
        CHECK(opal_world_add(nspaces[side], &world, &size) == WEFT_OK && size <= 32);
        for (uint32_t rank = 0; rank < size; rank++)
            members[count++] = (struct opal_name){world, rank, 0};
    }
    struct pml_group *group = pml_group_create(members, count);
    struct pml_team *team;
    CHECK(team_create_named(worker, group, "both", &team) == WEFT_OK);
    pml_group_release(group);
    return team;
}

/* What the launcher says of each member, against what the member says. */
static void check_hosts(struct pml_team *team)
{
    char own[HOST_MAX] = "", all[64][HOST_MAX];
    snprintf(own, sizeof own, "%s", opal_hostname());
    CHECK(coll_allgather_bytes(team, own, all, HOST_MAX) == WEFT_OK);
    for (int member = 0; member < team->size; member++) {
        const struct opal_name id = pml_group_member(team->group, member);
        char host[HOST_MAX];
        opal_host_of(id, host, sizeof host);
        CHECK(opal_is_local(id) == (strcmp(own, all[member]) == 0));
        CHECK(strcmp(host, all[member]) == 0);
    }
}

static void exchange(struct pml_team *team, size_t length)
{
    static char sent[LONG], received[LONG];
    memset(sent, team->rank + 1, length);
    for (int step = 1; step < team->size; step++) {
        const int source = (team->rank + team->size - step) % team->size;
        const struct pml_route to = {team, PML_CHANNEL_USER, (team->rank + step) % team->size, 0};
        const struct opal_buffer out = opal_buffer_of_bytes(sent, length);
        const struct opal_buffer in = opal_buffer_of_bytes(received, length);
        struct pml_request send = {.callback = NULL};
        pml_isend(&send, &to, &out, PML_STANDARD);
        CHECK(pml_recv(&(struct pml_route){team, PML_CHANNEL_USER, source, 0}, &in, NULL) ==
              WEFT_OK);
        CHECK(pml_wait(worker, &send) == WEFT_OK);
        CHECK(received[0] == source + 1 && memcmp(received, received + 1, length - 1) == 0);
    }
}

static void reduce(struct pml_team *team, size_t count)
{
    static int32_t values[LONG / sizeof(int32_t)];
    for (size_t i = 0; i < count; i++)
        values[i] = team->rank + (int32_t)i;
    CHECK(coll_allreduce_in_place(team, values, count, OPAL_INT32, OPAL_SUM) == WEFT_OK);
    for (size_t i = 0; i < count; i++)
        CHECK(values[i] == team->size * (team->size - 1) / 2 + team->size * (int32_t)i);
}

static void fence_both_worlds(void)
{
    pmix_proc_t both[2] = {{.rank = PMIX_RANK_WILDCARD}, {.rank = PMIX_RANK_WILDCARD}};
    for (size_t side = 0; side < opal_count_of(both); side++)
        memcpy(both[side].nspace, nspaces[side], sizeof *nspaces);
    CHECK(PMIx_Fence(both, opal_count_of(both), NULL, 0) == PMIX_SUCCESS);
}

static void work_together(const char *ending)
{
    struct pml_team *team = join_worlds();
    check_hosts(team);
    exchange(team, 8);
    exchange(team, LONG);
    reduce(team, 1);
    reduce(team, LONG / sizeof(int32_t));
    fence_both_worlds();
    printf("member %d of %d on %s\n", team->rank, team->size, opal_hostname());
    if (strcmp(ending, "child_fails") == 0 && team->rank == team->size - 1)
        _exit(7);
    if (strcmp(ending, "child_fails") == 0)
        coll_barrier(team);
    coll_team_release(team);
}

int main(int argc, char **argv)
{
    is_child = getenv("IS_CHILD");
    if (argc < 3 || pml_worker_open(false, &worker) != WEFT_OK ||
        pml_worker_begin_world(worker) != WEFT_OK || coll_open(worker) != WEFT_OK)
        return 2;
    pml_enter(worker);
    const struct opal_job *job = worker->job;
    struct pml_group *all =
        pml_group_create_strided((struct opal_name){.world = job->self.world}, 1, (int)job->size);
    struct pml_team *own;
    CHECK(team_create_predefined(worker, all, PML_CONTEXT_WORLD, &own) == WEFT_OK);
    pml_group_release(all);
    if (strcmp(argv[1], "refused") == 0) {
        CHECK(own->rank != 0 || spawn(argv) == PMIX_ERR_JOB_FAILED_TO_MAP);
        CHECK(opal_world_add("unknown", &(uint64_t){0}, &(uint32_t){0}) == WEFT_ERR_NOT_FOUND);
    } else {
        find_other_world(own, argv);
        work_together(argv[1]);
    }
    /* The children go on after the parents have ended. */
    for (int i = 0; is_child && i < 10; i++) {
        usleep(10000);
        reduce(own, 1);
    }
    if (is_child)
        printf("child %d is done\n", own->rank);
    coll_team_release(own);
    pml_leave(worker);
    CHECK(pml_worker_end_world(worker, PML_SEQUEL_CLOSE) == WEFT_OK);
    pml_worker_close(worker);
    coll_close();
    return 0;
}
