/* The native methods of weft.Native, over weft.h alone. The Java side checks every argument, keeps
 * the buffers alive and makes one call on a worker at a time. An operation's context is its slot.
 */
#include <jni.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include "weft.h"

/* What the Java side takes for granted. */
_Static_assert(sizeof(weft_completion) == 64 && offsetof(weft_completion, status) == 4 &&
                   offsetof(weft_completion, flags) == 8 &&
                   offsetof(weft_completion, context) == 16 &&
                   offsetof(weft_completion, peer) == 24 && offsetof(weft_completion, tag) == 32 &&
                   offsetof(weft_completion, buffer) == 40 &&
                   offsetof(weft_completion, length) == 48 &&
                   offsetof(weft_completion, message_length) == 56 &&
                   sizeof(struct iovec) == 2 * sizeof(jlong) && sizeof(weft_key) == 128,
               "layouts");
_Static_assert(WEFT_IN_PROGRESS == 1 && WEFT_ERR_TRUNCATED == -14 && WEFT_WORKER_PROGRESS == 4 &&
                   WEFT_RELEASED == 1 && WEFT_READ_ONLY == 1 && WEFT_DROP_CONTENTS == 1 &&
                   WEFT_CLOSE_FORCE == 1 && WEFT_ERRORS_PEER == 1 && WEFT_ACCESSED == 8 &&
                   WEFT_ATOMIC_COMPARE_SWAP == 5,
               "constants");

/* Every method gets these two, and most need neither. */
#define CALLED JNIEnv *env __attribute__((unused)), jclass class __attribute__((unused))

