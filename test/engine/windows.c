/* Windows below MPI, on two ranks: `windows errors` fails a window's team in each kind of wait, and
 * `windows idle` measures the memory of windows that are not in use. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "mca/osc/osc.h"
#include "mca/team/team.h"

#define CHECK(condition) check_that(condition, #condition, __LINE__)
#define FAILS(call) CHECK((call) == WEFT_ERR_PEER_FAILED)

enum { BYTES = 1 << 22 };

static struct pml_worker *worker;
static struct pml_team *world;
static const struct osc_group other = {1, (int[]){1}};
static char local[BYTES];

static void check_that(bool is_true, const char *text, int line)
{
    char message[256];
    snprintf(message, sizeof message, "line %d: not true: %s", line, text);
    if (!is_true)
        opal_job_abort(1, message);
}

static struct osc_window *open_window(struct pml_team *team, enum osc_flavor flavor, size_t size)
{
    static char part[BYTES];
    const struct osc_part_spec spec = {.base = part, .size = size, .unit = 1};
    struct osc_window *window;
    CHECK(osc_window_create(team, flavor, &spec, &window) == WEFT_OK);
    return window;
}

/* Rank 0's side of each scene. Rank 1 holds its own lock, and otherwise stays away. */

static void fence(struct osc_window *window)
{
    FAILS(window->ops->fence(window));
}

static void start(struct osc_window *window)
{
    FAILS(window->ops->start(window, &other));
}

static void wait_for_origin(struct osc_window *window)
{
    FAILS(window->ops->collect(window, 1, true));
}

static void test_for_origin(struct osc_window *window)
{
    weft_status status;
    while ((status = window->ops->collect(window, 1, false)) == WEFT_IN_PROGRESS)
        ;
    FAILS(status);
}

static void lock_shared(struct osc_window *window)
{
    const weft_status status = window->ops->lock(window, 1, OSC_LOCK_SHARED);
    FAILS(status == WEFT_OK ? window->ops->flush(window, 1, false) : status);
}

static void lock_exclusive(struct osc_window *window)
{
    FAILS(window->ops->lock(window, 1, OSC_LOCK_EXCLUSIVE));
}

static void destroy_at_once(struct osc_window *window)
{
    (void)window;
}

static weft_status access_other(struct osc_window *window, enum osc_action action, size_t bytes,
                                struct pml_request *request)
{
    const struct opal_buffer buffer = opal_buffer_of_bytes(local, bytes);
    return window->ops->access(
        window, &(struct osc_access){.action = action,
                                     .rank = 1,
                                     .target = opal_buffer_of_bytes(NULL, bytes),
                                     .operand = buffer,
                                     .result = buffer,
                                     .op = action == OSC_GET ? OPAL_NO_OP : OPAL_REPLACE,
                                     .primitive = OPAL_BYTE,
                                     .request = request});
}

/* A component may put off each rank's lock until the first access there. */
static void lock_all(struct osc_window *window)
{
    const weft_status status = window->ops->lock(window, OSC_ALL_RANKS, OSC_LOCK_SHARED);
    FAILS(status == WEFT_OK ? access_other(window, OSC_GET, BYTES, NULL) : status);
}

/* From here on, scenes wait for answers to messages. */

static void flush(struct osc_window *window)
{
    struct pml_request fetch = {0}, transfer = {0};
    pml_begin(&fetch);
    pml_begin(&transfer);
    CHECK(access_other(window, OSC_GET, 8, &fetch) == WEFT_IN_PROGRESS);
    CHECK(access_other(window, OSC_GET, BYTES, &transfer) == WEFT_IN_PROGRESS);
    CHECK(access_other(window, OSC_PUT, BYTES, NULL) == WEFT_OK);
    FAILS(window->ops->flush(window, 1, false));
    CHECK(fetch.is_done && transfer.is_done);
    FAILS(fetch.status);
    CHECK(transfer.status == WEFT_ERR_PEER_FAILED ||
          transfer.status == WEFT_OK); /* if it was matched */
    FAILS(window->ops->flush(window, OSC_ALL_RANKS, true));
    FAILS(access_other(window, OSC_PUT, 8, NULL));
    FAILS(window->ops->post(window, &other));
}

