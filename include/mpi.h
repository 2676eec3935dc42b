/* MPI 5.0 for C and C++, with the standard ABI: every value and signature here is fixed by the
 * standard, so a program built with this header runs on any libmpi_abi.so.1. */
#ifndef WEFT_MPI_H
#define WEFT_MPI_H

#include <stdint.h>

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses,performance-no-int-to-ptr) */

#define MPI_VERSION 5
#define MPI_SUBVERSION 0
#define MPI_ABI_VERSION 1
#define MPI_ABI_SUBVERSION 0

#ifdef __cplusplus
extern "C" {
#endif

/* Types */

typedef intptr_t MPI_Aint;
typedef int64_t MPI_Offset;
typedef int64_t MPI_Count;

typedef struct {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
    int MPI_internal[5];
} MPI_Status;

typedef struct MPI_ABI_Comm *MPI_Comm;
typedef struct MPI_ABI_Datatype *MPI_Datatype;
typedef struct MPI_ABI_Errhandler *MPI_Errhandler;
typedef struct MPI_ABI_File *MPI_File;
typedef struct MPI_ABI_Group *MPI_Group;
typedef struct MPI_ABI_Info *MPI_Info;
typedef struct MPI_ABI_Message *MPI_Message;
typedef struct MPI_ABI_Op *MPI_Op;
typedef struct MPI_ABI_Request *MPI_Request;
typedef struct MPI_ABI_Session *MPI_Session;
typedef struct MPI_ABI_Win *MPI_Win;
typedef struct MPI_ABI_T_cvar_handle *MPI_T_cvar_handle;
typedef struct MPI_ABI_T_enum *MPI_T_enum;
typedef struct MPI_ABI_T_event_instance *MPI_T_event_instance;
typedef struct MPI_ABI_T_event_registration *MPI_T_event_registration;
typedef struct MPI_ABI_T_pvar_handle *MPI_T_pvar_handle;
typedef struct MPI_ABI_T_pvar_session *MPI_T_pvar_session;

/* Predefined handles */

#define MPI_COMM_NULL ((MPI_Comm)0x100)
#define MPI_COMM_WORLD ((MPI_Comm)0x101)
#define MPI_COMM_SELF ((MPI_Comm)0x102)

#define MPI_GROUP_NULL ((MPI_Group)0x108)
#define MPI_GROUP_EMPTY ((MPI_Group)0x109)

#define MPI_WIN_NULL ((MPI_Win)0x110)

#define MPI_FILE_NULL ((MPI_File)0x118)

#define MPI_SESSION_NULL ((MPI_Session)0x120)

#define MPI_MESSAGE_NULL ((MPI_Message)0x128)
#define MPI_MESSAGE_NO_PROC ((MPI_Message)0x129)

#define MPI_INFO_NULL ((MPI_Info)0x130)
#define MPI_INFO_ENV ((MPI_Info)0x131)

#define MPI_ERRHANDLER_NULL ((MPI_Errhandler)0x140)
#define MPI_ERRORS_ARE_FATAL ((MPI_Errhandler)0x141)
#define MPI_ERRORS_ABORT ((MPI_Errhandler)0x142)
#define MPI_ERRORS_RETURN ((MPI_Errhandler)0x143)

#define MPI_REQUEST_NULL ((MPI_Request)0x180)

#define MPI_OP_NULL ((MPI_Op)0x20)
#define MPI_SUM ((MPI_Op)0x21)
#define MPI_MIN ((MPI_Op)0x22)
#define MPI_MAX ((MPI_Op)0x23)
#define MPI_PROD ((MPI_Op)0x24)
#define MPI_BAND ((MPI_Op)0x28)
#define MPI_BOR ((MPI_Op)0x29)
#define MPI_BXOR ((MPI_Op)0x2a)
#define MPI_LAND ((MPI_Op)0x30)
#define MPI_LOR ((MPI_Op)0x31)
#define MPI_LXOR ((MPI_Op)0x32)
#define MPI_MINLOC ((MPI_Op)0x38)
#define MPI_MAXLOC ((MPI_Op)0x39)
#define MPI_REPLACE ((MPI_Op)0x3c)
#define MPI_NO_OP ((MPI_Op)0x3d)

#define MPI_DATATYPE_NULL ((MPI_Datatype)0x200)
#define MPI_AINT ((MPI_Datatype)0x201)
#define MPI_COUNT ((MPI_Datatype)0x202)
#define MPI_OFFSET ((MPI_Datatype)0x203)
#define MPI_PACKED ((MPI_Datatype)0x207)
#define MPI_SHORT ((MPI_Datatype)0x208)
#define MPI_INT ((MPI_Datatype)0x209)
#define MPI_LONG ((MPI_Datatype)0x20a)
#define MPI_LONG_LONG ((MPI_Datatype)0x20b)
#define MPI_UNSIGNED_SHORT ((MPI_Datatype)0x20c)
#define MPI_UNSIGNED ((MPI_Datatype)0x20d)
#define MPI_UNSIGNED_LONG ((MPI_Datatype)0x20e)
#define MPI_UNSIGNED_LONG_LONG ((MPI_Datatype)0x20f)
#define MPI_FLOAT ((MPI_Datatype)0x210)
#define MPI_C_FLOAT_COMPLEX ((MPI_Datatype)0x212)
#define MPI_CXX_FLOAT_COMPLEX ((MPI_Datatype)0x213)
#define MPI_DOUBLE ((MPI_Datatype)0x214)
#define MPI_C_DOUBLE_COMPLEX ((MPI_Datatype)0x216)
#define MPI_CXX_DOUBLE_COMPLEX ((MPI_Datatype)0x217)
#define MPI_LOGICAL ((MPI_Datatype)0x218)
#define MPI_INTEGER ((MPI_Datatype)0x219)
#define MPI_REAL ((MPI_Datatype)0x21a)
#define MPI_COMPLEX ((MPI_Datatype)0x21b)
#define MPI_DOUBLE_PRECISION ((MPI_Datatype)0x21c)
#define MPI_DOUBLE_COMPLEX ((MPI_Datatype)0x21d)
#define MPI_CHARACTER ((MPI_Datatype)0x21e)
#define MPI_LONG_DOUBLE ((MPI_Datatype)0x220)
#define MPI_C_LONG_DOUBLE_COMPLEX ((MPI_Datatype)0x224)
#define MPI_CXX_LONG_DOUBLE_COMPLEX ((MPI_Datatype)0x225)
#define MPI_FLOAT_INT ((MPI_Datatype)0x228)
#define MPI_DOUBLE_INT ((MPI_Datatype)0x229)
#define MPI_LONG_INT ((MPI_Datatype)0x22a)
#define MPI_2INT ((MPI_Datatype)0x22b)
#define MPI_SHORT_INT ((MPI_Datatype)0x22c)
#define MPI_LONG_DOUBLE_INT ((MPI_Datatype)0x22d)
#define MPI_2REAL ((MPI_Datatype)0x230)
#define MPI_2DOUBLE_PRECISION ((MPI_Datatype)0x231)
#define MPI_2INTEGER ((MPI_Datatype)0x232)
#define MPI_C_BOOL ((MPI_Datatype)0x238)
#define MPI_CXX_BOOL ((MPI_Datatype)0x239)
#define MPI_WCHAR ((MPI_Datatype)0x23c)
#define MPI_INT8_T ((MPI_Datatype)0x240)
#define MPI_UINT8_T ((MPI_Datatype)0x241)
#define MPI_CHAR ((MPI_Datatype)0x243)
#define MPI_SIGNED_CHAR ((MPI_Datatype)0x244)
#define MPI_UNSIGNED_CHAR ((MPI_Datatype)0x245)
#define MPI_BYTE ((MPI_Datatype)0x247)
#define MPI_INT16_T ((MPI_Datatype)0x248)
#define MPI_UINT16_T ((MPI_Datatype)0x249)
#define MPI_INT32_T ((MPI_Datatype)0x250)
#define MPI_UINT32_T ((MPI_Datatype)0x251)
#define MPI_INT64_T ((MPI_Datatype)0x258)
#define MPI_UINT64_T ((MPI_Datatype)0x259)
#define MPI_LOGICAL1 ((MPI_Datatype)0x2c0)
#define MPI_INTEGER1 ((MPI_Datatype)0x2c1)
#define MPI_LOGICAL2 ((MPI_Datatype)0x2c8)
#define MPI_INTEGER2 ((MPI_Datatype)0x2c9)
#define MPI_REAL2 ((MPI_Datatype)0x2ca)
#define MPI_LOGICAL4 ((MPI_Datatype)0x2d0)
#define MPI_INTEGER4 ((MPI_Datatype)0x2d1)
#define MPI_REAL4 ((MPI_Datatype)0x2d2)
#define MPI_COMPLEX4 ((MPI_Datatype)0x2d3)
#define MPI_LOGICAL8 ((MPI_Datatype)0x2d8)
#define MPI_INTEGER8 ((MPI_Datatype)0x2d9)
#define MPI_REAL8 ((MPI_Datatype)0x2da)
#define MPI_COMPLEX8 ((MPI_Datatype)0x2db)
#define MPI_LOGICAL16 ((MPI_Datatype)0x2e0)
#define MPI_INTEGER16 ((MPI_Datatype)0x2e1)
#define MPI_REAL16 ((MPI_Datatype)0x2e2)
#define MPI_COMPLEX16 ((MPI_Datatype)0x2e3)
#define MPI_COMPLEX32 ((MPI_Datatype)0x2eb)
#define MPI_LONG_LONG_INT MPI_LONG_LONG
#define MPI_C_COMPLEX MPI_C_FLOAT_COMPLEX

#define MPI_T_ENUM_NULL ((MPI_T_enum)0)
#define MPI_T_CVAR_HANDLE_NULL ((MPI_T_cvar_handle)0)
#define MPI_T_PVAR_SESSION_NULL ((MPI_T_pvar_session)0)
#define MPI_T_PVAR_HANDLE_NULL ((MPI_T_pvar_handle)0)
#define MPI_T_PVAR_ALL_HANDLES ((MPI_T_pvar_handle)1)

/* Addresses with a special meaning */

#define MPI_BOTTOM ((void *)0)
#define MPI_IN_PLACE ((void *)1)
#define MPI_BUFFER_AUTOMATIC ((void *)2)
#define MPI_STATUS_IGNORE ((MPI_Status *)0)
#define MPI_STATUSES_IGNORE ((MPI_Status *)0)
#define MPI_ERRCODES_IGNORE ((int *)0)
#define MPI_UNWEIGHTED ((int *)10)
#define MPI_WEIGHTS_EMPTY ((int *)11)
#define MPI_ARGV_NULL ((char **)0)
#define MPI_ARGVS_NULL ((char ***)0)

/* Limits */

#define MPI_MAX_DATAREP_STRING 128
#define MPI_MAX_ERROR_STRING 512
#define MPI_MAX_INFO_KEY 256
#define MPI_MAX_INFO_VAL 1024
#define MPI_MAX_LIBRARY_VERSION_STRING 8192
#define MPI_MAX_OBJECT_NAME 128
#define MPI_MAX_PORT_NAME 1024
#define MPI_MAX_PROCESSOR_NAME 256
#define MPI_MAX_STRINGTAG_LEN 1024
#define MPI_MAX_PSET_NAME_LEN 1024
#define MPI_BSEND_OVERHEAD 512

/* Ranks, tags and the answers of queries */

enum {
    MPI_ANY_SOURCE = -1, MPI_ANY_TAG = -2, MPI_PROC_NULL = -3, MPI_ROOT = -4,
    MPI_UNDEFINED = -32766
};
enum {
    MPI_THREAD_SINGLE = 0, MPI_THREAD_FUNNELED = 1024, MPI_THREAD_SERIALIZED = 2048,
    MPI_THREAD_MULTIPLE = 4096
};
enum { MPI_IDENT = 201, MPI_CONGRUENT = 202, MPI_SIMILAR = 203, MPI_UNEQUAL = 204 };
enum { MPI_CART = 211, MPI_GRAPH = 212, MPI_DIST_GRAPH = 213 };
enum {
    MPI_COMM_TYPE_SHARED = 221, MPI_COMM_TYPE_HW_UNGUIDED = 222, MPI_COMM_TYPE_HW_GUIDED = 223,
    MPI_COMM_TYPE_RESOURCE_GUIDED = 224
};

/* Attribute keys */

enum {
    MPI_KEYVAL_INVALID = 0, MPI_TAG_UB = 501, MPI_IO = 502, MPI_HOST = 503,
    MPI_WTIME_IS_GLOBAL = 504, MPI_APPNUM = 505, MPI_LASTUSEDCODE = 506, MPI_UNIVERSE_SIZE = 507,
    MPI_WIN_BASE = 601, MPI_WIN_DISP_UNIT = 602, MPI_WIN_SIZE = 603, MPI_WIN_CREATE_FLAVOR = 604,
    MPI_WIN_MODEL = 605
};

/* Building and decoding datatypes */

enum { MPI_ORDER_C = 12, MPI_ORDER_FORTRAN = 15 };
enum {
    MPI_DISTRIBUTE_NONE = 16, MPI_DISTRIBUTE_BLOCK = 17, MPI_DISTRIBUTE_CYCLIC = 18,
    MPI_DISTRIBUTE_DFLT_DARG = 19
};
enum {
    MPI_COMBINER_NAMED = 101, MPI_COMBINER_DUP = 102, MPI_COMBINER_CONTIGUOUS = 103,
    MPI_COMBINER_VECTOR = 104, MPI_COMBINER_HVECTOR = 105, MPI_COMBINER_INDEXED = 106,
    MPI_COMBINER_HINDEXED = 107, MPI_COMBINER_INDEXED_BLOCK = 108,
    MPI_COMBINER_HINDEXED_BLOCK = 109, MPI_COMBINER_STRUCT = 110, MPI_COMBINER_SUBARRAY = 111,
    MPI_COMBINER_DARRAY = 112, MPI_COMBINER_F90_REAL = 113, MPI_COMBINER_F90_COMPLEX = 114,
    MPI_COMBINER_F90_INTEGER = 115, MPI_COMBINER_RESIZED = 116, MPI_COMBINER_VALUE_INDEX = 117
};
enum { MPI_TYPECLASS_INTEGER = 192, MPI_TYPECLASS_REAL = 193, MPI_TYPECLASS_COMPLEX = 194 };

/* Windows and files */

enum { MPI_LOCK_EXCLUSIVE = 301, MPI_LOCK_SHARED = 302 };
enum {
    MPI_WIN_FLAVOR_CREATE = 311, MPI_WIN_FLAVOR_ALLOCATE = 312, MPI_WIN_FLAVOR_DYNAMIC = 313,
    MPI_WIN_FLAVOR_SHARED = 314, MPI_WIN_UNIFIED = 321, MPI_WIN_SEPARATE = 322
};
enum {
    MPI_MODE_APPEND = 1, MPI_MODE_CREATE = 2, MPI_MODE_DELETE_ON_CLOSE = 4, MPI_MODE_EXCL = 8,
    MPI_MODE_RDONLY = 16, MPI_MODE_RDWR = 32, MPI_MODE_SEQUENTIAL = 64, MPI_MODE_UNIQUE_OPEN = 128,
    MPI_MODE_WRONLY = 256, MPI_MODE_NOCHECK = 1024, MPI_MODE_NOPRECEDE = 2048,
    MPI_MODE_NOPUT = 4096, MPI_MODE_NOSTORE = 8192, MPI_MODE_NOSUCCEED = 16384
};
enum { MPI_SEEK_CUR = 401, MPI_SEEK_END = 402, MPI_SEEK_SET = 403 };
#define MPI_DISPLACEMENT_CURRENT ((MPI_Offset)-1)

/* Error classes */

enum {
    MPI_SUCCESS = 0, MPI_ERR_BUFFER = 1, MPI_ERR_COUNT = 2, MPI_ERR_TYPE = 3, MPI_ERR_TAG = 4,
    MPI_ERR_COMM = 5, MPI_ERR_RANK = 6, MPI_ERR_REQUEST = 7, MPI_ERR_ROOT = 8, MPI_ERR_GROUP = 9,
    MPI_ERR_OP = 10, MPI_ERR_TOPOLOGY = 11, MPI_ERR_DIMS = 12, MPI_ERR_ARG = 13,
    MPI_ERR_UNKNOWN = 14, MPI_ERR_TRUNCATE = 15, MPI_ERR_OTHER = 16, MPI_ERR_INTERN = 17,
    MPI_ERR_PENDING = 18, MPI_ERR_IN_STATUS = 19, MPI_ERR_ACCESS = 20, MPI_ERR_AMODE = 21,
    MPI_ERR_ASSERT = 22, MPI_ERR_BAD_FILE = 23, MPI_ERR_BASE = 24, MPI_ERR_CONVERSION = 25,
    MPI_ERR_DISP = 26, MPI_ERR_DUP_DATAREP = 27, MPI_ERR_FILE_EXISTS = 28,
    MPI_ERR_FILE_IN_USE = 29, MPI_ERR_FILE = 30, MPI_ERR_INFO_KEY = 31, MPI_ERR_INFO_NOKEY = 32,
    MPI_ERR_INFO_VALUE = 33, MPI_ERR_INFO = 34, MPI_ERR_IO = 35, MPI_ERR_KEYVAL = 36,
    MPI_ERR_LOCKTYPE = 37, MPI_ERR_NAME = 38, MPI_ERR_NO_MEM = 39, MPI_ERR_NOT_SAME = 40,
    MPI_ERR_NO_SPACE = 41, MPI_ERR_NO_SUCH_FILE = 42, MPI_ERR_PORT = 43, MPI_ERR_QUOTA = 44,
    MPI_ERR_READ_ONLY = 45, MPI_ERR_RMA_ATTACH = 46, MPI_ERR_RMA_CONFLICT = 47,
    MPI_ERR_RMA_RANGE = 48, MPI_ERR_RMA_SHARED = 49, MPI_ERR_RMA_SYNC = 50, MPI_ERR_SERVICE = 51,
    MPI_ERR_SIZE = 52, MPI_ERR_SPAWN = 53, MPI_ERR_UNSUPPORTED_DATAREP = 54,
    MPI_ERR_UNSUPPORTED_OPERATION = 55, MPI_ERR_WIN = 56, MPI_ERR_RMA_FLAVOR = 57,
    MPI_ERR_PROC_ABORTED = 58, MPI_ERR_VALUE_TOO_LARGE = 59, MPI_ERR_SESSION = 60,
    MPI_ERR_ERRHANDLER = 61, MPI_ERR_ABI = 62, MPI_T_ERR_CANNOT_INIT = 1001,
    MPI_T_ERR_NOT_ACCESSIBLE = 1002, MPI_T_ERR_NOT_INITIALIZED = 1003,
    MPI_T_ERR_NOT_SUPPORTED = 1004, MPI_T_ERR_MEMORY = 1005, MPI_T_ERR_INVALID = 1006,
    MPI_T_ERR_INVALID_INDEX = 1007, MPI_T_ERR_INVALID_ITEM = 1008,
    MPI_T_ERR_INVALID_SESSION = 1009, MPI_T_ERR_INVALID_HANDLE = 1010,
    MPI_T_ERR_INVALID_NAME = 1011, MPI_T_ERR_OUT_OF_HANDLES = 1012,
    MPI_T_ERR_OUT_OF_SESSIONS = 1013, MPI_T_ERR_CVAR_SET_NOT_NOW = 1014,
    MPI_T_ERR_CVAR_SET_NEVER = 1015, MPI_T_ERR_PVAR_NO_WRITE = 1016,
    MPI_T_ERR_PVAR_NO_STARTSTOP = 1017, MPI_T_ERR_PVAR_NO_ATOMIC = 1018, MPI_ERR_LASTCODE = 16383
};

/* The tool information interface */

enum {
    MPI_T_VERBOSITY_USER_BASIC = 9, MPI_T_VERBOSITY_USER_DETAIL = 10,
    MPI_T_VERBOSITY_USER_ALL = 12, MPI_T_VERBOSITY_TUNER_BASIC = 17,
    MPI_T_VERBOSITY_TUNER_DETAIL = 18, MPI_T_VERBOSITY_TUNER_ALL = 20,
    MPI_T_VERBOSITY_MPIDEV_BASIC = 33, MPI_T_VERBOSITY_MPIDEV_DETAIL = 34,
    MPI_T_VERBOSITY_MPIDEV_ALL = 36
};
enum {
    MPI_T_BIND_NO_OBJECT = 1, MPI_T_BIND_MPI_COMM = 2, MPI_T_BIND_MPI_DATATYPE = 3,
    MPI_T_BIND_MPI_ERRHANDLER = 4, MPI_T_BIND_MPI_FILE = 5, MPI_T_BIND_MPI_GROUP = 6,
    MPI_T_BIND_MPI_OP = 7, MPI_T_BIND_MPI_REQUEST = 8, MPI_T_BIND_MPI_WIN = 9,
    MPI_T_BIND_MPI_MESSAGE = 10, MPI_T_BIND_MPI_INFO = 11, MPI_T_BIND_MPI_SESSION = 12
};
enum {
    MPI_T_SCOPE_CONSTANT = 1, MPI_T_SCOPE_READONLY = 2, MPI_T_SCOPE_LOCAL = 3,
    MPI_T_SCOPE_GROUP = 4, MPI_T_SCOPE_GROUP_EQ = 5, MPI_T_SCOPE_ALL = 6, MPI_T_SCOPE_ALL_EQ = 7
};
enum {
    MPI_T_PVAR_CLASS_STATE = 1, MPI_T_PVAR_CLASS_LEVEL = 2, MPI_T_PVAR_CLASS_SIZE = 3,
    MPI_T_PVAR_CLASS_PERCENTAGE = 4, MPI_T_PVAR_CLASS_HIGHWATERMARK = 5,
    MPI_T_PVAR_CLASS_LOWWATERMARK = 6, MPI_T_PVAR_CLASS_COUNTER = 7,
    MPI_T_PVAR_CLASS_AGGREGATE = 8, MPI_T_PVAR_CLASS_TIMER = 9, MPI_T_PVAR_CLASS_GENERIC = 10
};
typedef enum MPI_T_cb_safety {
    MPI_T_CB_REQUIRE_NONE = 0, MPI_T_CB_REQUIRE_MPI_RESTRICTED = 3,
    MPI_T_CB_REQUIRE_THREAD_SAFE = 15, MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE = 63
} MPI_T_cb_safety;
typedef enum MPI_T_source_order {
    MPI_T_SOURCE_ORDERED = 1, MPI_T_SOURCE_UNORDERED = 2
} MPI_T_source_order;

/* Callbacks */

typedef void MPI_User_function(void *in, void *inout, int *count, MPI_Datatype *type);
typedef void MPI_User_function_c(void *in, void *inout, MPI_Count *count, MPI_Datatype *type);

typedef int MPI_Grequest_query_function(void *state, MPI_Status *status);
typedef int MPI_Grequest_free_function(void *state);
typedef int MPI_Grequest_cancel_function(void *state, int is_complete);

typedef int MPI_Comm_copy_attr_function(MPI_Comm old, int key, void *state, void *value,
    void *copy, int *keep);
typedef int MPI_Comm_delete_attr_function(MPI_Comm owner, int key, void *value, void *state);
typedef int MPI_Type_copy_attr_function(MPI_Datatype old, int key, void *state, void *value,
    void *copy, int *keep);
typedef int MPI_Type_delete_attr_function(MPI_Datatype owner, int key, void *value, void *state);
typedef int MPI_Win_copy_attr_function(MPI_Win old, int key, void *state, void *value,
    void *copy, int *keep);
typedef int MPI_Win_delete_attr_function(MPI_Win owner, int key, void *value, void *state);
typedef MPI_Comm_copy_attr_function MPI_Copy_function;
typedef MPI_Comm_delete_attr_function MPI_Delete_function;

#define MPI_NULL_COPY_FN ((MPI_Copy_function *)0)
#define MPI_DUP_FN ((MPI_Copy_function *)1)
#define MPI_NULL_DELETE_FN ((MPI_Delete_function *)0)
#define MPI_COMM_NULL_COPY_FN ((MPI_Comm_copy_attr_function *)0)
#define MPI_COMM_DUP_FN ((MPI_Comm_copy_attr_function *)1)
#define MPI_COMM_NULL_DELETE_FN ((MPI_Comm_delete_attr_function *)0)
#define MPI_TYPE_NULL_COPY_FN ((MPI_Type_copy_attr_function *)0)
#define MPI_TYPE_DUP_FN ((MPI_Type_copy_attr_function *)1)
#define MPI_TYPE_NULL_DELETE_FN ((MPI_Type_delete_attr_function *)0)
#define MPI_WIN_NULL_COPY_FN ((MPI_Win_copy_attr_function *)0)
#define MPI_WIN_DUP_FN ((MPI_Win_copy_attr_function *)1)
#define MPI_WIN_NULL_DELETE_FN ((MPI_Win_delete_attr_function *)0)

typedef void MPI_Comm_errhandler_function(MPI_Comm *subject, int *code, ...);
typedef MPI_Comm_errhandler_function MPI_Comm_errhandler_fn;
typedef void MPI_File_errhandler_function(MPI_File *subject, int *code, ...);
typedef MPI_File_errhandler_function MPI_File_errhandler_fn;
typedef void MPI_Session_errhandler_function(MPI_Session *subject, int *code, ...);
typedef MPI_Session_errhandler_function MPI_Session_errhandler_fn;
typedef void MPI_Win_errhandler_function(MPI_Win *subject, int *code, ...);
typedef MPI_Win_errhandler_function MPI_Win_errhandler_fn;

typedef int MPI_Datarep_extent_function(MPI_Datatype type, MPI_Aint *extent, void *state);
typedef int MPI_Datarep_conversion_function(void *memory, MPI_Datatype type, int count,
    void *file, MPI_Offset position, void *state);
typedef int MPI_Datarep_conversion_function_c(void *memory, MPI_Datatype type, MPI_Count count,
    void *file, MPI_Offset position, void *state);
#define MPI_CONVERSION_FN_NULL ((MPI_Datarep_conversion_function *)0)
#define MPI_CONVERSION_FN_NULL_C ((MPI_Datarep_conversion_function_c *)0)

typedef void MPI_T_event_cb_function(MPI_T_event_instance event,
    MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state);
typedef void MPI_T_event_free_cb_function(MPI_T_event_registration registration,
    MPI_T_cb_safety safety, void *state);
typedef void MPI_T_event_dropped_cb_function(MPI_Count count,
    MPI_T_event_registration registration, int source, MPI_T_cb_safety safety, void *state);

/* The calls. Each entry declares MPI_name and PMPI_name. Those in a WEFT_MPI_*_CALLS list come in
 * two widths: MPI_name, where Count and Disp are int and Bytes is MPI_Aint; and MPI_name_c, where
 * Count and Bytes are MPI_Count and Disp is MPI_Aint. */

#ifdef __GNUC__
#define WEFT_MPI_VISIBLE __attribute__((visibility("default")))
#else
#define WEFT_MPI_VISIBLE
#endif
#define WEFT_MPI_PAIR(type, name, profiled, parameters) \
    WEFT_MPI_VISIBLE type name parameters; \
    WEFT_MPI_VISIBLE type profiled parameters;
#define WEFT_MPI_TYPED(type, name, list) WEFT_MPI_PAIR(type, MPI_##name, PMPI_##name, list)
#define WEFT_MPI(name, list) WEFT_MPI_PAIR(int, MPI_##name, PMPI_##name, list)
#define WEFT_MPI_BOTH_WIDTHS(calls) \
    calls(, int, int, MPI_Aint) calls(_c, MPI_Count, MPI_Aint, MPI_Count)

/* Starting, ending and the environment */

WEFT_MPI(Alloc_mem, (MPI_Aint size, MPI_Info info, void *baseptr))
WEFT_MPI(Finalize, (void))
WEFT_MPI(Finalized, (int *flag))
WEFT_MPI(Free_mem, (void *base))
WEFT_MPI(Get_hw_resource_info, (MPI_Info *hw_info))
WEFT_MPI(Get_library_version, (char *version, int *resultlen))
WEFT_MPI(Get_processor_name, (char *name, int *resultlen))
WEFT_MPI(Get_version, (int *version, int *subversion))
WEFT_MPI(Init, (int *argc, char ***argv))
WEFT_MPI(Init_thread, (int *argc, char ***argv, int required, int *provided))
WEFT_MPI(Initialized, (int *flag))
WEFT_MPI(Is_thread_main, (int *flag))
WEFT_MPI(Pcontrol, (const int level, ...))
WEFT_MPI(Query_thread, (int *provided))
WEFT_MPI(Session_finalize, (MPI_Session *session))
WEFT_MPI(Session_get_info, (MPI_Session session, MPI_Info *info_used))
WEFT_MPI(Session_get_nth_pset, (MPI_Session session, MPI_Info info, int n, int *pset_len,
    char *pset_name))
WEFT_MPI(Session_get_num_psets, (MPI_Session session, MPI_Info info, int *npset_names))
WEFT_MPI(Session_get_pset_info, (MPI_Session session, const char *pset_name, MPI_Info *info))
WEFT_MPI(Session_init, (MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session))
WEFT_MPI_TYPED(double, Wtick, (void))
WEFT_MPI_TYPED(double, Wtime, (void))

/* Info objects */

WEFT_MPI(Info_create, (MPI_Info *info))
WEFT_MPI(Info_create_env, (int argc, char *argv[], MPI_Info *info))
WEFT_MPI(Info_delete, (MPI_Info info, const char *key))
WEFT_MPI(Info_dup, (MPI_Info info, MPI_Info *newinfo))
WEFT_MPI(Info_free, (MPI_Info *info))
WEFT_MPI(Info_get, (MPI_Info info, const char *key, int valuelen, char *value, int *flag))
WEFT_MPI(Info_get_nkeys, (MPI_Info info, int *nkeys))
WEFT_MPI(Info_get_nthkey, (MPI_Info info, int n, char *key))
WEFT_MPI(Info_get_string, (MPI_Info info, const char *key, int *buflen, char *value, int *flag))
WEFT_MPI(Info_get_valuelen, (MPI_Info info, const char *key, int *valuelen, int *flag))
WEFT_MPI(Info_set, (MPI_Info info, const char *key, const char *value))

/* Groups and communicators */

WEFT_MPI(Comm_compare, (MPI_Comm comm1, MPI_Comm comm2, int *result))
WEFT_MPI(Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm *newcomm))
WEFT_MPI(Comm_create_from_group, (MPI_Group group, const char *stringtag, MPI_Info info,
    MPI_Errhandler errhandler, MPI_Comm *newcomm))
