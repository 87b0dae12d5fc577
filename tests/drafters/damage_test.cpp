// Whatever is done to one tensor or one key, planning names it and survives.
#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <initializer_list>

#include "base/json.h"
#include "drafters/planned_pair.h"
#include "support/files.h"

namespace outrider::testing {
namespace {

using ::testing::HasSubstr;

// A fixture whose config and index can be edited in memory.
class Edited final : public Checkpoint {
 public:
  explicit Edited(const std::string& name, bool config_only = false)
      : files_(open_fixture(name, config_only)), json(files_->config()), index(files_->tensors()) {}

  const CheckpointSource& source() const override { return files_->source(); }
  Layout layout() const override { return files_->layout(); }
  const Json& config() const override { return json; }
  std::string config_file() const override { return files_->config_file(); }
  std::string file_of(const TensorInfo& tensor) const override { return files_->file_of(tensor); }
  std::string index_file() const override { return files_->index_file(); }
  const TensorIndex& tensors() const override { return index; }
  bool is_lost(std::string_view /*tensor*/) const override { return false; }
  bool has_file(std::string_view name) const override { return files_->has_file(name); }
  std::optional<std::string> fetch_file(std::string_view name) const override {
    return files_->fetch_file(name);
  }
  void map_weights() override { FAIL() << "planning read a weight"; }
  std::span<const std::byte> bytes_of(const TensorInfo& /*tensor*/) const override { return {}; }
  void will_read(std::span<const std::byte> /*bytes*/) const override {}
  void done_reading(std::span<const std::byte> /*bytes*/) const override {}
  void require_unchanged() const override {}

 private:
  std::unique_ptr<Checkpoint> files_;

 public:
  Json json;
  TensorIndex index;
};

bool contains_any(const std::string& name, std::initializer_list<const char*> parts) {
  return std::ranges::any_of(parts,
                             [&](auto part) { return name.find(part) != std::string::npos; });
}

// Tensors that no text model reads.
bool is_unread(const std::string& name) {
  return contains_any(
      name, {"vision", "visual", "vit_large_projector", "patch_merger", "multi_modal_projector",
             "pre_mm_projector_norm", "input_scale", "input_global_scale", "activation_scale",
             "qscale_act", "k_scale", "v_scale", "t2d"});
}

// The target's tables stand in for a drafter's, and a whole vocabulary needs no map.
bool may_be_absent(const std::string& name) {
  return name == "embed_tokens.weight" || name == "lm_head.weight" || name == "d2t";
}

std::vector<std::string> fixtures() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(conformance_path("checkpoints"))) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

class Damage : public ::testing::TestWithParam<std::string> {
 protected:
  // "qwen3.peagle" drafts for "qwen3". A draft model is a target like any other.
  static bool is_drafter() {
    return GetParam().find('.') != std::string::npos && !GetParam().ends_with("draft-model");
  }

  PlannedPair plan(const Checkpoint& files) const {
    return target_ ? PlannedPair(*target_, &files) : PlannedPair(files, nullptr);
  }

 private:
  std::unique_ptr<Checkpoint> target_ =
      is_drafter() ? open_fixture(GetParam().substr(0, GetParam().find('.'))) : nullptr;
};

TEST_P(Damage, ToAnyOneTensorIsOneErrorThatNamesIt) {
  Edited files(GetParam());
  ASSERT_EQ(plan(files).errors(), "");
  const auto expect_named = [&](const std::string& name, const std::string& errors) {
    EXPECT_THAT(errors, HasSubstr(name));
    EXPECT_EQ(std::ranges::count(errors, '\n'), 1) << errors;
  };
  for (const auto& [name, sound] : TensorIndex(files.index)) {
    if (is_unread(name)) continue;
    files.index.erase(name);
    const std::string errors = plan(files).errors();
    const bool optional = (is_drafter() && may_be_absent(name)) || name.ends_with("weight_shape");
    if (!errors.empty() || !optional) expect_named(name, errors);

    for (std::size_t axis = 0; axis < std::max<std::size_t>(sound.shape.size(), 1); ++axis) {
      TensorInfo& longer = files.index[name] = sound;
      if (longer.shape.empty()) longer.shape = {1};
      longer.bytes = longer.bytes / longer.shape[axis] * (longer.shape[axis] + 37);
      longer.shape[axis] += 37;
      expect_named(name, plan(files).errors());
    }
    files.index[name] = sound;
  }
}

class DrafterDamage : public Damage {};

TEST_P(DrafterDamage, ToAnyOneKeyGivesFewErrorsAndNoCrash) {
  const Json values = parse_json(
      R"([null, 0, -1, 3, 2047, 4194304, 2147483647, 1e300, true, "x", [], [0], [-5, 2147483647],
          {}])",
      "values");
  for (const bool config_only : {false, true}) {
    Edited files(GetParam(), config_only);
    const Json sound = files.json;
    const Json leaves = sound.flatten();
    for (const auto& leaf : leaves.items()) {
      for (Json::json_pointer key(leaf.key()); !key.empty(); key.pop_back()) {
        for (const Json& value : values) {
          // Without tensors to contradict it, this is a sound config of very many layers.
          if (config_only && value == 2047 && key.back().ends_with("layers")) continue;
          files.json[key] = value;
          const PlannedPair pair = plan(files);
          EXPECT_TRUE(pair.drafter || pair.findings.error_count() > 0);
          if (key.back() != "model_type" && key.back() != "speculators_model_type") {
            EXPECT_LE(pair.findings.error_count(), 2)
                << key.to_string() << " = " << value.dump() << '\n'
                << pair.errors();
          }
          files.json[key] = sound[key];
        }
        if (!key.back().empty() && key.back() != "0") break;  // a list is tried once
      }
    }
  }
}

class TargetDamage : public Damage {};

TEST_P(TargetDamage, ToAnyOneKeyIsPlannedWithoutACrash) {
  const Json values = parse_json(R"([null, 0, 3, 4194304, "x", [-5, 2147483647]])", "values");
  Edited files(GetParam());
  const Json sound = files.json;
  const Json::json_pointer text(sound.contains("text_config") ? "/text_config" : "");
  for (const auto& entry : sound[text].items()) {
    for (const Json& value : values) {
      files.json[text / entry.key()] = value;
      const PlannedPair pair = plan(files);
      EXPECT_TRUE(pair.findings.error_count() > 0 || pair.target->depth() > 0) << entry.key();
    }
    files.json = sound;
  }
}

std::string test_name(const ::testing::TestParamInfo<std::string>& test) {
  std::string name = test.param;
  std::ranges::replace_if(name, [](char c) { return c == '.' || c == '-'; }, '_');
  return name;
}

std::vector<std::string> drafter_fixtures() {
  std::vector<std::string> names = fixtures();
  std::erase_if(names, [](const std::string& name) {
    return name.find('.') == std::string::npos || name.ends_with("draft-model") ||
           name.starts_with("mistral4");  // its keys are a target's
  });
  return names;
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Damage, ::testing::ValuesIn(fixtures()), test_name);
INSTANTIATE_TEST_SUITE_P(Fixtures, TargetDamage,
                         ::testing::Values("qwen3_moe", "qwen3_5_moe", "muse_glimmer", "mistral4",
                                           "mistral4-nvfp4", "step3p7", "glm5_next"),
                         test_name);
INSTANTIATE_TEST_SUITE_P(Fixtures, DrafterDamage, ::testing::ValuesIn(drafter_fixtures()),
                         test_name);

}  // namespace
}  // namespace outrider::testing
