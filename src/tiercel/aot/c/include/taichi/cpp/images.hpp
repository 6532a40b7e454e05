// Images, and the textures that kernels take.
#pragma once

#include "owner.hpp"

namespace ti {

class ImageSlice {
    TiRuntime runtime_ = TI_NULL_HANDLE;
    TiImageSlice slice_{};

public:
    ImageSlice() = default;
    ImageSlice(TiRuntime runtime, const TiImageSlice &slice) : runtime_(runtime), slice_(slice) {}
    void copy_to(const ImageSlice &to) const { ti_copy_image_device_to_device(runtime_, &to.slice_, &slice_); }
    TiImage image() const { return slice_.image; }
    const TiImageOffset &offset() const { return slice_.offset; }
    const TiImageExtent &extent() const { return slice_.extent; }
    const uint32_t &mip_level() const { return slice_.mip_level; }
    const TiImageSlice &slice() const { return slice_; }
    operator TiImageSlice() const { return slice_; }
};

class Image : public detail::Owner<TiImage, ti_free_image> {
    TiImageAllocateInfo facts_{};

public:
    Image() = default;
    Image(TiRuntime runtime, TiImage image, TiImageDimension dimension, const TiImageExtent &extent, uint32_t levels,
          TiFormat format, bool owns)
        : Owner(runtime, image, owns), facts_{dimension, extent, levels, format, TI_FALSE, 0} {}
    Image borrow() const { return {runtime_, handle_, dimension(), extent(), mip_level_count(), format(), false}; }
    TiImage image() const { return handle_; }
    TiImageDimension dimension() const { return facts_.dimension; }
    const TiImageExtent &extent() const { return facts_.extent; }
    uint32_t mip_level_count() const { return facts_.mip_level_count; }
    TiFormat format() const { return facts_.format; }

    ImageSlice slice(const TiImageOffset &offset, const TiImageExtent &extent, uint32_t level) const {
        return {runtime_, {handle_, offset, extent, level}};
    }
    ImageSlice slice() const { return slice({}, extent(), 0); }
    void copy_to(const Image &to) const { slice().copy_to(to.slice()); }
    void transition_to(TiImageLayout layout) const { ti_transition_image(runtime_, handle_, layout); }
};

class Texture {
    Image image_;
    TiTexture texture_{};

public:
    Texture() = default;
    Texture(Image &&image, const TiTexture &texture) : image_(std::move(image)), texture_(texture) {}
    Texture borrow() const { return {image_.borrow(), texture_}; }
    bool is_valid() const { return image_.is_valid(); }
    void destroy() { image_.destroy(); }
    const Image &image() const { return image_; }
    TiTexture texture() const { return texture_; }
    operator TiTexture() const { return texture_; }
    ImageSlice slice() const { return image_.slice(); }
    void copy_to(const Texture &to) const { image_.copy_to(to.image_); }
};

} // namespace ti
