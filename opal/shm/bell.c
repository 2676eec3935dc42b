#include "opal/shm/bell.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "opal/name.h"
#include "opal/shm/bell_page.h"

static bool is_registered;

static void register_process(void)
{
    is_registered = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) == 0;
}

void opal_bell_prepare_process(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_process);
}

static void adopt(struct opal_bell *bell, int fd)
{
    struct opal_bell_page *shared = opal_bell_page_of(bell);
    bell->fd = fd;
    bell->state = &shared->state;
    bell->waiting = &shared->waiting;
    bell->polled_at = &shared->polled_at;
    bell->knocks = &shared->knocks;
    bell->sender_fences = shared->sender_fences || !is_registered;
}

weft_status opal_bell_create(struct opal_bell *bell, bool often)
{
    opal_bell_prepare_process();
    const int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return WEFT_ERR_SYSTEM;
    const weft_status status = opal_segment_create(&bell->segment, sizeof(struct opal_bell_page));
    if (status != WEFT_OK) {
        close(fd);
        return status;
    }
    opal_bell_page_of(bell)->sender_fences = often || !is_registered;
    opal_random(&opal_bell_page_of(bell)->id, sizeof(uint64_t));
    adopt(bell, fd);
    return WEFT_OK;
}

weft_status opal_bell_attach(struct opal_bell *bell, int fd, int segment_fd)
{
    opal_bell_prepare_process();
    const weft_status status =
        opal_segment_map(&bell->segment, segment_fd, sizeof(struct opal_bell_page));
    if (status != WEFT_OK) {
        close(fd);
        return status;
    }
    opal_segment_close_fd(&bell->segment);
    adopt(bell, fd);
    return WEFT_OK;
}

void opal_bell_relay(struct opal_bell *bell, int socket)
{
    close(bell->fd);
    bell->fd = socket;
    bell->is_relayed = true;
}

void opal_bell_destroy(struct opal_bell *bell)
{
    if (bell->segment.base && !bell->is_relayed)
        close(bell->fd);
    opal_segment_destroy(&bell->segment);
}

void opal_bell_arm(struct opal_bell *bell)
{
    /* Senders that find the bell rung make a barrier of their own. */
    if (atomic_exchange(bell->state, OPAL_BELL_ARMED) == OPAL_BELL_OFF && !bell->sender_fences)
        syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
    opal_full_fence();
}

void opal_bell_silence(struct opal_bell *bell)
{
    eventfd_t rings;
    eventfd_read(bell->fd, &rings);
}

void opal_bell_disarm(struct opal_bell *bell)
{
    atomic_store_explicit(bell->state, OPAL_BELL_OFF, memory_order_relaxed);
    opal_bell_silence(bell);
}

void opal_bell_ring(const struct opal_bell *bell)
{
    if (bell->is_relayed) /* a full socket rings already */
        send(bell->fd, &(char){OPAL_BELL_RELAYED}, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    else
        eventfd_write(bell->fd, 1);
}

void opal_bell_ring_if_armed(const struct opal_bell *bell)
{
    /* One ring is enough, so spare the senders that follow. */
    uint32_t armed = OPAL_BELL_ARMED;
    opal_full_fence();
    if (atomic_load_explicit(bell->state, memory_order_relaxed) == armed &&
        atomic_compare_exchange_strong(bell->state, &armed, OPAL_BELL_RUNG))
        opal_bell_ring(bell);
}
