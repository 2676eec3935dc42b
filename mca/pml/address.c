#include "mca/pml/address.h"

#include <string.h>

enum { MAGIC = 0x44524357, VERSION = 1 };

/* The bytes are a head, then `count` entries, each followed by its address, then a digest. */
struct head {
    uint32_t magic;
    uint16_t version, count;
    struct opal_name name;
    struct opal_key key;
};

struct entry {
    char btl[PML_BTL_NAME_MAX];
    uint16_t length;
};

_Static_assert(sizeof(struct head) == 56 && sizeof(struct entry) == 18, "wire format");
_Static_assert(sizeof(struct head) + PML_BTLS_MAX * (sizeof(struct entry) + BTL_ADDRESS_MAX) +
                       sizeof(uint64_t) <=
                   PML_ADDRESS_MAX,
               "every address fits");

static size_t put(uint8_t *bytes, size_t at, const void *data, size_t length)
{
    memcpy(bytes + at, data, length);
    return at + length;
}

size_t pml_address_encode(const struct pml_address *address, uint8_t bytes[PML_ADDRESS_MAX])
{
    const struct head head = {MAGIC, VERSION, (uint16_t)address->count, address->name,
                              address->key};
    size_t at = put(bytes, 0, &head, sizeof head);
    for (size_t i = 0; i < address->count; i++) {
        struct entry entry = {.length = (uint16_t)address->entries[i].length};
        memcpy(entry.btl, address->entries[i].btl, sizeof entry.btl);
        at = put(bytes, at, &entry, sizeof entry);
        at = put(bytes, at, address->entries[i].address, entry.length);
    }
    const uint64_t digest = opal_digest(bytes, at);
    return put(bytes, at, &digest, sizeof digest);
}

static weft_status decode_entries(const uint8_t *at, const uint8_t *end,
                                  struct pml_address *address)
{
    for (size_t i = 0; i < address->count; i++) {
        struct entry entry;
        if ((size_t)(end - at) < sizeof entry)
            return WEFT_ERR_INVALID;
        memcpy(&entry, at, sizeof entry);
        at += sizeof entry;
        if (entry.length > BTL_ADDRESS_MAX || entry.length > end - at ||
            entry.btl[PML_BTL_NAME_MAX - 1] != '\0')
            return WEFT_ERR_INVALID;
        memcpy(address->entries[i].btl, entry.btl, sizeof entry.btl);
        address->entries[i].address = at;
        address->entries[i].length = entry.length;
        at += entry.length;
    }
    return at == end ? WEFT_OK : WEFT_ERR_INVALID;
}

weft_status pml_address_decode(const void *bytes, size_t length, struct pml_address *address)
{
    struct head head;
    uint64_t digest;
    if (length < sizeof head + sizeof digest || length > PML_ADDRESS_MAX)
        return WEFT_ERR_INVALID;
    const uint8_t *start = bytes;
    const uint8_t *end = start + length - sizeof digest;
    memcpy(&head, start, sizeof head);
    memcpy(&digest, end, sizeof digest);
    if (head.magic != MAGIC || digest != opal_digest(start, (size_t)(end - start)))
        return WEFT_ERR_INVALID;
    if (head.version != VERSION)
        return WEFT_ERR_UNSUPPORTED;
    if (head.count > PML_BTLS_MAX)
        return WEFT_ERR_INVALID;
    address->name = head.name;
    address->key = head.key;
    address->count = head.count;
    return decode_entries(start + sizeof head, end, address);
}