static void *pointer(jlong address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* NULL with an exception pending. */
static jbyteArray copy_to_java(JNIEnv *env, const void *bytes, size_t length)
{
    jbyteArray array = (*env)->NewByteArray(env, (jsize)length);
    if (array)
        (*env)->SetByteArrayRegion(env, array, 0, (jsize)length, bytes);
    return array;
}

static jbyteArray status_text(CALLED, jint status)
{
    const char *text = weft_status_text(status);
    return copy_to_java(env, text, strlen(text));
}

#define LOOKUP "java/lang/invoke/MethodHandles$Lookup"

/* It may read private fields, as JNI may. NULL with an exception pending. */
static jobject trusted_lookup(CALLED)
{
    jclass lookup = (*env)->FindClass(env, LOOKUP);
    jfieldID field =
        lookup ? (*env)->GetStaticFieldID(env, lookup, "IMPL_LOOKUP", "L" LOOKUP ";") : NULL;
    return field ? (*env)->GetStaticObjectField(env, lookup, field) : NULL;
}

static jobject wrap(CALLED, jlong address, jint size)
{
    return (*env)->NewDirectByteBuffer(env, pointer(address), size);
}

/* Workers */

static void release(JNIEnv *env, int wake_fd, jobject anchor)
{
    if (wake_fd >= 0)
        close(wake_fd);
    if (anchor)
        (*env)->DeleteGlobalRef(env, anchor);
}

static jint create(CALLED, jint flags, jobject owner, jlong output)
{
    weft_worker *worker;
    const int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    jobject anchor = (*env)->NewGlobalRef(env, owner);
    const weft_status status = wake_fd < 0 ? WEFT_ERR_SYSTEM
                               : !anchor   ? WEFT_ERR_NO_MEMORY
                                           : weft_worker_create((unsigned)flags, &worker);
    if (status != WEFT_OK) {
        release(env, wake_fd, anchor);
        return status;
    }
    const jlong results[] = {(jlong)(uintptr_t)worker, wake_fd, (jlong)(uintptr_t)anchor};
    memcpy(pointer(output), results, sizeof results);
    return WEFT_OK;
}

static void destroy(CALLED, jlong worker, jint wake_fd, jlong anchor)
{
    weft_worker_destroy(pointer(worker));
    release(env, wake_fd, pointer(anchor));
}

static jbyteArray worker_address(CALLED, jlong worker)
{
    const void *address;
    size_t length;
    weft_worker_address(pointer(worker), &address, &length);
    return copy_to_java(env, address, length);
}

/* Listens if there is no `endpoint`, and connects otherwise. */
static weft_status use_host(JNIEnv *env, weft_worker *worker, jstring host, jint port,
                            jbyteArray secret, jint mode, weft_endpoint *endpoint)
{
    weft_status status = WEFT_ERR_NO_MEMORY;
    const size_t length = (size_t)(*env)->GetArrayLength(env, secret);
    const char *name = (*env)->GetStringUTFChars(env, host, NULL);
    jbyte *bytes = name ? (*env)->GetByteArrayElements(env, secret, NULL) : NULL;
    if (bytes) {
        status = endpoint ? weft_connect_host(worker, name, (unsigned)port, bytes, length, mode,
                                              NULL, endpoint)
                          : weft_worker_listen(worker, name, (unsigned)port, bytes, length);
        (*env)->ReleaseByteArrayElements(env, secret, bytes, JNI_ABORT);
    }
    if (name)
        (*env)->ReleaseStringUTFChars(env, host, name);
    return status;
}

static jint listen_at(CALLED, jlong worker, jstring host, jint port, jbyteArray secret)
{
    return use_host(env, pointer(worker), host, port, secret, 0, NULL);
}

/* Endpoints */

static jint connect_host(CALLED, jlong worker, jstring host, jint port, jbyteArray secret,
                         jint mode, jlong output)
{
    return use_host(env, pointer(worker), host, port, secret, mode, pointer(output));
}

static jint connect_address(CALLED, jlong worker, jbyteArray address, jint mode, jlong output)
{
    const size_t length = (size_t)(*env)->GetArrayLength(env, address);
    jbyte *bytes = (*env)->GetByteArrayElements(env, address, NULL);
    if (!bytes)
        return WEFT_ERR_NO_MEMORY;
    const weft_status status =
        weft_connect(pointer(worker), bytes, length, mode, NULL, pointer(output));
    (*env)->ReleaseByteArrayElements(env, address, bytes, JNI_ABORT);
    return status;
}

static jbyteArray query(CALLED, jlong worker, jlong endpoint, jboolean wants_reason, jlong output)
{
    weft_endpoint_info info;
    if (weft_endpoint_query(pointer(worker), endpoint, &info) != WEFT_OK)
        return NULL;
    const jlong results[] = {info.mode, info.status};
    memcpy(pointer(output), results, sizeof results);
    const char *text = wants_reason ? info.reason : info.transport;
    return copy_to_java(env, text, strlen(text));
}

static jint flush(CALLED, jlong worker, jlong endpoint, jint slot)
{
    return weft_flush(pointer(worker), endpoint, pointer(slot));
}

static jint close_endpoint(CALLED, jlong worker, jlong endpoint, jint mode, jint slot)
{
    return weft_close(pointer(worker), endpoint, mode, pointer(slot));
}

/* Messages */

static jint send_one(CALLED, jlong worker, jlong endpoint, jlong tag, jlong address, jint size,
                     jint slot, jlong output)
{
    return weft_send(pointer(worker), endpoint, tag, pointer(address), size, pointer(slot),
                     pointer(output));
}

/* weft_sendv, whose second and third arguments are the endpoint and the tag, or weft_recvv. */
typedef weft_status list_call(weft_worker *worker, uint64_t first, uint64_t second,
                              const struct iovec *list, size_t count, void *context,
                              weft_request *request);

static jint use_list(JNIEnv *env, list_call *call, jlong worker, jlong first, jlong second,
                     jlongArray pieces, jint slot, jlong output)
{
    const size_t count = (size_t)(*env)->GetArrayLength(env, pieces) / 2;
    jlong *list = (*env)->GetLongArrayElements(env, pieces, NULL);
    if (!list)
        return WEFT_ERR_NO_MEMORY;
    const weft_status status = call(pointer(worker), first, second, (const struct iovec *)list,
                                    count, pointer(slot), pointer(output));
    (*env)->ReleaseLongArrayElements(env, pieces, list, JNI_ABORT);
    return status;
}

static jint send_list(CALLED, jlong worker, jlong endpoint, jlong tag, jlongArray pieces, jint slot,
                      jlong output)
{
    return use_list(env, weft_sendv, worker, endpoint, tag, pieces, slot, output);
}

static jint receive_one(CALLED, jlong worker, jlong tag, jlong mask, jlong address, jint size,
                        jint slot, jlong output)
{
    return weft_recv(pointer(worker), tag, mask, pointer(address), size, pointer(slot),
                     pointer(output));
}

static jint receive_list(CALLED, jlong worker, jlong tag, jlong mask, jlongArray pieces, jint slot,
                         jlong output)
{
    return use_list(env, weft_recvv, worker, tag, mask, pieces, slot, output);
}

static jint receive_multi(CALLED, jlong worker, jlong tag, jlong mask, jlong address, jint size,
                          jint minimum, jint slot, jlong output)
{
    return weft_recv_multi(pointer(worker), tag, mask, pointer(address), size, minimum,
                           pointer(slot), pointer(output));
}

static jint probe(CALLED, jlong worker, jlong tag, jlong mask, jint slot, jlong output)
{
    return weft_probe(pointer(worker), tag, mask, pointer(slot), pointer(output));
}

static jint receive_probed(CALLED, jlong worker, jlong request, jlong address, jint size, jint slot)
{
    return weft_recv_probed(pointer(worker), request, pointer(address), size, pointer(slot));
}

static jint cancel(CALLED, jlong worker, jlong request)
{
    return weft_cancel(pointer(worker), request);
}

static jlong discard(CALLED, jlong worker)
{
    size_t count = 0;
    weft_discard(pointer(worker), 0, &count);
    return (jlong)count;
}

/* Regions and one-sided access */

static jint give_key(JNIEnv *env, weft_status status, const weft_key *key, jbyteArray array)
{
    if (status == WEFT_OK)
        (*env)->SetByteArrayRegion(env, array, 0, sizeof *key, (const jbyte *)key->bytes);
    return status;
}

static const weft_key *take_key(JNIEnv *env, jbyteArray array, weft_key *key)
{
    (*env)->GetByteArrayRegion(env, array, 0, sizeof *key, (jbyte *)key->bytes);
    return key;
}

static jint expose(CALLED, jlong worker, jlong address, jint size, jint flags, jbyteArray array,
                   jlong output)
{
    weft_key key;
    return give_key(
        env, weft_expose(pointer(worker), pointer(address), size, flags, pointer(output), &key),
        &key, array);
}

static jint allocate(CALLED, jlong worker, jint size, jint flags, jbyteArray array, jlong output)
{
    weft_key key;
    void **base = pointer(output + (jlong)sizeof(jlong));
    return give_key(env, weft_allocate(pointer(worker), size, flags, base, pointer(output), &key),
                    &key, array);
}

static jint withdraw(CALLED, jlong worker, jlong region, jint mode)
{
    return weft_withdraw(pointer(worker), region, mode);
}

static void free_memory(CALLED, jlong address, jint size)
{
    weft_free(pointer(address), size);
}

static jint put(CALLED, jlong worker, jlong endpoint, jbyteArray array, jlong offset, jlong address,
                jint size, jint slot)
{
    weft_key key;
    return weft_put(pointer(worker), endpoint, take_key(env, array, &key), offset, pointer(address),
                    size, pointer(slot));
}

static jint get(CALLED, jlong worker, jlong endpoint, jbyteArray array, jlong offset, jlong address,
                jint size, jint slot)
{
    weft_key key;
    return weft_get(pointer(worker), endpoint, take_key(env, array, &key), offset, pointer(address),
                    size, pointer(slot));
}

static jint atomic(CALLED, jlong worker, jlong endpoint, jbyteArray array, jlong offset, jint op,
                   jlong operand, jlong expected, jlong old, jint slot)
{
    weft_key key;
    return weft_atomic(pointer(worker), endpoint, take_key(env, array, &key), offset, op, operand,
                       expected, pointer(old), pointer(slot));
}

/* Progress */

static jint poll_once(CALLED, jlong worker, jlong completions, jint capacity)
{
    size_t count = 0;
    weft_poll(pointer(worker), pointer(completions), capacity, &count);
    return (jint)count;
}

static jboolean arm(CALLED, jlong worker)
{
    return weft_worker_arm(pointer(worker)) == WEFT_OK;
}

/* Other threads may be using the worker, whose descriptor is constant. */
static void sleep_on(CALLED, jlong worker, jint wake_fd, jint millis)
{
    struct pollfd watched[] = {{.fd = wake_fd, .events = POLLIN}, {.events = POLLIN}};
    eventfd_t wakes;
    weft_worker_fd(pointer(worker), &watched[1].fd);
    if (poll(watched, 2, millis) > 0 && watched[0].revents)
        eventfd_read(wake_fd, &wakes);
}

static void wake(CALLED, jint wake_fd)
{
    eventfd_write(wake_fd, 1);
}

JNIEXPORT jint JNI_OnLoad(JavaVM *vm, void *reserved)
{
    (void)reserved;
    static const JNINativeMethod methods[] = {
        {"statusText", "(I)[B", status_text},
        {"trustedLookup", "()L" LOOKUP ";", trusted_lookup},
        {"wrap", "(JI)Ljava/nio/ByteBuffer;", wrap},
        {"create", "(ILjava/lang/Object;J)I", create},
        {"destroy", "(JIJ)V", destroy},
        {"workerAddress", "(J)[B", worker_address},
        {"listen", "(JLjava/lang/String;I[B)I", listen_at},
        {"connect", "(J[BIJ)I", connect_address},
        {"connectHost", "(JLjava/lang/String;I[BIJ)I", connect_host},
        {"query", "(JJZJ)[B", query},
        {"flush", "(JJI)I", flush},
        {"close", "(JJII)I", close_endpoint},
        {"send", "(JJJJIIJ)I", send_one},
        {"sendList", "(JJJ[JIJ)I", send_list},
        {"receive", "(JJJJIIJ)I", receive_one},
        {"receiveList", "(JJJ[JIJ)I", receive_list},
        {"receiveMulti", "(JJJJIIIJ)I", receive_multi},
        {"probe", "(JJJIJ)I", probe},
        {"receiveProbed", "(JJJII)I", receive_probed},
        {"cancel", "(JJ)I", cancel},
        {"discard", "(J)J", discard},
        {"expose", "(JJII[BJ)I", expose},
        {"allocate", "(JII[BJ)I", allocate},
        {"withdraw", "(JJI)I", withdraw},
        {"free", "(JI)V", free_memory},
        {"put", "(JJ[BJJII)I", put},
        {"get", "(JJ[BJJII)I", get},
        {"atomic", "(JJ[BJIJJJI)I", atomic},
        {"poll", "(JJI)I", poll_once},
        {"arm", "(J)Z", arm},
        {"sleep", "(JII)V", sleep_on},
        {"wake", "(I)V", wake}};
    JNIEnv *env;
    if ((*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_10) != JNI_OK)
        return JNI_ERR;
    jclass class = (*env)->FindClass(env, "weft/Native");
    return class && (*env)->RegisterNatives(env, class, methods,
                                            sizeof methods / sizeof *methods) == JNI_OK
               ? JNI_VERSION_10
               : JNI_ERR;
}
