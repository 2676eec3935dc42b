/* Performance variables: the components' counters, and what is bound to a communicator. A counter
 * always runs; a handle adds up how far it moved while the handle was started. */
#include <stdlib.h>
#include <string.h>

#include "ompi/mpi_t/bound.h"
#include "ompi/mpi_t/mpi_t.h"

struct session {
    struct opal_list handles;
};

struct variable {
    const char *name, *help;
    const _Atomic uint64_t *value; /* of a component's counter; the others are bound */
    /* A bound one counts `event`, unless it has this, which gives a length for each peer. */
    void (*measure)(const struct pml_team *team, unsigned counts[]);
    enum pml_event_type event;
};

static const struct variable bound_variables[] = {
    {"pml_ob1_unexpected_msgq_length", "The messages from each peer that wait for their receive",
     .measure = pml_count_kept},
    {"pml_ob1_posted_recvq_length", "The receives from each peer that wait for their message",
     .measure = pml_count_posted},
    {"pml_ob1_connections", "1 for each peer that this rank has a connection to",
     .measure = pml_count_connections},
    {"pml_ob1_posted_matches", "Messages that found their receive posted",
     .event = PML_EVENT_MATCHED},
    {"pml_ob1_unexpected_matches", "Messages that a receive found waiting",
     .event = PML_EVENT_TAKEN}};

struct pvar_handle {
    struct opal_list link;
    const struct session *session;
    MPI_T_pvar_handle handle;
    struct variable variable;
    struct ompi_subscriber subscriber; /* only its `comm`, unless it counts events */
    _Atomic uint64_t heard;
    uint64_t total, last_seen;
    bool is_started;
};

/* False past the end. */
static bool variable_at(int index, struct variable *variable, const struct mca_component **owner)
{
    struct mca_component_info info;
    for (size_t i = 0; index >= 0 && mca_component_at(i, &info); i++) {
        const struct mca_counter *counter = info.component ? info.component->counters : NULL;
        for (; counter && counter->name; counter++) {
            if (index-- == 0) {
                OMPI_TOOL_STORE(owner, info.component);
                *variable =
                    (struct variable){counter->name, counter->help, .value = counter->value};
                return true;
            }
        }
    }
    if ((size_t)index >= opal_count_of(bound_variables))
        return false;
    OMPI_TOOL_STORE(owner, ompi_bound_owner());
    *variable = bound_variables[index];
    return true;
}

static int class_of(const struct variable *variable)
{
    return variable->measure ? MPI_T_PVAR_CLASS_SIZE : MPI_T_PVAR_CLASS_COUNTER;
}

bool ompi_pvar_owner(int index, const struct mca_component **owner)
{
    return variable_at(index, &(struct variable){0}, owner);
}

int ompi_t_pvar_get_num(int *num_pvar)
{
    int count = 0;
    while (ompi_pvar_owner(count, NULL))
        count++;
    return ompi_tool_give(num_pvar, count);
}

int ompi_t_pvar_get_index(const char *name, int var_class, int *pvar_index)
{
    struct variable variable;
    for (int i = 0; name && variable_at(i, &variable, NULL); i++)
        if (strcmp(variable.name, name) == 0 && class_of(&variable) == var_class)
            return ompi_tool_give(pvar_index, i);
    return MPI_T_ERR_INVALID_NAME;
}

int ompi_t_pvar_get_info(int pvar_index, char *name, int *name_len, int *verbosity, int *var_class,
                         MPI_Datatype *datatype, MPI_T_enum *enumtype, char *desc, int *desc_len,
                         int *bind, int *readonly, int *continuous, int *atomic)
{
    struct variable variable;
    if (!variable_at(pvar_index, &variable, NULL))
        return MPI_T_ERR_INVALID_INDEX;
    const bool is_length = variable.measure;
    ompi_tool_store_text(variable.name, name, name_len);
    ompi_tool_store_text(variable.help, desc, desc_len);
    OMPI_TOOL_STORE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    OMPI_TOOL_STORE(var_class, class_of(&variable));
    OMPI_TOOL_STORE(datatype, is_length ? MPI_UNSIGNED : MPI_UNSIGNED_LONG_LONG);
    OMPI_TOOL_STORE(enumtype, MPI_T_ENUM_NULL);
    OMPI_TOOL_STORE(bind, variable.value ? MPI_T_BIND_NO_OBJECT : MPI_T_BIND_MPI_COMM);
    OMPI_TOOL_STORE(readonly, is_length);
    OMPI_TOOL_STORE(continuous, is_length);
    OMPI_TOOL_STORE(atomic, !is_length);
    return MPI_SUCCESS;
}

/* Sessions and handles */

int ompi_t_pvar_session_create(MPI_T_pvar_session *session)
{
    if (!session)
        return MPI_T_ERR_INVALID;
    void *created;
    struct session *object = ompi_handle_allocate(OMPI_PVAR_SESSION, sizeof *object, &created);
    *session = created;
    if (!object)
        return MPI_T_ERR_MEMORY;
    opal_list_init(&object->handles);
    return MPI_SUCCESS;
}

static void count_event(struct ompi_subscriber *subscriber, struct ompi_event_data data)
{
    (void)data;
    atomic_fetch_add_explicit(&opal_container_of(subscriber, struct pvar_handle, subscriber)->heard,
                              1, memory_order_relaxed);
}

