#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "request/output.h"
#include "request/request.h"

namespace outrider {

// A request in an engine that the caller steps. Destroying it aborts what is unfinished.
class RunningRequest {
 public:
  RunningRequest(Engine& engine, Request request);
  RunningRequest(const RunningRequest&) = delete;
  RunningRequest& operator=(const RunningRequest&) = delete;
  ~RunningRequest();

  int unfinished() const { return unfinished_; }  // choices
  const Request& request() const { return request_; }
  std::span<const Output> outputs() const { return outputs_; }  // so far, one for each choice

  std::string fault() const;  // why a choice ended with an error; empty if none did

  // Steps the engine until every choice has ended. Throws the fault, if any, as an Error.
  void finish();

 private:
  Engine& engine_;
  Request request_;
  std::vector<Output> outputs_;
  std::vector<JobId> jobs_;
  int unfinished_;
};

}  // namespace outrider
