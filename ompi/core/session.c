#include "ompi/core/session.h"

#include <stdlib.h>
#include <strings.h>

#include "ompi/comm/group.h"
#include "ompi/core/environment.h"
#include "ompi/core/error.h"
#include "ompi/p2p/buffered.h"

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
    const char *name = ompi_info_get(hints, "thread_level");
    int level = name ? ompi_thread_level_named(name) : MPI_THREAD_MULTIPLE;
    OMPI_REQUIRE(level >= 0, MPI_ERR_ARG, "info has the thread_level \"%s\", which is unknown",
                 name);
    OMPI_TRY(ompi_session_begin(&level));
    const int error = create(level, errhandler, session);
    if (error)
        ompi_session_end();
    return error;
}

static int close_session(MPI_Session *session)
{
    OMPI_REQUIRE_POINTER(session);
    OMPI_RESOLVE_SESSION(object, *session);
    ompi_send_buffer_close(&object->send_buffer);
    ompi_object_close(&object->object);
    *session = MPI_SESSION_NULL;
    return MPI_SUCCESS;
}

static int finalize(MPI_Session *session)
{
    ompi_enter_call("MPI_Session_finalize");
    const int error = close_session(session);
    ompi_leave();
    if (!error)
        ompi_session_end();
    return error;
}

static int get_info(MPI_Session session, MPI_Info *info_used)
{
    OMPI_RESOLVE_SESSION(object, session);
    struct ompi_info info = {0};
    int error = ompi_info_set(&info, "thread_level", ompi_thread_level_name(object->thread_level));
    if (!error)
        error = ompi_info_set(&info, "mpi_memory_alloc_kinds", OMPI_MEMORY_KINDS);
    return ompi_info_hand_over(&info, error, info_used);
}

/* Process sets */

static int check_query(MPI_Session session, MPI_Info info)
{
    const struct ompi_info *hints;
    OMPI_RESOLVE_SESSION(object, session);
    return ompi_info_resolve(info, &hints);
}

static int count_sets(MPI_Session session, MPI_Info info, int *npset_names)
{
    OMPI_TRY(check_query(session, info));
    OMPI_REQUIRE_POINTER(npset_names);
    *npset_names = PROCESS_SETS;
    return MPI_SUCCESS;
}

static int name_set(MPI_Session session, MPI_Info info, int n, int *pset_len, char *pset_name)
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
        *members = pml_group_create(NULL, (int)job->size);
    else if (strcasecmp(pset_name, set_names[SELF_SET]) == 0)
        *members = pml_group_create(&job->self.rank, 1);
    else
        return ompi_fail(MPI_ERR_ARG, "pset_name \"%s\" is no process set", pset_name);
    return *members ? MPI_SUCCESS : ompi_no_memory();
}

static int describe_set(MPI_Session session, const char *pset_name, MPI_Info *handle)
{
    struct pml_group *members;
    struct ompi_info info = {0};
    OMPI_TRY(find_set(session, pset_name, &members));
    const int error = ompi_info_set_number(&info, "mpi_size", members->size);
    pml_group_release(members);
    return ompi_info_hand_over(&info, error, handle);
}

static int group_of_set(MPI_Session session, const char *pset_name, MPI_Group *newgroup)
{
    struct pml_group *members;
    OMPI_TRY(find_set(session, pset_name, &members));
    const int error = ompi_group_publish(session, members, newgroup);
    pml_group_release(members);
    return error;
}

OMPI_UNLOCKED_CALL(Session_init, (MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session),
                   ompi_blame_errhandler(errhandler, OMPI_SESSION),
                   begin(info, errhandler, session));
OMPI_UNLOCKED_CALL(Session_finalize, (MPI_Session * session), NULL, finalize(session));
OMPI_UNLOCKED_CALL(Session_get_info, (MPI_Session session, MPI_Info *info_used), session,
                   get_info(session, info_used));
OMPI_UNLOCKED_CALL(Session_get_num_psets, (MPI_Session session, MPI_Info info, int *npset_names),
                   session, count_sets(session, info, npset_names));
OMPI_UNLOCKED_CALL(Session_get_nth_pset,
                   (MPI_Session session, MPI_Info info, int n, int *pset_len, char *pset_name),
                   session, name_set(session, info, n, pset_len, pset_name));
OMPI_UNLOCKED_CALL(Session_get_pset_info,
                   (MPI_Session session, const char *pset_name, MPI_Info *info), session,
                   describe_set(session, pset_name, info));
OMPI_UNLOCKED_CALL(Group_from_session_pset,
                   (MPI_Session session, const char *pset_name, MPI_Group *newgroup), session,
                   group_of_set(session, pset_name, newgroup));
