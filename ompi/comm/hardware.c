/* Communicators that follow the hardware, and the question of which parts a rank is bound to. */
#include <hwloc.h>
#include <string.h>
#include <strings.h>

#include "mca/coll/coll.h"
#include "mca/pml/joined.h"
#include "ompi/comm/comm.h"
#include "ompi/core/abi.h"
#include "ompi/dynamic/dynamic.h"
#include "opal/topology/topology.h"

#define RESOURCE_KEY "mpi_hw_resource_type"
#define SCHEME "hwloc://"

/* From the largest to the smallest. */
static const struct {
    const char *name;
    hwloc_obj_type_t type;
} levels[] = {{SCHEME "Machine", HWLOC_OBJ_MACHINE},   {SCHEME "Package", HWLOC_OBJ_PACKAGE},
              {SCHEME "NUMANode", HWLOC_OBJ_NUMANODE}, {SCHEME "L3Cache", HWLOC_OBJ_L3CACHE},
              {SCHEME "L2Cache", HWLOC_OBJ_L2CACHE},   {SCHEME "L1Cache", HWLOC_OBJ_L1CACHE},
              {SCHEME "Core", HWLOC_OBJ_CORE},         {SCHEME "PU", HWLOC_OBJ_PU}};

enum { HOST_LEVEL = 0, LEVELS = opal_count_of(levels), NO_LEVEL = -1, OUTSIDE = -1 };

/* For each level, a number for the part that holds all of this process's CPUs, or OUTSIDE. It is
 * the part's first CPU, which means the same to every rank of the host. */
static void locate(int parts[LEVELS])
{
    hwloc_topology_t topology;
    for (int level = 0; level < LEVELS; level++)
        parts[level] = level == HOST_LEVEL ? 0 : OUTSIDE;
    if (opal_topology_load(&topology, NULL) != WEFT_OK)
        return;
    hwloc_bitmap_t bound = hwloc_bitmap_alloc();
    if (bound && hwloc_get_cpubind(topology, bound, HWLOC_CPUBIND_PROCESS) == 0) {
        hwloc_bitmap_and(bound, bound, hwloc_topology_get_allowed_cpuset(topology));
        for (int level = HOST_LEVEL + 1; level < LEVELS; level++)
            for (hwloc_obj_t part = NULL;
                 (part = hwloc_get_next_obj_by_type(topology, levels[level].type, part));)
                if (hwloc_bitmap_isincluded(bound, part->cpuset))
                    parts[level] = hwloc_bitmap_first(part->complete_cpuset);
    }
    hwloc_bitmap_free(bound);
    hwloc_topology_destroy(topology);
}

static int level_named(const char *name)
{
    hwloc_obj_type_t type;
    if (!name)
        return NO_LEVEL;
    if (strcmp(name, "mpi_shared_memory") == 0)
        return HOST_LEVEL;
    if (strncasecmp(name, SCHEME, strlen(SCHEME)) == 0)
        name += strlen(SCHEME);
    if (hwloc_type_sscanf(name, &type, NULL, 0) == 0)
        for (int level = 0; level < LEVELS; level++)
            if (levels[level].type == type)
                return level;
    return NO_LEVEL;
}

/* Replaces `*team`, which is one host's, by this rank's part of it. */
static weft_status narrow(struct pml_team **team, int part)
{
    struct pml_team *whole = *team;
    *team = NULL;
    const weft_status status = team_split(whole, part, 0, team);
    coll_team_release(whole);
    return status;
}

/* Splits by ever smaller parts of the host, until the team is smaller than the parent. If no level
 * makes it so, the result is no team, as the standard asks. */
static weft_status narrow_unguided(struct pml_team **team, int whole_size, int *level)
{
    int parts[LEVELS];
    weft_status status = WEFT_OK;
    locate(parts);
    for (*level = HOST_LEVEL; status == WEFT_OK && *team && (*team)->size == whole_size;) {
        ++*level;
        status = narrow(team, *level < LEVELS ? parts[*level] : OUTSIDE);
    }
    return status;
}

/* A number for this host: in one world its first rank, and otherwise its first member. Both sides
 * of an intercommunicator count the members in the same order. */
static int host_color(const struct ompi_comm *comm)
{
    struct pml_worker *worker = ompi_engine.worker;
    if (!ompi_comm_is_joined(comm))
        return (int)worker->job->local_ranks[0];
    const bool is_first =
        opal_name_compare(pml_group_member(comm->group, 0), pml_group_member(comm->targets, 0)) < 0;
    const struct pml_group *first = is_first ? comm->group : comm->targets;
    const struct pml_group *second = is_first ? comm->targets : comm->group;
    int color = 0;
    while (!pml_is_local(worker, color < first->size
                                     ? pml_group_member(first, color)
                                     : pml_group_member(second, color - first->size)))
        color++;
    return color;
}

