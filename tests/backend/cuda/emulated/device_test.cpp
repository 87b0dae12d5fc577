// The host side of the back end, watched through the emulator's counts of runtime calls.

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <set>

#include "backend/cuda/emulator/emulator.h"
#include "backend/cuda/host/graph_cache.h"
#include "backend/cuda/host/options.h"
#include "backend/cuda/self_test/rig.h"
#include "backend/cuda/self_test/self_test.h"
#include "backend/fixtures/layers.h"
#include "backend/fixtures/table.h"
#include "support/errors.h"

namespace outrider::testing {
namespace {

using emulator::counts;

class Setting {
 public:
  Setting(const char* name, const std::string& value) : name_(name) {
    setenv(name, value.c_str(), 1);
  }
  ~Setting() { unsetenv(name_); }

 private:
  const char* name_;
};

bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

class CudaDevice : public ::testing::Test {
 protected:
  // Passes `value` down a chain of copies that ends in cell `last`.
  int relay(int value, int copies, int last) {
    int* cells = reinterpret_cast<int*>(cells_.get());
    device_.upload(cells, &value, sizeof value);
    for (int i = 1; i <= copies; ++i) {
      device_.copy(cells + (i == copies ? last : i), cells + i - 1, sizeof value);
    }
    int result = 0;
    device_.download(&result, cells + last, sizeof result);
    return result;
  }

