#include "weft_status.h"

const char *weft_status_text(weft_status status)
{
    switch (status) {
    case WEFT_OK:
        return "success";
    case WEFT_IN_PROGRESS:
        return "in progress";
    case WEFT_BUSY:
        return "busy";
    case WEFT_ERR_NO_MEMORY:
        return "out of memory";
    case WEFT_ERR_INVALID:
        return "invalid argument";
    case WEFT_ERR_NOT_FOUND:
        return "not found";
    case WEFT_ERR_UNSUPPORTED:
        return "not supported";
    case WEFT_ERR_SYSTEM:
        return "refused by the system";
    case WEFT_ERR_LIMIT:
        return "limit exceeded";
    case WEFT_ERR_TIMEOUT:
        return "timed out";
    case WEFT_ERR_UNREACHABLE:
        return "peer unreachable";
    case WEFT_ERR_PEER_FAILED:
        return "connection to the peer lost";
    case WEFT_ERR_PROTOCOL:
        return "protocol violation";
    case WEFT_ERR_DENIED:
        return "permission denied";
    case WEFT_ERR_NOT_CONNECTED:
        return "not connected";
    case WEFT_ERR_CANCELED:
        return "canceled";
    case WEFT_ERR_TRUNCATED:
        return "message truncated";
    }
    return "unknown status";
}