int ompi_t_pvar_handle_alloc(MPI_T_pvar_session session, int pvar_index, void *obj_handle,
                             MPI_T_pvar_handle *handle, int *count)
{
    struct session *object = ompi_handle_find(OMPI_PVAR_SESSION, session);
    struct variable variable;
    if (!object || !variable_at(pvar_index, &variable, NULL))
        return object ? MPI_T_ERR_INVALID_INDEX : MPI_T_ERR_INVALID_SESSION;
    const struct ompi_comm *comm = variable.value ? NULL : ompi_bound_comm(obj_handle);
    if (!variable.value && !comm)
        return MPI_T_ERR_INVALID_HANDLE;
    if (!handle || !count)
        return MPI_T_ERR_INVALID;
    void *created;
    struct pvar_handle *pvar = ompi_handle_allocate(OMPI_PVAR_HANDLE, sizeof *pvar, &created);
    *handle = created;
    if (!pvar)
        return MPI_T_ERR_MEMORY;
    *pvar = (struct pvar_handle){.session = object, .handle = *handle, .variable = variable};
    opal_list_append(&object->handles, &pvar->link);
    if (!comm)
        return ompi_tool_give(count, 1);
    pvar->subscriber =
        (struct ompi_subscriber){.comm = comm->object.handle, .type = variable.event};
    if (variable.measure)
        return ompi_tool_give(count, comm->peers);
    pvar->variable.value = &pvar->heard;
    pvar->subscriber.hear = count_event;
    ompi_enter();
    ompi_subscribe(&pvar->subscriber);
    ompi_leave();
    return ompi_tool_give(count, 1);
}

enum action { START, STOP, RESET, FREE, READ, READ_AND_RESET, WRITE };

static void act(struct pvar_handle *pvar, enum action action, unsigned long long *value)
{
    const _Atomic uint64_t *counter = pvar->variable.value;
    const uint64_t now = counter ? atomic_load_explicit(counter, memory_order_relaxed) : 0;
    pvar->total += pvar->is_started ? now - pvar->last_seen : 0;
    pvar->last_seen = now;
    if (action == START || action == STOP)
        pvar->is_started = action == START;
    if (action == READ || action == READ_AND_RESET)
        *value = pvar->total;
    if (action == RESET || action == READ_AND_RESET || action == WRITE)
        pvar->total = action == WRITE ? *value : 0;
    if (action == FREE && pvar->subscriber.hear) {
        ompi_enter();
        ompi_unsubscribe(&pvar->subscriber);
        ompi_leave();
    }
    if (action == FREE) {
        ompi_handle_destroy(pvar->handle);
        opal_list_remove(&pvar->link);
        free(pvar);
    }
}

static void act_on_all(struct session *session, enum action action)
{
    opal_list_for_each (link, &session->handles)
        act(opal_container_of(link, struct pvar_handle, link), action, &(unsigned long long){0});
}

static int act_on_lengths(const struct pvar_handle *pvar, enum action action, unsigned counts[])
{
    if (action != READ)
        return action <= STOP ? MPI_T_ERR_PVAR_NO_STARTSTOP : MPI_T_ERR_PVAR_NO_WRITE;
    ompi_enter();
    const struct ompi_comm *comm = ompi_handle_find(OMPI_COMM, pvar->subscriber.comm);
    if (comm)
        pvar->variable.measure(comm->team, counts);
    ompi_leave();
    return comm ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

static int apply(MPI_T_pvar_session owner, MPI_T_pvar_handle handle, enum action action,
                 void *value)
{
    struct session *session = ompi_handle_find(OMPI_PVAR_SESSION, owner);
    struct pvar_handle *pvar = ompi_handle_find(OMPI_PVAR_HANDLE, handle);
    if (!session)
        return MPI_T_ERR_INVALID_SESSION;
    if (handle == MPI_T_PVAR_ALL_HANDLES && action <= RESET) {
        act_on_all(session, action);
        return MPI_SUCCESS;
    }
    if (!pvar || pvar->session != session)
        return MPI_T_ERR_INVALID_HANDLE;
    if (action >= READ && !value)
        return MPI_T_ERR_INVALID;
    if (pvar->variable.measure && action != FREE)
        return act_on_lengths(pvar, action, value);
    act(pvar, action, value);
    return MPI_SUCCESS;
}

int ompi_t_pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle *handle)
{
    if (!handle)
        return MPI_T_ERR_INVALID_HANDLE;
    OMPI_TRY(apply(session, *handle, FREE, NULL));
    *handle = MPI_T_PVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

int ompi_t_pvar_session_free(MPI_T_pvar_session *session)
{
    struct session *object = session ? ompi_handle_find(OMPI_PVAR_SESSION, *session) : NULL;
    if (!object)
        return MPI_T_ERR_INVALID_SESSION;
    act_on_all(object, FREE);
    ompi_handle_destroy(*session);
    free(object);
    *session = MPI_T_PVAR_SESSION_NULL;
    return MPI_SUCCESS;
}

int ompi_t_pvar_start(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return apply(session, handle, START, NULL);
}

int ompi_t_pvar_stop(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return apply(session, handle, STOP, NULL);
}

int ompi_t_pvar_reset(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return apply(session, handle, RESET, NULL);
}

int ompi_t_pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buf)
{
    return apply(session, handle, READ, buf);
}

int ompi_t_pvar_readreset(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buf)
{
    return apply(session, handle, READ_AND_RESET, buf);
}

int ompi_t_pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *buf)
{
    return apply(session, handle, WRITE, (void *)buf);
}