  cuda::Device device_{{}};
  Buffer cells_ = device_.allocate(4096);
};

TEST_F(CudaDevice, ARepeatedStepIsAFewGraphsTwoCopiesAndOneWait) {
  for (int step = 0; step <= cuda::GraphCache::kRunsBeforeRecording; ++step) {
    EXPECT_EQ(relay(step, 400, 500), step);
  }
  const auto before = counts();
  EXPECT_EQ(relay(77, 400, 500), 77);
  const auto after = counts();
  EXPECT_EQ(after.replays - before.replays, 5);
  EXPECT_EQ(after.copies - before.copies, 2);
  EXPECT_EQ(after.synchronisations - before.synchronisations, 1);
  EXPECT_EQ(after.launches, before.launches);
  EXPECT_EQ(after.graphs, before.graphs);
  EXPECT_EQ(after.patches, before.patches);
  EXPECT_EQ(after.allocations, before.allocations);
}

TEST_F(CudaDevice, OnlyChangedNodesArePatched) {
  for (int step = 0; step < 4; ++step) relay(step, 10, 20);
  for (const int last : {21, 20}) {
    const auto before = counts();
    EXPECT_EQ(relay(100 + last, 10, last), 100 + last);
    EXPECT_EQ(counts().patches - before.patches, 1);
  }
}

TEST_F(CudaDevice, TheNumberOfGraphsIsBounded) {
  const auto before = counts();
  const Buffer wide = device_.allocate(32 << 10);
  const Setting silent("OUTRIDER_EMULATED_FAULT", "copy");  // nothing need run
  cuda::Device device({});
  for (std::size_t form = 0; form < cuda::GraphCache::kMostForms + 50; ++form) {
    for (int run = 0; run <= cuda::GraphCache::kRunsBeforeRecording; ++run) {
      for (int bit = 0; bit < 11; ++bit) device.zero(wide.get(), form >> bit & 1 ? 32 << 10 : 1);
      device.wait();
    }
  }
  EXPECT_EQ(counts().graphs - before.graphs, cuda::GraphCache::kMostForms + 50);
  EXPECT_EQ(counts().live_graphs - before.live_graphs, cuda::GraphCache::kMostForms);
}

TEST_F(CudaDevice, WhatWasStagedOutlastsBatchesAndGrowth) {
  const std::vector<int> first{42};
  const int* staged = device_.stage(std::span(first));
  const std::vector<char> filler(100 << 10);
  for (int i = 0; i < 40; ++i) {
    device_.stage(std::span(filler));
    cuda::Scratch scratch(device_);
    device_.zero(scratch.take<char>((i + 1) << 15), 1);
  }
  int result = 0;
  device_.copy(cells_.get(), staged, sizeof result);
  device_.download(&result, cells_.get(), sizeof result);
  EXPECT_EQ(result, 42);
}

TEST_F(CudaDevice, UploadsThatNobodyWaitsForStayBounded) {
  const Setting silent("OUTRIDER_EMULATED_FAULT", "copy");
  cuda::Device device({});
  const std::vector<char> block(1 << 20);
  const Buffer target = device.allocate(block.size());
  const auto before = counts();
  for (int i = 0; i < 100; ++i) device.upload(target.get(), block.data(), block.size());
  EXPECT_LT(counts().live_bytes - before.live_bytes, 40 << 20);
}

TEST_F(CudaDevice, LargeUploadsLeaveTheHostFreeToReadOn) {
  const std::vector<char> block(20 << 20);
  const Buffer target = device_.allocate(block.size());
  const auto before = counts();
  device_.upload(target.get(), block.data(), block.size());
  EXPECT_EQ(counts().synchronisations, before.synchronisations);
  EXPECT_EQ(counts().copies - before.copies, 5);
  device_.wait();
}

TEST_F(CudaDevice, ForeignWorkComesAfterWhatWasQueued) {
  device_.zero(cells_.get(), 4);
  const auto before = counts();
  device_.enqueue_foreign([&](CUstream_st* stream) {
    EXPECT_NE(stream, nullptr);
    EXPECT_EQ(counts().launches, before.launches + 1);
  });
  EXPECT_EQ(counts().synchronisations, before.synchronisations);
}

TEST_F(CudaDevice, RecordingsKeepTheirPlacesInGraphs) {
  int* const cell = reinterpret_cast<int*>(cells_.get());
  const auto record_digit = [&](int digit) {
    return device_.record([&](CUstream_st* stream) {
      emulator::enqueue(stream, [=] { cell[1] = 10 * cell[1] + digit; });
    });
  };
  const auto append = [&](int start, const cuda::Recording& first, const cuda::Recording& second) {
    device_.upload(cell + 1, &start, sizeof start);
    device_.replay(first);
    device_.replay(second);
    device_.replay(first);
    device_.copy(cell, cell + 1, sizeof(int));
    int result = 0;
    device_.download(&result, cell, sizeof result);
    return result;
  };
  const auto before = counts();
  auto one = record_digit(1);
  const auto two = record_digit(2);
  for (int step = 1; step <= 5; ++step) {
    EXPECT_EQ(append(step, *one, *two), 1000 * step + 121);
    EXPECT_EQ(append(step, *two, *one), 1000 * step + 212);
  }
  EXPECT_EQ(counts().graphs - before.graphs, 2);
  EXPECT_EQ(counts().replays - before.replays, 6);

  device_.zero(cell + 1, sizeof(int));
  device_.replay(*one);
  one.reset();  // what was queued still runs, and no graph is left to hold it
  EXPECT_EQ(counts().live_graphs, before.live_graphs);
  int result = 0;
  device_.download(&result, cell + 1, sizeof result);
  EXPECT_EQ(result, 1);
}

TEST_F(CudaDevice, ManyPagesTakeFewAllocations) {
  const auto before = counts();
  std::vector<Buffer> pages(5000);
  for (Buffer& page : pages) page = device_.allocate(3000);
  EXPECT_LT(counts().allocations - before.allocations, 10);
}

TEST_F(CudaDevice, BuffersNeverOverlapAndTheirRoomComesBackWhole) {
  const auto before = counts();
  Random random(1);
  std::map<std::byte*, std::pair<Buffer, int>> held;
  for (int i = 0; i < 4000; ++i) {
    const int bytes = random.below(1 << random.below(17));
    const Buffer buffer = device_.allocate(bytes);
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(buffer.get()) % 256, 0);
    const auto [at, is_new] = held.try_emplace(buffer.get(), buffer, bytes);
    ASSERT_TRUE(is_new);
    ASSERT_TRUE(std::next(at) == held.end() || at->first + bytes <= std::next(at)->first);
    ASSERT_TRUE(at == held.begin() ||
                std::prev(at)->first + std::prev(at)->second.second <= at->first);
    if (held.size() > 200) held.erase(std::next(held.begin(), random.below(200)));
  }
  held.clear();
  const Buffer large = device_.allocate(20 << 20);
  EXPECT_EQ(counts().live_bytes - before.live_bytes, 20 << 20);
}

TEST(CudaMemory, CanBeFilledAndRunningOutIsAnError) {
  const Setting small("OUTRIDER_EMULATED_MEBIBYTES", "10");
  cuda::Device device({});
  cuda::Scratch(device).take<char>(4 << 20);
  std::vector<Buffer> pages;
  const std::string message = error_of([&] {
    while (true) pages.push_back(device.allocate(64 << 10));
  });
  EXPECT_EQ(pages.size(), 160);
  EXPECT_TRUE(has(message, "out of memory") && has(message, "--gpu-memory-utilization")) << message;
  pages.clear();
  EXPECT_NE(device.allocate(9 << 20), nullptr);
}

// The graphs of a relay of 200 copies take 2 of its 4 MiB.
class SmallGpu : private Setting, public CudaDevice {
 protected:
  SmallGpu() : Setting("OUTRIDER_EMULATED_MEBIBYTES", "4") {}

