/* Reads a module's records, and checks that every number in them that names something does. */
#include "runtime.h"

enum { VERSION = 1 };

typedef struct {
    char magic[8];
    uint32_t version, checksum;
    uint64_t length;
} Header;

typedef struct {
    Contents *contents;
    const char *at, *end;
    bool is_bad, is_out_of_memory;
} Reader;

void *tiercel_keep(Contents *contents, size_t count, size_t size) {
    void **block = tiercel_zeroed(1, 2 * sizeof *block + count * size);
    if (!block) return NULL;
    *block = contents->blocks;
    contents->blocks = block;
    return block + 2;
}

void tiercel_free_contents(Contents *contents) {
    for (void **block = contents->blocks, **next; block; block = next) {
        next = *block;
        free(block);
    }
}

static uint32_t crc32_of(const char *bytes, size_t size) {
    static uint32_t tables[8][256];
    for (uint32_t k = 0; !tables[7][255] && k < 256; k++)
        for (uint32_t bit = 0, crc = k; bit < 64; bit++) {
            crc = crc >> 1 ^ (crc & 1) * 0xedb88320u;
            if (bit % 8 == 7) tables[bit / 8][k] = crc;
        }
    uint32_t crc = ~0u;
    for (uint64_t word; size >= 8; bytes += 8, size -= 8) { /* Every record is whole words. */
        memcpy(&word, bytes, 8);
        word ^= crc;
        crc = 0;
        for (int k = 0; k < 8; k++) crc ^= tables[7 - k][word >> 8 * k & 255];
    }
    return ~crc;
}

static void require(Reader *r, bool holds) { r->is_bad |= !holds; }

static uint64_t word(Reader *r) {
    uint64_t value = 0;
    require(r, r->end - r->at >= 8);
    if (r->is_bad) return 0;
    memcpy(&value, r->at, 8);
    r->at += 8;
    return value;
}

static uint64_t below(Reader *r, uint64_t limit) {
    uint64_t value = word(r);
    require(r, value < limit);
    return r->is_bad ? 0 : value;
}

static uint64_t type(Reader *r) { return below(r, TI_DATA_TYPE_GEN); }

static Bytes bytes(Reader *r) {
    uint64_t size = word(r), padded = size + 8 - size % 8;
    require(r, size < padded && padded <= (uint64_t)(r->end - r->at) && !r->at[size]);
    if (r->is_bad) return (Bytes){"", 0};
    r->at += padded;
    return (Bytes){r->at - padded, size};
}

static String string(Reader *r) { return bytes(r).at; }

static void *items(Reader *r, size_t *count, size_t size) {
    *count = below(r, (uint64_t)(r->end - r->at) / 8);
    void *room = tiercel_keep(r->contents, *count, size);
    if (!room) {
        *count = 0;
        r->is_bad = r->is_out_of_memory = true;
    }
    return room;
}

/* Heads a loop over the items of a list that is yet to be read. */
#define READ_EACH(Item, item, list)                    \
    (list).at = items(r, &(list).count, sizeof(Item)); \
    EACH(Item, item, list)                             \
        if (!r->is_bad)

static Words words(Reader *r, uint64_t limit) {
    Words list;
    READ_EACH(uint64_t, item, list) *item = limit == UINT64_MAX ? word(r) : below(r, limit);
    return list;
}

static void read_parameter(Reader *r, Parameter *parameter) {
    parameter->name = string(r);
    parameter->kind = below(r, KIND_TEXTURE + 1);
    parameter->type = type(r);
    parameter->rank = below(r, MOST_AXES + 1);
    parameter->element = words(r, 1 << 24);
    require(r, parameter->element.count <= 2);
    parameter->format = word(r);
    parameter->written = word(r);
}

static void read_input(Reader *r, Input *input, const Form *form) {
    input->source = below(r, SOURCE_REGION + 1);
    input->owner = below(r, input->source == SOURCE_REGION ? r->contents->regions.count : form->parameters.count);
    input->part = word(r);
    input->type = type(r);
    if (r->is_bad || input->source == SOURCE_REGION) return;
    const Parameter *owner = &form->parameters.at[input->owner];
    uint64_t entries = 1;
    EACH(const uint64_t, extent, owner->element) entries *= *extent;
    require(r, (input->source == SOURCE_NUMBER) == (owner->kind < KIND_NDARRAY));
    require(r,
            input->source == SOURCE_ADDRESS || input->part < (input->source == SOURCE_NUMBER ? entries : owner->rank));
}

