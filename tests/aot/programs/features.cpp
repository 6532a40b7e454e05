// Uses and misuses the module of features.py: ARCH MODULE.
#include <cmath>
#include <fstream>
#include <taichi/cpp/taichi.hpp>
#include <thread>

static int failures = 0;
static TiRuntime waited_for;

static void expect(int line, TiError code, const std::string &words, bool holds = true) {
    if (waited_for) ti_wait(waited_for);
    const ti::Error last = ti::get_last_error();
    if (!holds || last != code || last.message.find(words) == std::string::npos) {
        std::cerr << "line " << line << ": holds " << holds << ", error " << last.error << ": " << last.message << "\n";
        failures++;
    }
    ti::set_last_error(TI_ERROR_SUCCESS);
}

#define HOLDS(...) expect(__LINE__, TI_ERROR_SUCCESS, "", (__VA_ARGS__))
#define FAILS(code, words, ...) ((__VA_ARGS__), expect(__LINE__, TI_ERROR_##code, words))

using Floats = std::vector<float>;

template <typename T>
static std::vector<T> contents(const ti::NdArray<T> &array) {
    std::vector<T> values(array.scalar_count());
    array.read(values);
    return values;
}

template <typename... Values>
static void launch(const ti::AotModule &module, const char *name, const Values &...values) {
    ti::Kernel kernel = module.get_kernel(name);
    (kernel.push_arg(values), ...);
    kernel.launch();
}

static void arguments(const ti::Runtime &runtime, const ti::AotModule &module) {
    auto a = runtime.allocate_ndarray<float>({4}), b = runtime.allocate_ndarray<float>({4});
    a.write(Floats{5, 0, 0, 0});
    launch(module, "shift", a, b);
    HOLDS(contents(b) == Floats{0, 6, 1, 1});
    launch(module, "shift", a, a);
    HOLDS(contents(a) == Floats{5, 6, 7, 8});

    auto out = runtime.allocate_ndarray<double>({7});
    launch(module, "numbers", out, 255, 4000000000u, -(int64_t(1) << 40), 0.1f, 3, 256, Floats{1, 2, 3, 4});
    HOLDS(contents(out) == std::vector<double>{-1, 4e9, -0x1p40, 0.0999755859375, 3, 1, 2});
    for (double half : {0.0, 0x1p-24, 0x1.8p-20, 0x1p-14, -65504.0, double(INFINITY)}) {
        launch(module, "numbers", out, 0, 0, 0, half * 1.0001, 0, 0, std::vector<std::vector<int>>{{1, 2}, {3, 4}});
        HOLDS(contents(out)[3] == half);
    }

    FAILS(INVALID_ARGUMENT, "takes 2 argument", launch(module, "shift", a));
    FAILS(INVALID_ARGUMENT, "`target` of `shift`", launch(module, "shift", a, out));
    FAILS(INVALID_ARGUMENT, "`target`", launch(module, "shift", a, 1));
    FAILS(INVALID_ARGUMENT, "`target`", launch(module, "shift", a, runtime.allocate_ndarray<float>({2, 2})));
    FAILS(INVALID_ARGUMENT, "`target`", launch(module, "shift", a, runtime.allocate_ndarray<float>({2}, {2})));
    FAILS(INVALID_ARGUMENT, "`k` of `pick` takes 1 number(s) of i32", launch(module, "pick", a, 0.5, 1));
    FAILS(INVALID_ARGUMENT, "`m`", launch(module, "numbers", out, 0, 0, 0, 0, 0, 0, Floats(100)));
    TiNdArray longer = b;
    longer.shape.dims[0] = 5;
    FAILS(INVALID_ARGUMENT, "does not fit", launch(module, "shift", a, longer));
    const TiNdArray freed = b;
    b.destroy();
    FAILS(INVALID_ARGUMENT, "freed", launch(module, "shift", a, freed));
    FAILS(NAME_NOT_FOUND, "no kernel named lift", module.get_kernel("lift"));
    FAILS(NAME_NOT_FOUND, "no graph", module.get_compute_graph("shift"));
    FAILS(ARGUMENT_NULL, "null", ti_launch_kernel(runtime, TI_NULL_HANDLE, 0, nullptr));
    FAILS(ARGUMENT_NULL, "null", ti_launch_kernel(runtime, module.get_kernel("shift"), 2, nullptr));
    HOLDS(contents(a) == Floats{5, 6, 7, 8});
}