WEFT_MPI(Comm_create_group, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *newcomm))
WEFT_MPI(Comm_dup, (MPI_Comm comm, MPI_Comm *newcomm))
WEFT_MPI(Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm))
WEFT_MPI(Comm_free, (MPI_Comm *comm))
WEFT_MPI(Comm_get_info, (MPI_Comm comm, MPI_Info *info_used))
WEFT_MPI(Comm_get_name, (MPI_Comm comm, char *comm_name, int *resultlen))
WEFT_MPI(Comm_group, (MPI_Comm comm, MPI_Group *group))
WEFT_MPI(Comm_idup, (MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request))
WEFT_MPI(Comm_idup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm,
    MPI_Request *request))
WEFT_MPI(Comm_rank, (MPI_Comm comm, int *rank))
WEFT_MPI(Comm_remote_group, (MPI_Comm comm, MPI_Group *group))
WEFT_MPI(Comm_remote_size, (MPI_Comm comm, int *size))
WEFT_MPI(Comm_set_info, (MPI_Comm comm, MPI_Info info))
WEFT_MPI(Comm_set_name, (MPI_Comm comm, const char *comm_name))
WEFT_MPI(Comm_size, (MPI_Comm comm, int *size))
WEFT_MPI(Comm_split, (MPI_Comm comm, int color, int key, MPI_Comm *newcomm))
WEFT_MPI(Comm_split_type, (MPI_Comm comm, int split_type, int key, MPI_Info info,
    MPI_Comm *newcomm))
