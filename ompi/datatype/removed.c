/* The calls on datatypes that MPI 3.0 removed, in terms of their successors. */
#include "ompi/core/call.h"

int ompi_type_hvector(int count, int blocklength, MPI_Aint stride, MPI_Datatype oldtype,
                      MPI_Datatype *newtype)
{
    return ompi_type_create_hvector(count, blocklength, stride, oldtype, newtype, false);
}

int ompi_type_hindexed(int count, const int array_of_blocklengths[],
                       const MPI_Aint array_of_displacements[], MPI_Datatype oldtype,
                       MPI_Datatype *newtype)
{
    return ompi_type_create_hindexed(count, ompi_narrow_counts(array_of_blocklengths),
                                     array_of_displacements, oldtype, newtype, false);
}

int ompi_type_struct(int count, const int array_of_blocklengths[],
                     const MPI_Aint array_of_displacements[], const MPI_Datatype array_of_types[],
                     MPI_Datatype *newtype)
{
    return ompi_type_create_struct(count, ompi_narrow_counts(array_of_blocklengths),
                                   array_of_displacements, array_of_types, newtype, false);
}

int ompi_type_extent(MPI_Datatype datatype, MPI_Aint *extent)
{
    return ompi_type_get_extent(datatype, &(MPI_Aint){0}, extent);
}

int ompi_type_lb(MPI_Datatype datatype, MPI_Aint *displacement)
{
    return ompi_type_get_extent(datatype, displacement, &(MPI_Aint){0});
}

int ompi_type_ub(MPI_Datatype datatype, MPI_Aint *displacement)
{
    MPI_Aint extent;
    OMPI_TRY(ompi_type_get_extent(datatype, displacement, &extent));
    *displacement += extent;
    return MPI_SUCCESS;
}
