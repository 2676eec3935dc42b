/* Attributes that one language writes and another reads. This calls the bodies as a binding does,
 * and links no entry point, so it also shows that no body needs one. */
#include <setjmp.h>
#include <stdarg.h>

#include "ompi/core/attribute.h"

#include <cmocka.h>

static const MPI_Aint WIDE = -((MPI_Aint)1 << 40) + 7;
static int keyval;

static void *read_in_c(MPI_Datatype type)
{
    void *value = NULL;
    int flag = false;
    ompi_type_get_attr(type, keyval, (struct ompi_attribute_result){OMPI_C, &value}, &flag);
    assert_true(flag);
    return value;
}

static void expect_in_fortran(MPI_Datatype type, MPI_Aint address, int integer)
{
    MPI_Aint wide = 0;
    int narrow[2] = {0, 0}, flag;
    ompi_type_get_attr(type, keyval, (struct ompi_attribute_result){OMPI_FORTRAN, &wide}, &flag);
    ompi_type_get_attr(type, keyval, (struct ompi_attribute_result){OMPI_LEGACY_FORTRAN, narrow},
                       &flag);
    assert_true(wide == address && narrow[0] == integer && narrow[1] == 0);
}

static void set(struct ompi_attribute_value value)
{
    assert_int_equal(ompi_type_set_attr(MPI_INT, keyval, value), MPI_SUCCESS);
}

static void fortran_reads_a_pointer_as_a_number(void **unused)
{
    set((struct ompi_attribute_value){OMPI_C, .pointer = unused});
    assert_ptr_equal(read_in_c(MPI_INT), unused);
    expect_in_fortran(MPI_INT, (MPI_Aint)unused, (int)(MPI_Aint)unused);
}

static void c_gets_the_address_of_a_fortran_integer(void **unused)
{
    (void)unused;
    set((struct ompi_attribute_value){OMPI_FORTRAN, .address = WIDE});
    assert_true(*(MPI_Aint *)read_in_c(MPI_INT) == WIDE);
    expect_in_fortran(MPI_INT, WIDE, 7);
    set((struct ompi_attribute_value){OMPI_LEGACY_FORTRAN, .integer = -5});
    assert_int_equal(*(int *)read_in_c(MPI_INT), -5);
    expect_in_fortran(MPI_INT, -5, -5);
}

static void a_duplicate_keeps_the_language(void **unused)
{
    (void)unused;
    MPI_Datatype copy;
    set((struct ompi_attribute_value){OMPI_FORTRAN, .address = WIDE});
    assert_int_equal(ompi_type_dup(MPI_INT, &copy), MPI_SUCCESS);
    assert_ptr_not_equal(read_in_c(copy), read_in_c(MPI_INT));
    expect_in_fortran(copy, WIDE, 7);
    assert_int_equal(ompi_type_free(&copy), MPI_SUCCESS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(fortran_reads_a_pointer_as_a_number),
                                       cmocka_unit_test(c_gets_the_address_of_a_fortran_integer),
                                       cmocka_unit_test(a_duplicate_keeps_the_language)};
    ompi_type_create_keyval((struct ompi_copy_callback){ompi_attribute_duplicate, NULL},
                            (struct ompi_delete_callback){NULL, NULL}, &keyval, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
