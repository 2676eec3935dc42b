/* Control variables: the MCA parameters. They can be written until MPI starts, which reads them. */
#include <stdlib.h>
#include <string.h>

#include "mca/base/value.h"
#include "ompi/core/text.h"
#include "ompi/mpi_t/mpi_t.h"

/* The room that a string has, unless its value is longer already. */
enum { STRING_ROOM = 2048 };

static const struct mca_param *param_at(int index)
{
    struct mca_param_info info;
    return index >= 0 && mca_param_at((size_t)index, &info) ? info.param : NULL;
}

bool ompi_cvar_owner(int index, const struct mca_component **owner)
{
    struct mca_param_info info;
    if (!mca_param_at((size_t)index, &info))
        return false;
    *owner = info.owner;
    return true;
}

/* The index of `param`, or without one how many there are. */
static int index_of(const struct mca_param *param)
{
    int index = 0;
    while (param_at(index) != param)
        index++;
    return index;
}

int ompi_t_cvar_get_num(int *num_cvar)
{
    return ompi_tool_give(num_cvar, index_of(NULL));
}

int ompi_t_cvar_get_index(const char *name, int *cvar_index)
{
    struct mca_param_info info;
    if (!name || !mca_param_find(name, &info))
        return MPI_T_ERR_INVALID_NAME;
    return ompi_tool_give(cvar_index, index_of(info.param));
}

int ompi_t_cvar_get_info(int cvar_index, char *name, int *name_len, int *verbosity,
                         MPI_Datatype *datatype, MPI_T_enum *enumtype, char *desc, int *desc_len,
                         int *bind, int *scope)
{
    static const int verbosities[] = {
        MPI_T_VERBOSITY_USER_BASIC,   MPI_T_VERBOSITY_USER_DETAIL,   MPI_T_VERBOSITY_USER_ALL,
        MPI_T_VERBOSITY_TUNER_BASIC,  MPI_T_VERBOSITY_TUNER_DETAIL,  MPI_T_VERBOSITY_TUNER_ALL,
        MPI_T_VERBOSITY_MPIDEV_BASIC, MPI_T_VERBOSITY_MPIDEV_DETAIL, MPI_T_VERBOSITY_MPIDEV_ALL};
    static const MPI_Datatype types[] = {
        [MCA_BOOL] = MPI_INT,       [MCA_INT] = MPI_INT,     [MCA_SIZE] = MPI_UNSIGNED_LONG,
        [MCA_SECONDS] = MPI_DOUBLE, [MCA_STRING] = MPI_CHAR, [MCA_ENUM] = MPI_INT};
    const struct mca_param *param = param_at(cvar_index);
    if (!param)
        return MPI_T_ERR_INVALID_INDEX;
    ompi_tool_store_text(param->name, name, name_len);
    ompi_tool_store_text(param->help, desc, desc_len);
    OMPI_TOOL_STORE(
        verbosity, verbosities[opal_min((size_t)param->level - 1, opal_count_of(verbosities) - 1)]);
    OMPI_TOOL_STORE(datatype, types[param->type]);
    OMPI_TOOL_STORE(enumtype, ompi_handle_from_int(param->type == MCA_ENUM ? cvar_index + 1 : 0));
    OMPI_TOOL_STORE(bind, MPI_T_BIND_NO_OBJECT);
    OMPI_TOOL_STORE(scope, MPI_T_SCOPE_ALL_EQ);
    return MPI_SUCCESS;
}

/* An enumeration's handle is its parameter's index, plus one. */

static int count_choices(const struct mca_param *param)
{
    int count = 0;
    while (param->choices[count])
        count++;
    return count;
}

static const struct mca_param *enumerated(MPI_T_enum enumtype)
{
    const struct mca_param *param = param_at((int)((uintptr_t)enumtype - 1));
    return param && param->type == MCA_ENUM ? param : NULL;
}

int ompi_t_enum_get_info(MPI_T_enum enumtype, int *num, char *name, int *name_len)
{
    const struct mca_param *param = enumerated(enumtype);
    if (!param)
        return MPI_T_ERR_INVALID_HANDLE;
    ompi_tool_store_text(param->name, name, name_len);
    OMPI_TOOL_STORE(num, count_choices(param));
    return MPI_SUCCESS;
}