  void record_graphs() {
    for (int step = 0; step <= cuda::GraphCache::kRunsBeforeRecording; ++step)
      relay(step, 200, 300);
    ASSERT_EQ(counts().live_graphs, 4);
  }
};

TEST_F(SmallGpu, GraphsGiveWayToBuffers) {
  record_graphs();
  EXPECT_NO_THROW(device_.allocate(2 << 20));
}

TEST_F(SmallGpu, GraphsGiveWayToStaging) {
  record_graphs();
  const std::vector<char> list(2 << 20);
  EXPECT_NO_THROW(device_.stage(std::span(list)));
}

TEST_F(SmallGpu, StepsGoOnWithoutRoomForTheirGraphs) {
  const Buffer most = device_.allocate(3 << 20);
  for (int step = 0; step < 30; ++step) ASSERT_EQ(relay(step, 200, 300), step);
  const auto before = counts();
  for (int step = 0; step < 4; ++step) relay(step, 200, 300);
  EXPECT_EQ(counts().graphs, before.graphs) << "it still records in vain";
}

TEST(CudaSwitches, EachLeavesTheResultsAlone) {
  const Setting off("OUTRIDER_CUDA_DISABLE", "graphs, overlap,pool,queue");
  const auto before = counts();
  make_cuda_backend({});
  EXPECT_EQ(counts().graphs, before.graphs);
  const Setting unknown("OUTRIDER_CUDA_DISABLE", "graph");
  EXPECT_TRUE(has(error_of([] { make_cuda_backend({}); }), "'graph' is unknown"));
}

TEST(CudaSwitches, OneGpuPlansAsAnother) {
  const Setting roomy("OUTRIDER_EMULATED_SHARED_KIB", "227");
  const Setting spark("OUTRIDER_CUDA_IMITATE", "dgx-spark");
  const cuda::Device device(cuda::options_from_environment(0));
  EXPECT_EQ(device.facts().multiprocessors, 48);
  EXPECT_EQ(device.facts().shared_bytes, 99 << 10);
  const Setting unknown("OUTRIDER_CUDA_IMITATE", "spark");
  EXPECT_TRUE(has(error_of([] { make_cuda_backend({}); }), "'spark' is unknown"));
}

TEST(CudaRehearsal, RefusesAsTheKernelsDoAndTouchesNoGpu) {
  const auto before = counts();
  const auto run = [](int width) {
    const auto backend = make_cuda_rehearsal(Precision::kBFloat16, 0);
    cuda::Rig rig(*backend);
    rig->attend(rig.step(3, true), rig.cache({DType::kBF16, 1, width, width}, 6), {.heads = 1},
                rig.matrix(6, width), rig.matrix(6, width));
  };
  EXPECT_NO_THROW(run(128));
  EXPECT_TRUE(has(error_of([&] { run(4096); }), "too wide"));
  const auto after = counts();
  EXPECT_EQ(after.allocations, before.allocations);
  EXPECT_EQ(after.copies, before.copies);
  EXPECT_EQ(after.launches, before.launches);
  EXPECT_EQ(after.synchronisations, before.synchronisations);
}

// An H100 or a B200 has room for tiles of more queries than the other tests' GPU.
TEST(CudaAttention, MoreSharedMemoryChangesNoBit) {
  const Setting few("OUTRIDER_EMULATED_SMS", "1");
  for (const auto& [layer, piece] : std::initializer_list<std::pair<Layer, Piece>>{
           {attention_layer({DType::kBF16, 1, 128, 128}, {.heads = 4}, 0), {0, 0, 66, {-1, -1, 1}}},
           {attention_layer({DType::kBF16, 1, 256, 256}, {.heads = 8}, 0), {0, 0, 34, {-1, -1, 1}}},
           {attention_layer({DType::kBF16, 1, 576, 0}, {.heads = 32, .latent_width = 512}, 0),
            {0, 0, 2, {-1, -1}}}}) {
    const auto answers = [&](const char* shared_kib) {
      const Setting room("OUTRIDER_EMULATED_SHARED_KIB", shared_kib);
      Stage stage(make_cuda_backend({.self_test = false}), layer.state);
      const Table inputs = Random(1).table(piece.rows(), layer.input_width);
      return layer.run(stage, stage.step({piece}), stage.put(inputs));
    };
    EXPECT_TRUE(has_same_bits(answers("227"), answers("99"))) << layer.name;
  }
}

TEST(CudaSelfTest, LaunchesEveryKernelAndPatchesAGraph) {
  const Setting large("OUTRIDER_EMULATED_SMS", "132");
  const auto before = counts();
  auto unused = emulator::all_kernels();
  for (const Precision precision : {Precision::kBFloat16, Precision::kFloat32}) {
    cuda::CudaBackend backend(precision, {});
    for (const cuda::KernelInfo* kernel : run_self_test(backend)) unused.erase(kernel->handle);
  }
  for (const auto& [handle, signature] : unused)
    EXPECT_TRUE(has(signature, "testing::") || has(signature, "ReadProbe")) << signature;
  EXPECT_GT(counts().patches, before.patches);
}

// The kernels after a broken one compute with garbage. That overflows harmlessly on a GPU, but it
// stops UBSan, so the `sanitize` preset leaves this test out.
TEST(CudaSelfTest, NamesAnyKernelThatIsBroken) {
  std::set<std::string> names;
  cuda::CudaBackend sound(Precision::kBFloat16, {});
  for (const cuda::KernelInfo* kernel : run_self_test(sound)) names.insert(kernel->name);
  // Without its indices the next kernel reads anywhere: an error on a GPU, but a crash here.
  names.erase("plan_visits");
  for (const std::string& name : names) {
    const Setting broken("OUTRIDER_EMULATED_FAULT", name);
    const std::string message = error_of([] { make_cuda_backend({}); });
    EXPECT_TRUE(has(message, "'" + name + "'") && has(message, "--device cpu"))
        << name << ": " << message;
  }
}

}  // namespace
}  // namespace outrider::testing
