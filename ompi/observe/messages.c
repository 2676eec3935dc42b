/* Compares each message's type signature, which comes as a note, with that of its receive. */
#include <search.h>
#include <stdlib.h>

#include "ompi/observe/check.h"
#include "ompi/observe/hooks.h"
#include "ompi/observe/origin.h"

enum { ELEMENT_BITS = 8 };

/* The engine knows no types of dense buffers, so a receive is found again by its buffer. */
struct receive {
    struct opal_buffer buffer;
    const struct ompi_datatype *type; /* retained */
    struct ompi_origin origin;
};

struct persistent {
    MPI_Request request;
    enum ompi_direction direction;
    struct pml_route route;
    struct receive data;
};

static void *receives; /* a tree of those that no message has matched */
static struct ompi_records persistents = {.record_size = sizeof(struct persistent)};

static int compare_buffers(const void *a, const void *b)
{
    const struct opal_buffer *left = a, *right = b;
    const uintptr_t first[] = {(uintptr_t)left->base, (uintptr_t)left->type};
    const uintptr_t second[] = {(uintptr_t)right->base, (uintptr_t)right->type};
    return memcmp(first, second, sizeof first);
}

static void free_receive(void *receive)
{
    opal_datatype_release(&((struct receive *)receive)->type->layout);
    free(receive);
}

/* NULL if there is none. */
static struct receive *take_receive(const struct opal_buffer *buffer)
{
    struct receive *const *node = tfind(buffer, &receives, compare_buffers);
    struct receive *receive = node ? *node : NULL;
    if (receive)
        tdelete(buffer, &receives, compare_buffers);
    return receive;
}

/* Without memory, the receive goes unchecked. */
static void expect(const struct receive *model)
{
    struct receive *receive = take_receive(&model->buffer);
    if (receive)
        free_receive(receive);
    if (!(receive = malloc(sizeof *receive)))
        return;
    *receive = *model;
    opal_datatype_retain(&receive->type->layout);
    if (!tsearch(receive, &receives, compare_buffers))
        free_receive(receive);
}

static void announce(const struct pml_route *to, const struct ompi_datatype *type, size_t bytes)
{
    const struct ompi_signature signature = ompi_signature_of(type, bytes);
    pml_send_note(to, bytes, signature.hash << ELEMENT_BITS | signature.element);
}

static bool has_data(const struct ompi_arguments *given, enum ompi_direction direction,
                     struct ompi_message *message)
{
    return ompi_message_check(*given, direction, message) == MPI_SUCCESS &&
           given->rank != MPI_PROC_NULL && message->buffer.bytes > 0;
}

void ompi_check_send(const struct ompi_arguments *given)
{
    struct ompi_message message;
    if (has_data(given, OMPI_SEND, &message))
        announce(&message.route, ompi_datatype_find(given->datatype), message.buffer.bytes);
}

void ompi_check_receive(const char *call, const struct ompi_arguments *given)
{
    struct opal_buffer buffer;
    if (given->rank != MPI_PROC_NULL &&
        ompi_buffer_check(given->buf, given->count, given->datatype, &buffer) == MPI_SUCCESS &&
        buffer.bytes > 0)
        expect(
            &(struct receive){buffer, ompi_datatype_find(given->datatype), ompi_origin_here(call)});
}

static void forget_persistent(struct persistent *record)
{
    if (record->request)
        opal_datatype_release(&record->data.type->layout);
    record->request = NULL;
}

void ompi_check_persistent(const char *call, MPI_Request request, enum ompi_direction direction,
                           const struct ompi_arguments *given)
{
    struct ompi_message message;
    struct persistent *record = ompi_record_of(&persistents, request);
    if (!record || !has_data(given, direction, &message))
        return;
    forget_persistent(record);
    *record = (struct persistent){
        request,
        direction,
        message.route,
        {message.buffer, ompi_datatype_find(given->datatype), ompi_origin_here(call)}};
    opal_datatype_retain(&record->data.type->layout);
}

void ompi_check_forget_request(MPI_Request request)
{
    struct persistent *record = ompi_record_of(&persistents, request);
    if (record)
        forget_persistent(record);
}

void ompi_check_start(MPI_Request request)
{
    const struct persistent *record = ompi_record_of(&persistents, request);
    if (!record || record->request != request)
        return;
    if (record->direction == OMPI_SEND)
        announce(&record->route, record->data.type, record->data.buffer.bytes);
    else
        expect(&record->data);
}

void ompi_check_match(const struct pml_event *event)
{
    struct receive *receive = take_receive(event->buffer);
    if (!receive)
        return;
    const struct ompi_signature sent = {event->length, event->note >> ELEMENT_BITS,
                                        event->note % (1U << ELEMENT_BITS)};
    const struct ompi_signature taken = ompi_signature_of(receive->type, event->length);
    if (event->note && !ompi_signatures_match(sent, taken))
        ompi_report_mistake(&receive->origin,
                            "the type signatures differ. The message from rank %d with tag %d "
                            "holds %s, but the receive takes %s",
                            pml_source_of(event->word), pml_tag_of(event->word),
                            ompi_signature_text(sent).text, ompi_signature_text(taken).text);
    free_receive(receive);
}

void ompi_check_forget_messages(void)
{
    tdestroy(receives, free_receive);
    receives = NULL;
    for (size_t i = 0; i < persistents.count; i++)
        forget_persistent(ompi_record_of(&persistents, ompi_handle_from_int((int)i)));
    ompi_records_clear(&persistents);
}

void ompi_check_access(const char *call, MPI_Count count, MPI_Datatype datatype,
                       MPI_Count target_count, MPI_Datatype target_datatype)
{
    const size_t bytes =
        opal_min(ompi_bytes_of(count, datatype), ompi_bytes_of(target_count, target_datatype));
    if (bytes == 0)
        return;
    const struct ompi_signature own = ompi_signature_of(ompi_datatype_find(datatype), bytes);
    const struct ompi_signature target =
        ompi_signature_of(ompi_datatype_find(target_datatype), bytes);
    if (ompi_signatures_match(own, target))
        return;
    const struct ompi_origin origin = ompi_origin_here(call);
    ompi_report_mistake(&origin, "the type signatures differ. The origin has %s, and the target %s",
                        ompi_signature_text(own).text, ompi_signature_text(target).text);
}
