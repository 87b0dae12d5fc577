#include "checkpoint/formats/impostors.h"

#include <algorithm>
#include <cctype>

namespace outrider {
namespace {

bool is_web_page(std::string start) {
  start.erase(0, start.find_first_not_of(" \t\r\n\xef\xbb\xbf"));
  for (char& c : start) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return start.starts_with("<!doctype html") || start.starts_with("<html") ||
         start.starts_with("<?xml");
}

std::string start_of(const FileReader& file) {
  return file.read(0, std::min<std::uint64_t>(file.size(), 256));
}

}  // namespace

void refuse_impostor(const FileReader& file) {
  const std::string start = start_of(file);
  if (start.starts_with("version https://git-lfs")) {
    throw Fault("is a Git LFS pointer, not the file itself",
                "run `git lfs pull` in its folder, or give the model's Hugging Face name instead");
  }
  if (is_web_page(start)) {
    throw Fault("is a web page (HTML or XML), probably an error or a login page saved in its place",
                "download it again from a /resolve/ address, with a token if the model is gated, "
                "or give the model's Hugging Face name instead");
  }
  if (start.starts_with("GGUF")) throw gguf_fault("is a GGUF file");
  if (!start.empty() && start.find_first_not_of('\0') == std::string::npos) {
    throw Fault("begins with nothing but zeros, as an unfinished download does");
  }
}

void refuse_unrecognised(const FileReader& file, std::string problem) {
  if (file.size() == 0) throw Fault("is empty (0 bytes), as a download that never began is");
  refuse_impostor(file);
  const std::string start = start_of(file);
  if (std::ranges::all_of(start, [](unsigned char c) { return std::isprint(c) || c == '\n'; })) {
    problem += fmt::format("; it holds text: \"{}\"", excerpt(start));
  }
  throw Fault(std::move(problem));
}

Fault gguf_fault(std::string_view what_it_is) {
  return Fault(fmt::format("{}, and outrider does not read GGUF", what_it_is),
               "use the safetensors checkpoint that it was made from (its model card names the "
               "base model); --quantization int8 or int4 shrinks that while loading");
}

}  // namespace outrider
