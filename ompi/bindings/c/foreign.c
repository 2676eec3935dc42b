#include "ompi/bindings/c/foreign.h"

#include <assert.h>
#include <string.h>

#include "ompi/bindings/c/convert.h"
#include "ompi/comm/comm.h"
#include "ompi/core/request.h"
#include "ompi/datatype/datatype.h"
#include "ompi/file/file.h"
#include "ompi/rma/window.h"

/* MPI_Grequest_start has three callbacks. */
static _Thread_local struct offer {
    const void *argument;
    size_t size; /* 0 if there is no offer */
    char converted[sizeof(struct ompi_reduce_callback)];
} offers[3];

void ompi_foreign_offer(int position, const void *argument, const void *converted, size_t size)
{
    assert(position < (int)opal_count_of(offers) && size <= sizeof offers->converted);
    offers[position].argument = argument;
    offers[position].size = size;
    memcpy(offers[position].converted, converted, size);
}

void ompi_foreign_withdraw(void)
{
    memset(offers, 0, sizeof offers);
}

/* A profiler's own calls have other arguments, and so leave the offer alone. */
void ompi_c_take_offer(int position, const void *argument, void *converted, size_t size)
{
    struct offer *offer = &offers[position];
    if (offer->size != size || offer->argument != argument)
        return;
    memcpy(converted, offer->converted, size);
    offer->size = 0;
}

int ompi_foreign_raise(const char *call, const void *subject, int code, const char *argument,
                       const char *complaint)
{
    return ompi_raise(call, subject, ompi_fail(code, "%s %s", argument, complaint));
}

const struct opal_datatype *ompi_foreign_layout(MPI_Datatype datatype)
{
    const struct ompi_datatype *type = ompi_datatype_find(datatype);
    return type && type->is_committed ? &type->layout : NULL;
}

struct ompi_comm_shape ompi_foreign_shape(MPI_Comm comm)
{
    const struct ompi_comm *object = ompi_handle_find(OMPI_COMM, comm);
    if (!object)
        return (struct ompi_comm_shape){0};
    const struct ompi_topology *topology = object->topology;
    return (struct ompi_comm_shape){.rank = object->rank,
                                    .size = object->group->size,
                                    .peers = object->peers,
                                    .indegree = topology ? topology->indegree : 0,
                                    .outdegree = topology ? topology->outdegree : 0,
                                    .is_inter = ompi_comm_is_inter(object)};
}

void ompi_foreign_stage_request(MPI_Request request, struct ompi_stage *stage)
{
    ompi_enter();
    ompi_request_stage(ompi_table_find(&ompi_request_handles, OMPI_REQUEST, request), stage);
    ompi_leave();
}

void ompi_foreign_stage_file(MPI_File fh, struct ompi_stage *stage)
{
    ompi_enter();
    const struct ompi_file *file = ompi_handle_find(OMPI_FILE, fh);
    ompi_request_stage(file->split, stage);
    ompi_leave();
}

static int flush(int rank, MPI_Win win)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    return ompi_win_error_of(window->osc->ops->flush(window->osc, rank, true));
}

int ompi_foreign_flush(const char *call, int rank, MPI_Win win)
{
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    ompi_enter_call(call);
    const int outcome = flush(rank, win);
    ompi_leave();
    return outcome ? ompi_raise(call, win, outcome) : MPI_SUCCESS;
}
