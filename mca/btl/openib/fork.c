#include "mca/btl/openib/fork.h"

#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mca/btl/openib/settings.h"
#include "opal/lock.h"

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static struct opal_list parent_fds = {&parent_fds, &parent_fds};
static bool has_handlers;

/* A mapped queue holds the device's file open just as a descriptor does. */
static void unmap_queues(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, maps) > 0) {
        char *start, *end;
        if (strstr(line, " /dev/infiniband/uverbs") &&
            sscanf(line, "%p-%p", (void **)&start, (void **)&end) == 2)
            munmap(start, (size_t)(end - start));
    }
    free(line);
    (void)fclose(maps);
}

static void before_fork(void)
{
    opal_lock(&lock);
}

static void in_parent(void)
{
    opal_unlock(&lock);
}

static void in_child(void)
{
    if (!opal_list_is_empty(&parent_fds))
        unmap_queues();
    for (struct opal_list *link; (link = opal_list_pop(&parent_fds));)
        close(opal_container_of(link, struct openib_parent_fd, link)->fd);
    opal_mutex_init(&lock);
}

bool openib_prepare_for_fork(void)
{
    /* This protects our own buffers and queues, which share their pages with nothing. */
    if (!openib_may_register_user_memory() && ibv_fork_init() != 0)
        opal_log_once("openib-fork", "openib cannot protect registered memory from fork, as some "
                                     "was registered earlier; set RDMAV_FORK_SAFE=1");
    opal_lock(&lock);
    const bool is_ready = has_handlers || pthread_atfork(before_fork, in_parent, in_child) == 0;
    has_handlers = is_ready;
    opal_unlock(&lock);
    return is_ready;
}

bool openib_may_register_user_memory(void)
{
    return openib_settings.want_fork_support == 0 || ibv_is_fork_initialized() == IBV_FORK_UNNEEDED;
}

void openib_keep_from_children(struct openib_parent_fd *entry, int fd)
{
    entry->fd = fd;
    opal_lock(&lock);
    opal_list_append(&parent_fds, &entry->link);
    opal_unlock(&lock);
}

void openib_forget_parent_fd(struct openib_parent_fd *entry)
{
    opal_lock(&lock);
    if (entry->link.next)
        opal_list_remove(&entry->link);
    opal_unlock(&lock);
}
