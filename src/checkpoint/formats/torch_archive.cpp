#include "checkpoint/formats/torch_archive.h"

#include <algorithm>
#include <array>
#include <map>

#include "checkpoint/formats/impostors.h"
#include "checkpoint/formats/pickle.h"
#include "checkpoint/formats/zip.h"

namespace outrider {
namespace {

using Kind = Pickle::Kind;
using Value = Pickle::Value;

constexpr std::uint64_t kMaxPickleBytes = 16 << 20;
constexpr std::string_view kRebuildTensor = "_rebuild_tensor_v2";
constexpr std::string_view kRebuildParameter = "_rebuild_parameter";
// These two are for tensors with attributes of their own, as transformers sets them.
constexpr std::string_view kRebuildParameterWithState = "_rebuild_parameter_with_state";
constexpr std::string_view kRebuildFromType = "_rebuild_from_type_v2";
constexpr const char* kConvert = "load it with torch and save its tensors as model.safetensors";

std::optional<DType> storage_type(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, DType>, 7> kStorages = {{
      {"HalfStorage", DType::kF16},
      {"BFloat16Storage", DType::kBF16},
      {"FloatStorage", DType::kF32},
      {"LongStorage", DType::kI64},
      {"IntStorage", DType::kI32},
      {"ByteStorage", DType::kU8},
      {"BoolStorage", DType::kBool},
  }};
  for (const auto& [storage, type] : kStorages) {
    if (storage == name) return type;
  }
  return std::nullopt;
}

bool is_allowed_global(std::string_view module, std::string_view name) {
  if (module == "collections") return name == "OrderedDict";
  if (module == "torch._utils") {
    return name == kRebuildTensor || name == kRebuildParameter ||
           name == kRebuildParameterWithState;
  }
  if (module == "torch._tensor") return name == kRebuildFromType;
  return module == "torch" && (name == "Tensor" || storage_type(name).has_value());
}

const Value& as(Kind kind, const Value& value) {
  if (value.kind != kind) throw Fault("is not a tensor as torch.save describes one", kConvert);
  return value;
}

const Value& item(const Value& value, std::size_t index, Kind kind) {
  if (index >= value.items.size()) fail<Fault>("has too few parts in its description");
  return as(kind, *value.items[index]);
}

// The arguments if `value` is a call of `function`, else null.
const Value* arguments_of(const Value& value, std::string_view function) {
  if (value.kind != Kind::kCall || item(value, 0, Kind::kGlobal).text != function) return nullptr;
  return &item(value, 1, Kind::kTuple);
}

// The arguments that rebuild the tensor inside a parameter or any other wrapper, or null.
const Value* tensor_arguments(const Value& value) {
  for (const std::string_view wrapper : {kRebuildParameter, kRebuildParameterWithState}) {
    if (const Value* parameter = arguments_of(value, wrapper)) {
      return arguments_of(item(*parameter, 0, Kind::kCall), kRebuildTensor);
    }
  }
  const Value* typed = arguments_of(value, kRebuildFromType);  // (function, type, arguments, state)
  if (typed == nullptr) return arguments_of(value, kRebuildTensor);
  return item(*typed, 0, Kind::kGlobal).text == kRebuildTensor ? &item(*typed, 2, Kind::kTuple)
                                                               : nullptr;
}

Shape integers(const Value& tuple) {
  if (tuple.items.size() > kMaxTensorRank) fail<Fault>("has over {} dimensions", kMaxTensorRank);
  Shape values;
  for (const Value* value : tuple.items) values.push_back(as(Kind::kInteger, *value).integer);
  return values;
}

bool is_row_major(const Shape& shape, const Shape& strides) {
  if (strides.size() != shape.size()) return false;
  std::int64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] > 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

class TorchArchive {
 public:
  explicit TorchArchive(const FileReader& file)
      : file_(file), zip_(file), folder_(zip_.folder_holding("data.pkl")) {}

  TensorList list() {
    if (zip_.has(folder_ + "byteorder") && read_entry("byteorder") != "little") {
      throw Fault("was saved on a big-endian machine", kConvert);
    }
    const std::string bytes = read_entry("data.pkl");
    const Pickle pickle(bytes,
                        [](auto module, auto name) { return is_allowed_global(module, name); });
    const Value& root = pickle.root();
    if (root.kind != Kind::kDict && arguments_of(root, "OrderedDict") == nullptr) {
      throw Fault("holds something other than a dictionary of tensors", kConvert);
    }
    std::map<std::string_view, const Value*> by_name;  // as in Python, a later value wins
    for (const auto& [key, value] : root.pairs) {
      if (key->kind != Kind::kString) throw Fault("has a key that is not a name", kConvert);
      by_name[key->text] = value;
    }
    TensorList list;
    for (const auto& [name, value] : by_name) {
      try {
        list.tensors.emplace_back(name, describe(*value));
      } catch (const Fault& fault) {
        list.reject(name, fault);
      }
    }
    return list;
  }

 private:
  std::string read_entry(const std::string& name) {
    const ZipDirectory::Extent extent = zip_.locate(folder_ + name);
    if (extent.bytes > kMaxPickleBytes) {
      fail<Fault>("its {} is over the limit of {} MiB", name, kMaxPickleBytes >> 20);
    }
    return file_.read(extent.offset, extent.bytes);
  }

  TensorInfo describe(const Value& value) {
    const Value* view = tensor_arguments(value);  // (storage, offset, shape, strides), in elements
    if (view == nullptr) throw Fault("is not a tensor", kConvert);
    // ("storage", type, key, device, elements)
    const Value& storage = item(item(*view, 0, Kind::kPersistentId), 0, Kind::kTuple);
    const std::optional<DType> type = storage_type(item(storage, 1, Kind::kGlobal).text);
    if (!type) fail<Fault>("has no element type");

    Shape shape = integers(item(*view, 2, Kind::kTuple));
    const std::uint64_t bytes = dense_bytes(*type, shape);
    if (bytes > 0 && !is_row_major(shape, integers(item(*view, 3, Kind::kTuple)))) {
      throw Fault("is stored transposed or with gaps",
                  "save it again after calling .contiguous() on it, best as model.safetensors");
    }
    const std::uint64_t skipped = dense_bytes(*type, {item(*view, 1, Kind::kInteger).integer});
    const ZipDirectory::Extent data =
        zip_.locate(folder_ + "data/" + excerpt(item(storage, 2, Kind::kString).text));
    if (skipped + bytes > data.bytes) {
      fail<Fault>("needs {} bytes of its storage, which has {}", skipped + bytes, data.bytes);
    }
    const std::uint64_t offset = data.offset + skipped;
    return {.type = *type, .shape = std::move(shape), .offset = offset, .bytes = bytes};
  }

  const FileReader& file_;
  ZipDirectory zip_;
  std::string folder_;
};

}  // namespace

TensorList read_torch_archive(const FileReader& file) {
  const std::string start = file.read(0, std::min<std::uint64_t>(file.size(), 4));
  if (start.starts_with('\x80')) {
    throw Fault("is a bare pickle, as torch wrote before version 1.6, not a ZIP archive", kConvert);
  }
  if (start != "PK\3\4") refuse_unrecognised(file, "is not a ZIP archive, as torch.save writes");
  return TorchArchive(file).list();
}

}  // namespace outrider
