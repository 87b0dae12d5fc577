#include <filesystem>

#include "base/json.h"
#include "model_folder.h"
#include "support/errors.h"

namespace outrider::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::string_view kLfsPointer =
    "version https://git-lfs.github.com/spec/v1\noid sha256:5af571cb\nsize 269060552\n";

std::string with_header(const std::string& header, std::string_view data) {
  return little_endian_bytes(header.size(), 8) + header + std::string(data);
}

// A file of U8 vectors, from names to their bytes.
std::string safetensors(const std::map<std::string, std::string>& tensors) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::string data;
  for (const auto& [name, bytes] : tensors) {
    header += fmt::format(R"(,"{}":{{"dtype":"U8","shape":[{}],"data_offsets":[{},{}]}})", name,
                          bytes.size(), data.size(), data.size() + bytes.size());
    data += bytes;
  }
  return with_header(header + "}  ", data);
}

class FolderTest : public ModelFolderTest {
 protected:
  void write_index(const std::string& weight_map) {
    folder_.write("model.safetensors.index.json", R"({"weight_map": {)" + weight_map + "}}");
  }
  void remove(const std::string& name) { fs::remove(folder_.path() + "/" + name); }
};

TEST_F(FolderTest, OpensEveryConformanceCheckpointWithoutAFinding) {
  for (const auto& entry : fs::directory_iterator(conformance_path("checkpoints"))) {
    source_.name = entry.path();
    ASSERT_THAT(faults(), IsEmpty());
    EXPECT_GT(checkpoint_->tensors().size(), 5) << source_.name;
    checkpoint_->map_weights();
  }
}

TEST_F(FolderTest, GivesATensorsBytesEvenAfterTheyAreReleased) {
  const std::string path =
      folder_.write("model.safetensors", safetensors({{"a", "xy"}, {"b", "123"}, {"none", ""}}));
  ASSERT_THAT(faults(), IsEmpty());
  const TensorInfo& b = checkpoint_->tensors().at("b");
  EXPECT_THAT(b.shape, ElementsAre(3));
  EXPECT_EQ(checkpoint_->file_of(b), path);
  EXPECT_EQ(bytes_of("none"), "");
  checkpoint_->will_read(checkpoint_->bytes_of(b));
  checkpoint_->done_reading(checkpoint_->bytes_of(b));
  EXPECT_EQ(bytes_of("b"), "123");
  EXPECT_FALSE(checkpoint_->is_lost("c"));
}

TEST_F(FolderTest, PrefersMistralsOwnLayoutUnlessToldOtherwise) {
  source_.name = conformance_path("checkpoints/mistral4-both");
  open();
  EXPECT_EQ(checkpoint_->layout(), Layout::kMistral);
  EXPECT_TRUE(checkpoint_->tensors().contains("tok_embeddings.weight"));
  source_.layout = Layout::kHuggingFace;
  open();
  EXPECT_TRUE(checkpoint_->config().contains("model_type"));
  EXPECT_FALSE(checkpoint_->tensors().contains("tok_embeddings.weight"));
}

TEST_F(FolderTest, IgnoresAParamsFileWithoutItsWeights) {
  folder_.write("params.json", "{}");
  folder_.write("model.safetensors", safetensors({{"a", "x"}}));
  ASSERT_THAT(faults(), IsEmpty());
  EXPECT_EQ(checkpoint_->layout(), Layout::kHuggingFace);
}

TEST_F(FolderTest, FollowsTheIndexAndNothingElse) {
  write_index(R"("b": "./two.safetensors", "a": "one.safetensors", "c": "one.safetensors")");
  folder_.write("one.safetensors", safetensors({{"a", "new"}, {"b", "old"}, {"c", "new"}}));
  folder_.write("two.safetensors", safetensors({{"b", "new"}, {"c", "old"}}));
  folder_.write("model.safetensors", safetensors({{"stray", "x"}}));
  ASSERT_THAT(faults(), IsEmpty());
  EXPECT_EQ(checkpoint_->tensors().size(), 3);
  EXPECT_EQ(bytes_of("b"), "new");
  EXPECT_EQ(bytes_of("c"), "new");
}

TEST_F(FolderTest, PassesOverAnIndexLeftBehindByAnEarlierSave) {
  write_index(R"("a": "model-00001-of-00002.safetensors")");
  folder_.write("model.safetensors", safetensors({{"a", "x"}}));
  EXPECT_THAT(faults(), IsEmpty());
}