/* An unguided split finds its own `*level`. With `keeps_all`, as in Open MPI's own split types, a
 * rank that lies in no part gets a team to itself. */
static int split_hardware(const struct ompi_comm *parent, int split_type, int key, int *level,
                          bool keeps_all, struct pml_team **team)
{
    const int host = host_color(parent);
    const bool is_in = *level != NO_LEVEL || split_type == MPI_COMM_TYPE_HW_UNGUIDED;
    OMPI_TRY(ompi_error_of(team_split(parent->team, is_in ? host : OUTSIDE, key, team)));
    if (!*team || split_type == MPI_COMM_TYPE_SHARED)
        return MPI_SUCCESS;
    if (split_type == MPI_COMM_TYPE_HW_UNGUIDED)
        return ompi_error_of(narrow_unguided(team, parent->team->size, level));
    int parts[LEVELS];
    locate(parts);
    const int outside = keeps_all ? (*team)->rank * LEVELS : OUTSIDE;
    /* Ranks that name different levels all take part, and end up apart. */
    return ompi_error_of(
        narrow(team, parts[*level] == OUTSIDE ? outside : parts[*level] * LEVELS + *level));
}

static int split_by_set(const struct ompi_comm *parent, const char *name, int key,
                        MPI_Comm *newcomm)
{
    int color = OUTSIDE;
    if (parent->session != MPI_SESSION_NULL && strcasecmp(name, "mpi://WORLD") == 0)
        color = 0;
    else if (parent->session != MPI_SESSION_NULL && strcasecmp(name, "mpi://SELF") == 0)
        color = parent->team->rank;
    return ompi_comm_of_color(parent, color, key, newcomm, NULL);
}

int ompi_comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm *newcomm)
{
    const struct ompi_info *hints;
    struct pml_team *team;
    struct ompi_comm *created;
    struct ompi_comm *parent;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &parent));
    OMPI_TRY(ompi_comm_clear_result(newcomm, "newcomm"));
    const char *own_level = ompi_abi.level_of_split ? ompi_abi.level_of_split(split_type) : NULL;
    if (own_level)
        split_type = MPI_COMM_TYPE_HW_GUIDED;
    OMPI_REQUIRE(split_type == MPI_UNDEFINED || (split_type >= MPI_COMM_TYPE_SHARED &&
                                                 split_type <= MPI_COMM_TYPE_RESOURCE_GUIDED),
                 MPI_ERR_ARG, "split_type is %d, which is no MPI_COMM_TYPE_", split_type);
    OMPI_TRY(ompi_info_resolve(info, &hints));
    const char *set = ompi_info_value(hints, "mpi_pset_name");
    if (split_type == MPI_COMM_TYPE_RESOURCE_GUIDED && set)
        return split_by_set(parent, set, key, newcomm);

    int level = split_type == MPI_COMM_TYPE_SHARED ? HOST_LEVEL : NO_LEVEL;
    if (split_type == MPI_COMM_TYPE_HW_GUIDED || split_type == MPI_COMM_TYPE_RESOURCE_GUIDED)
        level = level_named(own_level ? own_level : ompi_info_value(hints, RESOURCE_KEY));
    OMPI_TRY(split_hardware(parent, split_type, key, &level, own_level != NULL, &team));
    OMPI_TRY(ompi_comm_of_team(team, parent, newcomm, &created));
    OMPI_TRY(ompi_comm_set_hints(created, hints));
    if (!created || split_type == MPI_COMM_TYPE_SHARED)
        return MPI_SUCCESS;
    if (split_type == MPI_COMM_TYPE_HW_UNGUIDED)
        OMPI_TRY(ompi_info_write_back(info, RESOURCE_KEY, levels[level].name));
    return ompi_info_put(&created->hints, RESOURCE_KEY, levels[level].name);
}

int ompi_get_hw_resource_info(MPI_Info *hw_info)
{
    struct ompi_info info = {0};
    int parts[LEVELS], error = MPI_SUCCESS;
    locate(parts);
    for (int level = 0; level < LEVELS && !error; level++)
        error =
            ompi_info_put(&info, levels[level].name, parts[level] == OUTSIDE ? "false" : "true");
    return ompi_info_hand_over(&info, error, hw_info);
}