WEFT_MPI(Comm_test_inter, (MPI_Comm comm, int *flag))
WEFT_MPI(Group_compare, (MPI_Group group1, MPI_Group group2, int *result))
WEFT_MPI(Group_difference, (MPI_Group group1, MPI_Group group2, MPI_Group *newgroup))
WEFT_MPI(Group_excl, (MPI_Group group, int n, const int ranks[], MPI_Group *newgroup))
WEFT_MPI(Group_free, (MPI_Group *group))
WEFT_MPI(Group_from_session_pset, (MPI_Session session, const char *pset_name, MPI_Group *newgroup))
WEFT_MPI(Group_incl, (MPI_Group group, int n, const int ranks[], MPI_Group *newgroup))
WEFT_MPI(Group_intersection, (MPI_Group group1, MPI_Group group2, MPI_Group *newgroup))
WEFT_MPI(Group_range_excl, (MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup))
WEFT_MPI(Group_range_incl, (MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup))
WEFT_MPI(Group_rank, (MPI_Group group, int *rank))
WEFT_MPI(Group_size, (MPI_Group group, int *size))
WEFT_MPI(Group_translate_ranks, (MPI_Group group1, int n, const int ranks1[], MPI_Group group2,
    int ranks2[]))
WEFT_MPI(Group_union, (MPI_Group group1, MPI_Group group2, MPI_Group *newgroup))
WEFT_MPI(Intercomm_create, (MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm,
    int remote_leader, int tag, MPI_Comm *newintercomm))
WEFT_MPI(Intercomm_create_from_groups, (MPI_Group local_group, int local_leader,
    MPI_Group remote_group, int remote_leader, const char *stringtag, MPI_Info info,
    MPI_Errhandler errhandler, MPI_Comm *newintercomm))
WEFT_MPI(Intercomm_merge, (MPI_Comm intercomm, int high, MPI_Comm *newintracomm))

/* Requests and statuses */

WEFT_MPI(Cancel, (MPI_Request *request))
WEFT_MPI(Grequest_complete, (MPI_Request request))
WEFT_MPI(Grequest_start, (MPI_Grequest_query_function *query_fn,
    MPI_Grequest_free_function *free_fn, MPI_Grequest_cancel_function *cancel_fn, void *extra_state,
    MPI_Request *request))
WEFT_MPI(Request_free, (MPI_Request *request))
WEFT_MPI(Request_get_status, (MPI_Request request, int *flag, MPI_Status *status))
WEFT_MPI(Request_get_status_all, (int count, const MPI_Request requests[], int *flag,
    MPI_Status *statuses))
WEFT_MPI(Request_get_status_any, (int count, const MPI_Request requests[], int *indx, int *flag,
    MPI_Status *status))
WEFT_MPI(Request_get_status_some, (int incount, const MPI_Request requests[], int *outcount,
    int indices[], MPI_Status *statuses))