TEST_F(FolderTest, NamesEachDamagedShardOnceAndKnowsWhatWasLost) {
  write_index(R"("a": "1", "b": "2", "c": "3", "d": "4", "e": "5", "f": "6", "g": "7", "h": "8")");
  const std::string c = safetensors({{"c", "0123456789"}});
  folder_.write("1", safetensors({{"a", "x"}}));
  folder_.write("3", c.substr(0, c.size() - 1));
  folder_.write("4", kLfsPointer);
  folder_.write("5", "\n<!DOCTYPE html><title>401</title>");
  folder_.write("6", std::string(4096, '\0'));
  folder_.write("7", "Entry not found");
  fs::create_symlink("../../blobs/abc", folder_.path() + "/8");
  EXPECT_THAT(faults(), ElementsAre(HasSubstr("[2] is missing"), HasSubstr("[3] truncated"),
                                    ContainsRegex("4. is a Git LFS pointer.*git lfs pull"),
                                    HasSubstr("[5] is a web page (HTML"), HasSubstr("zeros"),
                                    HasSubstr("Entry not found"), HasSubstr("../../blobs/abc")));
  EXPECT_TRUE(checkpoint_->is_lost("b"));
  EXPECT_TRUE(checkpoint_->tensors().contains("c"));
  EXPECT_FALSE(checkpoint_->is_lost("a"));
  EXPECT_FALSE(checkpoint_->is_lost("never listed"));
  EXPECT_THAT(error_of([&] { checkpoint_->map_weights(); }), HasSubstr("missing or damaged"));
}

TEST_F(FolderTest, LeavesATensorThatOnlyTheIndexHasToWhoeverNeedsIt) {
  write_index(R"("a": "1", "gone": "1")");
  folder_.write("1", safetensors({{"a", "x"}}));
  EXPECT_THAT(faults(), ElementsAre(HasSubstr("[gone] is listed")));
  EXPECT_EQ(findings_.error_count(), 0);
  EXPECT_FALSE(checkpoint_->is_lost("gone"));
}

TEST_F(FolderTest, RefusesAnIndexThatPointsOutsideTheFolder) {
  for (const std::string name : {"../x", "/x", "a/../../x", "", R"(a\u0000b)", R"(..\\x)"}) {
    write_index(R"("a": ")" + name + "\"");
    EXPECT_THAT(faults(), ElementsAre(HasSubstr("not a file inside"))) << name;
    EXPECT_TRUE(checkpoint_->is_lost("anything"));
  }
}

TEST_F(FolderTest, ReadsAnIndexAsPeopleSaveItAndGivesTheLineOfRealDamage) {
  folder_.write("1", safetensors({{"a", "x"}}));
  folder_.write(
      "model.safetensors.index.json",
      "\xef\xbb\xbf{\"metadata\": {\"total_size\": NaN},\r\n\"weight_map\": {\"a\": \"1\"}}");
  EXPECT_THAT(faults(), IsEmpty());
  write_index("\n\n\"a\" \"1\"");
  EXPECT_THAT(faults(), ElementsAre(ContainsRegex("index.json. invalid JSON.*line 3")));
  write_index(R"("a": 1)");
  EXPECT_THAT(faults(), ElementsAre(HasSubstr("no file name for a")));
}

TEST_F(FolderTest, NamesEachUnusableTensorAndKeepsTheRest) {
  folder_.write("model.safetensors", with_header(R"({
    "good": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]},
    "odd": {"dtype": "F6_E2M3", "shape": [4], "data_offsets": [4, 7]},
    "short": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [7, 8]},
    "vast": {"dtype": "U8", "shape": [4294967296, 4294967296], "data_offsets": [8, 8]}})",
                                                 "01234567"));
  EXPECT_THAT(faults(), ElementsAre(HasSubstr("[odd] has the unsupported dtype F6_E2M3"),
                                    HasSubstr("[short] needs 8 bytes"),
                                    HasSubstr("[vast] has an impossible shape")));
  EXPECT_FALSE(checkpoint_->is_lost("good"));
  EXPECT_TRUE(checkpoint_->is_lost("odd"));
}

TEST_F(FolderTest, RefusesOverlapsAndWarnsOfBytesAfterTheEnd) {
  folder_.write("model.safetensors", with_header(R"({
    "a": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]},
    "b": {"dtype": "U8", "shape": [2], "data_offsets": [1, 3]}})",
                                                 "012"));
  EXPECT_THAT(faults(), ElementsAre(HasSubstr("b overlap")));
  folder_.write("model.safetensors", safetensors({{"a", "x"}}) + "again");
  EXPECT_THAT(faults(), ElementsAre(HasSubstr("5 bytes after")));
  EXPECT_EQ(findings_.error_count(), 0);
}

