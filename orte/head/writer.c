#include "orte/head/writer.h"

#include "opal/system.h"

struct outcome {
    struct orte_writer *writer;
    size_t length;
};

static void on_outcome(uint32_t error, struct orte_reader *news)
{
    struct outcome outcome;
    orte_take(news, &outcome, sizeof outcome);
    outcome.writer->backlog -= outcome.length;
    outcome.writer->on_written(outcome.writer->fd, (int)error);
}

/* Writes what is queued. The two buffers take turns, so that neither is allocated again. */
static void write_batch(struct orte_writer *writer, struct orte_bytes *batch)
{
    opal_lock(&writer->lock);
    while (writer->queue.length == 0)
        pthread_cond_wait(&writer->has_work, &writer->lock.handle);
    const struct orte_bytes emptied = {batch->data, 0, batch->capacity};
    *batch = writer->queue;
    writer->queue = emptied;
    opal_unlock(&writer->lock);

    const struct outcome outcome = {writer, batch->length};
    const int error = opal_write_all(writer->fd, batch->data, batch->length);
    struct orte_bytes news = {0};
    orte_put(&news, &outcome, sizeof outcome);
    orte_post(on_outcome, (uint32_t)error, &news);
}

static void *write_for_ever(void *writer)
{
    struct orte_bytes batch = {0};
    for (;;)
        write_batch(writer, &batch);
    return NULL;
}

void orte_writer_init(struct orte_writer *writer, int fd, void (*on_written)(int, int))
{
    *writer = (struct orte_writer){.fd = fd, .on_written = on_written};
    opal_mutex_init(&writer->lock);
    pthread_cond_init(&writer->has_work, NULL);
}

void orte_writer_put(struct orte_writer *writer, const void *data, size_t length)
{
    if (length == 0)
        return;
    opal_lock(&writer->lock);
    orte_put(&writer->queue, data, length);
    opal_unlock(&writer->lock);
    pthread_cond_signal(&writer->has_work);
    writer->backlog += length;
    pthread_t thread;
    if (!writer->has_thread)
        writer->has_thread = pthread_create(&thread, NULL, write_for_ever, writer) == 0;
    if (writer->has_thread)
        return;
    /* The limit on processes has been reached, and the message that says so must still get out. */
    struct orte_bytes batch = {0};
    write_batch(writer, &batch);
    orte_bytes_free(&batch);
}