WEFT_MPI(Start, (MPI_Request *request))
WEFT_MPI(Startall, (int count, MPI_Request requests[]))
WEFT_MPI(Status_get_error, (const MPI_Status *status, int *error))
WEFT_MPI(Status_get_source, (const MPI_Status *status, int *source))
WEFT_MPI(Status_get_tag, (const MPI_Status *status, int *tag))
WEFT_MPI(Status_set_cancelled, (MPI_Status *status, int flag))
WEFT_MPI(Status_set_error, (MPI_Status *status, int error))
WEFT_MPI(Status_set_source, (MPI_Status *status, int source))
WEFT_MPI(Status_set_tag, (MPI_Status *status, int tag))
WEFT_MPI(Test, (MPI_Request *request, int *flag, MPI_Status *status))
WEFT_MPI(Test_cancelled, (const MPI_Status *status, int *flag))
WEFT_MPI(Testall, (int count, MPI_Request requests[], int *flag, MPI_Status *statuses))
WEFT_MPI(Testany, (int count, MPI_Request requests[], int *indx, int *flag, MPI_Status *status))
WEFT_MPI(Testsome, (int incount, MPI_Request requests[], int *outcount, int indices[],
    MPI_Status *statuses))
WEFT_MPI(Wait, (MPI_Request *request, MPI_Status *status))
WEFT_MPI(Waitall, (int count, MPI_Request requests[], MPI_Status *statuses))
WEFT_MPI(Waitany, (int count, MPI_Request requests[], int *indx, MPI_Status *status))
WEFT_MPI(Waitsome, (int incount, MPI_Request requests[], int *outcount, int indices[],
    MPI_Status *statuses))
#define WEFT_MPI_STATUS_CALLS(c, Count, Disp, Bytes) \
    WEFT_MPI(Get_count##c, (const MPI_Status *status, MPI_Datatype datatype, Count *count))
WEFT_MPI_BOTH_WIDTHS(WEFT_MPI_STATUS_CALLS)

/* Point to point */

WEFT_MPI(Buffer_flush, (void))
WEFT_MPI(Buffer_iflush, (MPI_Request *request))
WEFT_MPI(Comm_flush_buffer, (MPI_Comm comm))
WEFT_MPI(Comm_iflush_buffer, (MPI_Comm comm, MPI_Request *request))
WEFT_MPI(Improbe, (int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message,
    MPI_Status *status))
WEFT_MPI(Iprobe, (int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status))
WEFT_MPI(Mprobe, (int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status))
WEFT_MPI(Parrived, (MPI_Request request, int partition, int *flag))
WEFT_MPI(Pready, (int partition, MPI_Request request))
WEFT_MPI(Pready_list, (int length, const int partitions[], MPI_Request request))
WEFT_MPI(Pready_range, (int partition_low, int partition_high, MPI_Request request))
WEFT_MPI(Probe, (int source, int tag, MPI_Comm comm, MPI_Status *status))
WEFT_MPI(Session_flush_buffer, (MPI_Session session))
WEFT_MPI(Session_iflush_buffer, (MPI_Session session, MPI_Request *request))
#define WEFT_MPI_POINT_TO_POINT_CALLS(c, Count, Disp, Bytes) \
    WEFT_MPI(Bsend##c, (const void *buf, Count count, MPI_Datatype datatype, int dest, int tag, \
        MPI_Comm comm)) \
    WEFT_MPI(Bsend_init##c, (const void *buf, Count count, MPI_Datatype datatype, int dest, \
        int tag, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Buffer_attach##c, (void *buffer, Count size)) \
    WEFT_MPI(Buffer_detach##c, (void *buffer_addr, Count *size)) \
    WEFT_MPI(Comm_attach_buffer##c, (MPI_Comm comm, void *buffer, Count size)) \
    WEFT_MPI(Comm_detach_buffer##c, (MPI_Comm comm, void *buffer_addr, Count *size)) \
    WEFT_MPI(Ibsend##c, (const void *buf, Count count, MPI_Datatype datatype, int dest, int tag, \
        MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Imrecv##c, (void *buf, Count count, MPI_Datatype datatype, MPI_Message *message, \
        MPI_Request *request)) \
    WEFT_MPI(Irecv##c, (void *buf, Count count, MPI_Datatype datatype, int source, int tag, \
        MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Irsend##c, (const void *buf, Count count, MPI_Datatype datatype, int dest, int tag, \
        MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Isend##c, (const void *buf, Count count, MPI_Datatype datatype, int dest, int tag, \
        MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Isendrecv##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, int dest, \
        int sendtag, void *recvbuf, Count recvcount, MPI_Datatype recvtype, int source, \
        int recvtag, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Isendrecv_replace##c, (void *buf, Count count, MPI_Datatype datatype, int dest, \
        int sendtag, int source, int recvtag, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Issend##c, (const void *buf, Count count, MPI_Datatype datatype, int dest, int tag, \
        MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Mrecv##c, (void *buf, Count count, MPI_Datatype datatype, MPI_Message *message, \
        MPI_Status *status)) \
    WEFT_MPI(Precv_init##c, (void *buf, int partitions, MPI_Count count, \
        MPI_Datatype datatype, int rank, int tag, MPI_Comm comm, MPI_Info info, \
        MPI_Request *request)) \
    WEFT_MPI(Psend_init##c, (const void *buf, int partitions, MPI_Count count, \
        MPI_Datatype datatype, int rank, int tag, MPI_Comm comm, MPI_Info info, \
        MPI_Request *request)) \
    WEFT_MPI(Recv##c, (void *buf, Count count, MPI_Datatype datatype, int source, int tag, \
        MPI_Comm comm, MPI_Status *status)) \
    WEFT_MPI(Recv_init##c, (void *buf, Count count, MPI_Datatype datatype, int source, int tag, \
        MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Rsend##c, (const void *buf, Count count, MPI_Datatype datatype, int dest, int tag, \
        MPI_Comm comm)) \
    WEFT_MPI(Rsend_init##c, (const void *buf, Count count, MPI_Datatype datatype, int dest, \
        int tag, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Send##c, (const void *buf, Count count, MPI_Datatype datatype, int dest, int tag, \
        MPI_Comm comm)) \
    WEFT_MPI(Send_init##c, (const void *buf, Count count, MPI_Datatype datatype, int dest, \
        int tag, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Sendrecv##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, int dest, \
        int sendtag, void *recvbuf, Count recvcount, MPI_Datatype recvtype, int source, \
        int recvtag, MPI_Comm comm, MPI_Status *status)) \
    WEFT_MPI(Sendrecv_replace##c, (void *buf, Count count, MPI_Datatype datatype, int dest, \
        int sendtag, int source, int recvtag, MPI_Comm comm, MPI_Status *status)) \
    WEFT_MPI(Session_attach_buffer##c, (MPI_Session session, void *buffer, Count size)) \
    WEFT_MPI(Session_detach_buffer##c, (MPI_Session session, void *buffer_addr, Count *size)) \
    WEFT_MPI(Ssend##c, (const void *buf, Count count, MPI_Datatype datatype, int dest, int tag, \
        MPI_Comm comm)) \
    WEFT_MPI(Ssend_init##c, (const void *buf, Count count, MPI_Datatype datatype, int dest, \
        int tag, MPI_Comm comm, MPI_Request *request))
WEFT_MPI_BOTH_WIDTHS(WEFT_MPI_POINT_TO_POINT_CALLS)

/* Topologies */

WEFT_MPI(Cart_coords, (MPI_Comm comm, int rank, int maxdims, int coords[]))
WEFT_MPI(Cart_create, (MPI_Comm comm_old, int ndims, const int dims[], const int periods[],
    int reorder, MPI_Comm *comm_cart))
WEFT_MPI(Cart_get, (MPI_Comm comm, int maxdims, int dims[], int periods[], int coords[]))
WEFT_MPI(Cart_map, (MPI_Comm comm, int ndims, const int dims[], const int periods[], int *newrank))
WEFT_MPI(Cart_rank, (MPI_Comm comm, const int coords[], int *rank))
WEFT_MPI(Cart_shift, (MPI_Comm comm, int direction, int disp, int *rank_source, int *rank_dest))
WEFT_MPI(Cart_sub, (MPI_Comm comm, const int remain_dims[], MPI_Comm *newcomm))
WEFT_MPI(Cartdim_get, (MPI_Comm comm, int *ndims))
WEFT_MPI(Dims_create, (int nnodes, int ndims, int dims[]))
WEFT_MPI(Dist_graph_create, (MPI_Comm comm_old, int n, const int sources[], const int degrees[],
    const int destinations[], const int *weights, MPI_Info info, int reorder,
    MPI_Comm *comm_dist_graph))
WEFT_MPI(Dist_graph_create_adjacent, (MPI_Comm comm_old, int indegree, const int sources[],
    const int *sourceweights, int outdegree, const int destinations[], const int *destweights,
    MPI_Info info, int reorder, MPI_Comm *comm_dist_graph))
WEFT_MPI(Dist_graph_neighbors, (MPI_Comm comm, int maxindegree, int sources[], int *sourceweights,
    int maxoutdegree, int destinations[], int *destweights))
WEFT_MPI(Dist_graph_neighbors_count, (MPI_Comm comm, int *indegree, int *outdegree, int *weighted))
WEFT_MPI(Graph_create, (MPI_Comm comm_old, int nnodes, const int indx[], const int edges[],
    int reorder, MPI_Comm *comm_graph))
WEFT_MPI(Graph_get, (MPI_Comm comm, int maxindex, int maxedges, int indx[], int edges[]))
WEFT_MPI(Graph_map, (MPI_Comm comm, int nnodes, const int indx[], const int edges[], int *newrank))
WEFT_MPI(Graph_neighbors, (MPI_Comm comm, int rank, int maxneighbors, int neighbors[]))
WEFT_MPI(Graph_neighbors_count, (MPI_Comm comm, int rank, int *nneighbors))
WEFT_MPI(Graphdims_get, (MPI_Comm comm, int *nnodes, int *nedges))
WEFT_MPI(Topo_test, (MPI_Comm comm, int *status))

/* Datatypes */

WEFT_MPI(Get_address, (const void *location, MPI_Aint *address))
WEFT_MPI(Get_elements_x, (const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count))
WEFT_MPI(Status_set_elements_x, (MPI_Status *status, MPI_Datatype datatype, MPI_Count count))
WEFT_MPI(Type_commit, (MPI_Datatype *datatype))
WEFT_MPI(Type_create_f90_complex, (int p, int r, MPI_Datatype *newtype))
WEFT_MPI(Type_create_f90_integer, (int r, MPI_Datatype *newtype))
WEFT_MPI(Type_create_f90_real, (int p, int r, MPI_Datatype *newtype))
WEFT_MPI(Type_dup, (MPI_Datatype oldtype, MPI_Datatype *newtype))
WEFT_MPI(Type_free, (MPI_Datatype *datatype))
WEFT_MPI(Type_get_contents, (MPI_Datatype datatype, int max_integers, int max_addresses,
    int max_datatypes, int integers[], MPI_Aint addresses[], MPI_Datatype datatypes[]))
WEFT_MPI(Type_get_contents_c, (MPI_Datatype datatype, MPI_Count max_integers,
    MPI_Count max_addresses, MPI_Count max_large_counts, MPI_Count max_datatypes, int integers[],
    MPI_Aint addresses[], MPI_Count large_counts[], MPI_Datatype datatypes[]))
WEFT_MPI(Type_get_envelope, (MPI_Datatype datatype, int *num_integers, int *num_addresses,
    int *num_datatypes, int *combiner))
