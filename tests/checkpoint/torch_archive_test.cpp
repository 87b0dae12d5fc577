#include <filesystem>
#include <fstream>

#include "model_folder.h"

namespace outrider::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using namespace std::string_literals;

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

TEST_F(TorchArchiveTest, ReadsTensorsThatCarryAttributes) {
  const std::string state = "}" + text("_is_hf_initialized") + "\x88s";
  const std::string rebuild = "ctorch._utils\n_rebuild_tensor_v2\n";
  const auto call = [](int offset) { return view("", offset, {2}, {1}).substr(text("").size()); };
  const std::string parameter = "ctorch._utils\n_rebuild_parameter_with_state\n(" + call(0) +
                                "\x88" + "ccollections\nOrderedDict\n)R" + state + "tR";
  const std::string arguments = call(2).substr(rebuild.size(), call(2).size() - rebuild.size() - 1);
  const std::string buffer = "ctorch._tensor\n_rebuild_from_type_v2\n(" + rebuild +
                             "ctorch\nTensor\n" + arguments + state + "tR";
  const std::string pickle = state_dict(text("parameter") + parameter + text("buffer") + buffer);
  ASSERT_THAT(faults_of(zip(archive_of(pickle))), IsEmpty());
  EXPECT_EQ(bytes_of("parameter"), "aabb");
  EXPECT_EQ(bytes_of("buffer"), "ccdd");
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
