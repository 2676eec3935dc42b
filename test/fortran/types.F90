! Each of the compiler's kinds, with its size, its datatype and its reductions;
! large counts; and data representations.
#define NUMERIC(declaration, datatype, class) \
  block; declaration :: a(2); a = int(rank + 1, 1); call sized(class, datatype, storage_size(a)); \
  call MPI_Sizeof(a, n); call expect(8 * n == storage_size(a), 'MPI_Sizeof'); \
  call MPI_Allreduce(MPI_IN_PLACE, a(1), 1, datatype, MPI_SUM, MPI_COMM_WORLD); \
  call MPI_Allreduce(MPI_IN_PLACE, a(2), 1, datatype, MPI_PROD, MPI_COMM_WORLD); \
  call expect(all(int(abs(a - 6) * 10, 1) == 0 .and. int(a) == 6), 'a sum and a product'); end block
#define LOGICALS(declaration, datatype) \
  block; declaration :: a(2), b(2); a = rank == 1; a(2) = .true.; \
  call MPI_Allreduce(a, b, 2, datatype, MPI_LAND, MPI_COMM_WORLD); \
  call expect(logical(b(2) .and. .not. b(1)), 'MPI_LAND'); \
  call MPI_Allreduce(a, b, 2, datatype, MPI_LXOR, MPI_COMM_WORLD); \
  call expect(logical(b(1) .and. b(2)), 'MPI_LXOR'); end block
#define PAIR(declaration, datatype) \
  block; declaration :: a(2); a = [modulo(rank + 1, 3), rank]; \
  call MPI_Allreduce(MPI_IN_PLACE, a, 1, datatype, MPI_MAXLOC, MPI_COMM_WORLD); \
  call expect(all(int(a) == [2, 1]), 'MPI_MAXLOC'); end block

module cases
  use, intrinsic :: iso_c_binding
  use checks
  use mpi_f08
  implicit none
contains
  subroutine sized(class, datatype, bits)
    integer, intent(in) :: class, bits
    type(MPI_Datatype), intent(in) :: datatype
    type(MPI_Datatype) :: matched
    integer :: bytes
    call MPI_Type_size(datatype, bytes)
    call expect(8 * bytes == bits, 'the size of a datatype')
    if (class == 0) return
    call MPI_Type_match_size(class, bytes, matched)
    call expect(matched == datatype, 'MPI_Type_match_size')
  end subroutine

  subroutine add_large(from, to, n, datatype)
    type(c_ptr), value :: from, to
    integer(MPI_COUNT_KIND) :: n
    type(MPI_Datatype) :: datatype
    integer, pointer :: in(:), inout(:)
    call c_f_pointer(from, in, [n])
    call c_f_pointer(to, inout, [n])
    if (datatype == MPI_INTEGER) inout = inout + in
  end subroutine

  subroutine large_counts()
    integer(MPI_COUNT_KIND), parameter :: huge_count = 2_MPI_COUNT_KIND**33
    integer(MPI_COUNT_KIND) :: bytes, counts(3)
    integer :: narrow, a(3)
    type(MPI_Datatype) :: vast
    type(MPI_Op) :: op
    call MPI_Type_contiguous(huge_count, MPI_REAL, vast)
    call MPI_Type_size(vast, bytes)
    call MPI_Type_size(vast, narrow)
    call expect(bytes == 4 * huge_count .and. narrow == MPI_UNDEFINED, 'a large count')
    call MPI_Type_free(vast)
    counts = 1
    call MPI_Allgatherv(rank, counts(1), MPI_INTEGER, a, counts, &
                        int([2, 1, 0], MPI_ADDRESS_KIND), MPI_INTEGER, MPI_COMM_WORLD)
    call expect(all(a == [2, 1, 0]), 'arrays of large counts')
    call MPI_Op_create_c(add_large, .true., op)
    call MPI_Allreduce(MPI_IN_PLACE, a, sum(counts), MPI_INTEGER, op, MPI_COMM_WORLD)
    call expect(all(a == [6, 3, 0]), 'MPI_Op_create_c')
    call MPI_Op_free(op)
  end subroutine

  ! A representation in which an integer is negated, and takes 8 bytes.
  subroutine widen(userbuf, datatype, n, filebuf, position, state, ierror)
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    integer :: n, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    integer, pointer :: memory(:)
    integer(8), pointer :: stored(:)
    call c_f_pointer(userbuf, memory, [position + n])
    call c_f_pointer(filebuf, stored, [n])
    stored = state * memory(position + 1:)
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

  subroutine widen_large(userbuf, datatype, n, filebuf, position, state, ierror)
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    integer(MPI_COUNT_KIND) :: n
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    call widen(userbuf, datatype, int(n), filebuf, position, state, ierror)
  end subroutine

  subroutine measure(datatype, extent, state, ierror)
    type(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, state
    integer :: ierror
    extent = 8
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. state < 0)
  end subroutine

  subroutine representations()
    character(len=*), parameter :: names(2) = ['plain', 'large']
    character(len=MPI_MAX_DATAREP_STRING) :: name
    integer(MPI_OFFSET_KIND) :: start
    type(MPI_Datatype) :: etype, filetype
    type(MPI_File) :: file
    integer(8) :: stored(2)
    integer :: i
    call MPI_Register_datarep(names(1), MPI_CONVERSION_FN_NULL, widen, measure, -1_MPI_ADDRESS_KIND)
    call MPI_Register_datarep_c(names(2), MPI_CONVERSION_FN_NULL_C, widen_large, measure, &
                                -2_MPI_ADDRESS_KIND)
    call MPI_File_open(MPI_COMM_SELF, 'data', MPI_MODE_RDWR + MPI_MODE_CREATE, MPI_INFO_NULL, file)
    call MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL)
    do i = 1, 2
      call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, names(i), MPI_INFO_NULL)
      call MPI_File_get_view(file, start, etype, filetype, name)
      call MPI_File_write(file, [3, 4], 2, MPI_INTEGER, MPI_STATUS_IGNORE)
      call MPI_File_set_view(file, start, MPI_BYTE, MPI_BYTE, 'native', MPI_INFO_NULL)
      call MPI_File_read(file, stored, 2, MPI_INTEGER8, MPI_STATUS_IGNORE)
      call expect(all(stored == -i * [3, 4]) .and. name == names(i), 'a data representation')
    end do
    call MPI_File_close(file)
  end subroutine