static void kernels(const ti::Runtime &runtime, const ti::AotModule &module) {
    auto a = runtime.allocate_ndarray<float>({100000}), out = runtime.allocate_ndarray<float>({2});
    FAILS(ARGUMENT_OUT_OF_RANGE, "index -3 is out of bounds on axis 0 of shape (100000,)",
          launch(module, "pick", a, -3, 1));
    FAILS(INVALID_STATE, "File \"features.py\"", launch(module, "pick", a, 0, 0));
    FAILS(INVALID_STATE, "nest too deeply", launch(module, "recurse", out, -1));
    launch(module, "recurse", out, 5);
    HOLDS(contents(out)[0] == 5);
    launch(module, "say", 7, 0.5f);
    launch(module, "draw", a);
    const Floats first = contents(a);
    launch(module, "draw", a);
    HOLDS(first != contents(a) && first[0] != first[1]);
    launch(module, "count", out, 3);
    launch(module, "count", out, 2);
    HOLDS(contents(out)[0] == 5);
}

static void memory(const ti::Runtime &runtime) {
    ti::Memory bytes = runtime.allocate_memory(8, true), twin = bytes.borrow();
    bytes.write("abcdefgh", 8);
    bytes.slice(0, 4).copy_to(bytes.slice(2, 4));
    twin.destroy();
    ti::Memory moved = std::move(bytes);
    char seen[9] = "";
    moved.read(seen, 8);
    HOLDS(std::string(seen) == "ababcdgh" && !bytes.is_valid());
    FAILS(ARGUMENT_OUT_OF_RANGE, "past the end", moved.read(seen, 9));
    FAILS(ARGUMENT_OUT_OF_RANGE, "do not fit", ti::MemorySlice(runtime, {moved, ~0ull, 2}).copy_to(moved.slice(0, 2)));
    FAILS(INVALID_ARGUMENT, "same size", moved.slice(0, 2).copy_to(moved.slice(0, 3)));
    FAILS(OUT_OF_MEMORY, "", runtime.allocate_memory(~size_t(0)));
    FAILS(ARGUMENT_OUT_OF_RANGE, "too many", runtime.allocate_ndarray<float>({~0u, ~0u, ~0u}));
    ti::Runtime other(runtime.arch());
    FAILS(INVALID_ARGUMENT, "another runtime", ti_map_memory(other, moved));
    TiCpuMemoryInteropInfo place{};
    if (runtime.arch() == TI_ARCH_CUDA) return FAILS(INVALID_INTEROP, "", ti_export_cpu_memory(runtime, moved, &place));
    ti::Memory imported(runtime, ti_import_cpu_memory(runtime, seen, 8), 8, true);
    ti_export_cpu_memory(runtime, imported, &place);
    HOLDS(place.ptr == seen && imported.map() == seen);
}

