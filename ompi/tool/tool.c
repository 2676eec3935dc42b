/* The interface's life, its categories (one for each component), and its events (none). */
#include "ompi/tool/tool.h"

#include <string.h>

#include "ompi/core/environment.h"
#include "opal/lock.h"

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static unsigned users;

bool ompi_tool_enter(void)
{
    opal_lock(&lock);
    return users > 0;
}

void ompi_tool_leave(void)
{
    opal_unlock(&lock);
}

void ompi_tool_offer_text(const char *text, char *buffer, int *size)
{
    if (!size)
        return;
    if (buffer && *size > 0)
        *size = ompi_copy_text(buffer, (size_t)*size, text ? text : "") + 1;
    else
        *size = (int)strlen(text ? text : "") + 1;
}

int ompi_tool_give(int *result, int value)
{
    OMPI_TOOL_OFFER(result, value);
    return result ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int PMPI_T_init_thread(int required, int *provided)
{
    if (!ompi_thread_level_name(required))
        return MPI_T_ERR_INVALID;
    const bool is_ready = ompi_tool_enter() || (mca_init() == WEFT_OK && mca_load_all() == WEFT_OK);
    users += is_ready;
    ompi_tool_leave();
    OMPI_TOOL_OFFER(provided, required);
    return is_ready ? MPI_SUCCESS : MPI_T_ERR_CANNOT_INIT;
}
OMPI_ALIAS(T_init_thread);

OMPI_TOOL_CALL(finalize, (void), (users--, MPI_SUCCESS));

/* Categories */

enum { CATEGORY_TEXT_MAX = 128 };

struct category {
    const struct mca_component *component; /* NULL if it could not be loaded */
    char name[CATEGORY_TEXT_MAX], description[CATEGORY_TEXT_MAX];
};

static bool category_at(int index, struct category *category)
{
    struct mca_component_info info;
    if (index < 0 || !mca_component_at((size_t)index, &info))
        return false;
    category->component = info.component;
    snprintf(category->name, sizeof category->name, "%s_%s", info.framework, info.name);
    snprintf(category->description, sizeof category->description, "The variables of %s/%s",
             info.framework, info.name);
    return true;
}

static int count_categories(void)
{
    struct category category;
    int count = 0;
    while (category_at(count, &category))
        count++;
    return count;
}

static int find_category(const char *name, int *cat_index)
{
    struct category category;
    for (int i = 0; name && category_at(i, &category); i++)
        if (strcmp(category.name, name) == 0)
            return ompi_tool_give(cat_index, i);
    return MPI_T_ERR_INVALID_NAME;
}

typedef bool owner_finder(int index, const struct mca_component **owner);

/* Stores the first `room` of a category's variables, and gives how many it has. */
static int collect(const struct category *category, owner_finder *find, int room, int indices[])
{
    const struct mca_component *owner;
    int count = 0;
    for (int i = 0; find && category->component && find(i, &owner); i++)
        if (owner == category->component && count++ < room)
            indices[count - 1] = i;
    return count;
}

/* Without `find`, of a sort that no category holds. */
static int list_members(int cat_index, owner_finder *find, int len, int indices[], int *count)
{
    struct category category;
    if (!category_at(cat_index, &category))
        return MPI_T_ERR_INVALID_INDEX;
    if (len < 0 || (len > 0 && !indices))
        return MPI_T_ERR_INVALID;
    return ompi_tool_give(count, collect(&category, find, len, indices));
}

static int describe_category(int cat_index, char *name, int *name_len, char *desc, int *desc_len,
                             int *num_cvars, int *num_pvars, int *num_categories)
{
    struct category category;
    if (!category_at(cat_index, &category))
        return MPI_T_ERR_INVALID_INDEX;
    ompi_tool_offer_text(category.name, name, name_len);
    ompi_tool_offer_text(category.description, desc, desc_len);
    OMPI_TOOL_OFFER(num_cvars, collect(&category, ompi_cvar_owner, 0, NULL));
    OMPI_TOOL_OFFER(num_pvars, collect(&category, ompi_pvar_owner, 0, NULL));
    OMPI_TOOL_OFFER(num_categories, 0);
    return MPI_SUCCESS;
}

#define MEMBERS_CALL(sort, find)                                                 \
    OMPI_TOOL_CALL(category_get_##sort, (int cat_index, int len, int indices[]), \
                   list_members(cat_index, find, len, indices, &(int){0}))

MEMBERS_CALL(cvars, ompi_cvar_owner);
MEMBERS_CALL(pvars, ompi_pvar_owner);
MEMBERS_CALL(events, NULL);
MEMBERS_CALL(categories, NULL);
OMPI_TOOL_CALL(category_get_num_events, (int cat_index, int *num_events),
               list_members(cat_index, NULL, 0, NULL, num_events));
OMPI_TOOL_CALL(category_get_num, (int *num_cat), ompi_tool_give(num_cat, count_categories()));
OMPI_TOOL_CALL(category_changed, (int *update), ompi_tool_give(update, count_categories()));
OMPI_TOOL_CALL(category_get_index, (const char *name, int *index), find_category(name, index));
OMPI_TOOL_CALL(category_get_info,
               (int index, char *name, int *name_len, char *desc, int *desc_len, int *num_cvars,
                int *num_pvars, int *num_categories),
               describe_category(index, name, name_len, desc, desc_len, num_cvars, num_pvars,
                                 num_categories));

/* Events. As there are none, no index, name or handle of one is valid. */

OMPI_TOOL_CALL(event_get_num, (int *num_events), ompi_tool_give(num_events, 0));
OMPI_TOOL_CALL(source_get_num, (int *num_sources), ompi_tool_give(num_sources, 0));

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
#define BY_INDEX(name, ...) OMPI_TOOL_CALL(name, (int index, __VA_ARGS__), MPI_T_ERR_INVALID_INDEX)
#define BY_INSTANCE(name, ...) \
    OMPI_TOOL_CALL(name, (MPI_T_event_instance event, __VA_ARGS__), MPI_T_ERR_INVALID_HANDLE)
#define BY_REGISTRATION(name, ...) \
    OMPI_TOOL_CALL(name, (MPI_T_event_registration event, __VA_ARGS__), MPI_T_ERR_INVALID_HANDLE)

OMPI_TOOL_CALL(event_get_index, (const char *name, int *index), MPI_T_ERR_INVALID_NAME);
BY_INDEX(event_get_info, char *name, int *name_len, int *verbosity, MPI_Datatype types[],
         MPI_Aint displacements[], int *count, MPI_T_enum *enumtype, MPI_Info *info, char *desc,
         int *desc_len, int *bind);
BY_INDEX(event_handle_alloc, void *object, MPI_Info info, MPI_T_event_registration *registration);
BY_INDEX(source_get_info, char *name, int *name_len, char *desc, int *desc_len,
         MPI_T_source_order *ordering, MPI_Count *rate, MPI_Count *max_ticks, MPI_Info *info);
BY_INDEX(source_get_timestamp, MPI_Count *timestamp);
BY_INSTANCE(event_copy, void *buffer);
BY_INSTANCE(event_read, int element, void *buffer);
BY_INSTANCE(event_get_source, int *source);
BY_INSTANCE(event_get_timestamp, MPI_Count *timestamp);
BY_REGISTRATION(event_callback_get_info, MPI_T_cb_safety safety, MPI_Info *info);
BY_REGISTRATION(event_callback_set_info, MPI_T_cb_safety safety, MPI_Info info);
BY_REGISTRATION(event_handle_free, void *state, MPI_T_event_free_cb_function callback);
BY_REGISTRATION(event_handle_get_info, MPI_Info *info);
BY_REGISTRATION(event_handle_set_info, MPI_Info info);
BY_REGISTRATION(event_register_callback, MPI_T_cb_safety safety, MPI_Info info, void *state,
                MPI_T_event_cb_function callback);
BY_REGISTRATION(event_set_dropped_handler, MPI_T_event_dropped_cb_function callback);
/* NOLINTEND(misc-unused-parameters) */