WEFT_MPI(Type_get_envelope_c, (MPI_Datatype datatype, MPI_Count *num_integers,
    MPI_Count *num_addresses, MPI_Count *num_large_counts, MPI_Count *num_datatypes, int *combiner))
WEFT_MPI(Type_get_extent_x, (MPI_Datatype datatype, MPI_Count *lb, MPI_Count *extent))
WEFT_MPI(Type_get_name, (MPI_Datatype datatype, char *type_name, int *resultlen))
WEFT_MPI(Type_get_true_extent_x, (MPI_Datatype datatype, MPI_Count *true_lb,
    MPI_Count *true_extent))
WEFT_MPI(Type_get_value_index, (MPI_Datatype value_type, MPI_Datatype index_type,
    MPI_Datatype *pair_type))
WEFT_MPI(Type_match_size, (int typeclass, int size, MPI_Datatype *datatype))
WEFT_MPI(Type_set_name, (MPI_Datatype datatype, const char *type_name))
WEFT_MPI(Type_size_x, (MPI_Datatype datatype, MPI_Count *size))
WEFT_MPI_TYPED(MPI_Aint, Aint_add, (MPI_Aint base, MPI_Aint disp))
WEFT_MPI_TYPED(MPI_Aint, Aint_diff, (MPI_Aint addr1, MPI_Aint addr2))
#define WEFT_MPI_DATATYPE_CALLS(c, Count, Disp, Bytes) \
    WEFT_MPI(Get_elements##c, (const MPI_Status *status, MPI_Datatype datatype, Count *count)) \
    WEFT_MPI(Pack##c, (const void *inbuf, Count incount, MPI_Datatype datatype, void *outbuf, \
        Count outsize, Count *position, MPI_Comm comm)) \
    WEFT_MPI(Pack_external##c, (const char *datarep, const void *inbuf, Count incount, \
        MPI_Datatype datatype, void *outbuf, Bytes outsize, Bytes *position)) \
    WEFT_MPI(Pack_external_size##c, (const char *datarep, Count incount, MPI_Datatype datatype, \
        Bytes *size)) \
    WEFT_MPI(Pack_size##c, (Count incount, MPI_Datatype datatype, MPI_Comm comm, Count *size)) \
    WEFT_MPI(Status_set_elements##c, (MPI_Status *status, MPI_Datatype datatype, Count count)) \
    WEFT_MPI(Type_contiguous##c, (Count count, MPI_Datatype oldtype, MPI_Datatype *newtype)) \
    WEFT_MPI(Type_create_darray##c, (int size, int rank, int ndims, const Count gsizes[], \
        const int distribs[], const int dargs[], const int psizes[], int order, \
        MPI_Datatype oldtype, MPI_Datatype *newtype)) \
    WEFT_MPI(Type_create_hindexed##c, (Count count, const Count blocklengths[], \
        const Bytes displacements[], MPI_Datatype oldtype, MPI_Datatype *newtype)) \
    WEFT_MPI(Type_create_hindexed_block##c, (Count count, Count blocklength, \
        const Bytes displacements[], MPI_Datatype oldtype, MPI_Datatype *newtype)) \
    WEFT_MPI(Type_create_hvector##c, (Count count, Count blocklength, Bytes stride, \
        MPI_Datatype oldtype, MPI_Datatype *newtype)) \
    WEFT_MPI(Type_create_indexed_block##c, (Count count, Count blocklength, \
        const Count displacements[], MPI_Datatype oldtype, MPI_Datatype *newtype)) \
    WEFT_MPI(Type_create_resized##c, (MPI_Datatype oldtype, Bytes lb, Bytes extent, \
        MPI_Datatype *newtype)) \
    WEFT_MPI(Type_create_struct##c, (Count count, const Count blocklengths[], \
        const Bytes displacements[], const MPI_Datatype types[], MPI_Datatype *newtype)) \
    WEFT_MPI(Type_create_subarray##c, (int ndims, const Count sizes[], const Count subsizes[], \
        const Count starts[], int order, MPI_Datatype oldtype, MPI_Datatype *newtype)) \
    WEFT_MPI(Type_get_extent##c, (MPI_Datatype datatype, Bytes *lb, Bytes *extent)) \
    WEFT_MPI(Type_get_true_extent##c, (MPI_Datatype datatype, Bytes *true_lb, Bytes *true_extent)) \
    WEFT_MPI(Type_indexed##c, (Count count, const Count blocklengths[], \
        const Count displacements[], MPI_Datatype oldtype, MPI_Datatype *newtype)) \
    WEFT_MPI(Type_size##c, (MPI_Datatype datatype, Count *size)) \
    WEFT_MPI(Type_vector##c, (Count count, Count blocklength, Count stride, MPI_Datatype oldtype, \
        MPI_Datatype *newtype)) \
    WEFT_MPI(Unpack##c, (const void *inbuf, Count insize, Count *position, void *outbuf, \
        Count outcount, MPI_Datatype datatype, MPI_Comm comm)) \
    WEFT_MPI(Unpack_external##c, (const char datarep[], const void *inbuf, Bytes insize, \
        Bytes *position, void *outbuf, Count outcount, MPI_Datatype datatype))
WEFT_MPI_BOTH_WIDTHS(WEFT_MPI_DATATYPE_CALLS)

/* Collectives */

WEFT_MPI(Barrier, (MPI_Comm comm))
WEFT_MPI(Barrier_init, (MPI_Comm comm, MPI_Info info, MPI_Request *request))
WEFT_MPI(Ibarrier, (MPI_Comm comm, MPI_Request *request))
WEFT_MPI(Op_commutative, (MPI_Op op, int *commute))
WEFT_MPI(Op_create, (MPI_User_function *user_fn, int commute, MPI_Op *op))
WEFT_MPI(Op_create_c, (MPI_User_function_c *user_fn, int commute, MPI_Op *op))
WEFT_MPI(Op_free, (MPI_Op *op))
#define WEFT_MPI_COLLECTIVE_CALLS(c, Count, Disp, Bytes) \
    WEFT_MPI(Allgather##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, MPI_Comm comm)) \
    WEFT_MPI(Allgather_init##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, \
        MPI_Request *request)) \
    WEFT_MPI(Allgatherv##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, const Count recvcounts[], const Disp displs[], MPI_Datatype recvtype, \
        MPI_Comm comm)) \
    WEFT_MPI(Allgatherv_init##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, const Count recvcounts[], const Disp displs[], MPI_Datatype recvtype, \
        MPI_Comm comm, MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Allreduce##c, (const void *sendbuf, void *recvbuf, Count count, \
        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)) \
    WEFT_MPI(Allreduce_init##c, (const void *sendbuf, void *recvbuf, Count count, \
        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Alltoall##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, MPI_Comm comm)) \
    WEFT_MPI(Alltoall_init##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, \
        MPI_Request *request)) \
    WEFT_MPI(Alltoallv##c, (const void *sendbuf, const Count sendcounts[], const Disp sdispls[], \
        MPI_Datatype sendtype, void *recvbuf, const Count recvcounts[], const Disp rdispls[], \
        MPI_Datatype recvtype, MPI_Comm comm)) \
    WEFT_MPI(Alltoallv_init##c, (const void *sendbuf, const Count sendcounts[], \
        const Disp sdispls[], MPI_Datatype sendtype, void *recvbuf, const Count recvcounts[], \
        const Disp rdispls[], MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, \
        MPI_Request *request)) \
    WEFT_MPI(Alltoallw##c, (const void *sendbuf, const Count sendcounts[], const Disp sdispls[], \
        const MPI_Datatype sendtypes[], void *recvbuf, const Count recvcounts[], \
        const Disp rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm)) \
    WEFT_MPI(Alltoallw_init##c, (const void *sendbuf, const Count sendcounts[], \
        const Disp sdispls[], const MPI_Datatype sendtypes[], void *recvbuf, \
        const Count recvcounts[], const Disp rdispls[], const MPI_Datatype recvtypes[], \
        MPI_Comm comm, MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Bcast##c, (void *buffer, Count count, MPI_Datatype datatype, int root, \
        MPI_Comm comm)) \
    WEFT_MPI(Bcast_init##c, (void *buffer, Count count, MPI_Datatype datatype, int root, \
        MPI_Comm comm, MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Exscan##c, (const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, \
        MPI_Op op, MPI_Comm comm)) \
    WEFT_MPI(Exscan_init##c, (const void *sendbuf, void *recvbuf, Count count, \
        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Gather##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)) \
    WEFT_MPI(Gather_init##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, \
        MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Gatherv##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, const Count recvcounts[], const Disp displs[], MPI_Datatype recvtype, \
        int root, MPI_Comm comm)) \
    WEFT_MPI(Gatherv_init##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, const Count recvcounts[], const Disp displs[], MPI_Datatype recvtype, \
        int root, MPI_Comm comm, MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Iallgather##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, \
        MPI_Request *request)) \
    WEFT_MPI(Iallgatherv##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, const Count recvcounts[], const Disp displs[], MPI_Datatype recvtype, \
        MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Iallreduce##c, (const void *sendbuf, void *recvbuf, Count count, \
        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Ialltoall##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, \
        MPI_Request *request)) \
    WEFT_MPI(Ialltoallv##c, (const void *sendbuf, const Count sendcounts[], const Disp sdispls[], \
        MPI_Datatype sendtype, void *recvbuf, const Count recvcounts[], const Disp rdispls[], \
        MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Ialltoallw##c, (const void *sendbuf, const Count sendcounts[], const Disp sdispls[], \
        const MPI_Datatype sendtypes[], void *recvbuf, const Count recvcounts[], \
        const Disp rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm, \
        MPI_Request *request)) \
    WEFT_MPI(Ibcast##c, (void *buffer, Count count, MPI_Datatype datatype, int root, \
        MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Iexscan##c, (const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, \
        MPI_Op op, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Igather##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, \
        MPI_Request *request)) \
    WEFT_MPI(Igatherv##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, const Count recvcounts[], const Disp displs[], MPI_Datatype recvtype, \
        int root, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Ineighbor_allgather##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, \
        MPI_Request *request)) \
    WEFT_MPI(Ineighbor_allgatherv##c, (const void *sendbuf, Count sendcount, \
        MPI_Datatype sendtype, void *recvbuf, const Count recvcounts[], const Disp displs[], \
        MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Ineighbor_alltoall##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, \
        MPI_Request *request)) \
    WEFT_MPI(Ineighbor_alltoallv##c, (const void *sendbuf, const Count sendcounts[], \
        const Disp sdispls[], MPI_Datatype sendtype, void *recvbuf, const Count recvcounts[], \
        const Disp rdispls[], MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Ineighbor_alltoallw##c, (const void *sendbuf, const Count sendcounts[], \
        const MPI_Aint sdispls[], const MPI_Datatype sendtypes[], void *recvbuf, \
        const Count recvcounts[], const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], \
        MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Ireduce##c, (const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, \
        MPI_Op op, int root, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Ireduce_scatter##c, (const void *sendbuf, void *recvbuf, const Count recvcounts[], \
        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Ireduce_scatter_block##c, (const void *sendbuf, void *recvbuf, Count recvcount, \
        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Iscan##c, (const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, \
        MPI_Op op, MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Iscatter##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, \
        MPI_Request *request)) \
    WEFT_MPI(Iscatterv##c, (const void *sendbuf, const Count sendcounts[], const Disp displs[], \
        MPI_Datatype sendtype, void *recvbuf, Count recvcount, MPI_Datatype recvtype, int root, \
        MPI_Comm comm, MPI_Request *request)) \
    WEFT_MPI(Neighbor_allgather##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, MPI_Comm comm)) \
    WEFT_MPI(Neighbor_allgather_init##c, (const void *sendbuf, Count sendcount, \
        MPI_Datatype sendtype, void *recvbuf, Count recvcount, MPI_Datatype recvtype, \
        MPI_Comm comm, MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Neighbor_allgatherv##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, const Count recvcounts[], const Disp displs[], MPI_Datatype recvtype, \
        MPI_Comm comm)) \
    WEFT_MPI(Neighbor_allgatherv_init##c, (const void *sendbuf, Count sendcount, \
        MPI_Datatype sendtype, void *recvbuf, const Count recvcounts[], const Disp displs[], \
        MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Neighbor_alltoall##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, MPI_Comm comm)) \
    WEFT_MPI(Neighbor_alltoall_init##c, (const void *sendbuf, Count sendcount, \
        MPI_Datatype sendtype, void *recvbuf, Count recvcount, MPI_Datatype recvtype, \
        MPI_Comm comm, MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Neighbor_alltoallv##c, (const void *sendbuf, const Count sendcounts[], \
        const Disp sdispls[], MPI_Datatype sendtype, void *recvbuf, const Count recvcounts[], \
        const Disp rdispls[], MPI_Datatype recvtype, MPI_Comm comm)) \
    WEFT_MPI(Neighbor_alltoallv_init##c, (const void *sendbuf, const Count sendcounts[], \
        const Disp sdispls[], MPI_Datatype sendtype, void *recvbuf, const Count recvcounts[], \
        const Disp rdispls[], MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, \
        MPI_Request *request)) \
    WEFT_MPI(Neighbor_alltoallw##c, (const void *sendbuf, const Count sendcounts[], \
        const MPI_Aint sdispls[], const MPI_Datatype sendtypes[], void *recvbuf, \
        const Count recvcounts[], const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], \
        MPI_Comm comm)) \
    WEFT_MPI(Neighbor_alltoallw_init##c, (const void *sendbuf, const Count sendcounts[], \
        const MPI_Aint sdispls[], const MPI_Datatype sendtypes[], void *recvbuf, \
        const Count recvcounts[], const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], \
        MPI_Comm comm, MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Reduce##c, (const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, \
        MPI_Op op, int root, MPI_Comm comm)) \
    WEFT_MPI(Reduce_init##c, (const void *sendbuf, void *recvbuf, Count count, \
        MPI_Datatype datatype, MPI_Op op, int root, MPI_Comm comm, MPI_Info info, \
        MPI_Request *request)) \
    WEFT_MPI(Reduce_local##c, (const void *inbuf, void *inoutbuf, Count count, \
        MPI_Datatype datatype, MPI_Op op)) \
    WEFT_MPI(Reduce_scatter##c, (const void *sendbuf, void *recvbuf, const Count recvcounts[], \
        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)) \
    WEFT_MPI(Reduce_scatter_block##c, (const void *sendbuf, void *recvbuf, Count recvcount, \
        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)) \
    WEFT_MPI(Reduce_scatter_block_init##c, (const void *sendbuf, void *recvbuf, Count recvcount, \
        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Reduce_scatter_init##c, (const void *sendbuf, void *recvbuf, \
        const Count recvcounts[], MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Info info, \
        MPI_Request *request)) \
    WEFT_MPI(Scan##c, (const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, \
        MPI_Op op, MPI_Comm comm)) \
    WEFT_MPI(Scan_init##c, (const void *sendbuf, void *recvbuf, Count count, \
        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Scatter##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)) \
    WEFT_MPI(Scatter_init##c, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
        void *recvbuf, Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, \
        MPI_Info info, MPI_Request *request)) \
    WEFT_MPI(Scatterv##c, (const void *sendbuf, const Count sendcounts[], const Disp displs[], \
        MPI_Datatype sendtype, void *recvbuf, Count recvcount, MPI_Datatype recvtype, int root, \
        MPI_Comm comm)) \
    WEFT_MPI(Scatterv_init##c, (const void *sendbuf, const Count sendcounts[], \
        const Disp displs[], MPI_Datatype sendtype, void *recvbuf, Count recvcount, \
        MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info, MPI_Request *request))
