#include "ompi/core/attribute.h"

#include <stdlib.h>

struct keyval {
    int id;
    enum ompi_kind kind;
    unsigned references; /* the user's, and one for each attribute */
    bool is_freed;
    bool copies_value; /* the predefined duplicating callback */
    union {
        MPI_Comm_copy_attr_function *comm;
        MPI_Type_copy_attr_function *type;
        MPI_Win_copy_attr_function *win;
    } copy;
    union {
        MPI_Comm_delete_attr_function *comm;
        MPI_Type_delete_attr_function *type;
        MPI_Win_delete_attr_function *win;
    } delete;
    void *extra_state;
};

struct ompi_attribute {
    struct ompi_attribute *older;
    struct keyval *key;
    void *value;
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

/* The link that points to the attribute, or the one at the end. */
static struct ompi_attribute **link_of(struct ompi_holder holder, const struct keyval *key)
{
    struct ompi_attribute **link = &holder.attributes->newest;
    while (*link && (*link)->key != key)
        link = &(*link)->older;
    return link;
}

static int add(struct ompi_holder holder, struct keyval *key, void *value)
{
    struct ompi_attribute *attribute = malloc(sizeof *attribute);
    if (!attribute)
        return ompi_no_memory();
    *attribute = (struct ompi_attribute){holder.attributes->newest, key, value};
    holder.attributes->newest = attribute;
    key->references++;
    return MPI_SUCCESS;
}

static int call_delete(const struct keyval *key, void *handle, void *value)
{
    if (!key->delete.comm)
        return MPI_SUCCESS;
    int error;
    ompi_leave();
    if (key->kind == OMPI_COMM)
        error = key->delete.comm(handle, key->id, value, key->extra_state);
    else if (key->kind == OMPI_DATATYPE)
        error = key->delete.type(handle, key->id, value, key->extra_state);
    else
        error = key->delete.win(handle, key->id, value, key->extra_state);
    ompi_enter();
    return error ? ompi_fail(error, "an attribute's delete callback failed") : MPI_SUCCESS;
}

static int call_copy(const struct keyval *key, void *handle, void *value, void **copy, int *keep)
{
    *copy = value;
    *keep = key->copies_value;
    if (key->copies_value || !key->copy.comm)
        return MPI_SUCCESS;
    int error;
    ompi_leave();
    if (key->kind == OMPI_COMM)
        error = key->copy.comm(handle, key->id, key->extra_state, value, copy, keep);
    else if (key->kind == OMPI_DATATYPE)
        error = key->copy.type(handle, key->id, key->extra_state, value, copy, keep);
    else
        error = key->copy.win(handle, key->id, key->extra_state, value, copy, keep);
    ompi_enter();
    return error ? ompi_fail(error, "an attribute's copy callback failed") : MPI_SUCCESS;
}

static void unlink_attribute(struct ompi_attribute **link)
{
    struct ompi_attribute *attribute = *link;
    *link = attribute->older;
    attribute->key->references--;
    free(attribute);
}

/* The caller holds a reference to the key. A callback may change the list, so look again. */
static int remove_held(struct ompi_holder holder, struct keyval *key, bool must_go)
{
    const struct ompi_attribute *attribute = *link_of(holder, key);
    if (!attribute)
        return MPI_SUCCESS;
    const int error = call_delete(key, holder.handle, attribute->value);
    struct ompi_attribute **link = link_of(holder, key);
    if (*link && (!error || must_go))
        unlink_attribute(link);
    return error;
}

static int remove_attribute(struct ompi_holder holder, struct keyval *key, bool must_go)
{
    key->references++;
    const int error = remove_held(holder, key, must_go);
    release(key);
    return error;
}

int ompi_attribute_set(struct ompi_holder holder, int keyval, void *attribute_val)
{
    struct keyval *key;
    OMPI_TRY(resolve(holder.kind, keyval, &key));
    key->references++;
    int error = remove_held(holder, key, false);
    if (!error)
        error = add(holder, key, attribute_val);
    release(key);
    return error;
}

int ompi_attribute_get(struct ompi_holder holder, int keyval, void *attribute_val, int *flag)
{
    struct keyval *key;
    OMPI_TRY(resolve(holder.kind, keyval, &key));
    OMPI_REQUIRE_POINTER(attribute_val);
    OMPI_REQUIRE_POINTER(flag);
    const struct ompi_attribute *attribute = *link_of(holder, key);
    *flag = attribute != NULL;
    if (attribute)
        *(void **)attribute_val = attribute->value;
    return MPI_SUCCESS;
}

int ompi_attribute_delete(struct ompi_holder holder, int keyval)
{
    struct keyval *key;
    OMPI_TRY(resolve(holder.kind, keyval, &key));
    return remove_attribute(holder, key, false);
}

int ompi_attributes_clear(struct ompi_holder holder)
{
    while (holder.attributes->newest)
        OMPI_TRY(remove_attribute(holder, holder.attributes->newest->key, false));
    return MPI_SUCCESS;
}

int ompi_attributes_copy(struct ompi_holder from, struct ompi_holder to)
{
    /* The callbacks may change the original, so work from a copy, which runs oldest first. */
    struct ompi_attributes snapshot = {0};
    const struct ompi_holder pending = {.attributes = &snapshot};
    int error = MPI_SUCCESS;
    for (struct ompi_attribute *each = from.attributes->newest; each && !error; each = each->older)
        error = add(pending, each->key, each->value);

    while (snapshot.newest) {
        struct ompi_attribute *each = snapshot.newest;
        void *copy = NULL;
        int keep = false;
        if (!error)
            error = call_copy(each->key, from.handle, each->value, &copy, &keep);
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

static int create_keyval(struct keyval model, int *keyval)
{
    OMPI_REQUIRE_POINTER(keyval);
    void *handle;
    struct keyval *key = ompi_handle_allocate(OMPI_KEYVAL, sizeof *key, &handle);
    if (!key)
        return ompi_no_memory();
    *key = model;
    key->references = 1;
    key->copies_value = model.copy.comm == MPI_COMM_DUP_FN;
    *keyval = key->id = ompi_handle_to_int(handle);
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

#define KEYVAL_CALLS(create_name, free_name, Kind, KIND, member)                         \
    OMPI_CALL(create_name,                                                               \
              (MPI_##Kind##_copy_attr_function * copy_fn,                                \
               MPI_##Kind##_delete_attr_function * delete_fn, int *keyval, void *state), \
              NULL,                                                                      \
              create_keyval((struct keyval){.kind = (KIND),                              \
                                            .copy.member = copy_fn,                      \
                                            .delete.member = delete_fn,                  \
                                            .extra_state = state},                       \
                            keyval));                                                    \
    OMPI_CALL(free_name, (int *keyval), NULL, free_keyval(KIND, keyval))

KEYVAL_CALLS(Comm_create_keyval, Comm_free_keyval, Comm, OMPI_COMM, comm);
KEYVAL_CALLS(Keyval_create, Keyval_free, Comm, OMPI_COMM, comm);
KEYVAL_CALLS(Type_create_keyval, Type_free_keyval, Type, OMPI_DATATYPE, type);
KEYVAL_CALLS(Win_create_keyval, Win_free_keyval, Win, OMPI_WIN, win);