static void textures(const ti::Runtime &runtime, const ti::AotModule &module) {
    auto out = runtime.allocate_ndarray<float>({2});
    auto texture = [&](uint32_t width, uint32_t height, TiFormat format) {
        return runtime.allocate_texture2d(width, height, format, TI_NULL_HANDLE);
    };
    ti::Texture large = texture(6, 9, TI_FORMAT_RG32F), small = texture(3, 3, TI_FORMAT_RG32F);
    large.image().transition_to(TI_IMAGE_LAYOUT_SHADER_WRITE);
    launch(module, "paint", large);
    large.image().slice({2, 5, 0, 0}, {2, 2, 1, 1}, 0).copy_to(small.image().slice({1, 1, 0, 0}, {2, 2, 1, 1}, 0));
    launch(module, "look", small, out, 2, 1);
    HOLDS(contents(out) == Floats{3, 5});
    launch(module, "look", texture(1, 1, TI_FORMAT_RGBA8), out, 0, 0);
    HOLDS(contents(out) == Floats{0, 0});
    FAILS(INVALID_ARGUMENT, "format", launch(module, "look", texture(1, 1, TI_FORMAT_R16), out, 0, 0));
    FAILS(INVALID_ARGUMENT, "same extent", large.copy_to(small));
    FAILS(ARGUMENT_OUT_OF_RANGE, "outside", large.image().slice({4, 0, 0, 0}, {3, 3, 1, 1}, 0).copy_to(small.slice()));
    FAILS(ARGUMENT_OUT_OF_RANGE, "sides", texture(0, 1, TI_FORMAT_R8));
    FAILS(NOT_SUPPORTED, "format", texture(1, 1, TI_FORMAT_UNKNOWN));
}

static void modules(const ti::Runtime &runtime, const std::string &path) {
    std::ifstream file(path + "/module.tcm", std::ios::binary);
    const std::vector<uint8_t> whole(std::istreambuf_iterator<char>(file), {});
    for (size_t size : {size_t(1), size_t(23), size_t(24), whole.size() / 2, whole.size() - 1})
        FAILS(CORRUPTED_DATA, size < 24 ? "not a Tiercel" : "cut short", runtime.create_aot_module(whole.data(), size));
    for (size_t place = 12; place < whole.size(); place += whole.size() / 20) {
        std::vector<uint8_t> damaged = whole;
        damaged[place] ^= 4;
        FAILS(CORRUPTED_DATA, "export it again", runtime.create_aot_module(damaged));
    }
    std::vector<uint8_t> newer = whole;
    newer[8]++;
    FAILS(INCOMPATIBLE_MODULE, "later Tiercel", runtime.create_aot_module(newer));
    FAILS(INCOMPATIBLE_MODULE, "another arch", runtime.load_aot_module(path + "/foreign.tcm"));
    FAILS(CORRUPTED_DATA, "no module to read", runtime.load_aot_module(path + "/missing"));

    // Each copy has its own fields, and its kernels go with it.
    ti::AotModule copy = runtime.create_aot_module(whole);
    auto out = runtime.allocate_ndarray<float>({1});
    launch(copy, "count", out, 1);
    HOLDS(contents(out)[0] == 1);
    ti::Kernel orphan = copy.get_kernel("say");
    copy.destroy();
    FAILS(INVALID_ARGUMENT, "freed", orphan.launch());
}

int main(int count, char **words) {
    if (count != 3) return 2;
    const TiArch arch = TiArch(std::stoi(words[1]));
    HOLDS(ti::get_version().minor() == 7 && ti::get_available_archs({TI_ARCH_METAL, arch}) == std::vector{arch});
    FAILS(NOT_SUPPORTED, "no runtime", ti::Runtime(TI_ARCH_GLES));
    FAILS(ARGUMENT_OUT_OF_RANGE, "99", ti::Runtime(arch, 99));
    ti::Runtime runtime(arch);
    waited_for = runtime;
    runtime.set_capabilities_ext(ti::CapabilityLevelConfig::builder().spirv_version(1, 3).spirv_has_int8().build());
    HOLDS(runtime.get_capabilities().get(TI_CAPABILITY_SPIRV_VERSION) == 0x10300);
    ti::AotModule module = runtime.load_aot_module(words[2]);
    ti::check_last_error();
    arguments(runtime, module);
    kernels(runtime, module);
    memory(runtime);
    textures(runtime, module);
    modules(runtime, words[2]);

    // An error is its own thread's.
    std::thread([&] { module.get_kernel("lift"); }).join();
    HOLDS(true);
    runtime.destroy();
    waited_for = TI_NULL_HANDLE;
    FAILS(INVALID_ARGUMENT, "freed", module.destroy());
    std::cout.flush();
    return failures;
}