WEFT_MPI_BOTH_WIDTHS(WEFT_MPI_COLLECTIVE_CALLS)

/* One-sided communication */

WEFT_MPI(Compare_and_swap, (const void *origin_addr, const void *compare_addr, void *result_addr,
    MPI_Datatype datatype, int target_rank, MPI_Aint target_disp, MPI_Win win))
WEFT_MPI(Fetch_and_op, (const void *origin_addr, void *result_addr, MPI_Datatype datatype,
    int target_rank, MPI_Aint target_disp, MPI_Op op, MPI_Win win))
WEFT_MPI(Win_attach, (MPI_Win win, void *base, MPI_Aint size))
WEFT_MPI(Win_complete, (MPI_Win win))
WEFT_MPI(Win_create_dynamic, (MPI_Info info, MPI_Comm comm, MPI_Win *win))
WEFT_MPI(Win_detach, (MPI_Win win, const void *base))
WEFT_MPI(Win_fence, (int assert, MPI_Win win))
WEFT_MPI(Win_flush, (int rank, MPI_Win win))
WEFT_MPI(Win_flush_all, (MPI_Win win))
WEFT_MPI(Win_flush_local, (int rank, MPI_Win win))
WEFT_MPI(Win_flush_local_all, (MPI_Win win))
WEFT_MPI(Win_free, (MPI_Win *win))
WEFT_MPI(Win_get_group, (MPI_Win win, MPI_Group *group))
WEFT_MPI(Win_get_info, (MPI_Win win, MPI_Info *info_used))
WEFT_MPI(Win_get_name, (MPI_Win win, char *win_name, int *resultlen))
WEFT_MPI(Win_lock, (int lock_type, int rank, int assert, MPI_Win win))
WEFT_MPI(Win_lock_all, (int assert, MPI_Win win))
WEFT_MPI(Win_post, (MPI_Group group, int assert, MPI_Win win))
WEFT_MPI(Win_set_info, (MPI_Win win, MPI_Info info))
WEFT_MPI(Win_set_name, (MPI_Win win, const char *win_name))
WEFT_MPI(Win_start, (MPI_Group group, int assert, MPI_Win win))
WEFT_MPI(Win_sync, (MPI_Win win))
WEFT_MPI(Win_test, (MPI_Win win, int *flag))
WEFT_MPI(Win_unlock, (int rank, MPI_Win win))
WEFT_MPI(Win_unlock_all, (MPI_Win win))
WEFT_MPI(Win_wait, (MPI_Win win))
#define WEFT_MPI_ONE_SIDED_CALLS(c, Count, Disp, Bytes) \
    WEFT_MPI(Accumulate##c, (const void *origin_addr, Count origin_count, \
        MPI_Datatype origin_datatype, int target_rank, MPI_Aint target_disp, Count target_count, \
        MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)) \
    WEFT_MPI(Get##c, (void *origin_addr, Count origin_count, MPI_Datatype origin_datatype, \
        int target_rank, MPI_Aint target_disp, Count target_count, MPI_Datatype target_datatype, \
        MPI_Win win)) \
    WEFT_MPI(Get_accumulate##c, (const void *origin_addr, Count origin_count, \
        MPI_Datatype origin_datatype, void *result_addr, Count result_count, \
        MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp, Count target_count, \
        MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)) \
    WEFT_MPI(Put##c, (const void *origin_addr, Count origin_count, MPI_Datatype origin_datatype, \
        int target_rank, MPI_Aint target_disp, Count target_count, MPI_Datatype target_datatype, \
        MPI_Win win)) \
    WEFT_MPI(Raccumulate##c, (const void *origin_addr, Count origin_count, \
        MPI_Datatype origin_datatype, int target_rank, MPI_Aint target_disp, Count target_count, \
        MPI_Datatype target_datatype, MPI_Op op, MPI_Win win, MPI_Request *request)) \
    WEFT_MPI(Rget##c, (void *origin_addr, Count origin_count, MPI_Datatype origin_datatype, \
        int target_rank, MPI_Aint target_disp, Count target_count, MPI_Datatype target_datatype, \
        MPI_Win win, MPI_Request *request)) \
    WEFT_MPI(Rget_accumulate##c, (const void *origin_addr, Count origin_count, \
        MPI_Datatype origin_datatype, void *result_addr, Count result_count, \
        MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp, Count target_count, \
        MPI_Datatype target_datatype, MPI_Op op, MPI_Win win, MPI_Request *request)) \
    WEFT_MPI(Rput##c, (const void *origin_addr, Count origin_count, MPI_Datatype origin_datatype, \
        int target_rank, MPI_Aint target_disp, Count target_count, MPI_Datatype target_datatype, \
        MPI_Win win, MPI_Request *request)) \
    WEFT_MPI(Win_allocate##c, (MPI_Aint size, Disp disp_unit, MPI_Info info, MPI_Comm comm, \
        void *baseptr, MPI_Win *win)) \
    WEFT_MPI(Win_allocate_shared##c, (MPI_Aint size, Disp disp_unit, MPI_Info info, MPI_Comm comm, \
        void *baseptr, MPI_Win *win)) \
    WEFT_MPI(Win_create##c, (void *base, MPI_Aint size, Disp disp_unit, MPI_Info info, \
        MPI_Comm comm, MPI_Win *win)) \
    WEFT_MPI(Win_shared_query##c, (MPI_Win win, int rank, MPI_Aint *size, Disp *disp_unit, \
        void *baseptr))
WEFT_MPI_BOTH_WIDTHS(WEFT_MPI_ONE_SIDED_CALLS)

/* Attributes */

WEFT_MPI(Attr_delete, (MPI_Comm comm, int keyval))
WEFT_MPI(Attr_get, (MPI_Comm comm, int keyval, void *attribute_val, int *flag))
WEFT_MPI(Attr_put, (MPI_Comm comm, int keyval, void *attribute_val))
WEFT_MPI(Comm_create_keyval, (MPI_Comm_copy_attr_function *comm_copy_attr_fn,
    MPI_Comm_delete_attr_function *comm_delete_attr_fn, int *comm_keyval, void *extra_state))
WEFT_MPI(Comm_delete_attr, (MPI_Comm comm, int comm_keyval))
WEFT_MPI(Comm_free_keyval, (int *comm_keyval))
WEFT_MPI(Comm_get_attr, (MPI_Comm comm, int comm_keyval, void *attribute_val, int *flag))
WEFT_MPI(Comm_set_attr, (MPI_Comm comm, int comm_keyval, void *attribute_val))
WEFT_MPI(Keyval_create, (MPI_Copy_function *copy_fn, MPI_Delete_function *delete_fn, int *keyval,
    void *extra_state))
WEFT_MPI(Keyval_free, (int *keyval))
WEFT_MPI(Type_create_keyval, (MPI_Type_copy_attr_function *type_copy_attr_fn,
    MPI_Type_delete_attr_function *type_delete_attr_fn, int *type_keyval, void *extra_state))
WEFT_MPI(Type_delete_attr, (MPI_Datatype datatype, int type_keyval))
WEFT_MPI(Type_free_keyval, (int *type_keyval))
WEFT_MPI(Type_get_attr, (MPI_Datatype datatype, int type_keyval, void *attribute_val, int *flag))
WEFT_MPI(Type_set_attr, (MPI_Datatype datatype, int type_keyval, void *attribute_val))
WEFT_MPI(Win_create_keyval, (MPI_Win_copy_attr_function *win_copy_attr_fn,
    MPI_Win_delete_attr_function *win_delete_attr_fn, int *win_keyval, void *extra_state))
WEFT_MPI(Win_delete_attr, (MPI_Win win, int win_keyval))
WEFT_MPI(Win_free_keyval, (int *win_keyval))
WEFT_MPI(Win_get_attr, (MPI_Win win, int win_keyval, void *attribute_val, int *flag))
WEFT_MPI(Win_set_attr, (MPI_Win win, int win_keyval, void *attribute_val))

/* Errors */

