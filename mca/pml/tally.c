#include "mca/pml/tally.h"

#include <stdlib.h>

#include "opal/job/job.h"

enum { BUCKETS = 256 };

struct entry {
    struct entry *next;
    enum pml_shortcut shortcut;
    struct opal_job_traffic traffic;
};

static struct entry *buckets[BUCKETS];
static struct opal_list team_tallies = {&team_tallies, &team_tallies};

/* Without memory, the bytes go uncounted. */
static void add(struct opal_name peer, enum pml_shortcut shortcut, uint64_t bytes)
{
    struct entry **at = &buckets[peer.rank % BUCKETS];
    while (*at && ((*at)->traffic.rank != peer.rank || (*at)->traffic.world != peer.world ||
                   (*at)->shortcut != shortcut))
        at = &(*at)->next;
    if (opal_unlikely(!*at) && (*at = malloc(sizeof **at))) {
        **at = (struct entry){.shortcut = shortcut,
                              .traffic = {.world = peer.world, .rank = peer.rank}};
        snprintf((*at)->traffic.transport, sizeof(*at)->traffic.transport, "%s",
                 shortcut == PML_BY_COLLECTIVE ? "direct collectives" : "direct one-sided");
    }
    if (*at)
        (*at)->traffic.bytes += bytes;
}

void pml_tally(const struct pml_team *team, int rank, enum pml_shortcut shortcut, uint64_t bytes)
{
    if (bytes > 0 && rank != team->rank)
        add(pml_group_member(team->group, rank), shortcut, bytes);
}

void pml_tally_each(struct pml_team_tally *tally, const struct pml_team *team, uint64_t bytes)
{
    if (opal_unlikely(!tally->group)) {
        *tally =
            (struct pml_team_tally){.group = pml_group_retain(team->group), .rank = team->rank};
        opal_list_append(&team_tallies, &tally->link);
    }
    tally->bytes += bytes;
}

void pml_tally_end(struct pml_team_tally *tally)
{
    if (!tally->group)
        return;
    for (int member = 0; tally->bytes > 0 && member < tally->group->size; member++)
        if (member != tally->rank)
            add(pml_group_member(tally->group, member), PML_BY_COLLECTIVE, tally->bytes);
    opal_list_remove(&tally->link);
    pml_group_release(tally->group);
    tally->group = NULL;
}

void pml_tally_report(void)
{
    if (!pml_tallies())
        return;
    opal_list_for_each (link, &team_tallies)
        pml_tally_end(opal_container_of(link, struct pml_team_tally, link));
    struct opal_job_traffic batch[BUCKETS];
    size_t count = 0;
    for (struct entry **bucket = buckets; bucket < buckets + BUCKETS; bucket++) {
        for (struct entry *entry; (entry = *bucket); free(entry)) {
            *bucket = entry->next;
            batch[count] = entry->traffic;
            if (++count == opal_count_of(batch)) {
                opal_job_tell(OPAL_FINDING_TRAFFIC, batch, sizeof batch);
                count = 0;
            }
        }
    }
    if (count > 0)
        opal_job_tell(OPAL_FINDING_TRAFFIC, batch, count * sizeof *batch);
}
