/* An attached buffer serves as a budget, and the copies live on the heap. So a message never fails
 * for fragmentation, and MPI_BUFFER_AUTOMATIC is just a budget without a limit. */
#include "ompi/p2p/buffered.h"

#include "ompi/core/session.h"
#include "ompi/p2p/message.h"

struct ompi_send_buffer {
    void *address;
    size_t size, used;
    struct opal_list entries; /* oldest first; the first is never a flush */
};

/* A message on its way, or a flush that ends when all entries before it have. */
struct entry {
    struct opal_list link;
    struct ompi_send_buffer *buffer;
    struct ompi_request *flush;
    struct pml_request send;
    size_t bytes;
    char data[];
};

static struct ompi_send_buffer *process_buffer;

static void complete_flushes(struct ompi_send_buffer *buffer)
{
    opal_list_for_each (link, &buffer->entries) {
        struct entry *entry = opal_container_of(link, struct entry, link);
        if (!entry->flush)
            return;
        opal_list_remove(link);
        ompi_request_complete(entry->flush, WEFT_OK);
        free(entry);
    }
}

static void on_sent(struct pml_request *send)
{
    struct entry *entry = opal_container_of(send, struct entry, send);
    struct ompi_send_buffer *buffer = entry->buffer;
    buffer->used -= entry->bytes;
    opal_list_remove(&entry->link);
    free(entry);
    complete_flushes(buffer);
}

static struct ompi_send_buffer *buffer_for(const struct ompi_comm *comm)
{
    const struct ompi_session *session = ompi_handle_find(OMPI_SESSION, comm->session);
    if (comm->send_buffer)
        return comm->send_buffer;
    return session && session->send_buffer ? session->send_buffer : process_buffer;
}

static bool has_room(const struct ompi_send_buffer *buffer, size_t bytes)
{
    return buffer->address == MPI_BUFFER_AUTOMATIC || bytes <= buffer->size - buffer->used;
}

