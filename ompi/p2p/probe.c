/* Probes, and the receives of messages that a probe has claimed. */
#include "mca/pml/fault/fault.h"
#include "ompi/p2p/message.h"

/* The object behind an MPI_Message. */
struct claim {
    struct pml_message *message;
    struct ompi_object *comm; /* retained */
};

struct search {
    struct pml_route route;
    struct pml_result result;
    struct pml_message **claimed;
    bool is_found;
    weft_status status;
};

static bool is_found(void *argument)
{
    struct search *search = argument;
    if (!search->is_found)
        search->is_found = pml_probe(&search->route, &search->result, search->claimed);
    return search->is_found;
}

enum patience { ONCE, UNTIL_FOUND };

static bool seek(struct search *search, enum patience patience)
{
    if (is_found(search))
        return true;
    if (patience == UNTIL_FOUND)
        search->status = pml_wait_on(&search->route, is_found, search, NULL);
    else
        pml_look_for(&search->route);
    if (opal_unlikely(search->route.team->is_impaired) && !is_found(search))
        search->status = pml_route_error(&search->route);
    return is_found(search);
}

/* The handle is made first, as a claimed message cannot be put back. */
static int seek_and_claim(struct search *search, enum patience patience, struct ompi_comm *comm,
                          MPI_Message *message)
{
    void *handle;
    struct claim *claim = ompi_handle_allocate(OMPI_MESSAGE, sizeof *claim, &handle);
    if (!claim)
        return ompi_no_memory();
    search->claimed = &claim->message;
    if (seek(search, patience)) {
        claim->comm = &comm->object;
        ompi_object_retain(claim->comm);
        *message = handle;
    } else {
        ompi_handle_destroy(handle);
        free(claim);
        *message = MPI_MESSAGE_NULL;
    }
    return MPI_SUCCESS;
}

/* With `message`, a matched probe. */
static int probe(int source, int tag, MPI_Comm comm, enum patience patience, int *flag,
                 MPI_Message *message, MPI_Status *status)
{
    struct search search = {.result.word = OMPI_NO_SENDER, .is_found = source == MPI_PROC_NULL};
    ompi_progress_now_and_then();
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &object));
    OMPI_TRY(ompi_route_check(source, tag, object, OMPI_RECEIVE, &search.route));
    OMPI_REQUIRE_POINTER(flag);
    OMPI_TRY(ompi_error_of(pml_team_message_error(object->team)));
    int error = MPI_SUCCESS;
    ompi_object_retain(&object->object); /* another thread may free it meanwhile */
    if (!message)
        seek(&search, patience);
    else if (source == MPI_PROC_NULL)
        *message = MPI_MESSAGE_NO_PROC;
    else
        error = seek_and_claim(&search, patience, object, message);
    ompi_object_release(&object->object);
    OMPI_TRY(error);
    OMPI_TRY(ompi_error_of(search.status));
    *flag = search.is_found;
    if (search.is_found)
        ompi_receive_outcome(WEFT_OK, search.result.word, search.result.bytes, status);
    return MPI_SUCCESS;
}

int ompi_probe(int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    return probe(source, tag, comm, UNTIL_FOUND, &(int){0}, NULL, status);
}

int ompi_iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    return probe(source, tag, comm, ONCE, flag, NULL, status);
}

int ompi_mprobe(int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status)
{
    OMPI_REQUIRE_POINTER(message);
    return probe(source, tag, comm, UNTIL_FOUND, &(int){0}, message, status);
}

int ompi_improbe(int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message,
                 MPI_Status *status)
{
    OMPI_REQUIRE_POINTER(message);
    return probe(source, tag, comm, ONCE, flag, message, status);
}

/* Starts the receive, and ends the message's handle. */
static int start_claimed(void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Message *message,
                         struct ompi_request **receive)
{
    struct opal_buffer buffer;
    struct claim *claim = NULL;
    OMPI_REQUIRE_INITIALIZED();
    OMPI_REQUIRE_POINTER(message);
    if (*message != MPI_MESSAGE_NO_PROC) {
        claim = ompi_handle_find(OMPI_MESSAGE, *message);
        OMPI_TRY(ompi_handle_check(claim, OMPI_MESSAGE, *message, "message", MPI_ERR_REQUEST));
    }
    struct ompi_object *comm = claim ? claim->comm : NULL;
    const int error = ompi_buffer_check(buf, count, datatype, &buffer);
    *receive = error ? NULL : ompi_request_create(sizeof **receive, &ompi_receive_ops, comm);
    if (!*receive) {
        ompi_blame(comm);
        return error ? error : MPI_ERR_NO_MEM;
    }
    if (claim) {
        (*receive)->type = ompi_hold_type(&buffer);
        (*receive)->engine.context = ((struct ompi_comm *)comm)->team->context;
        pml_imrecv(ompi_engine.worker, &(*receive)->engine, claim->message, &buffer);
        ompi_handle_destroy(*message);
        ompi_object_release(comm);
        free(claim);
    } else {
        ompi_complete_at_once(&(*receive)->engine);
    }
    *message = MPI_MESSAGE_NULL;
    return MPI_SUCCESS;
}

int ompi_imrecv(void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Message *message,
                MPI_Request *request)
{
    struct ompi_request *receive;
    OMPI_REQUIRE_POINTER(request);
    OMPI_TRY(start_claimed(buf, count, datatype, message, &receive));
    *request = receive->handle;
    return MPI_SUCCESS;
}

int ompi_mrecv(void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Message *message,
               MPI_Status *status)
{
    struct ompi_request *receive;
    OMPI_TRY(start_claimed(buf, count, datatype, message, &receive));
    pml_wait(ompi_engine.worker, &receive->engine);
    const int error = ompi_request_blame(receive, ompi_receive_query(receive, status));
    ompi_request_destroy(receive);
    return error;
}