WEFT_MPI(Abort, (MPI_Comm comm, int errorcode))
WEFT_MPI(Add_error_class, (int *errorclass))
WEFT_MPI(Add_error_code, (int errorclass, int *errorcode))
WEFT_MPI(Add_error_string, (int errorcode, const char *string))
WEFT_MPI(Comm_call_errhandler, (MPI_Comm comm, int errorcode))
WEFT_MPI(Comm_create_errhandler, (MPI_Comm_errhandler_function *comm_errhandler_fn,
    MPI_Errhandler *errhandler))
WEFT_MPI(Comm_get_errhandler, (MPI_Comm comm, MPI_Errhandler *errhandler))
WEFT_MPI(Comm_set_errhandler, (MPI_Comm comm, MPI_Errhandler errhandler))
WEFT_MPI(Errhandler_free, (MPI_Errhandler *errhandler))
WEFT_MPI(Error_class, (int errorcode, int *errorclass))
WEFT_MPI(Error_string, (int errorcode, char *string, int *resultlen))
WEFT_MPI(Remove_error_class, (int errorclass))
WEFT_MPI(Remove_error_code, (int errorcode))
WEFT_MPI(Remove_error_string, (int errorcode))
WEFT_MPI(Session_call_errhandler, (MPI_Session session, int errorcode))
WEFT_MPI(Session_create_errhandler, (MPI_Session_errhandler_function *session_errhandler_fn,
    MPI_Errhandler *errhandler))
WEFT_MPI(Session_get_errhandler, (MPI_Session session, MPI_Errhandler *errhandler))
WEFT_MPI(Session_set_errhandler, (MPI_Session session, MPI_Errhandler errhandler))
WEFT_MPI(Win_call_errhandler, (MPI_Win win, int errorcode))
WEFT_MPI(Win_create_errhandler, (MPI_Win_errhandler_function *win_errhandler_fn,
    MPI_Errhandler *errhandler))
WEFT_MPI(Win_get_errhandler, (MPI_Win win, MPI_Errhandler *errhandler))
WEFT_MPI(Win_set_errhandler, (MPI_Win win, MPI_Errhandler errhandler))

/* Files and dynamic processes: see docs/mpi.md for the few that are supported */

WEFT_MPI(Close_port, (const char *port_name))
WEFT_MPI(Comm_accept, (const char *port_name, MPI_Info info, int root, MPI_Comm comm,
    MPI_Comm *newcomm))
WEFT_MPI(Comm_connect, (const char *port_name, MPI_Info info, int root, MPI_Comm comm,
    MPI_Comm *newcomm))
WEFT_MPI(Comm_disconnect, (MPI_Comm *comm))
WEFT_MPI(Comm_get_parent, (MPI_Comm *parent))
WEFT_MPI(Comm_join, (int fd, MPI_Comm *intercomm))
WEFT_MPI(Comm_spawn, (const char *command, char *argv[], int maxprocs, MPI_Info info, int root,
    MPI_Comm comm, MPI_Comm *intercomm, int errcodes[]))
WEFT_MPI(Comm_spawn_multiple, (int count, char *commands[], char **argv[], const int maxprocs[],
    const MPI_Info info[], int root, MPI_Comm comm, MPI_Comm *intercomm, int errcodes[]))
WEFT_MPI(File_call_errhandler, (MPI_File fh, int errorcode))
WEFT_MPI(File_close, (MPI_File *fh))
WEFT_MPI(File_create_errhandler, (MPI_File_errhandler_function *file_errhandler_fn,
    MPI_Errhandler *errhandler))
WEFT_MPI(File_delete, (const char *filename, MPI_Info info))
WEFT_MPI(File_get_amode, (MPI_File fh, int *amode))
WEFT_MPI(File_get_atomicity, (MPI_File fh, int *flag))
WEFT_MPI(File_get_byte_offset, (MPI_File fh, MPI_Offset offset, MPI_Offset *disp))
WEFT_MPI(File_get_errhandler, (MPI_File file, MPI_Errhandler *errhandler))
WEFT_MPI(File_get_group, (MPI_File fh, MPI_Group *group))
WEFT_MPI(File_get_info, (MPI_File fh, MPI_Info *info_used))
WEFT_MPI(File_get_position, (MPI_File fh, MPI_Offset *offset))
WEFT_MPI(File_get_position_shared, (MPI_File fh, MPI_Offset *offset))
WEFT_MPI(File_get_size, (MPI_File fh, MPI_Offset *size))
WEFT_MPI(File_get_view, (MPI_File fh, MPI_Offset *disp, MPI_Datatype *etype, MPI_Datatype *filetype,
    char *datarep))
WEFT_MPI(File_open, (MPI_Comm comm, const char *filename, int amode, MPI_Info info, MPI_File *fh))
WEFT_MPI(File_preallocate, (MPI_File fh, MPI_Offset size))
WEFT_MPI(File_read_all_end, (MPI_File fh, void *buf, MPI_Status *status))
WEFT_MPI(File_read_at_all_end, (MPI_File fh, void *buf, MPI_Status *status))
WEFT_MPI(File_read_ordered_end, (MPI_File fh, void *buf, MPI_Status *status))
WEFT_MPI(File_seek, (MPI_File fh, MPI_Offset offset, int whence))
WEFT_MPI(File_seek_shared, (MPI_File fh, MPI_Offset offset, int whence))
WEFT_MPI(File_set_atomicity, (MPI_File fh, int flag))
WEFT_MPI(File_set_errhandler, (MPI_File file, MPI_Errhandler errhandler))
WEFT_MPI(File_set_info, (MPI_File fh, MPI_Info info))
WEFT_MPI(File_set_size, (MPI_File fh, MPI_Offset size))
WEFT_MPI(File_set_view, (MPI_File fh, MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype,
    const char *datarep, MPI_Info info))
WEFT_MPI(File_sync, (MPI_File fh))
WEFT_MPI(File_write_all_end, (MPI_File fh, const void *buf, MPI_Status *status))
WEFT_MPI(File_write_at_all_end, (MPI_File fh, const void *buf, MPI_Status *status))
WEFT_MPI(File_write_ordered_end, (MPI_File fh, const void *buf, MPI_Status *status))
WEFT_MPI(Lookup_name, (const char *service_name, MPI_Info info, char *port_name))
WEFT_MPI(Open_port, (MPI_Info info, char *port_name))
WEFT_MPI(Publish_name, (const char *service_name, MPI_Info info, const char *port_name))
WEFT_MPI(Register_datarep, (const char *datarep,
    MPI_Datarep_conversion_function *read_conversion_fn,
    MPI_Datarep_conversion_function *write_conversion_fn,
    MPI_Datarep_extent_function *dtype_file_extent_fn, void *extra_state))
WEFT_MPI(Register_datarep_c, (const char *datarep,
    MPI_Datarep_conversion_function_c *read_conversion_fn,
    MPI_Datarep_conversion_function_c *write_conversion_fn,
    MPI_Datarep_extent_function *dtype_file_extent_fn, void *extra_state))
WEFT_MPI(Unpublish_name, (const char *service_name, MPI_Info info, const char *port_name))
#define WEFT_MPI_FILE_CALLS(c, Count, Disp, Bytes) \
    WEFT_MPI(File_get_type_extent##c, (MPI_File fh, MPI_Datatype datatype, Bytes *extent)) \
    WEFT_MPI(File_iread##c, (MPI_File fh, void *buf, Count count, MPI_Datatype datatype, \
        MPI_Request *request)) \
    WEFT_MPI(File_iread_all##c, (MPI_File fh, void *buf, Count count, MPI_Datatype datatype, \
        MPI_Request *request)) \
    WEFT_MPI(File_iread_at##c, (MPI_File fh, MPI_Offset offset, void *buf, Count count, \
        MPI_Datatype datatype, MPI_Request *request)) \
    WEFT_MPI(File_iread_at_all##c, (MPI_File fh, MPI_Offset offset, void *buf, Count count, \
        MPI_Datatype datatype, MPI_Request *request)) \
    WEFT_MPI(File_iread_shared##c, (MPI_File fh, void *buf, Count count, MPI_Datatype datatype, \
        MPI_Request *request)) \
    WEFT_MPI(File_iwrite##c, (MPI_File fh, const void *buf, Count count, MPI_Datatype datatype, \
        MPI_Request *request)) \
    WEFT_MPI(File_iwrite_all##c, (MPI_File fh, const void *buf, Count count, \
        MPI_Datatype datatype, MPI_Request *request)) \
    WEFT_MPI(File_iwrite_at##c, (MPI_File fh, MPI_Offset offset, const void *buf, Count count, \
        MPI_Datatype datatype, MPI_Request *request)) \
    WEFT_MPI(File_iwrite_at_all##c, (MPI_File fh, MPI_Offset offset, const void *buf, Count count, \
        MPI_Datatype datatype, MPI_Request *request)) \
    WEFT_MPI(File_iwrite_shared##c, (MPI_File fh, const void *buf, Count count, \
        MPI_Datatype datatype, MPI_Request *request)) \
    WEFT_MPI(File_read##c, (MPI_File fh, void *buf, Count count, MPI_Datatype datatype, \
        MPI_Status *status)) \
    WEFT_MPI(File_read_all##c, (MPI_File fh, void *buf, Count count, MPI_Datatype datatype, \
        MPI_Status *status)) \
    WEFT_MPI(File_read_all_begin##c, (MPI_File fh, void *buf, Count count, MPI_Datatype datatype)) \
    WEFT_MPI(File_read_at##c, (MPI_File fh, MPI_Offset offset, void *buf, Count count, \
        MPI_Datatype datatype, MPI_Status *status)) \
    WEFT_MPI(File_read_at_all##c, (MPI_File fh, MPI_Offset offset, void *buf, Count count, \
        MPI_Datatype datatype, MPI_Status *status)) \
    WEFT_MPI(File_read_at_all_begin##c, (MPI_File fh, MPI_Offset offset, void *buf, Count count, \
        MPI_Datatype datatype)) \
    WEFT_MPI(File_read_ordered##c, (MPI_File fh, void *buf, Count count, MPI_Datatype datatype, \
        MPI_Status *status)) \
    WEFT_MPI(File_read_ordered_begin##c, (MPI_File fh, void *buf, Count count, \
        MPI_Datatype datatype)) \
    WEFT_MPI(File_read_shared##c, (MPI_File fh, void *buf, Count count, MPI_Datatype datatype, \
        MPI_Status *status)) \
    WEFT_MPI(File_write##c, (MPI_File fh, const void *buf, Count count, MPI_Datatype datatype, \
        MPI_Status *status)) \
    WEFT_MPI(File_write_all##c, (MPI_File fh, const void *buf, Count count, MPI_Datatype datatype, \
        MPI_Status *status)) \
    WEFT_MPI(File_write_all_begin##c, (MPI_File fh, const void *buf, Count count, \
        MPI_Datatype datatype)) \
    WEFT_MPI(File_write_at##c, (MPI_File fh, MPI_Offset offset, const void *buf, Count count, \
        MPI_Datatype datatype, MPI_Status *status)) \
    WEFT_MPI(File_write_at_all##c, (MPI_File fh, MPI_Offset offset, const void *buf, Count count, \
        MPI_Datatype datatype, MPI_Status *status)) \
    WEFT_MPI(File_write_at_all_begin##c, (MPI_File fh, MPI_Offset offset, const void *buf, \
        Count count, MPI_Datatype datatype)) \
    WEFT_MPI(File_write_ordered##c, (MPI_File fh, const void *buf, Count count, \
        MPI_Datatype datatype, MPI_Status *status)) \
    WEFT_MPI(File_write_ordered_begin##c, (MPI_File fh, const void *buf, Count count, \
        MPI_Datatype datatype)) \
    WEFT_MPI(File_write_shared##c, (MPI_File fh, const void *buf, Count count, \
        MPI_Datatype datatype, MPI_Status *status))
