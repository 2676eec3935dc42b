#include "ompi/mpi_t/bound.h"

#include "mca/base/catalog.h"
#include "ompi/core/abi.h"

static struct opal_list subscribers = {&subscribers, &subscribers};

void ompi_subscribe(struct ompi_subscriber *subscriber)
{
    opal_list_append(&subscribers, &subscriber->link);
    ompi_observe_subscribers();
}

void ompi_unsubscribe(struct ompi_subscriber *subscriber)
{
    opal_list_remove(&subscriber->link);
    ompi_observe_subscribers();
}

bool ompi_has_subscribers(void)
{
    return !opal_list_is_empty(&subscribers);
}

void ompi_subscribers_tell(const struct pml_event *event)
{
    opal_list_for_each (link, &subscribers) {
        struct ompi_subscriber *subscriber = opal_container_of(link, struct ompi_subscriber, link);
        const struct ompi_comm *comm =
            subscriber->type == event->type ? ompi_handle_find(OMPI_COMM, subscriber->comm) : NULL;
        if (!comm)
            continue;
        const int rank = event->type == PML_EVENT_CONNECTED
                             ? pml_group_find(comm->targets, event->peer)
                         : event->context == comm->team->context ? pml_source_of(event->word)
                                                                 : -1;
        if (rank >= 0)
            subscriber->hear(subscriber, (struct ompi_event_data){rank, pml_tag_of(event->word),
                                                                  (MPI_Count)event->length});
    }
}

struct ompi_comm *ompi_bound_comm(const void *obj_handle)
{
    if (!obj_handle)
        return NULL;
    return ompi_handle_find(OMPI_COMM, ompi_abi.load_comm ? ompi_abi.load_comm(obj_handle)
                                                          : *(const MPI_Comm *)obj_handle);
}

const struct mca_component *ompi_bound_owner(void)
{
    struct mca_component_info info;
    for (size_t i = 0; mca_component_at(i, &info); i++)
        if (strcmp(info.framework, "pml") == 0 && strcmp(info.name, "base") != 0)
            return info.component;
    return NULL;
}