end module

program types
  use cases
  implicit none
  type(MPI_Datatype) :: made
  integer :: n
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  NUMERIC(integer, MPI_INTEGER, 0)
  NUMERIC(integer(1), MPI_INTEGER1, MPI_TYPECLASS_INTEGER)
  NUMERIC(integer(2), MPI_INTEGER2, MPI_TYPECLASS_INTEGER)
  NUMERIC(integer(4), MPI_INTEGER4, MPI_TYPECLASS_INTEGER)
  NUMERIC(integer(8), MPI_INTEGER8, MPI_TYPECLASS_INTEGER)
  NUMERIC(integer(16), MPI_INTEGER16, MPI_TYPECLASS_INTEGER)
  NUMERIC(integer(MPI_ADDRESS_KIND), MPI_AINT, 0)
  NUMERIC(integer(MPI_COUNT_KIND), MPI_COUNT, 0)
  NUMERIC(integer(MPI_OFFSET_KIND), MPI_OFFSET, 0)
  NUMERIC(real, MPI_REAL, 0)
  NUMERIC(double precision, MPI_DOUBLE_PRECISION, 0)
  NUMERIC(real(4), MPI_REAL4, MPI_TYPECLASS_REAL)
  NUMERIC(real(8), MPI_REAL8, MPI_TYPECLASS_REAL)
  NUMERIC(complex, MPI_COMPLEX, 0)
  NUMERIC(complex(8), MPI_DOUBLE_COMPLEX, 0)
  NUMERIC(complex(4), MPI_COMPLEX8, MPI_TYPECLASS_COMPLEX)
  NUMERIC(complex(8), MPI_COMPLEX16, MPI_TYPECLASS_COMPLEX)
#ifdef __GFORTRAN__
  NUMERIC(real(16), MPI_REAL16, MPI_TYPECLASS_REAL)
  NUMERIC(complex(16), MPI_COMPLEX32, MPI_TYPECLASS_COMPLEX)
  LOGICALS(logical(16), MPI_LOGICAL16)
  call MPI_Type_create_f90_real(16, MPI_UNDEFINED, made)
  NUMERIC(real(selected_real_kind(16)), made, 0)
  call MPI_Type_create_f90_complex(30, MPI_UNDEFINED, made)
  NUMERIC(complex(selected_real_kind(30)), made, 0)
#endif
  LOGICALS(logical, MPI_LOGICAL)
  LOGICALS(logical(1), MPI_LOGICAL1)
  LOGICALS(logical(2), MPI_LOGICAL2)
  LOGICALS(logical(4), MPI_LOGICAL4)
  LOGICALS(logical(8), MPI_LOGICAL8)
  PAIR(integer, MPI_2INTEGER)
  PAIR(real, MPI_2REAL)
  PAIR(double precision, MPI_2DOUBLE_PRECISION)
  call MPI_Type_create_f90_integer(10, made)
  NUMERIC(integer(selected_int_kind(10)), made, 0)
  call MPI_Type_create_f90_real(6, 38, made)
  NUMERIC(real(selected_real_kind(6, 38)), made, 0)
  call large_counts()
  if (rank == 0) call representations()
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'passed'
end program
