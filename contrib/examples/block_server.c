/* A block server for a shuffle, which outlives its clients. Shuffle.java is such a client.
 *
 *     cc -O2 block_server.c $(pkg-config --cflags --libs weft) -o block_server
 *     (umask 077; head -c 24 /dev/urandom | base64 >secret)
 *     ./block_server 127.0.0.1 7000 secret
 *
 * Only requests are messages. A writer puts its block into a region and commits it, upon which its
 * key is withdrawn. Readers get the block with another key, which is read-only.
 */
#include <ctype.h>
#include <dirent.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weft.h>

enum { REQUEST_TAG = 1, REPLY_TAG = 2, BUFFER_SIZE = 64 * 1024, BLOCK_MAX = 1 << 30 };

enum verb { CREATE, COMMIT, OPEN, DROP /* all blocks of a shuffle */ };

struct request {
    uint32_t verb, shuffle;
    uint64_t name, length;
};

struct reply {
    int64_t result; /* the block's length, or a weft_status */
    weft_key key;
};

struct block {
    struct block *next;
    uint32_t shuffle;
    uint64_t name;
    weft_endpoint writer; /* 0 once it is committed */
    void *base;
    size_t length;
    weft_region region; /* 0 if it has none */
    weft_key key;
};

static weft_worker *worker;
static struct block *blocks;

static void require(bool is_true, const char *what)
{
    if (!is_true) {
        fprintf(stderr, "block_server: cannot %s\n", what);
        exit(1);
    }
}

static struct block **find(const struct request *request)
{
    struct block **place = &blocks;
    while (*place && ((*place)->shuffle != request->shuffle || (*place)->name != request->name))
        place = &(*place)->next;
    return place;
}

/* A client may be in the middle of an access, or stopped there. */
static void remove_block(struct block **place)
{
    struct block *block = *place;
    require(!block->region || weft_withdraw(worker, block->region, WEFT_DROP_CONTENTS) == WEFT_OK,
            "withdraw a block");
    weft_free(block->base, block->length);
    *place = block->next;
    free(block);
}

/* The open blocks of a writer, or with 0 all those of a shuffle. Gives their number. */
static int remove_blocks(weft_endpoint writer, uint32_t shuffle)
{
    int count = 0;
    for (struct block **place = &blocks; *place;) {
        if (writer ? (*place)->writer == writer : (*place)->shuffle == shuffle) {
            remove_block(place);
            count++;
        } else {
            place = &(*place)->next;
        }
    }
    return count;
}

/* It replaces what an earlier attempt at the task has left. */
static weft_status create(const struct request *request, weft_endpoint writer)
{
    if (request->length > BLOCK_MAX)
        return WEFT_ERR_LIMIT;
    if (*find(request))
        remove_block(find(request));
    struct block *block = malloc(sizeof *block);
    if (!block)
        return WEFT_ERR_NO_MEMORY;
    *block =
        (struct block){blocks, request->shuffle, request->name, writer, .length = request->length};
    const weft_status status =
        weft_allocate(worker, block->length, 0, &block->base, &block->region, &block->key);
    if (status == WEFT_OK)
        blocks = block;
    else
        free(block);
    return status;
}

static weft_status commit(struct block *block)
{
    weft_status status = weft_withdraw(worker, block->region, WEFT_KEEP_CONTENTS);
    if (status != WEFT_OK)
        return status;
    block->region = 0;
    status = weft_expose(worker, block->base, block->length, WEFT_READ_ONLY, &block->region,
                         &block->key);
    if (status == WEFT_OK)
        block->writer = 0;
    return status;
}

static void print_use(uint32_t shuffle, int dropped)
{
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    DIR *folder = opendir("/proc/self/fd");
    require(file && folder && fgets(text, sizeof text, file), "read /proc");
    int descriptors = -4; /* ".", ".." and these two */
    while (readdir(folder))
        descriptors++;
    fclose(file);
    closedir(folder);
    const long resident_pages = strtol(text + strcspn(text, " "), NULL, 10);
    printf("shuffle %u: dropped %d blocks, leaving %ld KiB and %d descriptors\n", shuffle, dropped,
           resident_pages * sysconf(_SC_PAGESIZE) / 1024, descriptors);
}

