/* Runs the graphs of mpm.py: ARCH MODULE OUTPUT. */
#include <stdio.h>
#include <stdlib.h>
#include <taichi/taichi.h>

enum { PARTICLES = 2048, CELLS = 32, FRAMES = 5 };

static TiNamedArgument array(TiRuntime runtime, const char *name, TiNdShape shape, TiNdShape element) {
    TiMemoryAllocateInfo wanted = {.size = sizeof(float), .host_read = TI_TRUE, .usage = TI_MEMORY_USAGE_STORAGE_BIT};
    for (uint32_t k = 0; k < shape.dim_count; k++) wanted.size *= shape.dims[k];
    for (uint32_t k = 0; k < element.dim_count; k++) wanted.size *= element.dims[k];
    TiNdArray made = {ti_allocate_memory(runtime, &wanted), shape, element, TI_DATA_TYPE_F32};
    return (TiNamedArgument){name, {TI_ARGUMENT_TYPE_NDARRAY, {.ndarray = made}}};
}

int main(int count, char **words) {
    if (count != 4) return 2;
    TiRuntime runtime = ti_create_runtime((TiArch)atoi(words[1]), 0);
    TiAotModule module = ti_load_aot_module(runtime, words[2]);
    const TiNdShape each = {1, {PARTICLES}}, pair = {1, {2}};
    union {
        float real[2];
        TiTensorValue value;
    } gravity = {{1, -40}};
    TiNamedArgument arguments[] = {
        array(runtime, "x", each, pair),
        array(runtime, "v", each, pair),
        array(runtime, "affine", each, (TiNdShape){2, {2, 2}}),
        array(runtime, "volume", each, (TiNdShape){0}),
        array(runtime, "grid", (TiNdShape){2, {CELLS, CELLS}}, (TiNdShape){1, {3}}),
        {"dt", {TI_ARGUMENT_TYPE_F32, {.f32 = 1e-3f}}},
        {"gravity", {TI_ARGUMENT_TYPE_TENSOR, {.tensor = {TI_DATA_TYPE_F32, {2, gravity.value}}}}},
    };
    for (int frame = -1; frame < FRAMES; frame++)
        ti_launch_compute_graph(runtime, ti_get_aot_module_compute_graph(module, frame < 0 ? "start" : "frame"), 7,
                                arguments);
    ti_wait(runtime);
    const float *positions = ti_map_memory(runtime, arguments[0].argument.value.ndarray.memory);

    char complaint[1000];
    uint64_t room = sizeof complaint;
    TiError error = ti_get_last_error(&room, complaint);
    FILE *output = error ? NULL : fopen(words[3], "wb");
    if (output) {
        fwrite(positions, sizeof(float), 2 * PARTICLES, output);
        fclose(output);
    } else {
        fprintf(stderr, "%s\n", complaint);
    }
    ti_destroy_runtime(runtime);
    return !output;
}
