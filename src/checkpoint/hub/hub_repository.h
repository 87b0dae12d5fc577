#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "checkpoint/hub/settings.h"
#include "checkpoint/storage/repository.h"

namespace outrider::hub {

// Whether the text has the form publisher/model.
bool is_repository_name(std::string_view name);

// One commit of a repository on the hub, read through the shared cache; or, when the hub may not
// or cannot be asked, whatever the cache holds of it. Throws a Fault.
std::unique_ptr<Repository> open_repository(const std::string& name, const std::string& revision,
                                            const std::string& subfolder, const Settings& settings);

}  // namespace outrider::hub