static void flood(struct osc_window *window)
{
    struct pml_request request = {0};
    pml_begin(&request);
    FAILS(access_other(window, OSC_FETCH, BYTES, &request));
    CHECK(!request.is_done);
}

static void complete(struct osc_window *window)
{
    CHECK(access_other(window, OSC_PUT, BYTES, NULL) == WEFT_OK);
    FAILS(window->ops->complete(window, &other));
}

static void unlock(struct osc_window *window)
{
    FAILS(window->ops->unlock(window, 1, OSC_LOCK_SHARED));
}

struct failure {
    struct pml_request request;
    struct pml_team *team;
};

static void fail_team(struct pml_request *request)
{
    pml_team_fail(opal_container_of(request, struct failure, request)->team, WEFT_ERR_PEER_FAILED);
}

/* The team fails in rank 0's next pass of progress, which is inside the scene's wait. */
static void play(void (*scene)(struct osc_window *window), enum osc_flavor flavor)
{
    struct pml_team *team;
    CHECK(team_dup(world, &team) == WEFT_OK);
    struct osc_window *window = open_window(team, flavor, BYTES);
    struct failure failure = {.request.callback = fail_team, .team = window->team};
    if (world->rank == (scene != unlock))
        CHECK(window->ops->lock(window, 1, world->rank ? OSC_LOCK_EXCLUSIVE : OSC_LOCK_SHARED) ==
              WEFT_OK);
    CHECK(coll_barrier(world) == WEFT_OK);
    if (world->rank == 0) {
        pml_defer(worker, &failure.request);
        scene(window);
        FAILS(osc_window_destroy(window));
    }
    CHECK(coll_barrier(world) == WEFT_OK);
    if (world->rank == 1) {
        fail_team(&failure.request);
        FAILS(osc_window_destroy(window));
    }
    coll_team_release(team);
}

static void errors(void)
{
    void (*const on_both[])(struct osc_window *) = {
        fence,       start,          wait_for_origin, test_for_origin,
        lock_shared, lock_exclusive, lock_all,        destroy_at_once};
    void (*const by_message[])(struct osc_window *) = {flush, flood, complete, unlock};
    for (size_t i = 0; i < opal_count_of(on_both); i++) {
        play(on_both[i], OSC_SHARED);
        play(on_both[i], OSC_CREATE);
    }
    for (size_t i = 0; i < opal_count_of(by_message) && !worker->shares_memory; i++)
        play(by_message[i], OSC_CREATE);
}

/* Each has carried a short put. */
static void idle(void)
{
    enum { WINDOWS = 200, BYTES_EACH_MAX = 8192 };
    struct osc_window *windows[WINDOWS];
    size_t before = 0;
    for (int i = 0; i < WINDOWS; i++) {
        struct osc_window *window = windows[i] = open_window(world, OSC_CREATE, 8);
        CHECK(world->rank == 1 || access_other(window, OSC_PUT, 8, NULL) == WEFT_OK);
        CHECK(window->ops->fence(window) == WEFT_OK);
        if (i == 0)
            before = mallinfo2().uordblks;
    }
    const size_t each = (mallinfo2().uordblks - before) / (WINDOWS - 1);
    printf("a window takes %zu bytes\n", each);
    CHECK(each < BYTES_EACH_MAX);
    for (int i = 0; i < WINDOWS; i++)
        CHECK(osc_window_destroy(windows[i]) == WEFT_OK);
}

int main(int argc, char **argv)
{
    if (argc != 2 || pml_worker_open(false, &worker) != WEFT_OK ||
        pml_worker_begin_world(worker) != WEFT_OK || coll_open(worker) != WEFT_OK)
        return 1;
    pml_enter(worker);
    struct pml_group *all =
        pml_group_create_strided((struct opal_name){.world = worker->job->self.world}, 1, 2);
    CHECK(team_create_predefined(worker, all, PML_CONTEXT_WORLD, &world) == WEFT_OK);
    pml_group_release(all);
    if (strcmp(argv[1], "errors") == 0)
        errors();
    else
        idle();
    CHECK(coll_barrier(world) == WEFT_OK);
    if (world->rank == 0)
        printf("ok %s\n", argv[1]);
    coll_team_release(world);
    coll_close();
    pml_leave(worker);
    const weft_status status = pml_worker_end_world(worker, PML_SEQUEL_CLOSE);
    pml_worker_close(worker);
    return status != WEFT_OK;
}
