/* What the parts of the runtime share. A function that gives false or null has set the last error. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "format.h"
#include "taichi/taichi.h"

typedef struct Runtime Runtime;
typedef struct Module Module;

/* errors.c */

bool tiercel_fail(TiError code, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define GIVEN(pointer) ((pointer) || tiercel_fail(TI_ERROR_ARGUMENT_NULL, "%s(): `%s` is null", __func__, #pointer))
void *tiercel_zeroed(size_t count, size_t size);

/* handles.c: a handle is looked up before use, so a stale or foreign one is an error. */

typedef enum { IS_RUNTIME, IS_MEMORY, IS_IMAGE, IS_MODULE, IS_KERNEL, IS_GRAPH } Class;

typedef struct Object {
    Class is;
    Runtime *runtime;
    void *handle;
    void (*release)(struct Object *); /* What it holds, if anything. */
} Object;

/* The start of a zeroed struct. */
void *tiercel_create(Runtime *runtime, Class is, size_t size, void (*release)(Object *));
void tiercel_destroy(Object *object);
/* Finds only what `runtime` owns, unless that is null. */
void *tiercel_find(const Runtime *runtime, Class is, const void *handle);
/* Every call starts by entering through an object, and leaves if that worked. Calls thus take turns. */
void *tiercel_enter(Class is, const void *handle);
void tiercel_leave(Runtime *runtime);
void tiercel_lock(void);
void tiercel_unlock(void);

/* cpu.c and cuda.c */

enum { MOST_HEAD_SLOTS = 7 };

typedef struct {
    size_t head_slots;  /* Those of a launch that come before the inputs. */
    bool is_on_host;    /* Then addresses are pointers, and every float is passed as a double. */
    bool (*open)(Runtime *, uint32_t device);
    void (*close)(Runtime *);
    bool (*enter)(Runtime *);
    void (*leave)(void);
    bool (*allocate)(uint64_t size, uint64_t *address);
    void (*release)(uint64_t address);
    bool (*upload)(uint64_t to, const void *from, uint64_t size);
    bool (*download)(void *to, uint64_t from, uint64_t size);
    bool (*copy)(uint64_t to, uint64_t from, uint64_t size);
    bool (*load)(Module *);
    void (*unload)(Module *);
    bool (*run)(Module *, Form *, uint64_t *slots, uint64_t seed);
    bool (*wait)(Runtime *);
} Backend;

extern const Backend tiercel_cpu, tiercel_cuda;
bool tiercel_has_gpu(void);

struct Runtime {
    Object object;
    TiArch arch;
    const Backend *backend;
    void *device;
    LIST(TiCapabilityLevelInfo) capabilities;
};

struct Module {
    Object object;
    Contents contents;
    void *code;
};

/* memory.c and images.c */

typedef struct {
    Object object;
    uint64_t address, size;
    bool is_imported;
    void *mapped;
    /* Of an image: */
    uint32_t rank, extents[3];
    TiFormat format;
} Memory;

Memory *tiercel_allocate(Runtime *runtime, Class is, uint64_t size);
void tiercel_free(TiRuntime runtime, Class is, const void *handle);

/* launch.c */

typedef struct {
    Object object;
    Module *module;
    Entry *entry;
    const TiArgument **given;
} Callable;

/* numbers.c */

typedef struct {
    bool is_float, is_unsigned;
    union { double real; int64_t whole; };
} Number;

bool tiercel_is_type(uint64_t type);
bool tiercel_is_float(uint64_t type);
size_t tiercel_size_of(uint64_t type);
const char *tiercel_name_of(uint64_t type);
Number tiercel_read_number(uint64_t type, const void *bytes);
/* With `as_double`, a float of any type is given as one. */
uint64_t tiercel_to_slot(Number number, uint64_t type, bool as_double);

/* messages.c */

/* Prints it, or sets the last error and gives false. */
bool tiercel_tell(const Message *message, const uint64_t *details);
