#include "checkpoint/locate.h"

#include <filesystem>

#include "checkpoint/formats/impostors.h"
#include "checkpoint/hub/hub_repository.h"
#include "checkpoint/hub/settings.h"

namespace outrider {
namespace {

namespace fs = std::filesystem;

std::string clean_subfolder(std::string subfolder) {
  while (subfolder.ends_with('/')) subfolder.pop_back();
  if (subfolder.starts_with("./")) subfolder.erase(0, 2);
  if (subfolder.empty() || is_safe_relative_path(subfolder)) return subfolder;
  throw Fault(fmt::format("the subfolder \"{}\" is not inside it", excerpt(subfolder)),
              "give the subfolder as a relative path without \"..\"");
}

}  // namespace

std::unique_ptr<Repository> locate(const CheckpointSource& source) {
  const std::string path = hub::expand_home(source.name);
  const std::string subfolder = clean_subfolder(source.subfolder);
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return open_folder(join_path(path, subfolder));

  if (path.ends_with(".gguf")) throw gguf_fault("names a GGUF file");
  if (fs::is_regular_file(status)) {
    refuse_impostor(LocalFile(path));
    throw Fault("is a file, not a model's folder", "name the folder that holds config.json");
  }
  if (error == std::errc::permission_denied) {
    throw Fault("cannot be opened: permission denied", "give this user the right to read it");
  }
  if (hub::is_repository_name(path)) {
    return hub::open_repository(
        path, source.revision, subfolder,
        hub::Settings::from_environment(source.download_folder, source.token));
  }
  if (path.find("GGUF:") != std::string::npos) throw gguf_fault("names a GGUF file on the hub");
  throw Fault("is neither a folder nor a Hugging Face name",
              "check the path, or give a name of the form publisher/model");
}

}  // namespace outrider