int ompi_t_enum_get_item(MPI_T_enum enumtype, int index, int *value, char *name, int *name_len)
{
    const struct mca_param *param = enumerated(enumtype);
    if (!param)
        return MPI_T_ERR_INVALID_HANDLE;
    if (index < 0 || index >= count_choices(param))
        return MPI_T_ERR_INVALID_INDEX;
    ompi_tool_store_text(param->choices[index], name, name_len);
    OMPI_TOOL_STORE(value, index);
    return MPI_SUCCESS;
}

/* Handles */

struct cvar_handle {
    const struct mca_param *param;
    size_t count;
};

int ompi_t_cvar_handle_alloc(int cvar_index, void *obj_handle, MPI_T_cvar_handle *handle,
                             int *count)
{
    (void)obj_handle;
    const struct mca_param *param = param_at(cvar_index);
    if (!param)
        return MPI_T_ERR_INVALID_INDEX;
    if (!handle || !count)
        return MPI_T_ERR_INVALID;
    void *created;
    struct cvar_handle *cvar = ompi_handle_allocate(OMPI_CVAR_HANDLE, sizeof *cvar, &created);
    *handle = created;
    if (!cvar)
        return MPI_T_ERR_MEMORY;
    *cvar = (struct cvar_handle){param, 1};
    if (param->type == MCA_STRING)
        cvar->count = opal_max(STRING_ROOM, strlen(*(const char **)param->value) + 1);
    return ompi_tool_give(count, (int)cvar->count);
}

int ompi_t_cvar_handle_free(MPI_T_cvar_handle *handle)
{
    struct cvar_handle *cvar = handle ? ompi_handle_find(OMPI_CVAR_HANDLE, *handle) : NULL;
    if (!cvar)
        return MPI_T_ERR_INVALID_HANDLE;
    ompi_handle_destroy(*handle);
    free(cvar);
    *handle = MPI_T_CVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

int ompi_t_cvar_read(MPI_T_cvar_handle handle, void *buf)
{
    const struct cvar_handle *cvar = ompi_handle_find(OMPI_CVAR_HANDLE, handle);
    if (!cvar || !buf)
        return cvar ? MPI_T_ERR_INVALID : MPI_T_ERR_INVALID_HANDLE;
    const struct mca_param *param = cvar->param;
    if (param->type == MCA_STRING)
        ompi_copy_text(buf, cvar->count, *(const char **)param->value);
    else if (param->type == MCA_SIZE)
        *(unsigned long *)buf = *(const size_t *)param->value;
    else if (param->type == MCA_SECONDS)
        *(double *)buf = *(const double *)param->value;
    else
        *(int *)buf =
            param->type == MCA_BOOL ? *(const bool *)param->value : *(const int *)param->value;
    return MPI_SUCCESS;
}

/* A value goes by way of its text, and so through the checks that a setting gets. */
static int write_number(const struct mca_param *param, const void *buf)
{
    char text[MCA_NUMBER_TEXT_MAX];
    struct mca_param proposal = *param;
    bool truth = param->type == MCA_BOOL && *(const int *)buf;
    if (param->type == MCA_ENUM && *(const unsigned *)buf >= (unsigned)count_choices(param))
        return MPI_T_ERR_INVALID;
    proposal.value = param->type == MCA_BOOL ? &truth : (void *)buf;
    struct opal_reason reason;
    const weft_status status = mca_value_parse(param, mca_value_text(&proposal, text), &reason);
    return status == WEFT_OK ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

/* The copy stays for good, like every value of a parameter. */
static int write_string(const struct mca_param *param, const char *text)
{
    struct opal_reason reason;
    char *copy = strdup(text);
    if (!copy)
        return MPI_T_ERR_MEMORY;
    if (mca_value_parse(param, copy, &reason) == WEFT_OK)
        return MPI_SUCCESS; /* NOLINT(clang-analyzer-unix.Malloc) */
    free(copy);
    return MPI_T_ERR_INVALID;
}

int ompi_t_cvar_write(MPI_T_cvar_handle handle, const void *buf)
{
    const struct cvar_handle *cvar = ompi_handle_find(OMPI_CVAR_HANDLE, handle);
    if (!cvar || !buf)
        return cvar ? MPI_T_ERR_INVALID : MPI_T_ERR_INVALID_HANDLE;
    if (ompi_engine.worker)
        return MPI_T_ERR_CVAR_SET_NOT_NOW;
    return cvar->param->type == MCA_STRING ? write_string(cvar->param, buf)
                                           : write_number(cvar->param, buf);
}
