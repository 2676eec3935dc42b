/* How a team's members lie on hosts. The usual mappings, in blocks or round-robin, are a formula;
 * any other is a table. A layout is constant, and a team's copies share it. */
#ifndef MCA_PML_LAYOUT_H
#define MCA_PML_LAYOUT_H

#include "opal/base.h"

struct pml_place {
    int host;  /* numbered in the order of their first members */
    int index; /* among the members on that host */
};

enum pml_layout_form {
    PML_LAYOUT_BLOCKS, /* `block` members in a row on each host; the last may have fewer */
    PML_LAYOUT_ROUND_ROBIN,
    PML_LAYOUT_TABLE
};

struct pml_layout {
    size_t references;
    enum pml_layout_form form;
    int size, host_count, block;
    bool is_even;     /* all hosts have the same number of members */
    bool is_in_order; /* each host's members are a range of ranks */

    /* Of a table; all three lie behind this struct, in its allocation. */
    const struct pml_place *places; /* by member */
    const int *members;             /* host by host */
    const int *starts;              /* of each host in `members`, and then `size` */
};

static inline struct pml_place pml_layout_place(const struct pml_layout *layout, int member)
{
    if (layout->form == PML_LAYOUT_BLOCKS)
        return (struct pml_place){member / layout->block, member % layout->block};
    if (layout->form == PML_LAYOUT_ROUND_ROBIN)
        return (struct pml_place){member % layout->host_count, member / layout->host_count};
    return layout->places[member];
}

/* How many members the hosts before `host` have. `host` may be `host_count`. */
static inline int pml_layout_start(const struct pml_layout *layout, int host)
{
    if (layout->form == PML_LAYOUT_BLOCKS)
        return host < layout->host_count ? host * layout->block : layout->size;
    if (layout->form == PML_LAYOUT_TABLE)
        return layout->starts[host];
    const int fuller_hosts = layout->size % layout->host_count;
    return host * (layout->size / layout->host_count) + (host < fuller_hosts ? host : fuller_hosts);
}

#endif
