#include <filesystem>
#include <fstream>

#include "model_folder.h"

namespace outrider::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using namespace std::string_literals;

using Entries = std::vector<std::pair<std::string, std::string>>;

struct ZipOptions {
  bool is_zip64 = false;
  std::uint64_t base = 0;  // where in the file the archive will be put
  int method = 0;
};

std::string zip(const Entries& entries, const ZipOptions& options = {}) {
  const auto number = little_endian_bytes;
  const auto field = [&](std::uint64_t value) { return number(options.is_zip64 ? ~0U : value, 4); };
  std::string body;
  std::string directory;
  for (const auto& [name, data] : entries) {
    const std::uint64_t at = options.base + body.size();
    const std::string padding = "FB" + number(3, 2) + "ZZZ";  // torch aligns its data so
    body += "PK\3\4" + std::string(22, '\0') + number(name.size(), 2) + number(padding.size(), 2) +
            name + padding + data;
    const std::string wide = number(data.size(), 8) + number(data.size(), 8) + number(at, 8);
    const std::string extra = options.is_zip64 ? number(1, 2) + number(24, 2) + wide : "";
    directory += "PK\1\2" + number(0, 6) + number(options.method, 2) + number(0, 8) +
                 field(data.size()) + field(data.size()) + number(name.size(), 2) +
                 number(extra.size(), 2) + std::string(10, '\0') + field(at) + name + extra;
  }
  const std::uint64_t start = options.base + body.size();
  body += directory;
  if (options.is_zip64) {
    body += "PK\6\6" + std::string(36, '\0') + number(directory.size(), 8) + number(start, 8);
    body += "PK\6\7" + number(0, 4) + number(start + directory.size(), 8) + number(1, 4);
  }
  return body + "PK\5\6" + number(0, 8) + field(directory.size()) + field(start) + number(0, 2);
}

std::string text(const std::string& value) {
  return "X" + little_endian_bytes(value.size(), 4) + value;
}

std::string tuple(const Shape& values) {
  std::string pickled = "(";
  for (const std::int64_t value : values) pickled += "J" + little_endian_bytes(value, 4);
  return pickled + "t";
}

// A name and an F16 view of storage "0".
std::string view(const std::string& name, int offset, const Shape& shape, const Shape& strides) {
  return text(name) + "ctorch._utils\n_rebuild_tensor_v2\n((" + text("storage") +
         "ctorch\nHalfStorage\n" + text("0") + text("cuda:0") + "K\6tQ\x8a\5" +
         little_endian_bytes(offset, 5) + tuple(shape) + tuple(strides) +
         "\x89"
         "ccollections\nOrderedDict\n)RtR";
}

std::string state_dict(const std::string& items) {
  return "\x80\2ccollections\nOrderedDict\n)Rq\1(" + items + "u}" + text("_metadata") + "Nsb.";
}

Entries archive_of(const std::string& pickle) {
  return {{"any/data.pkl", pickle}, {"any/byteorder", "little"}, {"any/data/0", "aabbccddeeff"}};
}

class TorchArchiveTest : public ModelFolderTest {
 protected:
  std::vector<std::string> faults_of(const std::string& file) {
    folder_.write("pytorch_model.bin", file);
    return faults();
  }

  const std::string two_views_ =
      state_dict(view("first", 0, {2}, {1}) + view("second", 2, {2, 1, 2}, {2, 9, 1}));
};

TEST_F(TorchArchiveTest, ReadsViewsOfASharedStorage) {
  ASSERT_THAT(faults_of(zip(archive_of(two_views_))), IsEmpty());
  EXPECT_EQ(checkpoint_->tensors().at("second").type, DType::kF16);
  EXPECT_THAT(checkpoint_->tensors().at("second").shape, ElementsAre(2, 1, 2));
  EXPECT_EQ(bytes_of("first"), "aabb");
  EXPECT_EQ(bytes_of("second"), "ccddeeff");
}

TEST_F(TorchArchiveTest, ReadsZip64BeyondFourGiB) {
  constexpr std::uint64_t kBase = std::uint64_t{5} << 30;
  const std::string path = folder_.write("pytorch_model.bin", "PK\3\4");
  std::filesystem::resize_file(path, kBase);  // a hole, which takes no space
  std::ofstream(path, std::ios::app | std::ios::binary)
      << zip(archive_of(two_views_), {.is_zip64 = true, .base = kBase});
  ASSERT_THAT(faults(), IsEmpty());
  EXPECT_EQ(bytes_of("second"), "ccddeeff");
}

TEST_F(TorchArchiveTest, RefusesAnyOtherGlobalOrOpcodeByName) {
  EXPECT_THAT(faults_of(zip(archive_of("\x80\2cbuiltins\nprint\n" + text("hello") + "\x85R."))),
              ElementsAre(HasSubstr("asks for builtins.print")));
  EXPECT_THAT(faults_of(zip(archive_of(text("builtins") + text("print") + "\x93."))),
              ElementsAre(HasSubstr("opcode 0x93")));
  EXPECT_TRUE(checkpoint_->is_lost("fc.weight"));
}

TEST_F(TorchArchiveTest, NamesEachViewThatCannotBeMapped) {
  const std::string pickle =
      state_dict(view("a", 3, {4}, {1}) + view("b", 0, {2, 3}, {1, 2}) + view("c", -1, {1}, {1}) +
                 text("epoch") + "K\3" + view("good", 0, {6}, {1}));
  EXPECT_THAT(
      faults_of(zip(archive_of(pickle))),
      ElementsAre(HasSubstr("[a] needs 14 bytes"), HasSubstr("[b] is stored transposed"),
                  HasSubstr("[c] has an impossible"), HasSubstr("[epoch] is not a tensor")));
  EXPECT_TRUE(checkpoint_->tensors().contains("good"));
}

TEST_F(TorchArchiveTest, RefusesOtherContainers) {
  EXPECT_THAT(faults_of(two_views_), ElementsAre(HasSubstr("bare pickle")));
  EXPECT_THAT(faults_of(zip({{"notes.txt", "x"}})), ElementsAre(HasSubstr("no data.pkl")));
  EXPECT_THAT(faults_of(zip(archive_of(two_views_), {.method = 8})),
              ElementsAre(HasSubstr("compressed")));
}

TEST_F(TorchArchiveTest, SurvivesDeepNestingAndCycles) {
  EXPECT_THAT(faults_of(zip(archive_of("N" + std::string(200'000, '\x85') + "."))),
              ElementsAre(HasSubstr("other than a dictionary")));
  EXPECT_THAT(faults_of(zip(archive_of("}q\0"s + text("self") + "h\0s."s))),
              ElementsAre(HasSubstr("[self] is not a tensor")));
}

TEST_F(TorchArchiveTest, SurvivesCorruptedArchives) {
  expect_corruptions_are_safe("pytorch_model.bin", zip(archive_of(two_views_), {.is_zip64 = true}));
}

TEST_F(TorchArchiveTest, ComesSecondToSafetensors) {
  folder_.write("model.safetensors", little_endian_bytes(2, 8) + "{}");
  EXPECT_THAT(faults_of("damaged"), IsEmpty());
}

}  // namespace
}  // namespace outrider::testing
