#include "opal/name.h"

#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "opal/log.h"

static void start_sodium(void)
{
    if (sodium_init() < 0) {
        opal_log("libsodium cannot start, so no connection can be authenticated");
        abort();
    }
}

static void need_sodium(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_sodium);
}

void opal_random(void *bytes, size_t length)
{
    need_sodium();
    randombytes_buf(bytes, length);
}

uint64_t opal_digest(const void *bytes, size_t length)
{
    uint8_t hash[crypto_generichash_BYTES_MIN];
    need_sodium();
    crypto_generichash(hash, sizeof hash, bytes, length, NULL, 0);
    uint64_t digest;
    memcpy(&digest, hash, sizeof digest);
    return digest;
}

struct opal_mac opal_mac_of(const struct opal_key *key, const void *bytes, size_t length)
{
    struct opal_mac mac;
    need_sodium();
    crypto_generichash(mac.bytes, sizeof mac.bytes, bytes, length, key->bytes, sizeof key->bytes);
    return mac;
}

bool opal_mac_matches(const struct opal_mac *mac, const struct opal_key *key, const void *bytes,
                      size_t length)
{
    const struct opal_mac expected = opal_mac_of(key, bytes, length);
    return sodium_memcmp(mac->bytes, expected.bytes, sizeof expected.bytes) == 0;
}
