/* The interface's life, and its categories: one for each component. */
#include "ompi/mpi_t/mpi_t.h"

#include <string.h>

#include "ompi/core/init.h"
#include "ompi/core/text.h"
#include "opal/lock.h"

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static unsigned users;

int ompi_tool_enter(void)
{
    opal_lock(&lock);
    return users > 0 ? MPI_SUCCESS : MPI_T_ERR_NOT_INITIALIZED;
}

void ompi_tool_leave(void)
{
    opal_unlock(&lock);
}

void ompi_tool_store_text(const char *text, char *buffer, int *size)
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
    OMPI_TOOL_STORE(result, value);
    return result ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int ompi_t_init_thread(int required, int *provided)
{
    if (!ompi_thread_level_name(required))
        return MPI_T_ERR_INVALID;
    const bool is_ready =
        ompi_tool_enter() == MPI_SUCCESS || (mca_init() == WEFT_OK && mca_load_all() == WEFT_OK);
    users += is_ready;
    ompi_tool_leave();
    OMPI_TOOL_STORE(provided, required);
    return is_ready ? MPI_SUCCESS : MPI_T_ERR_CANNOT_INIT;
}

int ompi_t_finalize(void)
{
    users--;
    return MPI_SUCCESS;
}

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

int ompi_t_category_get_index(const char *name, int *cat_index)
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

int ompi_t_category_get_info(int cat_index, char *name, int *name_len, char *desc, int *desc_len,
                             int *num_cvars, int *num_pvars, int *num_categories)
{
    struct category category;
    if (!category_at(cat_index, &category))
        return MPI_T_ERR_INVALID_INDEX;
    ompi_tool_store_text(category.name, name, name_len);
    ompi_tool_store_text(category.description, desc, desc_len);
    OMPI_TOOL_STORE(num_cvars, collect(&category, ompi_cvar_owner, 0, NULL));
    OMPI_TOOL_STORE(num_pvars, collect(&category, ompi_pvar_owner, 0, NULL));
    OMPI_TOOL_STORE(num_categories, 0);
    return MPI_SUCCESS;
}

int ompi_t_category_get_cvars(int cat_index, int len, int indices[])
{
    return list_members(cat_index, ompi_cvar_owner, len, indices, &(int){0});
}

int ompi_t_category_get_pvars(int cat_index, int len, int indices[])
{
    return list_members(cat_index, ompi_pvar_owner, len, indices, &(int){0});
}

int ompi_t_category_get_events(int cat_index, int len, int indices[])
{
    return list_members(cat_index, ompi_event_owner, len, indices, &(int){0});
}

int ompi_t_category_get_categories(int cat_index, int len, int indices[])
{
    return list_members(cat_index, NULL, len, indices, &(int){0});
}

int ompi_t_category_get_num_events(int cat_index, int *num_events)
{
    return list_members(cat_index, ompi_event_owner, 0, NULL, num_events);
}

int ompi_t_category_get_num(int *num_cat)
{
    return ompi_tool_give(num_cat, count_categories());
}

int ompi_t_category_changed(int *update_number)
{
    return ompi_tool_give(update_number, count_categories());
}
