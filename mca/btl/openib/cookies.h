/* Keeps a delayed or replayed connection request from being accepted twice. A rank's endpoint lasts
 * as long as the worker, and so recognises a repeat by itself. An endpoint with a non-zero link is
 * forgotten when closed, so its dialler must show a cookie that the listener gave it, and that is
 * good for one connection. Pure; one thread at a time. */
#ifndef MCA_BTL_OPENIB_COOKIES_H
#define MCA_BTL_OPENIB_COOKIES_H

#include "opal/base.h"

/* A cookie expires once this many later ones have been issued. */
enum { OPENIB_COOKIES_KEPT = 1 << 16 };

/* Ready when zeroed. */
struct openib_cookies {
    uint32_t last;
    uint64_t unspent[OPENIB_COOKIES_KEPT / 64];
};

/* Never 0, which stands for no cookie. */
static inline uint32_t openib_cookie_issue(struct openib_cookies *cookies)
{
    if (++cookies->last == 0)
        cookies->last = 1;
    cookies->unspent[cookies->last % OPENIB_COOKIES_KEPT / 64] |= UINT64_C(1) << cookies->last % 64;
    return cookies->last;
}

static inline bool openib_cookie_spend(struct openib_cookies *cookies, uint32_t cookie)
{
    uint64_t *word = &cookies->unspent[cookie % OPENIB_COOKIES_KEPT / 64];
    const uint64_t bit = UINT64_C(1) << cookie % 64;
    if (cookie == 0 || cookies->last - cookie >= OPENIB_COOKIES_KEPT || !(*word & bit))
        return false;
    *word &= ~bit;
    return true;
}

#endif
