/* Buffered sends. Everything here needs the lock, and may drop it for a while. */
#ifndef OMPI_P2P_BUFFERED_H
#define OMPI_P2P_BUFFERED_H

struct ompi_message;
struct ompi_send_buffer;

/* Copies the message, against the buffer of its communicator, its session or the process. */
int ompi_send_buffered(const struct ompi_message *message);

/* Waits for its messages and detaches it, if `*buffer` is not NULL. */
void ompi_send_buffer_close(struct ompi_send_buffer **buffer);
void ompi_process_buffer_close(void);

#endif
