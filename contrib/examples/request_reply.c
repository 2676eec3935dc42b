/* A request/reply server on multi-receive buffers that outlives its clients, and such a client.
 *
 *     cc request_reply.c $(pkg-config --cflags --libs weft) -o request_reply
 *     ./request_reply serve address &
 *     ./request_reply ask address hello world      # prints HELLO and WORLD
 *     ./request_reply ask address quit
 */
#include <ctype.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weft.h>

enum { REQUEST = 1, REPLY = 2, TEXT_MAX = 1024, BUFFER_SIZE = 64 * 1024, ADDRESS_MAX = 4096 };

static weft_worker *worker;

static void require(bool is_true, const char *what)
{
    if (!is_true) {
        fprintf(stderr, "request_reply: cannot %s\n", what);
        exit(1);
    }
}

static weft_completion next_completion(void)
{
    weft_completion done;
    size_t count;
    require(weft_wait(worker, &done, 1, &count, -1) == WEFT_OK, "wait");
    return done;
}

/* It retires when less than TEXT_MAX is left, so no request within that limit is truncated. */
static void post(void *buffer)
{
    require(weft_recv_multi(worker, REQUEST, UINT64_MAX, buffer, BUFFER_SIZE, TEXT_MAX, buffer,
                            NULL) == WEFT_IN_PROGRESS,
            "post a buffer");
}

/* A reply to a client that has died just fails. */
static void answer(const weft_completion *request)
{
    char *reply = malloc(request->length + 1);
    require(reply != NULL, "allocate");
    for (size_t i = 0; i < request->length; i++)
        reply[i] = (char)toupper(((const unsigned char *)request->buffer)[i]);
    if (weft_send(worker, request->peer, REPLY, reply, request->length, reply, NULL) !=
        WEFT_IN_PROGRESS)
        free(reply);
}

/* The address is a secret, so the file is the owner's alone. */
static void publish_address(const char *path)
{
    const void *address;
    size_t length;
    weft_worker_address(worker, &address, &length);
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    require(fd >= 0 && write(fd, address, length) == (ssize_t)length && close(fd) == 0,
            "write the address to a new file");
}

static void serve(const char *path)
{
    static char buffers[2][BUFFER_SIZE];
    post(buffers[0]);
    post(buffers[1]);
    publish_address(path);
    for (weft_endpoint quitter = 0;; fflush(stdout)) {
        const weft_completion done = next_completion();
        if (done.kind == WEFT_RECEIVED && done.status == WEFT_OK) {
            answer(&done);
            if (done.length == 4 && memcmp(done.buffer, "quit", 4) == 0)
                quitter = done.peer;
        }
        if (done.kind == WEFT_RECEIVED && (done.flags & WEFT_RELEASED))
            post(done.context);
        if (done.kind == WEFT_SENT)
            free(done.context);
        if (done.kind == WEFT_PEER_CLOSED || done.kind == WEFT_FAILED) {
            puts(done.kind == WEFT_FAILED ? "a client died" : "a client left");
            weft_close(worker, done.peer, WEFT_CLOSE_FLUSH, NULL);
            if (done.peer == quitter)
                break;
        }
    }
    unlink(path);
}

static void ask(const char *path, char **requests)
{
    char address[ADDRESS_MAX];
    const int fd = open(path, O_RDONLY);
    const ssize_t length = fd < 0 ? -1 : read(fd, address, sizeof address);
    weft_endpoint server;
    require(length > 0 && weft_connect(worker, address, (size_t)length, WEFT_ERRORS_PEER, NULL,
                                       &server) == WEFT_OK,
            "use the address");
    close(fd);
    for (; *requests; requests++) {
        char reply[TEXT_MAX];
        require(strlen(*requests) <= TEXT_MAX, "send so long a request");
        weft_recv(worker, REPLY, UINT64_MAX, reply, sizeof reply, NULL, NULL);
        require(weft_send(worker, server, REQUEST, *requests, strlen(*requests), NULL, NULL) >= 0,
                "send");
        weft_completion done;
        do {
            done = next_completion();
            require(done.status == WEFT_OK, "reach the server");
        } while (done.kind != WEFT_RECEIVED);
        printf("%.*s\n", (int)done.length, reply);
    }
    if (weft_close(worker, server, WEFT_CLOSE_FLUSH, NULL) == WEFT_IN_PROGRESS)
        while (next_completion().kind != WEFT_CLOSED)
            ;
}

int main(int argc, char **argv)
{
    const bool serves = argc == 3 && strcmp(argv[1], "serve") == 0;
    if (!serves && (argc < 4 || strcmp(argv[1], "ask") != 0)) {
        fprintf(stderr, "usage: request_reply serve FILE | ask FILE TEXT...\n");
        return 2;
    }
    require(weft_worker_create(0, &worker) == WEFT_OK, "make a worker");
    if (serves)
        serve(argv[2]);
    else
        ask(argv[2], argv + 3);
    weft_worker_destroy(worker);
    return 0;
}
