// Times loading a module and launching from it: ARCH MODULE. It compiles against either runtime.
#include <chrono>
#include <taichi/cpp/taichi.hpp>

template <typename Work>
static double seconds(int times, Work work) {
    const auto start = std::chrono::steady_clock::now();
    for (int k = 0; k < times; k++) work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / times;
}

int main(int, char **words) {
    ti::Runtime runtime;
    ti::AotModule module;
    ti::Kernel touch;
    ti::ComputeGraph frame;
    const double opening = seconds(1, [&] { runtime = ti::Runtime(TiArch(std::stoi(words[1]))); });
    const double loading = seconds(1, [&] {
        module = runtime.load_aot_module(words[2]);
        touch = module.get_kernel("touch");
        frame = module.get_compute_graph("frame");
    });
    auto cells = runtime.allocate_ndarray<float>({16}, {}, true);
    touch[0] = cells;
    touch[1] = 2.0f;
    // A runtime may put off compiling until now.
    const double first = seconds(1, [&] { touch.launch(), runtime.wait(); });
    const double launch = seconds(20000, [&] { touch.launch(); });
    runtime.wait();
    std::vector<float> seen(16);
    cells.read(seen);
    ti::check_last_error();
    std::cout << opening << " " << loading << " " << first << " " << launch << "\n";
    return seen[15] != 2 * 20001;
}
