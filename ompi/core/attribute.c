#include "ompi/core/attribute.h"

#include <stdlib.h>

struct keyval {
    int id;
    enum ompi_kind kind;
    unsigned references; /* the user's, and one for each attribute */
    bool is_freed;
    struct ompi_copy_callback copy;
    struct ompi_delete_callback delete;
    void *extra_state;
};

struct ompi_attribute {
    struct ompi_attribute *older;
    struct keyval *key;
    struct ompi_attribute_value value;
};

static void release(struct keyval *key)
{
    if (--key->references > 0)
        return;
    ompi_handle_destroy(ompi_handle_from_int(key->id));
    free(key);
}

static int resolve(enum ompi_kind kind, int keyval, struct keyval **key)
{
    *key = ompi_handle_find(OMPI_KEYVAL, ompi_handle_from_int(keyval));
    OMPI_REQUIRE(*key, MPI_ERR_KEYVAL, "keyval %d is not a key that the program made", keyval);
    OMPI_REQUIRE((*key)->kind == kind, MPI_ERR_KEYVAL,
                 "keyval %d was made for another kind of object", keyval);
    return MPI_SUCCESS;
}

/* The link that points to the key's attribute or, if there is none, the NULL at the list's end. */
static struct ompi_attribute **link_of(struct ompi_attribute_owner owner, const struct keyval *key)
{
    struct ompi_attribute **link = &owner.attributes->newest;
    while (*link && (*link)->key != key)
        link = &(*link)->older;
    return link;
}

static int add(struct ompi_attribute_owner owner, struct keyval *key,
               struct ompi_attribute_value value)
{
    struct ompi_attribute *attribute = malloc(sizeof *attribute);
    if (!attribute)
        return ompi_no_memory();
    *attribute = (struct ompi_attribute){owner.attributes->newest, key, value};
    owner.attributes->newest = attribute;
    key->references++;
    return MPI_SUCCESS;
}

static int call_delete(const struct keyval *key, void *handle, struct ompi_attribute_value *value)
{
    if (!key->delete.function)
        return MPI_SUCCESS;
    const struct ompi_attribute_event event = {handle, key->id, key->extra_state, value};
    ompi_leave();
    const int error = key->delete.function(key->delete.context, &event);
    ompi_enter();
    return error ? ompi_fail(error, "an attribute's delete callback failed") : MPI_SUCCESS;
}

static int call_copy(const struct keyval *key, void *handle, struct ompi_attribute_value *value,
                     struct ompi_attribute_value *copy, int *keep)
{
    if (!key->copy.function)
        return MPI_SUCCESS;
    const struct ompi_attribute_event event = {handle, key->id, key->extra_state, value};
    ompi_leave();
    const int error = key->copy.function(key->copy.context, &event, copy, keep);
    ompi_enter();
    return error ? ompi_fail(error, "an attribute's copy callback failed") : MPI_SUCCESS;
}

int ompi_attribute_duplicate(void *context, const struct ompi_attribute_event *event,
                             struct ompi_attribute_value *copy, int *keep)
{
    (void)context;
    *copy = *event->value;
    *keep = true;
    return MPI_SUCCESS;
}

static void unlink_attribute(struct ompi_attribute **link)
{
    struct ompi_attribute *attribute = *link;
    *link = attribute->older;
    attribute->key->references--;
    free(attribute);
}

/* The caller holds a reference to the key. The callback may change the list, so the attribute is
 * looked up again after it. If the callback fails, the attribute stays unless it `must_go`. */
static int remove_held(struct ompi_attribute_owner owner, struct keyval *key, bool must_go)
{
    struct ompi_attribute *attribute = *link_of(owner, key);
    if (!attribute)
        return MPI_SUCCESS;
    const int error = call_delete(key, owner.handle, &attribute->value);
    struct ompi_attribute **link = link_of(owner, key);
    if (*link && (!error || must_go))
        unlink_attribute(link);
    return error;
}

static int remove_attribute(struct ompi_attribute_owner owner, struct keyval *key, bool must_go)
{
    key->references++;
    const int error = remove_held(owner, key, must_go);
    release(key);
    return error;
}

int ompi_attribute_set(struct ompi_attribute_owner owner, int keyval,
                       struct ompi_attribute_value value)
{
    struct keyval *key;
    OMPI_TRY(resolve(owner.kind, keyval, &key));
    key->references++;
    int error = remove_held(owner, key, false);
    if (!error)
        error = add(owner, key, value);
    release(key);
    return error;
}

void *ompi_attribute_in_c(struct ompi_attribute_value *value)
{
    if (value->language == OMPI_C)
        return value->pointer;
    return value->language == OMPI_FORTRAN ? (void *)&value->address : &value->integer;
}

