#include "mca/pml/native/view.h"

#include "opal/shm/bell_page.h"

/* Each is a mapping, of which Linux gives a process 65,530. */
enum { VIEWS_MAX = 4096 };

static struct native_view *view_at(struct opal_list *link)
{
    return opal_container_of(link, struct native_view, link);
}

void native_view_destroy(struct native_view *view)
{
    weft_worker *worker = native_worker_of(view->peer->engine);
    struct native_view **place = native_view_bucket(worker, view->endpoint, view->key.region);
    while (*place != view)
        place = &(*place)->chain;
    *place = view->chain;
    opal_list_remove(&view->link);
    worker->view_count--;
    opal_heap_unmap(&view->mapping);
    free(view);
}

void native_views_purge(const struct pml_peer *peer)
{
    opal_list_for_each (link, &native_worker_of(peer->engine)->views)
        if (view_at(link)->peer == peer)
            native_view_destroy(view_at(link));
}

/* The region's own copy of the key vouches for ours, and so for its length and flags. */
static void map(struct native_view *view)
{
    const struct native_key *key = &view->key;
    const struct opal_heap_place place = {
        .device = key->device, .inode = key->inode, .pid = key->pid, .fd = key->fd};
    if (key->length > PTRDIFF_MAX ||
        !opal_heap_map(&place, native_header_size() + key->length, &view->mapping))
        return;
    struct native_header *header = (void *)view->mapping.base;
    if (native_keys_differ(&header->key, key) ||
        header->bell != opal_bell_page_of(view->bell)->id) {
        opal_heap_unmap(&view->mapping);
        return;
    }
    atomic_store(&header->was_mapped, true);
    opal_full_fence();
    view->header = header;
    view->data = view->mapping.base + native_header_size();
}

/* Drops the view of a region whose index has been given to this one, or else the oldest. */
static void make_room(weft_worker *worker, weft_endpoint endpoint, uint64_t region)
{
    struct native_view *old = *native_view_bucket(worker, endpoint, region);
    while (old && (old->endpoint != endpoint || (uint32_t)old->key.region != (uint32_t)region))
        old = old->chain;
    if (old || worker->view_count == VIEWS_MAX)
        native_view_destroy(old ? old : view_at(worker->views.next));
}

static struct native_view *create(struct pml_peer *peer, const struct native_key *key)
{
    weft_worker *worker = native_worker_of(peer->engine);
    struct native_view *view = malloc(sizeof *view);
    if (!view)
        return NULL;
    make_room(worker, peer->id, key->region);
    struct native_view **bucket = native_view_bucket(worker, peer->id, key->region);
    *view = (struct native_view){.chain = *bucket,
                                 .endpoint = peer->id,
                                 .peer = peer,
                                 .bell = peer->endpoint->bell,
                                 .key = *key};
    *bucket = view;
    opal_list_append(&worker->views, &view->link);
    worker->view_count++;
    map(view);
    return view;
}

struct native_view *native_view_get(struct pml_peer *peer, const struct native_key *key)
{
    if (!peer->endpoint->bell || !key->pid)
        return NULL;
    struct native_view *view = native_view_find(native_worker_of(peer->engine), peer->id, key);
    if (!view)
        view = create(peer, key);
    return view && view->header ? view : NULL;
}
