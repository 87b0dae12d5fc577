#include "backend/reference/reference_backend.h"

#include "backend/reference/backend.h"

namespace outrider {

std::unique_ptr<Backend> make_reference_backend(Precision precision) {
  return std::make_unique<reference::ReferenceBackend>(precision);
}

}  // namespace outrider