TEST_F(FolderTest, SurvivesCorruptedSafetensors) {
  expect_corruptions_are_safe("model.safetensors", safetensors({{"a", "xy"}, {"b", "0123456789"}}));
}

TEST_F(FolderTest, NoticesAFileThatShrankAfterItWasChecked) {
  const std::string path = folder_.write("model.safetensors", safetensors({{"a", "xy"}}));
  open();
  fs::resize_file(path, 10);
  EXPECT_THAT(error_of([&] { checkpoint_->map_weights(); }), HasSubstr(path + ": had"));
}

TEST_F(FolderTest, SaysWhyThereAreNoWeights) {
  EXPECT_THAT(faults(), ElementsAre(HasSubstr("there are no weights")));
  folder_.write("model-Q4_K_M.gguf", "GGUF");
  EXPECT_THAT(faults(), ElementsAre(ContainsRegex("Q4_K_M.gguf.*not read GGUF.*safetensors")));
  folder_.write("model-00001-of-00002.safetensors", "");
  EXPECT_THAT(faults(), ElementsAre(HasSubstr("download model.safetensors.index.json")));
  source_.config_only = true;
  EXPECT_THAT(faults(), IsEmpty());
}

TEST_F(FolderTest, SaysWhyANameIsNoModel) {
  const auto fault_of = [&](const std::string& name) {
    source_.name = name;
    const std::vector<std::string> lines = faults();
    EXPECT_EQ(checkpoint_, nullptr);
    return lines.size() == 1 ? lines[0] : "";
  };
  EXPECT_THAT(fault_of(folder_.path() + "/nothing"), HasSubstr("neither a folder nor"));
  EXPECT_THAT(fault_of(folder_.path() + "/config.json"), HasSubstr("is a file"));
  EXPECT_THAT(fault_of(folder_.write("only/model.gguf", "GGUF")), HasSubstr("not read GGUF"));
  EXPECT_THAT(fault_of(folder_.write("renamed", "GGUF\3")), HasSubstr("not read GGUF"));
  EXPECT_THAT(fault_of(folder_.path() + "/only"), HasSubstr("not read GGUF"));
  folder_.write("parent/drafter/config.json", "{}");
  EXPECT_THAT(fault_of(folder_.path() + "/parent"), HasSubstr("there is drafter/config.json"));
}

TEST_F(FolderTest, NamesDamagedWeightsBesideADamagedConfig) {
  folder_.write("config.json", "{\n\"a\": 1,\n}");
  folder_.write("model.safetensors", "");
  EXPECT_THAT(faults(), ElementsAre(ContainsRegex("config.json. invalid JSON.*line 3"),
                                    HasSubstr("[model.safetensors] is empty")));
  EXPECT_EQ(checkpoint_, nullptr);
  remove("model.safetensors");
  folder_.write("config.json", "[]");
  EXPECT_THAT(faults(), ElementsAre(HasSubstr("expected a JSON object, found array")));
}

TEST_F(FolderTest, MergesOverridesKeyByKey) {
  folder_.write("config.json", R"({"text": {"layers": 36, "width": 8}, "a": null, "b": {"c": 1}})");
  source_.config_only = true;
  source_.config_overrides = R"({"text": {"layers": 2}, "a": {"d": [1]}, "b": null})";
  ASSERT_THAT(faults(), IsEmpty());
  EXPECT_EQ(dump_json(checkpoint_->config()),
            R"({"text":{"layers":2,"width":8},"a":{"d":[1]},"b":null})");
  source_.config_overrides = "layers=2";
  EXPECT_THAT(faults(), ElementsAre(HasSubstr("[--hf-overrides]")));
}

TEST_F(FolderTest, FindsSmallFilesInASubfolderAndNamesAPointer) {
  const std::string config = folder_.write("mtp/config.json", "{}");
  folder_.write("mtp/tokenizer.json", kLfsPointer);
  source_ = {.name = folder_.path(), .subfolder = "mtp/", .config_only = true};
  ASSERT_THAT(faults(), IsEmpty());
  EXPECT_EQ(checkpoint_->fetch_file("config.json"), config);
  EXPECT_EQ(checkpoint_->fetch_file("tekken.json"), std::nullopt);
  EXPECT_FALSE(checkpoint_->has_file("../config.json"));
  EXPECT_THAT(error_of([&] { checkpoint_->fetch_file("tokenizer.json"); }),
              HasSubstr("mtp/tokenizer.json: is a Git LFS pointer"));
}

}  // namespace
}  // namespace outrider::testing