static int send_copy(const struct ompi_message *message)
{
    const size_t bytes = message->buffer.bytes;
    if (message->route.rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    struct ompi_send_buffer *buffer = buffer_for(message->comm);
    /* Earlier messages may have been received, with only the news of it still to be read. */
    for (bool is_moving = true; buffer && !has_room(buffer, bytes) && is_moving;) {
        is_moving = pml_progress(ompi_engine.worker) > 0;
        buffer = buffer_for(message->comm);
    }
    OMPI_REQUIRE(buffer, MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
    OMPI_REQUIRE(has_room(buffer, bytes), MPI_ERR_BUFFER,
                 "the message takes %zu bytes, but only %zu of the attached buffer's %zu are free",
                 bytes, buffer->size - buffer->used, buffer->size);

    struct entry *entry = malloc(sizeof *entry + bytes);
    if (!entry)
        return ompi_no_memory();
    *entry = (struct entry){.buffer = buffer, .bytes = bytes};
    const struct opal_buffer copy = opal_buffer_of_bytes(entry->data, bytes);
    opal_buffer_copy(&copy, &message->buffer);
    buffer->used += bytes;
    opal_list_append(&buffer->entries, &entry->link);
    pml_isend(&entry->send, &message->route, &copy, PML_STANDARD);
    ompi_when_done(&entry->send, on_sent);
    return MPI_SUCCESS;
}

int ompi_send_buffered(const struct ompi_message *message)
{
    ompi_object_retain(&message->comm->object); /* another thread may free it meanwhile */
    const int error = send_copy(message);
    ompi_object_release(&message->comm->object);
    return error;
}

static bool is_drained(void *buffer)
{
    return opal_list_is_empty(&((struct ompi_send_buffer *)buffer)->entries);
}

void ompi_send_buffer_close(struct ompi_send_buffer **buffer)
{
    struct ompi_send_buffer *closing = *buffer;
    *buffer = NULL;
    if (closing)
        pml_wait_until(ompi_engine.worker, is_drained, closing);
    free(closing);
}

void ompi_process_buffer_close(void)
{
    ompi_send_buffer_close(&process_buffer);
}

/* The calls */

int ompi_ibsend(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                MPI_Comm comm, MPI_Request *request)
{
    const struct ompi_arguments given = {buf, count, datatype, dest, tag, comm};
    struct ompi_message message;
    OMPI_TRY(ompi_message_check(given, OMPI_SEND, &message));
    OMPI_REQUIRE_POINTER(request);
    OMPI_TRY(ompi_send_buffered(&message));
    *request = OMPI_REQUEST_DONE;
    return MPI_SUCCESS;
}

int ompi_bsend(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
               MPI_Comm comm)
{
    return ompi_ibsend(buf, count, datatype, dest, tag, comm, &(MPI_Request){0});
}

/* What a buffer can be attached to: a communicator, a session or, with OMPI_UNUSED, the process. */
struct owner {
    struct ompi_send_buffer **buffer;
    struct ompi_object *subject;
};

static int find_owner(enum ompi_kind kind, void *handle, struct owner *owner)
{
    if (kind == OMPI_COMM) {
        MPI_Comm comm = handle;
        struct ompi_comm *object;
        OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
        *owner = (struct owner){&object->send_buffer, &object->object};
    } else if (kind == OMPI_SESSION) {
        MPI_Session session = handle;
        struct ompi_session *object;
        OMPI_TRY(ompi_session_resolve(session, &object));
        *owner = (struct owner){&object->send_buffer, &object->object};
    } else {
        OMPI_REQUIRE_INITIALIZED();
        *owner = (struct owner){&process_buffer, NULL};
    }
    return MPI_SUCCESS;
}

static int attach(enum ompi_kind kind, void *handle, void *buffer, MPI_Count size)
{
    struct owner owner;
    OMPI_TRY(find_owner(kind, handle, &owner));
    if (buffer == MPI_BUFFER_AUTOMATIC)
        size = 0;
    OMPI_REQUIRE_NATURAL(size, MPI_ERR_ARG);
    OMPI_REQUIRE(buffer || size == 0, MPI_ERR_BUFFER, "buffer is NULL");
    OMPI_REQUIRE(!*owner.buffer, MPI_ERR_BUFFER, "a buffer is already attached");
    struct ompi_send_buffer *attached = malloc(sizeof *attached);
    if (!attached)
        return ompi_no_memory();
    *attached = (struct ompi_send_buffer){.address = buffer, .size = (size_t)size};
    opal_list_init(&attached->entries);
    *owner.buffer = attached;
    return MPI_SUCCESS;
}

/* Without a buffer this gives NULL and 0, so that a library can save and restore whatever is there.
 */
static int detach(enum ompi_kind kind, void *handle, void *buffer_addr, struct ompi_counts size)
{
    struct owner owner;
    OMPI_TRY(find_owner(kind, handle, &owner));
    OMPI_REQUIRE_POINTER(buffer_addr);
    OMPI_REQUIRE(size.values, MPI_ERR_ARG, "size is NULL");
    const struct ompi_send_buffer *buffer = *owner.buffer;
    *(void **)buffer_addr = buffer ? buffer->address : NULL;
    ompi_count_store(size, 0, buffer ? (MPI_Count)buffer->size : 0);
    ompi_send_buffer_close(owner.buffer);
    return MPI_SUCCESS;
}

static int start_flush(enum ompi_kind kind, void *handle, MPI_Request *request)
{
    static const struct ompi_request_ops ops;
    struct owner owner;
    OMPI_TRY(find_owner(kind, handle, &owner));
    OMPI_REQUIRE_POINTER(request);
    *request = OMPI_REQUEST_DONE;
    if (!*owner.buffer || is_drained(*owner.buffer))
        return MPI_SUCCESS;
    struct entry *entry = calloc(1, sizeof *entry);
    if (entry)
        entry->flush = ompi_request_create(sizeof *entry->flush, &ops, owner.subject);
    if (!entry || !entry->flush) {
        free(entry);
        return ompi_no_memory();
    }
    opal_list_append(&(*owner.buffer)->entries, &entry->link);
    *request = entry->flush->handle;
    return MPI_SUCCESS;
}

static int flush(enum ompi_kind kind, void *handle)
{
    MPI_Request started;
    ompi_progress_now_and_then();
    OMPI_TRY(start_flush(kind, handle, &started));
    struct ompi_request *request;
    OMPI_TRY(ompi_request_resolve(started, &request));
    pml_wait(ompi_engine.worker, &request->engine);
    return ompi_request_destroy(request);
}

int ompi_buffer_attach(void *buffer, MPI_Count size)
{
    return attach(OMPI_UNUSED, NULL, buffer, size);
}

int ompi_buffer_detach(void *buffer_addr, struct ompi_counts size)
{
    return detach(OMPI_UNUSED, NULL, buffer_addr, size);
}

int ompi_buffer_flush(void)
{
    return flush(OMPI_UNUSED, NULL);
}

int ompi_buffer_iflush(MPI_Request *request)
{
    return start_flush(OMPI_UNUSED, NULL, request);
}

int ompi_comm_attach_buffer(MPI_Comm comm, void *buffer, MPI_Count size)
{
    return attach(OMPI_COMM, comm, buffer, size);
}

int ompi_comm_detach_buffer(MPI_Comm comm, void *buffer_addr, struct ompi_counts size)
{
    return detach(OMPI_COMM, comm, buffer_addr, size);
}

int ompi_comm_flush_buffer(MPI_Comm comm)
{
    return flush(OMPI_COMM, comm);
}

int ompi_comm_iflush_buffer(MPI_Comm comm, MPI_Request *request)
{
    return start_flush(OMPI_COMM, comm, request);
}

int ompi_session_attach_buffer(MPI_Session session, void *buffer, MPI_Count size)
{
    return attach(OMPI_SESSION, session, buffer, size);
}

int ompi_session_detach_buffer(MPI_Session session, void *buffer_addr, struct ompi_counts size)
{
    return detach(OMPI_SESSION, session, buffer_addr, size);
}

int ompi_session_flush_buffer(MPI_Session session)
{
    return flush(OMPI_SESSION, session);
}

int ompi_session_iflush_buffer(MPI_Session session, MPI_Request *request)
{
    return start_flush(OMPI_SESSION, session, request);
}
