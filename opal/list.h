/* An intrusive circular list. One type is both head and link; the caller does the locking. */
#ifndef OPAL_LIST_H
#define OPAL_LIST_H

#include "opal/base.h"

struct opal_list {
    struct opal_list *next, *prev;
};

static inline void opal_list_init(struct opal_list *list)
{
    list->next = list->prev = list;
}

/* On a link: true when it is on no list, provided that it was initialised or removed. */
static inline bool opal_list_is_empty(const struct opal_list *list)
{
    return list->next == list;
}

/* Given a link in place of a head, this inserts before that link. */
static inline void opal_list_append(struct opal_list *list, struct opal_list *link)
{
    link->next = list;
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it loses track of hashed heads */
    link->prev = list->prev;
    list->prev->next = link;
    list->prev = link;
}

static inline void opal_list_prepend(struct opal_list *list, struct opal_list *link)
{
    opal_list_append(list->next, link);
}

/* Harmless to repeat. */
static inline void opal_list_remove(struct opal_list *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    opal_list_init(link);
}

/* Removes and returns the first link, or returns NULL. */
static inline struct opal_list *opal_list_pop(struct opal_list *list)
{
    struct opal_list *first = list->next;
    if (first == list)
        return NULL;
    list->next = first->next;
    first->next->prev = list;
    opal_list_init(first);
    return first;
}

/* Moves every link of `from` to the end of `to`. */
static inline void opal_list_splice(struct opal_list *to, struct opal_list *from)
{
    if (opal_list_is_empty(from))
        return;
    from->next->prev = to->prev;
    to->prev->next = from->next;
    from->prev->next = to;
    to->prev = from->prev;
    opal_list_init(from);
}

/* Declares `link`. The body may remove or free that link, but no other. */
#define opal_list_for_each(link, list)                                                            \
    for (struct opal_list * (link) = (list)->next, *link##_next = (link)->next; (link) != (list); \
         (link) = link##_next, link##_next = (link)->next)

#endif
