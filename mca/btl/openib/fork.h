/* Keeps a program that forks, and its child, from harm. Any thread. */
#ifndef MCA_BTL_OPENIB_FORK_H
#define MCA_BTL_OPENIB_FORK_H

#include "opal/list.h"

/* Before the first registration. False without memory. */
bool openib_prepare_for_fork(void);

/* Before Linux 5.12, pages that are registered during a fork must be left out of the child, or the
 * adapter may go on using the child's copy. Leaving out the program's pages can crash the child. */
bool openib_may_register_user_memory(void);

/* A descriptor whose copy in a child would keep our connections alive after we have died. */
struct openib_parent_fd {
    struct opal_list link; /* zero until it is kept from children */
    int fd;
};

void openib_keep_from_children(struct openib_parent_fd *entry, int fd);

/* Before the descriptor is closed. Does nothing to a zeroed entry. */
void openib_forget_parent_fd(struct openib_parent_fd *entry);

#endif
