// Nearly every change to the bytes of a JSON text breaks its syntax, and so never reaches the code
// that reads the values. This changes the tree instead, most of the time.

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/json.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace outrider::fuzzing {
namespace {

constexpr const char* kEdgeValues = R"([
  null, true, false, "", "a", "0", "\u0000", "é😀", [], {}, [[]], [null], [0], [-1], [""], [{}],
  0, 1, 2, 3, 4, 5, 7, 8, 16, 17, 32, 48, 64, 128, 255, 256, 512, 2047, 2048, 2049, 65536, 4194304,
  2147483647, 2147483648, 4294967296, 9223372036854775807, 18446744073709551615,
  -1, -2, -2147483648, -9223372036854775808, 0.5, 1.0, -0.0, 1e-320, 1e-40, 1e39, 1e308, -1e308])";

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t count) { return random_() % count; }

  void mutate(Json& root) {
    std::vector<Json*> nodes{&root};
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (!nodes[i]->is_structured()) continue;
      for (Json& child : *nodes[i]) nodes.push_back(&child);
    }
    Json donor = below(3) == 0 ? *nodes[below(nodes.size())] : edge_value();
    // A random descent reaches the few settings beside a long list as often as the list.
    Json* node = below(2) == 0 ? nodes[below(nodes.size())] : descend(root);
    if (below(3) == 0 || node->is_null() || node->is_boolean()) {
      *node = std::move(donor);
    } else if (node->is_string()) {
      *node = mutated(node->get<std::string>());
    } else if (node->is_number()) {
      *node = below(2) == 0 ? edge_value() : Json(below(70));
    } else if (!node->empty() && below(2) == 0) {
      node->erase(std::next(node->begin(), below(node->size())));
    } else if (node->is_object()) {
      (*node)[mutated("")] = std::move(donor);
    } else {
      node->push_back(node->empty() || below(2) == 0 ? donor : (*node)[below(node->size())]);
    }
  }

 private:
  Json* descend(Json& node) {
    if (!node.is_structured() || node.empty() || below(5) == 0) return &node;
    return descend(*std::next(node.begin(), below(node.size())));
  }

  Json edge_value() {
    static const Json values = Json::parse(kEdgeValues);
    return values[below(values.size())];
  }

  // By libFuzzer, which may put in a word of the dictionary.
  std::string mutated(std::string text) {
    const std::size_t size = below(4) == 0 ? 0 : text.size();
    text.resize(size + 48);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(text.data()), size, text.size()));
    return text;
  }

  std::minstd_rand random_;
};

// Empty if the bytes should be mutated instead.
std::string mutated_tree(std::string_view text, unsigned seed) {
  Mutator mutator(seed);
  if (mutator.below(8) == 0) return "";
  try {
    Json root = parse_json(text, "");
    mutator.mutate(root);
    return dump_json(root);
  } catch (const Error&) {
    return "";
  }
}

}  // namespace
}  // namespace outrider::fuzzing

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  const std::string text =
      outrider::fuzzing::mutated_tree({reinterpret_cast<const char*>(data), size}, seed);
  if (text.empty() || text.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::copy(text.begin(), text.end(), data);
  return text.size();
}
