#include "model_folder.h"

#include <random>

namespace outrider::testing {

void ModelFolderTest::expect_corruptions_are_safe(std::string_view name, const std::string& sound) {
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 600; ++trial) {
    std::string bytes = sound;
    for (int i = 0; i <= trial % 3; ++i) {
      bytes[random() % bytes.size()] = static_cast<char>(trial % 5 == 0 ? 0xff : random());
    }
    folder_.write(name, bytes);
    open();
    if (findings_.error_count() > 0) {
      ++refused;
      continue;
    }
    for (const auto& [tensor, info] : checkpoint_->tensors()) {
      ASSERT_NE(bytes.find(bytes_of(tensor)), std::string::npos) << "trial " << trial;
    }
  }
  EXPECT_GT(refused, 200);
  for (std::size_t length = 0; length < sound.size(); ++length) {
    folder_.write(name, sound.substr(0, length));
    open();
    ASSERT_EQ(findings_.error_count(), 1) << "cut to " << length;
  }
}

}  // namespace outrider::testing
