/* The job of one, without a launcher. */
#include <sched.h>
#include <stdlib.h>

#include "opal/job/launcher.h"
#include "opal/list.h"
#include "opal/lock.h"

/* Something published. The key follows the data. */
struct entry {
    struct opal_list link;
    size_t length;
    char data[];
};

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static struct opal_list entries = {&entries, &entries};

/* As many as a spawn could put to use. */
static int count_cpus(void)
{
    cpu_set_t set[8];
    return sched_getaffinity(0, sizeof set, set) == 0 ? CPU_COUNT_S(sizeof set, set) : 1;
}

static weft_status join(struct opal_job *job, bool aborts)
{
    (void)aborts;
    static const uint32_t only_rank = 0;
    *job = (struct opal_job){.size = 1,
                             .universe_size = (uint32_t)count_cpus(),
                             .local_size = 1,
                             .local_ranks = &only_rank};
    opal_random(&job->self.world, sizeof job->self.world);
    return WEFT_OK;
}

static void leave(void)
{
    opal_list_for_each (link, &entries)
        free(opal_container_of(link, struct entry, link));
    opal_list_init(&entries);
}

static weft_status publish(const char *key, const void *data, size_t length)
{
    const size_t key_size = strlen(key) + 1;
    struct entry *entry = malloc(sizeof *entry + length + key_size);
    if (!entry)
        return WEFT_ERR_NO_MEMORY;
    entry->length = length;
    opal_copy(entry->data, data, length);
    memcpy(entry->data + length, key, key_size);
    opal_lock(&lock);
    opal_list_prepend(&entries, &entry->link);
    opal_unlock(&lock);
    return WEFT_OK;
}

static void fetch(struct opal_name process, const char *key, double timeout,
                  opal_job_fetched *fetched, void *context)
{
    (void)process, (void)timeout;
    const struct entry *found = NULL;
    opal_lock(&lock);
    opal_list_for_each (link, &entries) {
        const struct entry *entry = opal_container_of(link, struct entry, link);
        if (!found && strcmp(entry->data + entry->length, key) == 0)
            found = entry;
    }
    opal_unlock(&lock);
    if (found)
        fetched(context, WEFT_OK, found->data, found->length);
    else
        fetched(context, WEFT_ERR_NOT_FOUND, NULL, 0);
}

static void await(struct opal_name process, const char *key, const atomic_bool *gives_up,
                  opal_job_fetched *fetched, void *context)
{
    (void)gives_up;
    fetch(process, key, 0, fetched, context);
}

static void abort_job(int exit_status, const char *message)
{
    (void)exit_status;
    if (message)
        opal_log("%s", message);
}

const struct opal_launcher opal_launcher_none = {.join = join,
                                                 .leave = leave,
                                                 .publish = publish,
                                                 .fetch = fetch,
                                                 .await = await,
                                                 .abort = abort_job};
