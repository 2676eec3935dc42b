/* Events, and their one source. They happen deep in the engine, and even on the stand-in, so they
 * wait in a queue until an MPI call of the program's ends. */
#include <stdlib.h>

#include "ompi/core/abi.h"
#include "ompi/mpi_t/bound.h"
#include "ompi/mpi_t/mpi_t.h"
#include "opal/clock.h"

enum { QUEUE_LENGTH = 4096, SAFETIES = 4, ELEMENTS_MAX = 3 };

#define ELEMENTS ". The elements are its source, its tag and its bytes."

static const struct {
    const char *name, *help;
    int element_count;
} types[PML_EVENT_TYPES] = {
    [PML_EVENT_MATCHED] = {"pml_ob1_message_matched",
                           "A message has come, and matches a posted receive" ELEMENTS, 3},
    [PML_EVENT_KEPT] = {"pml_ob1_message_unexpected",
                        "A message has come before its receive" ELEMENTS, 3},
    [PML_EVENT_TAKEN] = {"pml_ob1_unexpected_matched",
                         "A receive has taken a message that came before it" ELEMENTS, 3},
    [PML_EVENT_CONNECTED] = {"pml_ob1_peer_connected",
                             "A connection has come up. The element is the peer's rank.", 1}};

static const struct {
    MPI_Datatype type;
    size_t offset, size;
} elements[ELEMENTS_MAX] = {
    {MPI_INT, offsetof(struct ompi_event_data, rank), sizeof(int)},
    {MPI_INT, offsetof(struct ompi_event_data, tag), sizeof(int)},
    {MPI_COUNT, offsetof(struct ompi_event_data, bytes), sizeof(MPI_Count)}};

static const MPI_T_cb_safety safeties[SAFETIES] = {
    MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED, MPI_T_CB_REQUIRE_THREAD_SAFE,
    MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};

/* It needs the engine's lock, as does the queue. */
struct registration {
    struct ompi_subscriber subscriber;
    MPI_T_event_registration handle;
    struct callback {
        MPI_T_event_cb_function *function;
        void *state;
    } callbacks[SAFETIES];
    MPI_T_event_dropped_cb_function *on_dropped;
    MPI_Count dropped;
    bool is_freed; /* while one of its callbacks ran */
    MPI_T_event_free_cb_function *on_freed;
    void *free_state;
};

struct instance {
    MPI_T_event_registration registration;
    enum pml_event_type type;
    uint64_t time;
    struct ompi_event_data data;
};

bool ompi_events_are_due;
static struct instance queue[QUEUE_LENGTH];
static size_t first, length;

/* Of the callback that runs. One runs at a time, which keeps them in order. */
static struct registration *called;
static _Atomic(const struct instance *) shown;

/* Delivering */

static void hear(struct ompi_subscriber *subscriber, struct ompi_event_data data)
{
    struct registration *registration =
        opal_container_of(subscriber, struct registration, subscriber);
    ompi_events_are_due = true;
    if (length == QUEUE_LENGTH)
        registration->dropped++;
    else
        queue[(first + length++) % QUEUE_LENGTH] =
            (struct instance){registration->handle, subscriber->type, opal_now_ns(), data};
}

/* The index of the safety that callbacks need. */
static int needed_safety(void)
{
    return ompi_engine.is_threaded ? 2 : 0;
}

static MPI_T_cb_safety told_safety(void)
{
    const MPI_T_cb_safety safety = safeties[needed_safety()];
    return ompi_abi.give_safety ? (MPI_T_cb_safety)ompi_abi.give_safety(safety) : safety;
}

/* Without any lock. */
static void finish(struct registration *registration)
{
    if (registration->on_freed)
        registration->on_freed(registration->handle, told_safety(), registration->free_state);
    free(registration);
}

static void deliver(struct registration *registration, const struct instance *instance)
{
    struct callback callback = {0};
    for (int level = needed_safety(); level < SAFETIES && !callback.function; level++)
        callback = registration->callbacks[level];
    MPI_T_event_dropped_cb_function *on_dropped = registration->on_dropped;
    const MPI_Count dropped = registration->dropped + !callback.function;
    registration->dropped = 0;
    called = registration;
    shown = instance;
    ompi_leave();
    if (on_dropped && dropped > 0)
        on_dropped(dropped, instance->registration, 0, told_safety(), callback.state);
    if (callback.function)
        callback.function((MPI_T_event_instance)instance, instance->registration, told_safety(),
                          callback.state);
    ompi_enter();
    shown = NULL;
    if (registration->is_freed) {
        ompi_leave();
        finish(registration);
        ompi_enter();
    }
    called = NULL;
}

