/* Performance variables: the components' counters. A counter always runs; a handle adds up how far
 * it moved while the handle was started. */
#include <stdlib.h>
#include <string.h>

#include "ompi/mpi_t/mpi_t.h"

struct session {
    struct opal_list handles;
};

struct pvar_handle {
    struct opal_list link;
    const struct session *session;
    MPI_T_pvar_handle handle;
    const struct mca_counter *counter;
    uint64_t total, last_seen;
    bool is_started;
};

static const struct mca_counter *counter_at(int index, const struct mca_component **owner)
{
    struct mca_component_info info;
    for (size_t i = 0; index >= 0 && mca_component_at(i, &info); i++) {
        const struct mca_counter *counter = info.component ? info.component->counters : NULL;
        for (; counter && counter->name; counter++) {
            if (index-- == 0) {
                OMPI_TOOL_STORE(owner, info.component);
                return counter;
            }
        }
    }
    return NULL;
}

bool ompi_pvar_owner(int index, const struct mca_component **owner)
{
    return counter_at(index, owner) != NULL;
}

static int count_variables(void)
{
    int count = 0;
    while (counter_at(count, NULL))
        count++;
    return count;
}

int ompi_t_pvar_get_num(int *num_pvar)
{
    return ompi_tool_give(num_pvar, count_variables());
}

int ompi_t_pvar_get_index(const char *name, int var_class, int *pvar_index)
{
    const struct mca_counter *counter;
    if (name && var_class == MPI_T_PVAR_CLASS_COUNTER)
        for (int i = 0; (counter = counter_at(i, NULL)); i++)
            if (strcmp(counter->name, name) == 0)
                return ompi_tool_give(pvar_index, i);
    return MPI_T_ERR_INVALID_NAME;
}

int ompi_t_pvar_get_info(int pvar_index, char *name, int *name_len, int *verbosity, int *var_class,
                         MPI_Datatype *datatype, MPI_T_enum *enumtype, char *desc, int *desc_len,
                         int *bind, int *readonly, int *continuous, int *atomic)
{
    const struct mca_counter *counter = counter_at(pvar_index, NULL);
    if (!counter)
        return MPI_T_ERR_INVALID_INDEX;
    ompi_tool_store_text(counter->name, name, name_len);
    ompi_tool_store_text(counter->help, desc, desc_len);
    OMPI_TOOL_STORE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    OMPI_TOOL_STORE(var_class, MPI_T_PVAR_CLASS_COUNTER);
    OMPI_TOOL_STORE(datatype, MPI_UNSIGNED_LONG_LONG);
    OMPI_TOOL_STORE(enumtype, MPI_T_ENUM_NULL);
    OMPI_TOOL_STORE(bind, MPI_T_BIND_NO_OBJECT);
    OMPI_TOOL_STORE(readonly, false);
    OMPI_TOOL_STORE(continuous, false);
    OMPI_TOOL_STORE(atomic, true);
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

int ompi_t_pvar_handle_alloc(MPI_T_pvar_session session, int pvar_index, void *obj_handle,
                             MPI_T_pvar_handle *handle, int *count)
{
    (void)obj_handle;
    struct session *object = ompi_handle_find(OMPI_PVAR_SESSION, session);
    const struct mca_counter *counter = counter_at(pvar_index, NULL);
    if (!object || !counter)
        return object ? MPI_T_ERR_INVALID_INDEX : MPI_T_ERR_INVALID_SESSION;
    if (!handle || !count)
        return MPI_T_ERR_INVALID;
    void *created;
    struct pvar_handle *pvar = ompi_handle_allocate(OMPI_PVAR_HANDLE, sizeof *pvar, &created);
    *handle = created;
    if (!pvar)
        return MPI_T_ERR_MEMORY;
    *pvar = (struct pvar_handle){.session = object, .handle = *handle, .counter = counter};
    opal_list_append(&object->handles, &pvar->link);
    return ompi_tool_give(count, 1);
}

enum action { START, STOP, RESET, FREE, READ, READ_AND_RESET, WRITE };

static void act(struct pvar_handle *pvar, enum action action, unsigned long long *value)
{
    const uint64_t now = atomic_load_explicit(pvar->counter->value, memory_order_relaxed);
    pvar->total += pvar->is_started ? now - pvar->last_seen : 0;
    pvar->last_seen = now;
    if (action == START || action == STOP)
        pvar->is_started = action == START;
    if (action == READ || action == READ_AND_RESET)
        *value = pvar->total;
    if (action == RESET || action == READ_AND_RESET || action == WRITE)
        pvar->total = action == WRITE ? *value : 0;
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
