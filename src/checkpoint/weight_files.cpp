#include "checkpoint/weight_files.h"

#include <algorithm>
#include <array>

#include "base/text_file.h"
#include "checkpoint/file_faults.h"
#include "checkpoint/formats/impostors.h"
#include "checkpoint/formats/torch_archive.h"
#include "checkpoint/storage/concurrently.h"
#include "checkpoint/tensor_names.h"

namespace outrider {
namespace {

constexpr std::size_t kHeadersAtOnce = 8;

std::string index_name(std::string_view single_file) {
  return fmt::format("{}.index.json", single_file);
}

}  // namespace

std::span<const std::string_view> weight_file_names(Layout layout) {
  static constexpr std::array<std::string_view, 1> kMistral = {"consolidated.safetensors"};
  static constexpr std::array<std::string_view, 2> kHuggingFace = {"model.safetensors",
                                                                   "pytorch_model.bin"};
  if (layout == Layout::kMistral) return kMistral;
  return kHuggingFace;
}

bool has_weight_files(Repository& repository, Layout layout) {
  return std::ranges::any_of(weight_file_names(layout), [&](std::string_view name) {
    return repository.has(index_name(name)) || repository.has(name);
  });
}

WeightFiles::WeightFiles(Repository& repository, Layout layout)
    : repository_(repository), layout_(layout), entry_file_(weight_file_names(layout).front()) {}

void WeightFiles::read_headers(Findings& findings) {
  try {
    choose_files();
  } catch (const Error& error) {
    findings.add(about_file(repository_, entry_file_, finding_from(error)));
    is_all_lost_ = true;
    return;
  }
  std::vector<TensorList> lists(files_.size());
  run_concurrently(files_.size(), kHeadersAtOnce,
                   [&](std::size_t i) { lists[i] = read_header(files_[i]); });
  Findings own;
  for (std::size_t i = 0; i < files_.size(); ++i) merge(i, std::move(lists[i]), own);
  note_stale_entries(own);
  unwrap(own);
  is_sound_ = own.error_count() == 0;
  for (const Finding& finding : own.all()) findings.add(finding);
}

void WeightFiles::choose_files() {
  for (const std::string_view single : weight_file_names(layout_)) {
    if (repository_.has(index_name(single))) {
      entry_file_ = index_name(single);
      read_index();
      // Saving a model again as one file can leave its old index behind.
      const auto is_present = [&](const File& shard) { return repository_.has(shard.name); };
      if (!repository_.has(single) || std::ranges::any_of(files_, is_present)) return;
      index_ = {};
      files_.clear();
    }
    if (repository_.has(single)) {
      entry_file_ = single;
      files_.push_back({.name = entry_file_});
      return;
    }
  }
  explain_absence();
}

void WeightFiles::read_index() {
  const std::string path = fetch_text_file(repository_, entry_file_);
  index_ = parse_shard_index(read_text_file(path), path);
  for (const std::string& shard : index_.shards) {
    if (!is_safe_relative_path(shard)) {
      throw Fault(fmt::format("names \"{}\", which is not a file inside the model's folder",
                              excerpt(shard)),
                  "put the shards beside the index, and name them there without a path");
    }
    files_.push_back({.name = shard});
  }
}

void WeightFiles::explain_absence() const {
  const std::vector<std::string> names = repository_.list();
  refuse_gguf_only(names);
  const std::string index = index_name(entry_file_);
  const auto other = std::ranges::find_if(names, [](const std::string& name) {
    return name.ends_with(".safetensors") && name.find('/') == std::string::npos;
  });
  if (other == names.end()) fail<Fault>("is missing, and so is {}: there are no weights", index);
  const bool is_shard = other->find("-of-") != std::string::npos;
  throw Fault(fmt::format("is missing, and so is {}, though there is {}", index, excerpt(*other)),
              is_shard ? fmt::format("download {}, which says what each shard holds", index)
                       : fmt::format("if that holds the weights, name it {}", entry_file_));
}

TensorList WeightFiles::read_header(File& file) const {
  try {
    if (!repository_.has(file.name)) fail<Fault>("is missing, though {} lists it", entry_file_);
    const std::unique_ptr<FileReader> reader = repository_.open(file.name);
    file.size = reader->size();
    return file.name.ends_with(".bin") ? read_torch_archive(*reader) : read_safetensors(*reader);
  } catch (const Error& error) {
    return {.findings = {finding_from(error)}, .is_whole = false};
  }
}

void WeightFiles::merge(int file, TensorList list, Findings& findings) {
  const std::string& name = files_[file].name;
  files_[file].is_listed = list.is_whole;
  for (Finding& finding : list.findings) {
    findings.add(about_file(repository_, name, std::move(finding)));
  }
  auto hint = tensors_.end();  // headers are mostly in the order of their names
  for (auto& [tensor, info] : list.tensors) {
    info.file = file;
    const std::size_t count = tensors_.size();
    hint = tensors_.try_emplace(hint, std::move(tensor), std::move(info));
    const auto entry = hint++;
    if (tensors_.size() > count) continue;
    // The name is taken, and try_emplace has left `info` alone. The index says which copy counts.
    const int chosen = index_.shard_of(entry->first);
    if (entry->second.file == file || chosen < 0) {
      findings.add(about_file(
          repository_, name,
          {.severity = Severity::kError,
           .message = fmt::format("repeats tensors that {} holds", file_of(entry->second))}));
    } else if (chosen == file) {
      entry->second = std::move(info);  // NOLINT(bugprone-use-after-move)
    }
  }
}

// Only a note, since whatever needs such a tensor reports it as missing.
void WeightFiles::note_stale_entries(Findings& findings) const {
  std::vector<const ShardIndex::Entry*> stale;
  auto held = tensors_.begin();
  for (const ShardIndex::Entry& entry : index_.entries) {
    while (held != tensors_.end() && held->first < entry.tensor) ++held;
    const bool is_held = held != tensors_.end() && held->first == entry.tensor;
    if (!is_held && files_[entry.shard].is_listed) stale.push_back(&entry);
  }
  if (stale.empty()) return;
  findings.note(repository_.display_name(entry_file_), excerpt(stale[0]->tensor),
                fmt::format("is listed, but {} does not hold it ({} such in all)",
                            files_[stale[0]->shard].name, stale.size()),
                "take the index and the shards from one revision of the model");
}

void WeightFiles::unwrap(Findings& findings) {
  const std::optional<Renaming> first = unwrap_names(tensors_);
  if (!first) return;
  // The index has the stored names, so it no longer says what an unread shard held.
  is_all_lost_ = !std::ranges::all_of(files_, &File::is_listed);
  findings.note(repository_.display_name(entry_file_), excerpt(first->stored),
                fmt::format("was saved under an extra prefix, and is read as {}; so are others "
                            "like it",
                            excerpt(first->read_as)));
}

bool WeightFiles::is_lost(std::string_view tensor) const {
  if (tensors_.contains(tensor)) return false;
  if (is_all_lost_) return true;
  if (files_.empty()) return false;
  const int file = index_.entries.empty() ? 0 : index_.shard_of(tensor);
  return file >= 0 && !files_[file].is_listed;
}

void WeightFiles::map() {
  if (!is_sound_) {
    fail("{}: the weights are missing or damaged; `outrider check` lists the faults",
         repository_.display_name(entry_file_));
  }
  std::vector<std::string> names;
  for (const File& file : files_) names.push_back(file.name);
  std::vector<std::string> paths;
  naming_file(repository_, "", [&] { paths = repository_.fetch_weights(names); });
  for (std::size_t i = 0; i < files_.size(); ++i) {
    File& file = files_[i];
    if (file.mapping) continue;
    naming_file(repository_, file.name, [&] {
      const LocalFile local(paths[i]);
      if (local.size() != file.size) {
        throw Fault(fmt::format("had {} bytes when it was checked, and has {} now", file.size,
                                local.size()),
                    "wait for whatever is writing it, and run again");
      }
      file.mapping = std::make_unique<MappedFile>(local);
    });
  }
}

void WeightFiles::require_unchanged() const {
  for (const File& file : files_) {
    if (!file.mapping || !file.mapping->has_changed()) continue;
    fail("{}: changed while it was being loaded; wait for whatever is writing it, and run again",
         repository_.display_name(file.name));
  }
}

std::span<const std::byte> WeightFiles::bytes_of(const TensorInfo& tensor) const {
  const File& file = files_[tensor.file];
  OUTRIDER_ASSERT(file.mapping != nullptr && tensor.offset + tensor.bytes <= file.size);
  return file.mapping->bytes().subspan(tensor.offset, tensor.bytes);
}

}  // namespace outrider
