#include <cstring>

#include "backend/cpu/matmul/float/formats.h"
#include "backend/cpu/matmul/float_tile.h"

OUTRIDER_SET_BEGIN
namespace {

void copy_blocks(const float* in, int blocks, std::byte* out, std::ptrdiff_t stride) {
  for (int block = 0; block < blocks; ++block) {
    std::memcpy(out + block * stride, in + block * kBlockCols, kBlockCols * sizeof(float));
  }
}

constexpr InputFormat kFloatInput{kBlockCols, kBlockCols * sizeof(float), copy_blocks};

template <Encoding kEncoding>
constexpr Product kPlain =
    make_product<FloatTile<Widened<kEncoding>>, kFloatWideRows, kFloatMaxRows>(kFloatInput);

// Decoding FP8 takes registers and time, so more rows than these share a decoded copy in L1.
#if defined(OUTRIDER_AVX512)
constexpr int kFp8WideRows = 3;
constexpr int kFp8MaxRows = 8;
#else
constexpr int kFp8WideRows = 1;
constexpr int kFp8MaxRows = 4;
#endif

template <Encoding kEncoding>
constexpr Product kFp8 =
    make_product<FloatTile<Widened<kEncoding>>, kFp8WideRows, kFp8MaxRows>(kFloatInput);

void finish(const PanelOutput& output) {
  const auto [sums, sums_stride, scales, bias, out, accumulate] = output;
  const Floats scale = load(scales);
  const Floats offset = bias != nullptr ? load_first(bias, out.cols) : Floats{};
  for (int row = 0; row < out.rows; ++row) {
    const Floats value = mul_add(load(sums + row * sums_stride), scale, offset);
    float* const to = out.row(row);
    if (out.cols == kLanes) {
      store(to, accumulate ? load(to) + value : value);
    } else {
      store_first(to, accumulate ? load_first(to, out.cols) + value : value, out.cols);
    }
  }
}

}  // namespace

constexpr FloatKernels kFloatKernels{
    .lanes = kLanes,
    .products = {&kPlain<Encoding::kF32>, &kPlain<Encoding::kF16>, &kPlain<Encoding::kBF16>,
                 &kFp8<Encoding::kFp8>, &kFp8<Encoding::kFp8Grouped>},
    .decode = decode,
    .quantize = quantize,
    .weigh_columns = weigh_columns,
    .finish = finish,
    .read = read,
};

OUTRIDER_SET_END