static void read_message(Reader *r, Message *message) {
    message->meaning = below(r, MEANS_OTHER + 1);
    message->types = words(r, TI_DATA_TYPE_GEN);
    READ_EACH(Piece, piece, message->pieces) {
        piece->text = bytes(r);
        piece->detail = word(r);
        piece->options = string(r);
        piece->conversion = string(r);
        size_t length = strlen(piece->options);
        require(r, length < 16 && strspn(piece->options, "-+ #.0123456789") == length);
        require(r, !*piece->conversion ||
                       (strchr("diuoxXeEfFgG", *piece->conversion) && piece->detail < message->types.count));
    }
}

static void read_step(Reader *r, Step *step, const Form *form) {
    step->name = string(r);
    step->block_size = word(r);
    step->gathers = word(r);
    step->cooperates = word(r);
    step->knows_extents = word(r);
    READ_EACH(Words, extent, step->extents) {
        *extent = words(r, UINT64_MAX);
        require(r, extent->count - 1 <= form->inputs.count);
    }
    step->slots = words(r, tiercel_cuda.head_slots + form->inputs.count);
    step->shared_bytes = word(r);
    step->flag = word(r);
    step->count = below(r, (uint64_t)(form->steps.at + form->steps.count - step));
    require(r, !*step->name || step->block_size);
}

static void read_form(Reader *r, Form *form) {
    form->is_general = word(r);
    form->draws = word(r);
    READ_EACH(Parameter, parameter, form->parameters) read_parameter(r, parameter);
    READ_EACH(Input, input, form->inputs) read_input(r, input, form);
    form->results = words(r, TI_DATA_TYPE_GEN);
    READ_EACH(Message, message, form->messages) read_message(r, message);
    require(r, form->messages.count > 0);
    form->code = string(r);
    form->stack_bytes = word(r);
    form->workspace_bytes = word(r);
    form->failure_offset = word(r);
    READ_EACH(Step, step, form->steps) read_step(r, step, form);
}

static void read_entry(Reader *r, Entry *entry) {
    entry->name = string(r);
    entry->is_graph = below(r, 2);
    READ_EACH(String, name, entry->arguments) *name = string(r);
    READ_EACH(Launch, launch, entry->launches) {
        launch->kernel = below(r, r->contents->kernels.count);
        launch->arguments = words(r, entry->arguments.count);
        if (r->is_bad) return;
        EACH(const Form, form, r->contents->kernels.at[launch->kernel].forms)
            require(r, form->parameters.count == launch->arguments.count);
    }
    entry->order = words(r, entry->launches.count);
}

/* Only Python shows named fields. */
static void skip_fields(Reader *r) {
    for (uint64_t left = word(r); left && !r->is_bad; left--) {
        string(r);
        for (int k = 0; k < 3; k++) word(r);
        for (int k = 0; k < 2; k++) words(r, UINT64_MAX);
    }
}

static void read_contents(Reader *r, Contents *contents) {
    contents->target = word(r);
    contents->system = word(r);
    contents->seed = word(r);
    READ_EACH(Region, region, contents->regions) {
        region->size = word(r);
        region->contents = bytes(r);
        require(r, region->contents.count <= region->size);
    }
    skip_fields(r);
    READ_EACH(Library, library, contents->libraries) {
        library->level = word(r);
        library->code = bytes(r);
    }
    READ_EACH(Kernel, kernel, contents->kernels) {
        kernel->name = string(r);
        READ_EACH(Form, form, kernel->forms) read_form(r, form);
    }
    READ_EACH(Entry, entry, contents->entries) read_entry(r, entry);
    require(r, r->at == r->end);
}

bool tiercel_read_module(Contents *contents, const char *file, size_t size) {
    Header header = {{0}, 0, 0, 0};
    memcpy(&header, file, size < sizeof header ? size : sizeof header);
    if (size < sizeof header || memcmp(header.magic, "TIERCEL", sizeof header.magic))
        return tiercel_fail(TI_ERROR_CORRUPTED_DATA,
                            "this is not a Tiercel module. If Taichi made it, run the exporting script on Tiercel");
    if (header.version > VERSION)
        return tiercel_fail(TI_ERROR_INCOMPATIBLE_MODULE,
                            "the module has format %u, and this runtime reads up to %d: build with a later Tiercel",
                            header.version, VERSION);
    Reader reader = {contents, file + sizeof header, file + size, false, false};
    if (size - sizeof header < header.length)
        return tiercel_fail(TI_ERROR_CORRUPTED_DATA, "the module is cut short: copy or export it again");
    require(&reader, header.version && size - sizeof header == header.length);
    require(&reader, !reader.is_bad && crc32_of(reader.at, header.length) == header.checksum);
    read_contents(&reader, contents);
    if (reader.is_bad && !reader.is_out_of_memory)
        tiercel_fail(TI_ERROR_CORRUPTED_DATA, "the module is damaged: copy or export it again");
    return !reader.is_bad;
}
