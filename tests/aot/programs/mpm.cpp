// Runs the graphs of mpm.py: ARCH MODULE OUTPUT. It compiles against Taichi's headers too.
#include <fstream>
#include <taichi/cpp/taichi.hpp>

int main(int count, char **words) {
    constexpr uint32_t particles = 2048, cells = 32;
    if (count != 4) return 2;
    ti::Runtime runtime(TiArch(std::stoi(words[1])));
    ti::AotModule module = runtime.load_aot_module(words[2]);
    std::map<std::string, ti::NdArray<float>> arrays;
    arrays["x"] = runtime.allocate_ndarray<float>({particles}, {2}, true);
    arrays["v"] = runtime.allocate_ndarray<float>({particles}, {2});
    arrays["affine"] = runtime.allocate_ndarray<float>({particles}, {2, 2});
    arrays["volume"] = runtime.allocate_ndarray<float>({particles});
    arrays["grid"] = runtime.allocate_ndarray<float>({cells, cells}, {3});

    ti::ComputeGraph start = module.get_compute_graph("start"), frame = module.get_compute_graph("frame");
    for (const auto &[name, array] : arrays) {
        start[name] = array;
        frame[name] = array;
    }
    frame["dt"] = 1e-3f;
    frame["gravity"] = std::vector<float>{1, -40};
    start.launch();
    for (int k = 0; k < 5; k++) frame.launch();
    runtime.wait();

    std::vector<float> positions(arrays["x"].scalar_count());
    arrays["x"].read(positions);
    ti::check_last_error();
    std::ofstream(words[3], std::ios::binary).write(reinterpret_cast<char *>(positions.data()), 4 * positions.size());
    return 0;
}
