/* Input: frames that reach a window of osc/rdma, each after a byte for its sender and one for its
 * length. The window lies between forbidden pages.
 *
 * The build renames the calls by which target.c and peer.c leave the component. */
#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mca/osc/rdma/rdma.h"
#include "test/fuzz/fuzz.h"

enum { RANKS = 3 };

static jmp_buf job_ended;
static struct opal_list started; /* the requests that the component has given to the engine */

void opal_job_abort(int exit_status, const char *message)
{
    REQUIRE(exit_status != 0 && *message);
    longjmp(job_ended, 1);
}

void pml_irecv(struct pml_request *request, const struct pml_route *from,
               const struct opal_buffer *buffer)
{
    request->status = WEFT_OK;
    if (from->tag == TAG_FRAME)
        return;
    if (buffer->bytes > 0)
        memset(buffer->base, 1, buffer->bytes);
    opal_list_append(&started, &request->link);
}

void pml_isend(struct pml_request *request, const struct pml_route *to,
               const struct opal_buffer *buffer, enum pml_send_mode mode)
{
    (void)mode;
    const volatile char *bytes = buffer->base;
    for (size_t at = 0; at < buffer->bytes; at++)
        (void)bytes[at];
    for (size_t at = 0, size; to->tag == TAG_FRAME && at < buffer->bytes; at += size) {
        size = record_parse((char *)buffer->base + at, buffer->bytes - at, &(struct record){0});
        REQUIRE(size > 0);
    }
    request->status = WEFT_OK;
    opal_list_append(&started, &request->link);
}

static int questions;

void pml_question_begin(const struct pml_team *team, int rank)
{
    REQUIRE(rank >= 0 && rank < team->size);
    questions++;
}

void pml_question_end(const struct pml_team *team, int rank)
{
    REQUIRE(rank >= 0 && rank < team->size && questions-- > 0);
}

bool rdma_take_values(struct rdma_peer *peer, const void *values, size_t length)
{
    const char *inbox = rdma_inbox(peer->window);
    REQUIRE((const char *)values + length <= inbox + peer->window->receive.received);
    return true;
}

void rdma_abandon_fetches(struct rdma_peer *peer)
{
    REQUIRE(rdma_has_failed(peer->window));
}

static void complete_started(void)
{
    for (struct opal_list *link; (link = opal_list_pop(&started));) {
        struct pml_request *request = opal_container_of(link, struct pml_request, link);
        request->callback(request);
    }
}

static struct osc_part fenced_page(void)
{
    static struct osc_part page;
    if (page.base)
        return page;
    page.size = (size_t)getpagesize();
    page.unit = 4;
    char *pages = mmap(NULL, 3 * page.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED);
    page.base = pages + page.size;
    REQUIRE(mprotect(page.base, page.size, PROT_READ | PROT_WRITE) == 0);
    return page;
}

static void check_holders(const struct rdma_window *window)
{
    int holders[OSC_LOCK_EXCLUSIVE + 1] = {0};
    for (const struct rdma_peer *peer = window->first_peer; peer; peer = peer->next)
        holders[peer->proxy.kind] += peer->proxy.stage == OSC_GRANTED;
    REQUIRE(holders[OSC_LOCK_EXCLUSIVE] <= (holders[OSC_LOCK_SHARED] == 0));
}

static void deliver_frames(struct rdma_window *window, const uint8_t *bytes, size_t length)
{
    if (setjmp(job_ended))
        return;
    for (size_t at = 0; at + 2 <= length; at += 2 + window->receive.received) {
        window->receive.word = (uint64_t)(bytes[at] % (RANKS + 1)) << 32;
        window->receive.received = opal_min(bytes[at + 1], length - at - 2);
        memcpy(rdma_inbox(window), bytes + at + 2, window->receive.received);
        window->receive.callback(&window->receive);
        complete_started();
        check_holders(window);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct osc_part own = fenced_page();
    struct rdma_member member = {.has_gate = true};
    struct osc_guard guards[2] = {0};
    struct rdma_window window = {
        .base = {.team = &(struct pml_team){.size = RANKS}, .own = own},
        .host = {.members = &member, .guards = {.all = guards, .count = 2}}};
    memset(own.base, 0, own.size);
    opal_list_init(&window.lock_queue);
    opal_list_init(&started);
    rdma_serve_frames(&window);
    deliver_frames(&window, bytes, length);
    complete_started();
    for (struct rdma_peer *peer = window.first_peer, *next; peer; peer = next) {
        next = peer->next;
        free(peer->frame);
        free(peer->held);
        free(peer);
    }
    free(window.peers.slots);
    free(window.long_inbox);
    return 0;
}
