/* The context of each callback is the program's subroutine. All three interfaces call theirs alike:
 * mpi_f08's handles are structs of one integer, and its C_PTR values are addresses. */
#include "ompi/bindings/fortran/callback.h"

#define OFFER(position, argument, type, ...) \
    (ompi_foreign_offer(position, argument, &(type){__VA_ARGS__}, sizeof(type)), (void *)(argument))

/* Attribute values */

void *ompi_f_attribute(int position, const MPI_Aint *value)
{
    return OFFER(position, value, struct ompi_attribute_value, OMPI_FORTRAN, .address = *value);
}

void *ompi_f_attribute_result(int position, MPI_Aint *variable)
{
    return OFFER(position, variable, struct ompi_attribute_result, OMPI_FORTRAN, variable);
}

void *ompi_f_legacy_attribute(int position, const MPI_Fint *value)
{
    return OFFER(position, value, struct ompi_attribute_value, OMPI_LEGACY_FORTRAN,
                 .integer = *value);
}

void *ompi_f_legacy_attribute_result(int position, MPI_Fint *variable)
{
    return OFFER(position, variable, struct ompi_attribute_result, OMPI_LEGACY_FORTRAN, variable);
}

/* Attribute callbacks. The state and the values are addresses or, for MPI_Keyval_create, default
 * integers. */

typedef void copy_subroutine(MPI_Fint *handle, MPI_Fint *keyval, void *extra_state, void *value,
                             void *copy, MPI_Fint *flag, MPI_Fint *ierror);
typedef void delete_subroutine(MPI_Fint *handle, MPI_Fint *keyval, void *value, void *extra_state,
                               MPI_Fint *ierror);

/* The predefined ones, which a program may also call itself. */

OPAL_API copy_subroutine mpi_comm_null_copy_fn_, mpi_comm_dup_fn_, mpi_dup_fn_;
OPAL_API delete_subroutine mpi_comm_null_delete_fn_;

void mpi_comm_null_copy_fn_(MPI_Fint *handle, MPI_Fint *keyval, void *extra_state, void *value,
                            void *copy, MPI_Fint *flag, MPI_Fint *ierror)
{
    (void)handle, (void)keyval, (void)extra_state, (void)value, (void)copy;
    *flag = false;
    *ierror = MPI_SUCCESS;
}

void mpi_comm_dup_fn_(MPI_Fint *handle, MPI_Fint *keyval, void *extra_state, void *value,
                      void *copy, MPI_Fint *flag, MPI_Fint *ierror)
{
    (void)handle, (void)keyval, (void)extra_state;
    *(MPI_Aint *)copy = *(MPI_Aint *)value;
    *flag = true;
    *ierror = MPI_SUCCESS;
}

void mpi_dup_fn_(MPI_Fint *handle, MPI_Fint *keyval, void *extra_state, void *value, void *copy,
                 MPI_Fint *flag, MPI_Fint *ierror)
{
    (void)handle, (void)keyval, (void)extra_state;
    *(MPI_Fint *)copy = *(MPI_Fint *)value;
    *flag = true;
    *ierror = MPI_SUCCESS;
}

void mpi_comm_null_delete_fn_(MPI_Fint *handle, MPI_Fint *keyval, void *value, void *extra_state,
                              MPI_Fint *ierror)
{
    (void)handle, (void)keyval, (void)value, (void)extra_state;
    *ierror = MPI_SUCCESS;
}

OMPI_F_ALIAS(mpi_type_null_copy_fn_, mpi_comm_null_copy_fn_);
OMPI_F_ALIAS(mpi_win_null_copy_fn_, mpi_comm_null_copy_fn_);
OMPI_F_ALIAS(mpi_null_copy_fn_, mpi_comm_null_copy_fn_);
OMPI_F_ALIAS(mpi_type_dup_fn_, mpi_comm_dup_fn_);
OMPI_F_ALIAS(mpi_win_dup_fn_, mpi_comm_dup_fn_);
OMPI_F_ALIAS(mpi_type_null_delete_fn_, mpi_comm_null_delete_fn_);
OMPI_F_ALIAS(mpi_win_null_delete_fn_, mpi_comm_null_delete_fn_);
OMPI_F_ALIAS(mpi_null_delete_fn_, mpi_comm_null_delete_fn_);