void ompi_events_deliver(void)
{
    while (!called && length > 0) {
        const struct instance instance = queue[first];
        first = (first + 1) % QUEUE_LENGTH;
        length--;
        struct registration *registration =
            ompi_handle_find(OMPI_EVENT_REGISTRATION, instance.registration);
        if (registration)
            deliver(registration, &instance);
    }
    ompi_events_are_due = length > 0;
}

/* Sources and types */

/* Weft takes no hints here. */
static int give_no_hints(MPI_Info *info)
{
    const int error = info ? ompi_info_publish(&(struct ompi_info){0}, info) : MPI_SUCCESS;
    return error ? MPI_T_ERR_MEMORY : MPI_SUCCESS;
}

int ompi_t_source_get_num(int *num_sources)
{
    return ompi_tool_give(num_sources, 1);
}

int ompi_t_source_get_info(int source_index, char *name, int *name_len, char *desc, int *desc_len,
                           MPI_T_source_order *ordering, MPI_Count *ticks_per_second,
                           MPI_Count *max_ticks, MPI_Info *info)
{
    if (source_index != 0)
        return MPI_T_ERR_INVALID_INDEX;
    ompi_tool_store_text("pml_ob1", name, name_len);
    ompi_tool_store_text("The engine, by the host's monotonic clock", desc, desc_len);
    OMPI_TOOL_STORE(ordering, MPI_T_SOURCE_ORDERED);
    OMPI_TOOL_STORE(ticks_per_second, 1000000000);
    OMPI_TOOL_STORE(max_ticks, INT64_MAX);
    return give_no_hints(info);
}

int ompi_t_source_get_timestamp(int source_index, MPI_Count *timestamp)
{
    if (source_index != 0 || !timestamp)
        return source_index != 0 ? MPI_T_ERR_INVALID_INDEX : MPI_T_ERR_INVALID;
    *timestamp = (MPI_Count)opal_now_ns();
    return MPI_SUCCESS;
}

static bool is_type(int index)
{
    return index >= 0 && index < PML_EVENT_TYPES;
}

bool ompi_event_owner(int index, const struct mca_component **owner)
{
    *owner = ompi_bound_owner();
    return is_type(index);
}

int ompi_t_event_get_num(int *num_events)
{
    return ompi_tool_give(num_events, PML_EVENT_TYPES);
}

int ompi_t_event_get_index(const char *name, int *event_index)
{
    for (int i = 0; name && is_type(i); i++)
        if (strcmp(types[i].name, name) == 0)
            return ompi_tool_give(event_index, i);
    return MPI_T_ERR_INVALID_NAME;
}

int ompi_t_event_get_info(int event_index, char *name, int *name_len, int *verbosity,
                          MPI_Datatype array_of_datatypes[], MPI_Aint array_of_displacements[],
                          int *num_elements, MPI_T_enum *enumtype, MPI_Info *info, char *desc,
                          int *desc_len, int *bind)
{
    if (!is_type(event_index))
        return MPI_T_ERR_INVALID_INDEX;
    const int count = types[event_index].element_count;
    for (int i = 0; num_elements && i < *num_elements && i < count; i++) {
        if (array_of_datatypes)
            array_of_datatypes[i] = elements[i].type;
        if (array_of_displacements)
            array_of_displacements[i] = (MPI_Aint)elements[i].offset;
    }
    ompi_tool_store_text(types[event_index].name, name, name_len);
    ompi_tool_store_text(types[event_index].help, desc, desc_len);
    OMPI_TOOL_STORE(num_elements, count);
    OMPI_TOOL_STORE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    OMPI_TOOL_STORE(enumtype, MPI_T_ENUM_NULL);
    OMPI_TOOL_STORE(bind, MPI_T_BIND_MPI_COMM);
    return give_no_hints(info);
}

/* Registrations */

static struct registration *find(MPI_T_event_registration handle)
{
    return ompi_handle_find(OMPI_EVENT_REGISTRATION, handle);
}

int ompi_t_event_handle_alloc(int event_index, void *obj_handle, MPI_Info info,
                              MPI_T_event_registration *event_registration)
{
    (void)info;
    if (!is_type(event_index))
        return MPI_T_ERR_INVALID_INDEX;
    const struct ompi_comm *comm = ompi_bound_comm(obj_handle);
    if (!comm || !event_registration)
        return comm ? MPI_T_ERR_INVALID : MPI_T_ERR_INVALID_HANDLE;
    void *handle;
    struct registration *registration =
        ompi_handle_allocate(OMPI_EVENT_REGISTRATION, sizeof *registration, &handle);
    if (!registration)
        return MPI_T_ERR_MEMORY;
    *registration = (struct registration){
        {.comm = comm->object.handle, .type = (enum pml_event_type)event_index, .hear = hear},
        .handle = handle};
    *event_registration = handle;
    ompi_enter();
    ompi_subscribe(&registration->subscriber);
    ompi_leave();
    return MPI_SUCCESS;
}

