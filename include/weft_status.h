/* The result of every call in Weft that can fail, outside MPI. The values never change. */
#ifndef WEFT_STATUS_H
#define WEFT_STATUS_H

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_API __attribute__((visibility("default")))

typedef enum weft_status {
    WEFT_OK = 0,
    WEFT_IN_PROGRESS = 1, /* accepted; it finishes later */
    WEFT_BUSY = 2,        /* nothing was done; try again after progress */
    WEFT_ERR_NO_MEMORY = -1,
    WEFT_ERR_INVALID = -2, /* a wrong argument, setting or handle */
    WEFT_ERR_NOT_FOUND = -3,
    WEFT_ERR_UNSUPPORTED = -4,
    WEFT_ERR_SYSTEM = -5, /* the operating system or a device refused */
    WEFT_ERR_LIMIT = -6,  /* past a documented limit */
    WEFT_ERR_TIMEOUT = -7,
    WEFT_ERR_UNREACHABLE = -8, /* no connection could be made */
    WEFT_ERR_PEER_FAILED = -9, /* a connection was lost */
    WEFT_ERR_PROTOCOL = -10,   /* the peer sent something impossible */
    WEFT_ERR_DENIED = -11,     /* no proof of the key, or no permission */
    WEFT_ERR_NOT_CONNECTED = -12,
    WEFT_ERR_CANCELED = -13,
    WEFT_ERR_TRUNCATED = -14
} weft_status;

/* A static string, never NULL. Any thread. */
WEFT_API const char *weft_status_text(weft_status status);

#ifdef __cplusplus
}
#endif

#endif
