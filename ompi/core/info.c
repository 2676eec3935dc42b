#include "ompi/core/info.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/core/abi.h"
#include "ompi/core/environment.h"
#include "ompi/core/init.h"
#include "ompi/core/text.h"
#include "opal/lock.h"

struct ompi_info_pair {
    char *key; /* one allocation, with the value after it */
    const char *value;
};

/* Guards the objects that the user holds. */
static struct opal_mutex lock = OPAL_MUTEX_INIT;

void ompi_info_enter(void)
{
    opal_lock(&lock);
}

void ompi_info_leave(void)
{
    opal_unlock(&lock);
}

static struct ompi_info_pair *find_pair(const struct ompi_info *info, const char *key)
{
    for (int i = 0; i < info->count; i++)
        if (strcmp(info->pairs[i].key, key) == 0)
            return &info->pairs[i];
    return NULL;
}

const char *ompi_info_value(const struct ompi_info *info, const char *key)
{
    const struct ompi_info_pair *pair = find_pair(info, key);
    return pair ? pair->value : NULL;
}

bool ompi_info_is_true(const struct ompi_info *info, const char *key)
{
    const char *value = ompi_info_value(info, key);
    return value && strcmp(value, "true") == 0;
}

int ompi_info_put(struct ompi_info *info, const char *key, const char *value)
{
    const size_t key_size = strlen(key) + 1, value_length = strnlen(value, ompi_abi.max_info_val);
    if (key_size > ompi_abi.max_info_key) /* one of Weft's own, which the program has no room for */
        return MPI_SUCCESS;
    char *text = malloc(key_size + value_length + 1);
    if (!text)
        return ompi_no_memory();
    memcpy(text, key, key_size);
    ompi_copy_text(text + key_size, value_length + 1, value);

    struct ompi_info_pair *pair = find_pair(info, key);
    if (pair) {
        free(pair->key);
    } else {
        pair = realloc(info->pairs, ((size_t)info->count + 1) * sizeof *pair);
        if (!pair) {
            free(text);
            return ompi_no_memory();
        }
        info->pairs = pair;
        pair += info->count++;
    }
    *pair = (struct ompi_info_pair){text, text + key_size};
    return MPI_SUCCESS;
}

int ompi_info_put_number(struct ompi_info *info, const char *key, long long value)
{
    char text[24];
    snprintf(text, sizeof text, "%lld", value);
    return ompi_info_put(info, key, text);
}

int ompi_info_merge(struct ompi_info *to, const struct ompi_info *from)
{
    for (int i = 0; i < from->count; i++)
        OMPI_TRY(ompi_info_put(to, from->pairs[i].key, from->pairs[i].value));
    return MPI_SUCCESS;
}

void ompi_info_clear(struct ompi_info *info)
{
    for (int i = 0; i < info->count; i++)
        free(info->pairs[i].key);
    free(info->pairs);
    *info = (struct ompi_info){0};
}

int ompi_info_hand_over(struct ompi_info *info, int error, MPI_Info *handle)
{
    if (!error && !handle)
        error = ompi_fail(MPI_ERR_ARG, "the pointer for the info object is NULL");
    void *created;
    struct ompi_info *object =
        error ? NULL : ompi_handle_allocate(OMPI_INFO, sizeof *object, &created);
    if (!object) {
        ompi_info_clear(info);
        return error ? error : ompi_no_memory();
    }
    *object = *info;
    *handle = created;
    return MPI_SUCCESS;
}

int ompi_info_publish(const struct ompi_info *info, MPI_Info *handle)
{
    struct ompi_info copy = {0};
    return ompi_info_hand_over(&copy, ompi_info_merge(&copy, info), handle);
}

static int resolve(MPI_Info info, struct ompi_info **object)
{
    *object = ompi_handle_find(OMPI_INFO, info);
    return ompi_handle_check(*object, OMPI_INFO, info, "info", MPI_ERR_INFO);
}

/* MPI_INFO_ENV is filled when it is first read, as few programs do. */
static int resolve_readable(MPI_Info info, const struct ompi_info **object)
{
    static struct ompi_info environment;
    if (info == MPI_INFO_ENV) {
        const char *level = ompi_thread_level_name(ompi_world_thread_level());
        *object = &environment;
        if (environment.count == 0)
            OMPI_TRY(ompi_describe_launch(0, NULL, &environment));
        if (level && !find_pair(&environment, "thread_level"))
            OMPI_TRY(ompi_info_put(&environment, "thread_level", level));
        return MPI_SUCCESS;
    }
    struct ompi_info *found;
    OMPI_TRY(resolve(info, &found));
    *object = found;
    return MPI_SUCCESS;
}

int ompi_info_resolve(MPI_Info info, const struct ompi_info **hints)
{
    static const struct ompi_info none;
    *hints = &none;
    return info == MPI_INFO_NULL || info == MPI_INFO_ENV ? MPI_SUCCESS
                                                         : resolve_readable(info, hints);
}

