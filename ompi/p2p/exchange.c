/* A send and a receive in one call. */
#include "mca/pml/fault/fault.h"
#include "ompi/p2p/message.h"

struct exchange {
    struct ompi_message out, in;
    struct pml_request send, receive;
    void *copy; /* of what goes out, when what comes in replaces it */
};

enum overlap { APART, REPLACING };

static int prepare(struct exchange *exchange, const struct ompi_arguments *out,
                   const struct ompi_arguments *in, enum overlap overlap)
{
    OMPI_TRY(ompi_message_check(*out, OMPI_SEND, &exchange->out));
    OMPI_TRY(ompi_message_check(*in, OMPI_RECEIVE, &exchange->in));
    struct opal_buffer *outgoing = &exchange->out.buffer;
    exchange->copy = NULL;
    if (overlap == REPLACING && outgoing->bytes > 0 && out->rank != MPI_PROC_NULL &&
        in->rank != MPI_PROC_NULL) {
        exchange->copy = malloc(outgoing->bytes);
        if (!exchange->copy)
            return ompi_no_memory();
        opal_buffer_pack(outgoing, 0, exchange->copy, outgoing->bytes);
        *outgoing = opal_buffer_of_bytes(exchange->copy, outgoing->bytes);
    }
    ompi_hold_type(outgoing);
    ompi_hold_type(&exchange->in.buffer);
    return MPI_SUCCESS;
}

static void start(struct exchange *exchange)
{
    exchange->send.callback = exchange->receive.callback = NULL;
    ompi_start_receive(&exchange->receive, &exchange->in);
    if (opal_unlikely(exchange->in.route.rank == MPI_ANY_SOURCE))
        pml_forbid_pending(ompi_engine.worker, &exchange->receive);
    ompi_start_send(&exchange->send, &exchange->out, PML_STANDARD);
}

static int outcome(const struct exchange *exchange, MPI_Status *status)
{
    const struct pml_request *receive = &exchange->receive;
    OMPI_TRY(ompi_receive_outcome(receive->status, receive->word, receive->received, status));
    return ompi_error_of(exchange->send.status);
}

static void clean_up(struct exchange *exchange)
{
    opal_datatype_release(exchange->out.buffer.type);
    opal_datatype_release(exchange->in.buffer.type);
    free(exchange->copy);
}

static int exchange_now(const struct ompi_arguments *out, const struct ompi_arguments *in,
                        enum overlap overlap, MPI_Status *status)
{
    struct exchange exchange;
    ompi_progress_now_and_then();
    OMPI_TRY(prepare(&exchange, out, in, overlap));
    start(&exchange);
    if (!exchange.send.is_done)
        pml_wait(ompi_engine.worker, &exchange.send);
    if (!exchange.receive.is_done)
        pml_wait(ompi_engine.worker, &exchange.receive);
    clean_up(&exchange);
    return outcome(&exchange, status);
}

struct exchange_request {
    struct ompi_request request;
    struct exchange exchange;
    int halves_left;
};

static void finish_half(struct exchange_request *work)
{
    if (--work->halves_left > 0)
        return;
    clean_up(&work->exchange);
    ompi_request_complete(&work->request, WEFT_OK);
}

static void on_sent(struct pml_request *send)
{
    finish_half(opal_container_of(send, struct exchange_request, exchange.send));
}

static void on_received(struct pml_request *receive)
{
    finish_half(opal_container_of(receive, struct exchange_request, exchange.receive));
}

static int query(struct ompi_request *request, MPI_Status *status)
{
    return outcome(&((struct exchange_request *)request)->exchange, status);
}

static int exchange_later(const struct ompi_arguments *out, const struct ompi_arguments *in,
                          enum overlap overlap, MPI_Request *request)
{
    static const struct ompi_request_ops ops = {.query = query};
    struct exchange prepared = {0};
    OMPI_REQUIRE_POINTER(request);
    OMPI_TRY(prepare(&prepared, out, in, overlap));
    struct exchange_request *work =
        ompi_request_create(sizeof *work, &ops, &prepared.in.comm->object);
    if (!work) {
        clean_up(&prepared);
        return MPI_ERR_NO_MEM;
    }
    *request = work->request.handle;
    work->exchange = prepared;
    work->halves_left = 2;
    start(&work->exchange);
    ompi_when_done(&work->exchange.send, on_sent);
    ompi_when_done(&work->exchange.receive, on_received);
    return MPI_SUCCESS;
}

int ompi_sendrecv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest,
                  int sendtag, void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                  int source, int recvtag, MPI_Comm comm, MPI_Status *status)
{
    const struct ompi_arguments out = {sendbuf, sendcount, sendtype, dest, sendtag, comm};
    const struct ompi_arguments in = {recvbuf, recvcount, recvtype, source, recvtag, comm};
    return exchange_now(&out, &in, APART, status);
}

int ompi_isendrecv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest,
                   int sendtag, void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                   int source, int recvtag, MPI_Comm comm, MPI_Request *request)
{
    const struct ompi_arguments out = {sendbuf, sendcount, sendtype, dest, sendtag, comm};
    const struct ompi_arguments in = {recvbuf, recvcount, recvtype, source, recvtag, comm};
    return exchange_later(&out, &in, APART, request);
}

int ompi_sendrecv_replace(void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int sendtag,
                          int source, int recvtag, MPI_Comm comm, MPI_Status *status)
{
    const struct ompi_arguments out = {buf, count, datatype, dest, sendtag, comm};
    const struct ompi_arguments in = {buf, count, datatype, source, recvtag, comm};
    return exchange_now(&out, &in, REPLACING, status);
}

int ompi_isendrecv_replace(void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int sendtag,
                           int source, int recvtag, MPI_Comm comm, MPI_Request *request)
{
    const struct ompi_arguments out = {buf, count, datatype, dest, sendtag, comm};
    const struct ompi_arguments in = {buf, count, datatype, source, recvtag, comm};
    return exchange_later(&out, &in, REPLACING, request);
}
