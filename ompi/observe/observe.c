/* Turns the tools on and off, and hands each of them the calls and the engine's events. */
#include "mca/base/catalog.h"
#include "mca/base/globals.h"
#include "mca/pml/tally.h"
#include "mca/pml/team_names.h"
#include "ompi/mpi_t/bound.h"
#include "ompi/observe/check.h"
#include "ompi/observe/origin.h"
#include "ompi/observe/profile.h"
#include "ompi/rma/window.h"

struct ompi_observing ompi_observing;

struct persistent {
    MPI_Request request;
    uint64_t bytes;
    int peer;
    bool is_message;
};

static struct ompi_records persistents = {.record_size = sizeof(struct persistent)};

static void on_event(const struct pml_event *event)
{
    if (event->type == PML_EVENT_TAKEN)
        ompi_profile_note_unexpected(event->queue_length);
    if (ompi_observing.checks && event->buffer)
        ompi_check_match(event);
    ompi_subscribers_tell(event);
}

static void follow_engine(struct pml_worker *worker)
{
    const bool sees_arrivals = ompi_observing.checks || ompi_has_subscribers();
    ompi_observing.is_on = sees_arrivals || ompi_observing.times || ompi_observing.leaks;
    pml_observe(worker, ompi_observing.is_on ? on_event : NULL, sees_arrivals);
}

void ompi_observe_subscribers(void)
{
    if (ompi_engine.worker)
        follow_engine(ompi_engine.worker);
}

/* The slots of communicators change only under the lock. */
static const char *name_of_team(uint32_t context)
{
    const struct ompi_slots *slots = atomic_load(&ompi_handles.slots);
    for (const struct ompi_slot *slot = slots->at; slot <= slots->at + slots->mask; slot++) {
        const struct ompi_comm *comm = slot->kind == OMPI_COMM ? slot->object : NULL;
        if (comm && comm->team->context == context)
            return comm->name;
    }
    return "";
}

void ompi_observe_open(struct pml_worker *worker)
{
    uint32_t signals = 0;
    opal_stack_parse_signals(mca_globals.stack_signals, &signals, NULL);
    opal_stack_open(mca_component_directory());
    opal_stack_catch(worker->job->self.rank, signals);

    struct opal_mpirun_wishes *wishes = &opal_mpirun_wishes;
    if (mca_globals.monitoring && !wishes->listens && worker->job->self.rank == 0)
        opal_log("ignoring pml_monitoring_enable: only Weft's mpirun can show a profile");
    wishes->profile |= mca_globals.monitoring && wishes->listens;
    ompi_observing =
        (struct ompi_observing){.times = wishes->profile || wishes->trace,
                                .checks = mca_globals.check,
                                .leaks = mca_globals.check || mca_globals.show_handle_leaks};
    pml_enter(worker);
    pml_name_teams(name_of_team);
    follow_engine(worker);
    pml_leave(worker);
}

void ompi_observe_close(void)
{
    ompi_enter();
    pml_observe(ompi_engine.worker, NULL, false);
    pml_name_teams(NULL);
    ompi_observing = (struct ompi_observing){0};
    ompi_check_forget_messages();
    ompi_records_clear(&persistents);
    ompi_leave();
}

void ompi_observe_first_use(void)
{
    if (!ompi_observing.times)
        return;
    ompi_enter();
    const bool has_memory = ompi_profile_begin();
    ompi_observing.traces = has_memory && opal_mpirun_wishes.trace && ompi_trace_begin();
    ompi_leave();
    if (!has_memory || ompi_observing.traces != opal_mpirun_wishes.trace)
        opal_log("out of memory: the %s will lack this rank", has_memory ? "trace" : "profile");
}

void ompi_observe_last_use(void)
{
    ompi_enter();
    ompi_profile_end();
    ompi_check_finish_collectives();
    if (ompi_observing.leaks)
        ompi_report_leaks();
    ompi_leave();
}

void ompi_observe_begin(struct ompi_observation *seen, const char *call, const void *caller,
                        MPI_Comm comm)
{
    *seen = (struct ompi_observation){
        .call = call, .caller = caller, .comm = ompi_handle_find(OMPI_COMM, comm), .peer = -1};
    if (ompi_observing.times)
        ompi_profile_enter(seen);
}

void ompi_observe_end(struct ompi_observation *seen, int outcome)
{
    if (opal_unlikely(outcome != MPI_SUCCESS || seen->peer == MPI_PROC_NULL)) {
        seen->bytes = 0;
        seen->is_message = false;
    }
    if (ompi_observing.times)
        ompi_profile_leave(seen);
    /* A callback's own calls would replace the reason for a failure. */
    if (opal_unlikely(ompi_events_are_due) && outcome == MPI_SUCCESS)
        ompi_events_deliver();
}

/* The component counts any other access that needs no message. */
void ompi_see_access(const struct ompi_observation *seen, MPI_Win win)
{
    const struct ompi_win *window = pml_tallies() ? ompi_handle_find(OMPI_WIN, win) : NULL;
    if (window && seen->peer >= 0 && osc_part_of(window->osc, seen->peer)->is_mapped)
        pml_tally(window->osc->team, seen->peer, PML_BY_WINDOW, seen->bytes);
}

void ompi_see_persistent(struct ompi_observation *seen, MPI_Request request)
{
    struct persistent *record = ompi_record_of(&persistents, request);
    if (record && seen->peer != MPI_PROC_NULL)
        *record = (struct persistent){request, seen->bytes, seen->peer, seen->is_message};
    else if (record)
        record->request = NULL;
    seen->bytes = 0;
    seen->is_message = false;
    if (ompi_observing.checks)
        ompi_check_forget_request(request);
}

void ompi_see_starts(struct ompi_observation *seen, int count, const MPI_Request requests[],
                     const struct ompi_array_format *format)
{
    for (int i = 0; requests && i < count; i++) {
        MPI_Request request = ompi_request_at(format, requests, i);
        const struct ompi_request *object =
            ompi_table_find(&ompi_request_handles, OMPI_REQUEST, request);
        const struct persistent *record =
            object && !object->is_active ? ompi_record_of(&persistents, request) : NULL;
        if (!record || record->request != request)
            continue;
        seen->bytes += record->bytes;
        seen->peer = count == 1 ? record->peer : -1;
        if (record->is_message)
            ompi_profile_note_message(record->bytes);
        if (ompi_observing.checks)
            ompi_check_start(request);
    }
}
