#pragma once

#include <memory>

#include "cli/command_line.h"
#include "cli/deployment.h"
#include "request/served_model.h"

namespace outrider {

// What every command starts with: the flags, the target, the drafter and the text files, checked
// together before a weight is downloaded or read.
class CheckedModel {
 public:
  explicit CheckedModel(const CommandLine& line);

  const Findings& findings() const { return findings_; }
  Deployment& deployment() { return deployment_; }
  const Deployment& deployment() const { return deployment_; }
  const ServedModel* served() const { return served_.get(); }  // null only beside an error

  // Logs every finding, and throws an Error if any is one.
  const ServedModel& require_sound() const;

  // After require_sound(): reads the weights.
  void load();

  // After require_sound(): what it returned, for use once the weights have been freed.
  std::unique_ptr<ServedModel> take_served() { return std::move(served_); }

 private:
  void check_text_files(const CommandLine& line);

  Findings findings_;
  Deployment deployment_;
  std::unique_ptr<ServedModel> served_;
};

// One line for each.
void log_findings(const Findings& findings);

}  // namespace outrider