WEFT_MPI_BOTH_WIDTHS(WEFT_MPI_FILE_CALLS)

/* Integers for handles, and the ABI */

WEFT_MPI(Abi_get_fortran_booleans, (int logical_size, void *logical_true, void *logical_false,
    int *is_set))
WEFT_MPI(Abi_get_fortran_info, (MPI_Info *info))
WEFT_MPI(Abi_get_info, (MPI_Info *info))
WEFT_MPI(Abi_get_version, (int *abi_major, int *abi_minor))
WEFT_MPI(Abi_set_fortran_booleans, (int logical_size, void *logical_true, void *logical_false))
WEFT_MPI(Abi_set_fortran_info, (MPI_Info info))
WEFT_MPI_TYPED(MPI_Comm, Comm_fromint, (int comm))
WEFT_MPI(Comm_toint, (MPI_Comm comm))
WEFT_MPI_TYPED(MPI_Errhandler, Errhandler_fromint, (int errhandler))
WEFT_MPI(Errhandler_toint, (MPI_Errhandler errhandler))
WEFT_MPI_TYPED(MPI_File, File_fromint, (int file))
WEFT_MPI(File_toint, (MPI_File file))
WEFT_MPI_TYPED(MPI_Group, Group_fromint, (int group))
WEFT_MPI(Group_toint, (MPI_Group group))
WEFT_MPI_TYPED(MPI_Info, Info_fromint, (int info))
WEFT_MPI(Info_toint, (MPI_Info info))
WEFT_MPI_TYPED(MPI_Message, Message_fromint, (int message))
WEFT_MPI(Message_toint, (MPI_Message message))
WEFT_MPI_TYPED(MPI_Op, Op_fromint, (int op))
WEFT_MPI(Op_toint, (MPI_Op op))
WEFT_MPI_TYPED(MPI_Request, Request_fromint, (int request))
WEFT_MPI(Request_toint, (MPI_Request request))
WEFT_MPI_TYPED(MPI_Session, Session_fromint, (int session))
WEFT_MPI(Session_toint, (MPI_Session session))
WEFT_MPI_TYPED(MPI_Datatype, Type_fromint, (int datatype))
WEFT_MPI(Type_toint, (MPI_Datatype datatype))
WEFT_MPI_TYPED(MPI_Win, Win_fromint, (int win))
WEFT_MPI(Win_toint, (MPI_Win win))

/* The tool information interface */

WEFT_MPI(T_category_changed, (int *update_number))
WEFT_MPI(T_category_get_categories, (int cat_index, int len, int indices[]))
WEFT_MPI(T_category_get_cvars, (int cat_index, int len, int indices[]))
WEFT_MPI(T_category_get_events, (int cat_index, int len, int indices[]))
WEFT_MPI(T_category_get_index, (const char *name, int *cat_index))
WEFT_MPI(T_category_get_info, (int cat_index, char *name, int *name_len, char *desc, int *desc_len,
    int *num_cvars, int *num_pvars, int *num_categories))
WEFT_MPI(T_category_get_num, (int *num_cat))
WEFT_MPI(T_category_get_num_events, (int cat_index, int *num_events))
WEFT_MPI(T_category_get_pvars, (int cat_index, int len, int indices[]))
WEFT_MPI(T_cvar_get_index, (const char *name, int *cvar_index))
WEFT_MPI(T_cvar_get_info, (int cvar_index, char *name, int *name_len, int *verbosity,
    MPI_Datatype *datatype, MPI_T_enum *enumtype, char *desc, int *desc_len, int *bind, int *scope))
WEFT_MPI(T_cvar_get_num, (int *num_cvar))
WEFT_MPI(T_cvar_handle_alloc, (int cvar_index, void *obj_handle, MPI_T_cvar_handle *handle,
    int *count))
WEFT_MPI(T_cvar_handle_free, (MPI_T_cvar_handle *handle))
WEFT_MPI(T_cvar_read, (MPI_T_cvar_handle handle, void *buf))
WEFT_MPI(T_cvar_write, (MPI_T_cvar_handle handle, const void *buf))
WEFT_MPI(T_enum_get_info, (MPI_T_enum enumtype, int *num, char *name, int *name_len))
WEFT_MPI(T_enum_get_item, (MPI_T_enum enumtype, int indx, int *value, char *name, int *name_len))
WEFT_MPI(T_event_callback_get_info, (MPI_T_event_registration event_registration,
    MPI_T_cb_safety cb_safety, MPI_Info *info_used))
WEFT_MPI(T_event_callback_set_info, (MPI_T_event_registration event_registration,
    MPI_T_cb_safety cb_safety, MPI_Info info))
WEFT_MPI(T_event_copy, (MPI_T_event_instance event_instance, void *buffer))
WEFT_MPI(T_event_get_index, (const char *name, int *event_index))
WEFT_MPI(T_event_get_info, (int event_index, char *name, int *name_len, int *verbosity,
    MPI_Datatype datatypes[], MPI_Aint displacements[], int *num_elements, MPI_T_enum *enumtype,
    MPI_Info *info, char *desc, int *desc_len, int *bind))
WEFT_MPI(T_event_get_num, (int *num_events))
WEFT_MPI(T_event_get_source, (MPI_T_event_instance event_instance, int *source_index))
WEFT_MPI(T_event_get_timestamp, (MPI_T_event_instance event_instance, MPI_Count *event_timestamp))
WEFT_MPI(T_event_handle_alloc, (int event_index, void *obj_handle, MPI_Info info,
    MPI_T_event_registration *event_registration))
WEFT_MPI(T_event_handle_free, (MPI_T_event_registration event_registration, void *user_data,
    MPI_T_event_free_cb_function free_cb_function))
WEFT_MPI(T_event_handle_get_info, (MPI_T_event_registration event_registration,
    MPI_Info *info_used))
WEFT_MPI(T_event_handle_set_info, (MPI_T_event_registration event_registration, MPI_Info info))
WEFT_MPI(T_event_read, (MPI_T_event_instance event_instance, int element_index, void *buffer))
WEFT_MPI(T_event_register_callback, (MPI_T_event_registration event_registration,
    MPI_T_cb_safety cb_safety, MPI_Info info, void *user_data,
    MPI_T_event_cb_function event_cb_function))
WEFT_MPI(T_event_set_dropped_handler, (MPI_T_event_registration event_registration,
    MPI_T_event_dropped_cb_function dropped_cb_function))
WEFT_MPI(T_finalize, (void))
WEFT_MPI(T_init_thread, (int required, int *provided))
WEFT_MPI(T_pvar_get_index, (const char *name, int var_class, int *pvar_index))
WEFT_MPI(T_pvar_get_info, (int pvar_index, char *name, int *name_len, int *verbosity,
    int *var_class, MPI_Datatype *datatype, MPI_T_enum *enumtype, char *desc, int *desc_len,
    int *bind, int *readonly, int *continuous, int *atomic))
WEFT_MPI(T_pvar_get_num, (int *num_pvar))
WEFT_MPI(T_pvar_handle_alloc, (MPI_T_pvar_session session, int pvar_index, void *obj_handle,
    MPI_T_pvar_handle *handle, int *count))
WEFT_MPI(T_pvar_handle_free, (MPI_T_pvar_session session, MPI_T_pvar_handle *handle))
WEFT_MPI(T_pvar_read, (MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buf))
WEFT_MPI(T_pvar_readreset, (MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buf))
WEFT_MPI(T_pvar_reset, (MPI_T_pvar_session session, MPI_T_pvar_handle handle))
WEFT_MPI(T_pvar_session_create, (MPI_T_pvar_session *session))
WEFT_MPI(T_pvar_session_free, (MPI_T_pvar_session *session))
WEFT_MPI(T_pvar_start, (MPI_T_pvar_session session, MPI_T_pvar_handle handle))
WEFT_MPI(T_pvar_stop, (MPI_T_pvar_session session, MPI_T_pvar_handle handle))
WEFT_MPI(T_pvar_write, (MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *buf))
WEFT_MPI(T_source_get_info, (int source_index, char *name, int *name_len, char *desc, int *desc_len,
    MPI_T_source_order *ordering, MPI_Count *ticks_per_second, MPI_Count *max_ticks,
    MPI_Info *info))
WEFT_MPI(T_source_get_num, (int *num_sources))
WEFT_MPI(T_source_get_timestamp, (int source_index, MPI_Count *timestamp))

/* Fortran's view of handles and statuses. The ABI leaves these out, but many C libraries use them.
 * They are built on the ABI's calls, so a program that uses them stays portable. */

typedef int MPI_Fint;

enum { MPI_F_STATUS_SIZE = 8, MPI_F_SOURCE = 0, MPI_F_TAG = 1, MPI_F_ERROR = 2 };
#define MPI_F_STATUS_IGNORE ((MPI_Fint *)0)
#define MPI_F_STATUSES_IGNORE ((MPI_Fint *)0)

#define MPI_Comm_c2f MPI_Comm_toint
#define MPI_Comm_f2c MPI_Comm_fromint
#define MPI_Errhandler_c2f MPI_Errhandler_toint
#define MPI_Errhandler_f2c MPI_Errhandler_fromint
#define MPI_File_c2f MPI_File_toint
#define MPI_File_f2c MPI_File_fromint
#define MPI_Group_c2f MPI_Group_toint
#define MPI_Group_f2c MPI_Group_fromint
#define MPI_Info_c2f MPI_Info_toint
#define MPI_Info_f2c MPI_Info_fromint
#define MPI_Message_c2f MPI_Message_toint
#define MPI_Message_f2c MPI_Message_fromint
#define MPI_Op_c2f MPI_Op_toint
#define MPI_Op_f2c MPI_Op_fromint
#define MPI_Request_c2f MPI_Request_toint
#define MPI_Request_f2c MPI_Request_fromint
#define MPI_Session_c2f MPI_Session_toint
#define MPI_Session_f2c MPI_Session_fromint
#define MPI_Type_c2f MPI_Type_toint
#define MPI_Type_f2c MPI_Type_fromint
#define MPI_Win_c2f MPI_Win_toint
#define MPI_Win_f2c MPI_Win_fromint

#ifdef __GNUC__
#define WEFT_MPI_INLINE static __inline__ __attribute__((unused))
#else
#define WEFT_MPI_INLINE static inline
#endif

WEFT_MPI_INLINE int MPI_Status_c2f(const MPI_Status *status, MPI_Fint *fortran)
{
    int i;
    if (!status || !fortran)
        return MPI_ERR_ARG;
    fortran[MPI_F_SOURCE] = status->MPI_SOURCE;
    fortran[MPI_F_TAG] = status->MPI_TAG;
    fortran[MPI_F_ERROR] = status->MPI_ERROR;
    for (i = 3; i < MPI_F_STATUS_SIZE; i++)
        fortran[i] = status->MPI_internal[i - 3];
    return MPI_SUCCESS;
}

WEFT_MPI_INLINE int MPI_Status_f2c(const MPI_Fint *fortran, MPI_Status *status)
{
    int i;
    if (!status || !fortran)
        return MPI_ERR_ARG;
    status->MPI_SOURCE = fortran[MPI_F_SOURCE];
    status->MPI_TAG = fortran[MPI_F_TAG];
    status->MPI_ERROR = fortran[MPI_F_ERROR];
    for (i = 3; i < MPI_F_STATUS_SIZE; i++)
        status->MPI_internal[i - 3] = fortran[i];
    return MPI_SUCCESS;
}

#ifdef __cplusplus
}
#endif

/* NOLINTEND(bugprone-macro-parentheses,performance-no-int-to-ptr) */
/* clang-format on */

#endif