#define MODULE_CALLBACKS(owner)                                                 \
    OMPI_F_MODULE_CALLBACK(mpi_##owner##_null_copy_fn, mpi_comm_null_copy_fn_); \
    OMPI_F_MODULE_CALLBACK(mpi_##owner##_dup_fn, mpi_comm_dup_fn_);             \
    OMPI_F_MODULE_CALLBACK(mpi_##owner##_null_delete_fn, mpi_comm_null_delete_fn_)
MODULE_CALLBACKS(comm);
MODULE_CALLBACKS(type);
MODULE_CALLBACKS(win);

static int copy_attribute(void *context, const struct ompi_attribute_event *event,
                          struct ompi_attribute_value *copy, int *keep)
{
    MPI_Fint error = MPI_SUCCESS;
    *copy = (struct ompi_attribute_value){OMPI_FORTRAN, .address = 0};
    ((copy_subroutine *)context)(
        &(MPI_Fint){ompi_f_number(event->handle)}, &(MPI_Fint){event->keyval},
        &(MPI_Aint){(MPI_Aint)event->extra_state},
        &(MPI_Aint){ompi_attribute_in_fortran(event->value)}, &copy->address, keep, &error);
    return ompi_f_take_error(error);
}

static int copy_legacy_attribute(void *context, const struct ompi_attribute_event *event,
                                 struct ompi_attribute_value *copy, int *keep)
{
    MPI_Fint error = MPI_SUCCESS;
    *copy = (struct ompi_attribute_value){OMPI_LEGACY_FORTRAN, .integer = 0};
    ((copy_subroutine *)context)(&(MPI_Fint){ompi_f_number(event->handle)},
                                 &(MPI_Fint){event->keyval},
                                 &(MPI_Fint){(MPI_Fint)(MPI_Aint)event->extra_state},
                                 &(MPI_Fint){(MPI_Fint)ompi_attribute_in_fortran(event->value)},
                                 &copy->integer, keep, &error);
    return ompi_f_take_error(error);
}

/* C's own constants stand for the predefined ones, so that a copy keeps its value's language. Each
 * name is compared, since a program that is not position-independent has an address for each. */
static void *offer_copy(int position, void *function, struct ompi_copy_callback callback)
{
    if (function == mpi_comm_null_copy_fn_ || function == mpi_type_null_copy_fn_ ||
        function == mpi_win_null_copy_fn_ || function == mpi_null_copy_fn_)
        return MPI_COMM_NULL_COPY_FN;
    if (function == mpi_comm_dup_fn_ || function == mpi_type_dup_fn_ ||
        function == mpi_win_dup_fn_ || function == mpi_dup_fn_)
        return MPI_COMM_DUP_FN;
    ompi_foreign_offer(position, function, &callback, sizeof callback);
    return function;
}

void *ompi_f_copy(int position, void *function)
{
    return offer_copy(position, function, (struct ompi_copy_callback){copy_attribute, function});
}

void *ompi_f_legacy_copy(int position, void *function)
{
    return offer_copy(position, function,
                      (struct ompi_copy_callback){copy_legacy_attribute, function});
}

static int delete_attribute(void *context, const struct ompi_attribute_event *event)
{
    MPI_Fint error = MPI_SUCCESS;
    ((delete_subroutine *)context)(&(MPI_Fint){ompi_f_number(event->handle)},
                                   &(MPI_Fint){event->keyval},
                                   &(MPI_Aint){ompi_attribute_in_fortran(event->value)},
                                   &(MPI_Aint){(MPI_Aint)event->extra_state}, &error);
    return ompi_f_take_error(error);
}

static int delete_legacy_attribute(void *context, const struct ompi_attribute_event *event)
{
    MPI_Fint error = MPI_SUCCESS;
    ((delete_subroutine *)context)(&(MPI_Fint){ompi_f_number(event->handle)},
                                   &(MPI_Fint){event->keyval},
                                   &(MPI_Fint){(MPI_Fint)ompi_attribute_in_fortran(event->value)},
                                   &(MPI_Fint){(MPI_Fint)(MPI_Aint)event->extra_state}, &error);
    return ompi_f_take_error(error);
}

static void *offer_delete(int position, void *function, struct ompi_delete_callback callback)
{
    if (function == mpi_comm_null_delete_fn_ || function == mpi_type_null_delete_fn_ ||
        function == mpi_win_null_delete_fn_ || function == mpi_null_delete_fn_)
        return MPI_COMM_NULL_DELETE_FN;
    ompi_foreign_offer(position, function, &callback, sizeof callback);
    return function;
}

void *ompi_f_delete(int position, void *function)
{
    return offer_delete(position, function,
                        (struct ompi_delete_callback){delete_attribute, function});
}

void *ompi_f_legacy_delete(int position, void *function)
{
    return offer_delete(position, function,
                        (struct ompi_delete_callback){delete_legacy_attribute, function});
}

/* Reductions */

typedef void reduce_subroutine(void *in, void *inout, void *count, MPI_Fint *datatype);

static void reduce(void *context, void *in, void *inout, MPI_Count count, MPI_Datatype datatype)
{
    ((reduce_subroutine *)context)(in, inout, &(MPI_Fint){(MPI_Fint)count},
                                   &(MPI_Fint){ompi_f_number(datatype)});
}

void *ompi_f_user_function(int position, void *function)
{
    return OFFER(position, function, struct ompi_reduce_callback, reduce, function, INT_MAX);
}

static void reduce_large(void *context, void *in, void *inout, MPI_Count count,
                         MPI_Datatype datatype)
{
    ((reduce_subroutine *)context)(in, inout, &count, &(MPI_Fint){ompi_f_number(datatype)});
}

void *ompi_f_user_function_large(int position, void *function)
{
    return OFFER(position, function, struct ompi_reduce_callback, reduce_large, function,
                 INT64_MAX);
}

/* Error handlers */

static void on_error(void *context, void *handle, int code)
{
    ((void (*)(MPI_Fint *, MPI_Fint *))context)(&(MPI_Fint){ompi_f_number(handle)},
                                                &(MPI_Fint){ompi_f_give_error(code)});
}

void *ompi_f_errhandler(int position, void *function)
{
    return OFFER(position, function, struct ompi_error_callback, on_error, function);
}

/* Generalized requests. Their state is the program's own variable, as with other libraries. */

static int query_request(void *context, void *extra_state, MPI_Status *status)
{
    MPI_Fint error = MPI_SUCCESS;
    MPI_Status own; /* no dialect's is larger */
    ompi_f_give_status(&own, status);
    ((void (*)(MPI_Aint *, MPI_Status *, MPI_Fint *))context)(extra_state, &own, &error);
    ompi_f_take_status(&own, status);
    return ompi_f_take_error(error);
}

void *ompi_f_request_query(int position, void *function)
{
    return OFFER(position, function, struct ompi_query_callback, query_request, function);
}

static int free_request(void *context, void *extra_state)
{
    MPI_Fint error = MPI_SUCCESS;
    ((void (*)(MPI_Aint *, MPI_Fint *))context)(extra_state, &error);
    return ompi_f_take_error(error);
}

void *ompi_f_request_free(int position, void *function)
{
    return OFFER(position, function, struct ompi_free_callback, free_request, function);
}

static int cancel_request(void *context, void *extra_state, bool is_complete)
{
    MPI_Fint error = MPI_SUCCESS;
    ((void (*)(MPI_Aint *, MPI_Fint *, MPI_Fint *))context)(extra_state, &(MPI_Fint){is_complete},
                                                            &error);
    return ompi_f_take_error(error);
}

void *ompi_f_request_cancel(int position, void *function)
{
    return OFFER(position, function, struct ompi_cancel_callback, cancel_request, function);
}

/* Data representations */

typedef void conversion_subroutine(void *userbuf, MPI_Fint *datatype, void *count, void *filebuf,
                                   MPI_Offset *position, MPI_Aint *extra_state, MPI_Fint *ierror);

/* Only its address has a meaning. */
OPAL_API conversion_subroutine mpi_conversion_fn_null_;

void mpi_conversion_fn_null_(void *userbuf, MPI_Fint *datatype, void *count, void *filebuf,
                             MPI_Offset *position, MPI_Aint *extra_state, MPI_Fint *ierror)
{
    (void)userbuf, (void)datatype, (void)count, (void)filebuf, (void)position, (void)extra_state;
    *ierror = ompi_f_give_error(MPI_ERR_CONVERSION);
}
OMPI_F_ALIAS(mpi_conversion_fn_null_c_, mpi_conversion_fn_null_);
OMPI_F_MODULE_CALLBACK(mpi_conversion_fn_null, mpi_conversion_fn_null_);
OMPI_F_MODULE_CALLBACK(mpi_conversion_fn_null_c, mpi_conversion_fn_null_);

static int convert(void *context, void *userbuf, MPI_Datatype datatype, MPI_Count count,
                   void *filebuf, MPI_Offset position, void *extra_state)
{
    MPI_Fint error = MPI_SUCCESS;
    ((conversion_subroutine *)context)(userbuf, &(MPI_Fint){ompi_f_number(datatype)},
                                       &(MPI_Fint){(MPI_Fint)count}, filebuf, &position,
                                       &(MPI_Aint){(MPI_Aint)extra_state}, &error);
    return ompi_f_take_error(error);
}

void *ompi_f_datarep_conversion(int position, void *function)
{
    if (function == mpi_conversion_fn_null_)
        return MPI_CONVERSION_FN_NULL;
    return OFFER(position, function, struct ompi_conversion_callback, convert, function, INT_MAX);
}

static int convert_large(void *context, void *userbuf, MPI_Datatype datatype, MPI_Count count,
                         void *filebuf, MPI_Offset position, void *extra_state)
{
    MPI_Fint error = MPI_SUCCESS;
    ((conversion_subroutine *)context)(userbuf, &(MPI_Fint){ompi_f_number(datatype)}, &count,
                                       filebuf, &position, &(MPI_Aint){(MPI_Aint)extra_state},
                                       &error);
    return ompi_f_take_error(error);
}

void *ompi_f_datarep_conversion_large(int position, void *function)
{
    if (function == mpi_conversion_fn_null_c_)
        return MPI_CONVERSION_FN_NULL_C;
    return OFFER(position, function, struct ompi_conversion_callback, convert_large, function,
                 INT64_MAX);
}

static int measure(void *context, MPI_Datatype datatype, MPI_Aint *extent, void *extra_state)
{
    MPI_Fint error = MPI_SUCCESS;
    ((void (*)(MPI_Fint *, MPI_Aint *, MPI_Aint *, MPI_Fint *))context)(
        &(MPI_Fint){ompi_f_number(datatype)}, extent, &(MPI_Aint){(MPI_Aint)extra_state}, &error);
    return ompi_f_take_error(error);
}

void *ompi_f_datarep_extent(int position, void *function)
{
    return OFFER(position, function, struct ompi_extent_callback, measure, function);
}
