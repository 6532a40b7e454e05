/* A module's records, as aot/format.py writes them. Strings and bytes point into the module's own copy of the file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LIST(Item) struct { Item *at; size_t count; }
#define EACH(Item, item, list) for (Item *item = (list).at; item != (list).at + (list).count; item++)

typedef LIST(uint64_t) Words;
typedef LIST(const char) Bytes;
typedef const char *String;

enum { SYSTEM_ANY, SYSTEM_LINUX, SYSTEM_MACOS };
enum { KIND_SCALAR, KIND_MATRIX, KIND_NDARRAY, KIND_TEXTURE };
enum { SOURCE_NUMBER, SOURCE_EXTENT, SOURCE_STRIDE, SOURCE_ADDRESS, SOURCE_REGION };
enum { MEANS_PRINT, MEANS_BAD_INDEX, MEANS_ASSERTION, MEANS_DIVISION, MEANS_NO_MEMORY, MEANS_TOO_DEEP, MEANS_OTHER };
enum { MOST_AXES = 16 };

typedef struct {
    String name;
    uint64_t kind, type, rank;
    Words element;
    uint64_t format, written;
} Parameter;

typedef struct {
    uint64_t source, owner, part, type;
} Input;

typedef struct {
    Bytes text;
    uint64_t detail;
    String options, conversion;
} Piece;

typedef struct {
    uint64_t meaning;
    Words types;
    LIST(Piece) pieces;
} Message;

typedef struct {
    String name;
    uint64_t block_size, gathers, cooperates, knows_extents;
    LIST(Words) extents;
    Words slots;
    uint64_t shared_bytes, flag, count;
    void *function; /* Once it is loaded. */
} Step;

typedef struct {
    uint64_t is_general, draws;
    LIST(Parameter) parameters;
    LIST(Input) inputs;
    Words results;
    LIST(Message) messages;
    String code;
    uint64_t stack_bytes, workspace_bytes, failure_offset;
    LIST(Step) steps;
    /* Once it is loaded: */
    void *loaded;
    uint64_t workspace, number;
} Form;

typedef struct {
    String name;
    LIST(Form) forms;
} Kernel;

typedef struct {
    uint64_t kernel;
    Words arguments;
    /* For the run that is under way: */
    Form *form;
    uint64_t *slots;
} Launch;

typedef struct {
    String name;
    uint64_t is_graph;
    LIST(String) arguments;
    LIST(Launch) launches;
    Words order;
    void *handle; /* Once it is asked for. */
} Entry;

typedef struct {
    uint64_t size;
    Bytes contents;
    uint64_t address; /* Once it is allocated. */
} Region;

typedef struct {
    uint64_t level;
    Bytes code;
} Library;

typedef struct {
    uint64_t target, system, seed;
    LIST(Region) regions;
    LIST(Library) libraries;
    LIST(Kernel) kernels;
    LIST(Entry) entries;
    void *blocks; /* All that `tiercel_keep` has given. */
} Contents;

/* Zeroed memory that is freed with the contents. */
void *tiercel_keep(Contents *contents, size_t count, size_t size);
/* `file` must come from `tiercel_keep`. */
bool tiercel_read_module(Contents *contents, const char *file, size_t size);
void tiercel_free_contents(Contents *contents);
