#include "ompi/core/session.h"

#include <stdlib.h>
#include <strings.h>

#include "mca/coll/coll.h"
#include "ompi/comm/comm.h"
#include "ompi/comm/group.h"
#include "ompi/core/environment.h"
#include "ompi/core/error.h"
#include "ompi/core/init.h"
#include "ompi/core/request.h"
#include "ompi/core/text.h"
#include "ompi/p2p/buffered.h"
#include "ompi/rma/window.h"

enum { WORLD_SET, SELF_SET, PROCESS_SETS };
static const char *const set_names[PROCESS_SETS] = {"mpi://WORLD", "mpi://SELF"};

static void destroy(struct ompi_object *object)
{
    free(object);
}

static int create(int thread_level, MPI_Errhandler errhandler, MPI_Session *session)
{
    struct ompi_session *created = calloc(1, sizeof *created);
    if (!created || ompi_object_init(&created->object, OMPI_SESSION, NULL, destroy)) {
        free(created);
        return ompi_no_memory();
    }
    created->thread_level = thread_level;
    *session = created->object.handle;
    return ompi_errhandler_set(&created->object, errhandler);
}

static int begin(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session)
{
    const struct ompi_info *hints;
    OMPI_TRY(ompi_errhandler_check(errhandler, OMPI_SESSION));
    OMPI_TRY(ompi_info_resolve(info, &hints));
    OMPI_REQUIRE_POINTER(session);
    const char *name = ompi_info_value(hints, "thread_level");
    int level = name ? ompi_thread_level_named(name) : MPI_THREAD_MULTIPLE;
    OMPI_REQUIRE(level >= 0, MPI_ERR_ARG, "info has the thread_level \"%s\", which is unknown",
                 name);
    OMPI_TRY(ompi_session_begin(&level));
    const int error = create(level, errhandler, session);
    if (error)
        ompi_session_end();
    return error;
}

int ompi_session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session)
{
    return ompi_blame_errhandler(errhandler, OMPI_SESSION, begin(info, errhandler, session));
}

/* The end of a session. A table of handles may be replaced during any wait, so these go by index.
 */

static const struct ompi_slot *slot_at(struct ompi_table *table, uint32_t index)
{
    return ompi_table_slot(table, ompi_handle_from_int((int)index));
}

static bool is_reaped(void *handle)
{
    return !ompi_table_find(&ompi_request_handles, OMPI_FREED_REQUEST, handle);
}

static void finish_freed(bool (*is_chosen)(const struct ompi_object *subject, const void *choice),
                         const void *choice)
{
    for (uint32_t index = 0; index < ompi_request_handles.used; index++) {
        const struct ompi_slot *slot = slot_at(&ompi_request_handles, index);
        const struct ompi_request *request = slot->kind == OMPI_FREED_REQUEST ? slot->object : NULL;
        if (request && request->subject && is_chosen(request->subject, choice))
            pml_wait_until(ompi_engine.worker, is_reaped, request->handle);
    }
}

static bool derives_from(const struct ompi_object *subject, const void *session)
{
    if (subject->kind == OMPI_COMM)
        return ((const struct ompi_comm *)subject)->session == session;
    return subject->kind == OMPI_WIN && ((const struct ompi_win *)subject)->session == session;
}

static bool is_same(const struct ompi_object *subject, const void *other)
{
    return subject == other;
}

void ompi_finish_freed_requests(MPI_Session session)
{
    finish_freed(derives_from, session);
}

void ompi_finish_freed_requests_of(const struct ompi_object *subject)
{
    finish_freed(is_same, subject);
}

struct window_barrier {
    struct opal_list link;
    struct coll_schedule *schedule;
    struct pml_request done;
};

static weft_status start_barrier(struct pml_team *team, struct opal_list *barriers)
{
    struct window_barrier *barrier = calloc(1, sizeof *barrier);
    if (!barrier)
        return WEFT_ERR_NO_MEMORY;
    const weft_status status = coll_prepare(team, &(struct coll_args){.kind = COLL_BARRIER},
                                            COLL_ONCE, &barrier->schedule);
    if (status != WEFT_OK) {
        free(barrier);
        return status;
    }
    opal_list_append(barriers, &barrier->link);
    coll_start(barrier->schedule, &barrier->done);
    return WEFT_OK;
}

/* Other ranks may still be accessing a window that the program has not freed. The barriers run at
 * once, since the ranks find their windows in different orders. */