int ompi_info_write_back(MPI_Info info, const char *key, const char *value)
{
    opal_lock(&lock);
    struct ompi_info *object = ompi_handle_find(OMPI_INFO, info);
    const int error = object ? ompi_info_put(object, key, value) : MPI_SUCCESS;
    opal_unlock(&lock);
    return error;
}

static int check_key(const char *key)
{
    OMPI_REQUIRE(key && *key, MPI_ERR_INFO_KEY, "key is NULL or empty");
    OMPI_REQUIRE(strlen(key) < ompi_abi.max_info_key, MPI_ERR_INFO_KEY,
                 "key is longer than MPI_MAX_INFO_KEY allows");
    return MPI_SUCCESS;
}

int ompi_info_create(MPI_Info *info)
{
    return ompi_info_publish(&(struct ompi_info){0}, info);
}

int ompi_info_create_env(int argc, char *argv[], MPI_Info *info)
{
    struct ompi_info launch = {0};
    return ompi_info_hand_over(&launch, ompi_describe_launch(argc, argv, &launch), info);
}

int ompi_info_dup(MPI_Info info, MPI_Info *newinfo)
{
    const struct ompi_info *object;
    OMPI_TRY(resolve_readable(info, &object));
    return ompi_info_publish(object, newinfo);
}

int ompi_info_free(MPI_Info *info)
{
    OMPI_REQUIRE_POINTER(info);
    struct ompi_info *object;
    OMPI_TRY(resolve(*info, &object));
    ompi_handle_destroy(*info);
    ompi_info_clear(object);
    free(object);
    *info = MPI_INFO_NULL;
    return MPI_SUCCESS;
}

int ompi_info_set(MPI_Info info, const char *key, const char *value)
{
    struct ompi_info *object;
    OMPI_TRY(resolve(info, &object));
    OMPI_TRY(check_key(key));
    OMPI_REQUIRE(value, MPI_ERR_INFO_VALUE, "value is NULL");
    OMPI_REQUIRE(strlen(value) <= ompi_abi.max_info_val, MPI_ERR_INFO_VALUE,
                 "value is longer than MPI_MAX_INFO_VAL");
    return ompi_info_put(object, key, value);
}

int ompi_info_delete(MPI_Info info, const char *key)
{
    struct ompi_info *object;
    OMPI_TRY(resolve(info, &object));
    OMPI_TRY(check_key(key));
    struct ompi_info_pair *pair = find_pair(object, key);
    OMPI_REQUIRE(pair, MPI_ERR_INFO_NOKEY, "key \"%s\" is not set", key);
    free(pair->key);
    object->count--;
    memmove(pair, pair + 1, (size_t)(object->pairs + object->count - pair) * sizeof *pair);
    return MPI_SUCCESS;
}

static int look_up(MPI_Info info, const char *key, int *flag, const char **value)
{
    const struct ompi_info *object;
    OMPI_TRY(resolve_readable(info, &object));
    OMPI_TRY(check_key(key));
    OMPI_REQUIRE_POINTER(flag);
    *value = ompi_info_value(object, key);
    *flag = *value != NULL;
    return MPI_SUCCESS;
}

int ompi_info_get(MPI_Info info, const char *key, int valuelen, char *value, int *flag)
{
    const char *found;
    OMPI_TRY(look_up(info, key, flag, &found));
    OMPI_REQUIRE_NATURAL(valuelen, MPI_ERR_ARG);
    OMPI_REQUIRE_POINTER(value);
    if (found)
        ompi_copy_text(value, (size_t)valuelen + 1, found);
    return MPI_SUCCESS;
}

int ompi_info_get_string(MPI_Info info, const char *key, int *buflen, char *value, int *flag)
{
    const char *found;
    OMPI_TRY(look_up(info, key, flag, &found));
    return found ? ompi_give_text(found, buflen, value) : MPI_SUCCESS;
}

int ompi_info_get_valuelen(MPI_Info info, const char *key, int *valuelen, int *flag)
{
    const char *found;
    OMPI_TRY(look_up(info, key, flag, &found));
    OMPI_REQUIRE_POINTER(valuelen);
    if (found)
        *valuelen = (int)strlen(found);
    return MPI_SUCCESS;
}

int ompi_info_get_nkeys(MPI_Info info, int *nkeys)
{
    const struct ompi_info *object;
    OMPI_TRY(resolve_readable(info, &object));
    OMPI_REQUIRE_POINTER(nkeys);
    *nkeys = object->count;
    return MPI_SUCCESS;
}

int ompi_info_get_nthkey(MPI_Info info, int n, char *key)
{
    const struct ompi_info *object;
    OMPI_TRY(resolve_readable(info, &object));
    OMPI_REQUIRE_BELOW(n, object->count, MPI_ERR_ARG);
    OMPI_REQUIRE_POINTER(key);
    ompi_copy_text(key, MPI_MAX_INFO_KEY, object->pairs[n].key);
    return MPI_SUCCESS;
}
