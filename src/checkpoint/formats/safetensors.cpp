#include "checkpoint/formats/safetensors.h"

// The largest models have 40 MB of JSON in their index and headers, hence this parser.
#include <simdjson.h>

#include <algorithm>
#include <unordered_map>

#include "base/json.h"
#include "base/progress.h"
#include "checkpoint/formats/impostors.h"

namespace outrider {
namespace {

namespace dom = simdjson::dom;

constexpr std::uint64_t kLengthBytes = 8;
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr std::size_t kMaxShards = 10'000;

std::string read_header(const FileReader& file) {
  if (file.size() < kLengthBytes) refuse_unrecognised(file, "truncated before its header");
  const std::string start = file.read(0, kLengthBytes);
  const std::uint64_t length = little_endian(start);
  if (length == 0 || length > kMaxHeaderBytes) {
    refuse_unrecognised(file, start.starts_with("PK\3\4")
                                  ? "is a ZIP archive, as pytorch_model.bin is, not safetensors"
                                  : "is not a safetensors file: it starts with no header");
  }
  if (length > file.size() - kLengthBytes) {
    fail<Fault>("truncated: its header alone needs {} bytes, but the file has {}",
                kLengthBytes + length, file.size());
  }
  return file.read(kLengthBytes, length);
}

std::vector<std::int64_t> read_counts(dom::element entry, std::string_view key) {
  dom::array list;
  if (entry[key].get(list)) fail<Fault>("has no list \"{}\" in the header", key);
  std::vector<std::int64_t> counts(list.size());
  auto count = counts.begin();
  for (const dom::element item : list) {
    if (count == counts.end() || item.get(*count) || *count++ < 0) {
      fail<Fault>("has something other than a count in its \"{}\"", key);
    }
  }
  return counts;
}

TensorInfo read_entry(dom::element entry, std::uint64_t data_start) {
  std::string_view type_name;
  if (entry["dtype"].get(type_name)) fail<Fault>("has no \"dtype\" in the header");
  const std::optional<DType> type = dtype_named(type_name);
  if (!type) {
    throw Fault(fmt::format("has the unsupported dtype {}", excerpt(type_name)),
                "use a BF16, FP8, NVFP4 or INT4 build of the model");
  }
  Shape shape = read_counts(entry, "shape");
  const std::uint64_t bytes = dense_bytes(*type, shape);
  const std::vector<std::int64_t> range = read_counts(entry, "data_offsets");
  if (range.size() != 2) fail<Fault>("has {} \"data_offsets\", not 2", range.size());
  if (range[1] - range[0] != static_cast<std::int64_t>(bytes)) {
    fail<Fault>("needs {} bytes for its shape in {}, but its \"data_offsets\" give it {}", bytes,
                type_name, range[1] - range[0]);
  }
  const std::uint64_t offset = data_start + (bytes == 0 ? 0 : range[0]);
  return {.type = *type, .shape = std::move(shape), .offset = offset, .bytes = bytes};
}

// Returns where the last tensor ends.
std::uint64_t check_no_overlap(const TensorList& list, std::uint64_t data_start) {
  std::vector<const std::pair<std::string, TensorInfo>*> by_offset;
  for (const auto& tensor : list.tensors) {
    if (tensor.second.bytes > 0) by_offset.push_back(&tensor);
  }
  std::ranges::sort(by_offset, {}, [](const auto* tensor) { return tensor->second.offset; });
  std::uint64_t end = data_start;
  for (const auto* tensor : by_offset) {
    if (tensor->second.offset < end) {
      fail<Fault>("damaged: the bytes of {} overlap another tensor's", excerpt(tensor->first));
    }
    end = tensor->second.offset + tensor->second.bytes;
  }
  return end;
}

// A truncated file keeps its tensors in the list, so that their shapes are still checked.
void check_length(TensorList& list, std::uint64_t expected, std::uint64_t found) {
  if (found < expected) {
    list.findings.push_back(
        {.severity = Severity::kError,
         .message = fmt::format("truncated, as a half-finished download is: its header promises "
                                "{} bytes ({}), but the file has {} ({})",
                                expected, format_bytes(expected), found, format_bytes(found))});
  } else if (found > expected && list.is_whole) {
    list.findings.push_back(
        {.severity = Severity::kWarning,
         .message = fmt::format("has {} bytes after its last tensor, as a badly resumed download "
                                "would",
                                found - expected)});
  }
}

}  // namespace

TensorList read_safetensors(const FileReader& file) {
  const std::string header = read_header(file);
  const std::uint64_t data_start = kLengthBytes + header.size();
  dom::parser parser;
  dom::object entries;
  if (parser.parse(header).get(entries)) fail<Fault>("damaged: its header is not a JSON object");

  TensorList list;
  list.tensors.reserve(entries.size());
  for (const auto [name, entry] : entries) {
    if (name == "__metadata__") continue;
    try {
      list.tensors.emplace_back(name, read_entry(entry, data_start));
    } catch (const Fault& fault) {
      list.reject(name, fault);
    }
  }
  check_length(list, check_no_overlap(list, data_start), file.size());
  return list;
}

int ShardIndex::shard_of(std::string_view tensor) const {
  const auto entry = std::ranges::lower_bound(entries, tensor, std::less<>(), &Entry::tensor);
  return entry != entries.end() && entry->tensor == tensor ? entry->shard : -1;
}

ShardIndex parse_shard_index(const std::string& text, const std::string& origin) {
  dom::parser parser;
  simdjson::simdjson_result<dom::element> root = parser.parse(text);
  // The slower parser forgives what Python writes, and otherwise names the line at fault.
  if (root.error()) root = parser.parse(parse_sorted_json(text, origin).dump());
  dom::object weight_map;
  if (root["weight_map"].get(weight_map) || weight_map.size() == 0) {
    fail<Fault>("expected a \"weight_map\" from tensor names to file names, found none");
  }

  ShardIndex index;
  index.entries.reserve(weight_map.size());
  std::unordered_map<std::string_view, int> places;
  for (const auto [tensor, value] : weight_map) {
    std::string_view shard;
    if (value.get(shard)) fail<Fault>("\"weight_map\" gives no file name for {}", excerpt(tensor));
    if (shard.starts_with("./")) shard.remove_prefix(2);
    const auto [place, is_new] = places.try_emplace(shard, places.size());
    if (is_new) index.shards.emplace_back(shard);
    if (places.size() > kMaxShards) fail<Fault>("names more than {} files", kMaxShards);
    index.entries.push_back({std::string(tensor), place->second});
  }
  if (!std::ranges::is_sorted(index.entries, {}, &ShardIndex::Entry::tensor)) {
    std::ranges::sort(index.entries, {}, &ShardIndex::Entry::tensor);
  }
  return index;
}

}  // namespace outrider