static weft_status finish_objects(MPI_Session session)
{
    struct opal_list barriers;
    opal_list_init(&barriers);
    weft_status status = WEFT_OK;
    for (uint32_t index = 0; index <= ompi_handles.slots->mask; index++) {
        const struct ompi_slot *slot = slot_at(&ompi_handles, index);
        struct ompi_object *object =
            slot->kind == OMPI_COMM || slot->kind == OMPI_WIN ? slot->object : NULL;
        if (!object || !derives_from(object, session))
            continue;
        if (object->kind == OMPI_COMM)
            ompi_send_buffer_close(&((struct ompi_comm *)object)->send_buffer);
        else if (status == WEFT_OK)
            status = start_barrier(((struct ompi_win *)object)->osc->team, &barriers);
    }
    for (struct opal_list *link; (link = opal_list_pop(&barriers));) {
        struct window_barrier *barrier = opal_container_of(link, struct window_barrier, link);
        const weft_status ended = pml_wait(ompi_engine.worker, &barrier->done);
        status = status == WEFT_OK ? ended : status;
        coll_free(barrier->schedule);
        free(barrier);
    }
    return status;
}

static int close_session(MPI_Session *session)
{
    OMPI_REQUIRE_POINTER(session);
    struct ompi_session *object;
    OMPI_TRY(ompi_session_resolve(*session, &object));
    ompi_send_buffer_close(&object->send_buffer);
    ompi_finish_freed_requests(*session);
    OMPI_TRY(ompi_error_of(finish_objects(*session)));
    ompi_object_close(&object->object);
    *session = MPI_SESSION_NULL;
    return MPI_SUCCESS;
}

int ompi_session_finalize(MPI_Session *session)
{
    ompi_enter_call("MPI_Session_finalize");
    const int error = close_session(session);
    ompi_leave();
    if (!error)
        ompi_session_end();
    return error;
}

int ompi_session_get_info(MPI_Session session, MPI_Info *info_used)
{
    struct ompi_session *object;
    OMPI_TRY(ompi_session_resolve(session, &object));
    struct ompi_info info = {0};
    int error = ompi_info_put(&info, "thread_level", ompi_thread_level_name(object->thread_level));
    if (!error)
        error = ompi_info_put(&info, "mpi_memory_alloc_kinds", OMPI_MEMORY_KINDS);
    return ompi_info_hand_over(&info, error, info_used);
}

/* Process sets */

static int check_query(MPI_Session session, MPI_Info info)
{
    const struct ompi_info *hints;
    struct ompi_session *object;
    OMPI_TRY(ompi_session_resolve(session, &object));
    return ompi_info_resolve(info, &hints);
}

int ompi_session_get_num_psets(MPI_Session session, MPI_Info info, int *npset_names)
{
    OMPI_TRY(check_query(session, info));
    OMPI_REQUIRE_POINTER(npset_names);
    *npset_names = PROCESS_SETS;
    return MPI_SUCCESS;
}

int ompi_session_get_nth_pset(MPI_Session session, MPI_Info info, int n, int *pset_len,
                              char *pset_name)
{
    OMPI_TRY(check_query(session, info));
    OMPI_REQUIRE_BELOW(n, PROCESS_SETS, MPI_ERR_ARG);
    return ompi_give_text(set_names[n], pset_len, pset_name);
}

/* The caller releases `*members`. */
static int find_set(MPI_Session session, const char *pset_name, struct pml_group **members)
{
    OMPI_TRY(check_query(session, MPI_INFO_NULL));
    OMPI_REQUIRE_POINTER(pset_name);
    const struct opal_job *job = ompi_engine.worker->job;
    if (strcasecmp(pset_name, set_names[WORLD_SET]) == 0)
        *members = pml_group_create_strided((struct opal_name){.world = job->self.world}, 1,
                                            (int)job->size);
    else if (strcasecmp(pset_name, set_names[SELF_SET]) == 0)
        *members = pml_group_create(&job->self, 1);
    else
        return ompi_fail(MPI_ERR_ARG, "pset_name \"%s\" is no process set", pset_name);
    return *members ? MPI_SUCCESS : ompi_no_memory();
}

int ompi_session_get_pset_info(MPI_Session session, const char *pset_name, MPI_Info *info)
{
    struct pml_group *members;
    struct ompi_info set = {0};
    OMPI_TRY(find_set(session, pset_name, &members));
    const int error = ompi_info_put_number(&set, "mpi_size", members->size);
    pml_group_release(members);
    return ompi_info_hand_over(&set, error, info);
}

int ompi_group_from_session_pset(MPI_Session session, const char *pset_name, MPI_Group *newgroup)
{
    struct pml_group *members;
    OMPI_TRY(find_set(session, pset_name, &members));
    const int error = ompi_group_publish(session, members, newgroup);
    pml_group_release(members);
    return error;
}
