#include "base/json.h"
#include "cli/flags/config_file.h"
#include "fuzz/targets.h"

namespace outrider::fuzzing {

void flags(std::string_view input) {
  allowing_errors([&] { OUTRIDER_ASSERT(parse_config_file(std::string(input)).is_object()); });
}

}  // namespace outrider::fuzzing
