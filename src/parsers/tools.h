#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "parsers/format.h"

namespace outrider {

struct Tool {
  std::string name;
  std::shared_ptr<const Json> parameters;  // a JSON schema; null if the request gave none
  bool strict = false;
  std::string field;  // where the request holds `parameters`, for errors
};

enum class ToolChoice : std::uint8_t { kNone, kAuto, kRequired, kNamed };

// What a request says about tools.
struct ToolUse {
  std::vector<Tool> tools;
  ToolChoice choice = ToolChoice::kNone;
  std::string name;          // for kNamed
  bool parallel = true;      // false keeps the first call only
  bool only_listed = false;  // a call must name one of `tools`, even under kAuto

  const Tool* find(std::string_view tool_name) const;
  bool demands_call() const {
    return choice == ToolChoice::kRequired || choice == ToolChoice::kNamed;
  }

  // The format of this request's calls: kNone if it can have none. A model without a format of
  // its own writes a demanded call as plain JSON.
  ToolFormat wire_format(ToolFormat model_format) const;
};

}  // namespace outrider
