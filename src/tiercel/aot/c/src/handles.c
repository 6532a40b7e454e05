/* The table of all objects. A handle holds a place in it, and how often that place has been used. */
#include "runtime.h"

#include <pthread.h>

typedef struct {
    Object *object;
    uint32_t uses, next_free;
} Place;

static const char *const class_names[] = {"runtime", "memory", "image", "module", "kernel", "graph"};
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static Place *places;
static uint32_t room, first_free;

void tiercel_lock(void) { pthread_mutex_lock(&turn); }

void tiercel_unlock(void) { pthread_mutex_unlock(&turn); }

static bool grow(void) {
    uint32_t larger = 2 * room + 64;
    Place *moved = tiercel_zeroed(larger, sizeof *moved);
    if (!moved) return false;
    for (uint32_t k = 0; k < larger; k++) moved[k] = k < room ? places[k] : (Place){NULL, 0, k + 1};
    free(places);
    places = moved;
    room = larger;
    return true;
}

void *tiercel_create(Runtime *runtime, Class is, size_t size, void (*release)(Object *)) {
    Object *object = first_free < room || grow() ? tiercel_zeroed(1, size) : NULL;
    if (!object) return NULL;
    Place *place = &places[first_free];
    place->object = object;
    place->uses += place->uses == UINT32_MAX ? 2 : 1;
    uintptr_t handle = (uintptr_t)place->uses << 32 | first_free;
    *object = (Object){is, runtime ? runtime : (Runtime *)object, (void *)handle, release};
    first_free = place->next_free;
    return object;
}

void tiercel_destroy(Object *object) {
    for (uint32_t k = 0; object->is == IS_RUNTIME && k < room; k++) {
        Object *other = places[k].object;
        /* Kernels and graphs go with their modules. */
        bool is_owned = other && other != object && other->runtime == object->runtime && other->is < IS_KERNEL;
        if (is_owned) tiercel_destroy(other);
    }
    if (object->release) object->release(object);
    uint32_t number = (uint32_t)(uintptr_t)object->handle;
    places[number].object = NULL;
    places[number].next_free = first_free;
    first_free = number;
    free(object);
}

void *tiercel_find(const Runtime *runtime, Class is, const void *handle) {
    uint32_t number = (uint32_t)(uintptr_t)handle;
    Object *object = number < room ? places[number].object : NULL;
    if (!handle && ti_get_last_error(NULL, NULL)) return NULL; /* That error most likely tells why it is null. */
    if (!handle)
        tiercel_fail(TI_ERROR_ARGUMENT_NULL, "the %s is null: the call that made it may have failed", class_names[is]);
    else if (!object || object->handle != handle || object->is != is)
        tiercel_fail(TI_ERROR_INVALID_ARGUMENT, "this is no %s, or it has been freed", class_names[is]);
    else if (runtime && object->runtime != runtime)
        tiercel_fail(TI_ERROR_INVALID_ARGUMENT, "this %s belongs to another runtime", class_names[is]);
    else
        return object;
    return NULL;
}

void *tiercel_enter(Class is, const void *handle) {
    tiercel_lock();
    Object *object = tiercel_find(NULL, is, handle);
    if (object && (!object->runtime->backend->enter || object->runtime->backend->enter(object->runtime))) return object;
    tiercel_unlock();
    return NULL;
}

void tiercel_leave(Runtime *runtime) {
    if (runtime->backend->leave) runtime->backend->leave();
    tiercel_unlock();
}