static struct reply serve(const struct request *request, weft_endpoint client)
{
    if (request->verb == DROP) {
        print_use(request->shuffle, remove_blocks(0, request->shuffle));
        return (struct reply){0};
    }
    weft_status status = request->verb > DROP      ? WEFT_ERR_INVALID
                         : request->verb == CREATE ? create(request, client)
                                                   : WEFT_OK;
    struct block *block = *find(request);
    if (status == WEFT_OK && (!block || block->writer != (request->verb == OPEN ? 0 : client)))
        status = WEFT_ERR_NOT_FOUND;
    if (status == WEFT_OK && request->verb == COMMIT)
        status = commit(block);
    return status == WEFT_OK ? (struct reply){(int64_t)block->length, block->key}
                             : (struct reply){.result = status};
}

/* A request can outlive its client, whose blocks nothing would remove any more. */
static void answer(const weft_completion *received)
{
    weft_endpoint_info client;
    if (weft_endpoint_query(worker, received->peer, &client) != WEFT_OK)
        return;
    struct request request;
    struct reply *reply = malloc(sizeof *reply);
    require(reply != NULL, "allocate");
    *reply = (struct reply){.result = WEFT_ERR_INVALID};
    if (received->length == sizeof request)
        *reply = serve(memcpy(&request, received->buffer, sizeof request), received->peer);
    if (weft_send(worker, received->peer, REPLY_TAG, reply, sizeof *reply, reply, NULL) !=
        WEFT_IN_PROGRESS)
        free(reply);
}

static void post(void *buffer)
{
    require(weft_recv_multi(worker, REQUEST_TAG, UINT64_MAX, buffer, BUFFER_SIZE,
                            sizeof(struct request), buffer, NULL) == WEFT_IN_PROGRESS,
            "post a buffer");
}

static void handle(const weft_completion *done)
{
    if (done->kind == WEFT_RECEIVED && done->status == WEFT_OK)
        answer(done);
    if (done->kind == WEFT_RECEIVED && (done->flags & WEFT_RELEASED))
        post(done->context);
    if (done->kind == WEFT_SENT)
        free(done->context);
    if (done->kind == WEFT_PEER_CLOSED || done->kind == WEFT_FAILED) {
        printf("a client %s, with %d blocks open\n", done->kind == WEFT_FAILED ? "died" : "left",
               remove_blocks(done->peer, 0));
        weft_close(worker, done->peer, WEFT_CLOSE_FLUSH, NULL);
        weft_discard(worker, 0, NULL);
    }
}

/* The secret is the file's text, without a byte order mark or the blanks at either end. */
static void listen_at(const char *host, const char *port, const char *path)
{
    char text[4096], *end;
    FILE *file = fopen(path, "r");
    require(file != NULL, "open the file with the secret");
    size_t length = fread(text, 1, sizeof text, file);
    require(length < sizeof text && fclose(file) == 0, "use so long a secret");
    size_t start = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (start < length && isspace((unsigned char)text[start]))
        start++;
    while (length > start && isspace((unsigned char)text[length - 1]))
        length--;
    const unsigned long number = strtoul(port, &end, 10);
    require(!*end && number <= UINT16_MAX, "use that port");
    require(weft_worker_listen(worker, host, (unsigned)number, text + start, length - start) ==
                WEFT_OK,
            "start");
}

int main(int argc, char **argv)
{
    static char buffers[2][BUFFER_SIZE];
    if (argc != 4) {
        fprintf(stderr, "usage: block_server HOST PORT SECRET-FILE\n");
        return 2;
    }
    require(weft_worker_create(0, &worker) == WEFT_OK, "make a worker");
    listen_at(argv[1], argv[2], argv[3]);
    post(buffers[0]);
    post(buffers[1]);
    for (puts("listening"); fflush(stdout) == 0;) {
        weft_completion done;
        size_t count;
        require(weft_wait(worker, &done, 1, &count, -1) == WEFT_OK, "wait");
        handle(&done);
    }
    return 1;
}
