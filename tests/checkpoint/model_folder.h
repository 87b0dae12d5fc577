#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "checkpoint/checkpoint.h"
#include "checkpoint/zip_writer.h"
#include "support/files.h"

namespace outrider::testing {

// A folder with an empty config, for a test to add weight files to.
class ModelFolderTest : public ::testing::Test {
 protected:
  ModelFolderTest() { folder_.write("config.json", "{}"); }

  void open() {
    findings_ = {};
    checkpoint_ = Checkpoint::open(source_, findings_);
  }

  // Opens it, and gives each finding as "FILE [SUBJECT] MESSAGE (FIX)".
  std::vector<std::string> faults() {
    open();
    std::vector<std::string> lines;
    for (const Finding& finding : findings_.all()) {
      EXPECT_NE(finding.fix, "") << finding.message;
      lines.push_back(finding.file + " [" + finding.subject + "] " + finding.message + " (" +
                      finding.fix + ")");
    }
    return lines;
  }

  std::string bytes_of(const std::string& tensor) {
    checkpoint_->map_weights();
    const auto bytes = checkpoint_->bytes_of(checkpoint_->tensors().at(tensor));
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  // Opens seeded corruptions of a file. None may crash, and what passes must be readable.
  void expect_corruptions_are_safe(std::string_view name, const std::string& sound);

  TemporaryFolder folder_;
  CheckpointSource source_{.name = folder_.path()};
  Findings findings_;
  std::unique_ptr<Checkpoint> checkpoint_;
};

}  // namespace outrider::testing