int ompi_t_event_handle_free(MPI_T_event_registration event_registration, void *user_data,
                             MPI_T_event_free_cb_function *free_cb_function)
{
    struct registration *registration = find(event_registration);
    if (!registration)
        return MPI_T_ERR_INVALID_HANDLE;
    ompi_enter();
    ompi_unsubscribe(&registration->subscriber);
    ompi_handle_destroy(event_registration);
    registration->on_freed = free_cb_function;
    registration->free_state = user_data;
    const bool is_called = registration->is_freed = registration == called;
    ompi_leave();
    if (!is_called) {
        ompi_tool_leave();
        finish(registration);
        ompi_tool_enter();
    }
    return MPI_SUCCESS;
}

/* SAFETIES if it is none. */
static int level_of(MPI_T_cb_safety safety)
{
    int level = 0;
    while (level < SAFETIES && safeties[level] != safety)
        level++;
    return level;
}

int ompi_t_event_handle_set_info(MPI_T_event_registration event_registration, MPI_Info info)
{
    (void)info;
    return find(event_registration) ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

int ompi_t_event_handle_get_info(MPI_T_event_registration event_registration, MPI_Info *info_used)
{
    OMPI_TRY(ompi_t_event_handle_set_info(event_registration, MPI_INFO_NULL));
    return info_used ? give_no_hints(info_used) : MPI_T_ERR_INVALID;
}

int ompi_t_event_callback_set_info(MPI_T_event_registration event_registration,
                                   MPI_T_cb_safety cb_safety, MPI_Info info)
{
    OMPI_TRY(ompi_t_event_handle_set_info(event_registration, info));
    return level_of(cb_safety) < SAFETIES ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int ompi_t_event_callback_get_info(MPI_T_event_registration event_registration,
                                   MPI_T_cb_safety cb_safety, MPI_Info *info_used)
{
    OMPI_TRY(ompi_t_event_callback_set_info(event_registration, cb_safety, MPI_INFO_NULL));
    return ompi_t_event_handle_get_info(event_registration, info_used);
}

int ompi_t_event_register_callback(MPI_T_event_registration event_registration,
                                   MPI_T_cb_safety cb_safety, MPI_Info info, void *user_data,
                                   MPI_T_event_cb_function *event_cb_function)
{
    OMPI_TRY(ompi_t_event_callback_set_info(event_registration, cb_safety, info));
    ompi_enter();
    find(event_registration)->callbacks[level_of(cb_safety)] =
        (struct callback){event_cb_function, user_data};
    ompi_leave();
    return MPI_SUCCESS;
}

int ompi_t_event_set_dropped_handler(MPI_T_event_registration event_registration,
                                     MPI_T_event_dropped_cb_function *dropped_cb_function)
{
    OMPI_TRY(ompi_t_event_handle_set_info(event_registration, MPI_INFO_NULL));
    ompi_enter();
    find(event_registration)->on_dropped = dropped_cb_function;
    ompi_leave();
    return MPI_SUCCESS;
}

/* Instances */

static int resolve(MPI_T_event_instance handle, const void *result,
                   const struct instance **instance)
{
    *instance = shown;
    if (!*instance || (const void *)handle != *instance)
        return MPI_T_ERR_INVALID_HANDLE;
    return result ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int ompi_t_event_read(MPI_T_event_instance event_instance, int element_index, void *buffer)
{
    const struct instance *instance;
    OMPI_TRY(resolve(event_instance, buffer, &instance));
    if (element_index < 0 || element_index >= types[instance->type].element_count)
        return MPI_T_ERR_INVALID_INDEX;
    memcpy(buffer, (const char *)&instance->data + elements[element_index].offset,
           elements[element_index].size);
    return MPI_SUCCESS;
}

int ompi_t_event_copy(MPI_T_event_instance event_instance, void *buffer)
{
    const struct instance *instance;
    OMPI_TRY(resolve(event_instance, buffer, &instance));
    const int last = types[instance->type].element_count - 1;
    memcpy(buffer, &instance->data, elements[last].offset + elements[last].size);
    return MPI_SUCCESS;
}

int ompi_t_event_get_timestamp(MPI_T_event_instance event_instance, MPI_Count *event_timestamp)
{
    const struct instance *instance;
    OMPI_TRY(resolve(event_instance, event_timestamp, &instance));
    *event_timestamp = (MPI_Count)instance->time;
    return MPI_SUCCESS;
}

int ompi_t_event_get_source(MPI_T_event_instance event_instance, int *source_index)
{
    const struct instance *instance;
    OMPI_TRY(resolve(event_instance, source_index, &instance));
    return ompi_tool_give(source_index, 0);
}