int ompi_attribute_give(struct ompi_attribute_value *value, struct ompi_attribute_result result,
                        int *flag)
{
    OMPI_REQUIRE(result.variable, MPI_ERR_ARG, "attribute_val is NULL");
    OMPI_REQUIRE_POINTER(flag);
    *flag = value != NULL;
    if (!value)
        return MPI_SUCCESS;
    if (result.language == OMPI_C)
        *(void **)result.variable = ompi_attribute_in_c(value);
    else if (result.language == OMPI_FORTRAN)
        *(MPI_Aint *)result.variable = ompi_attribute_in_fortran(value);
    else
        *(int *)result.variable = (int)ompi_attribute_in_fortran(value);
    return MPI_SUCCESS;
}

int ompi_attribute_get(struct ompi_attribute_owner owner, int keyval,
                       struct ompi_attribute_result result, int *flag)
{
    struct keyval *key;
    OMPI_TRY(resolve(owner.kind, keyval, &key));
    struct ompi_attribute *attribute = *link_of(owner, key);
    return ompi_attribute_give(attribute ? &attribute->value : NULL, result, flag);
}

int ompi_attribute_delete(struct ompi_attribute_owner owner, int keyval)
{
    struct keyval *key;
    OMPI_TRY(resolve(owner.kind, keyval, &key));
    return remove_attribute(owner, key, false);
}

int ompi_attributes_clear(struct ompi_attribute_owner owner)
{
    while (owner.attributes->newest)
        OMPI_TRY(remove_attribute(owner, owner.attributes->newest->key, false));
    return MPI_SUCCESS;
}

int ompi_attributes_copy(struct ompi_attribute_owner from, struct ompi_attribute_owner to)
{
    /* The callbacks may change the original, so work from a copy, which runs oldest first. */
    struct ompi_attributes snapshot = {0};
    const struct ompi_attribute_owner pending = {.attributes = &snapshot};
    int error = MPI_SUCCESS;
    for (struct ompi_attribute *each = from.attributes->newest; each && !error; each = each->older)
        error = add(pending, each->key, each->value);

    while (snapshot.newest) {
        struct ompi_attribute *each = snapshot.newest;
        struct ompi_attribute_value copy;
        int keep = false;
        if (!error)
            error = call_copy(each->key, from.handle, &each->value, &copy, &keep);
        if (!error && keep)
            error = add(to, each->key, copy);
        snapshot.newest = each->older;
        release(each->key);
        free(each);
    }
    while (error && to.attributes->newest)
        remove_attribute(to, to.attributes->newest->key, true);
    return error;
}

static int create_keyval(enum ompi_kind kind, struct ompi_copy_callback copy,
                         struct ompi_delete_callback delete, void *extra_state, int *keyval)
{
    OMPI_REQUIRE_POINTER(keyval);
    void *handle;
    struct keyval *key = ompi_handle_allocate(OMPI_KEYVAL, sizeof *key, &handle);
    if (!key)
        return ompi_no_memory();
    *keyval = ompi_handle_to_int(handle);
    *key = (struct keyval){
        *keyval, kind, .references = 1, .copy = copy, .delete = delete, .extra_state = extra_state};
    return MPI_SUCCESS;
}

static int free_keyval(enum ompi_kind kind, int *keyval)
{
    struct keyval *key;
    OMPI_REQUIRE_POINTER(keyval);
    OMPI_TRY(resolve(kind, *keyval, &key));
    /* Delete callbacks often free their key, once for each attribute that has it. */
    if (!key->is_freed) {
        key->is_freed = true;
        release(key);
    }
    *keyval = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

int ompi_comm_create_keyval(struct ompi_copy_callback comm_copy_attr_fn,
                            struct ompi_delete_callback comm_delete_attr_fn, int *comm_keyval,
                            void *extra_state)
{
    return create_keyval(OMPI_COMM, comm_copy_attr_fn, comm_delete_attr_fn, extra_state,
                         comm_keyval);
}

int ompi_comm_free_keyval(int *comm_keyval)
{
    return free_keyval(OMPI_COMM, comm_keyval);
}

int ompi_type_create_keyval(struct ompi_copy_callback type_copy_attr_fn,
                            struct ompi_delete_callback type_delete_attr_fn, int *type_keyval,
                            void *extra_state)
{
    return create_keyval(OMPI_DATATYPE, type_copy_attr_fn, type_delete_attr_fn, extra_state,
                         type_keyval);
}

int ompi_type_free_keyval(int *type_keyval)
{
    return free_keyval(OMPI_DATATYPE, type_keyval);
}

int ompi_win_create_keyval(struct ompi_copy_callback win_copy_attr_fn,
                           struct ompi_delete_callback win_delete_attr_fn, int *win_keyval,
                           void *extra_state)
{
    return create_keyval(OMPI_WIN, win_copy_attr_fn, win_delete_attr_fn, extra_state, win_keyval);
}

int ompi_win_free_keyval(int *win_keyval)
{
    return free_keyval(OMPI_WIN, win_keyval);
}
