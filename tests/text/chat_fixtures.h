#pragma once

#include <map>
#include <string>

#include "fixtures.h"
#include "support/files.h"

namespace outrider::testing {

using Files = std::map<std::string, std::string>;

constexpr std::string_view kHello = R"({"messages": [{"role": "user", "content": "Hi"}]})";
constexpr std::string_view kHelloWithTool =
    R"({"messages": [{"role": "user", "content": "Hi"}], "tools": [{"function": {"name": "f"}}]})";

inline std::string tokenizer_text() {
  return read_text_file(conformance_path("text/tokenizers/smollm2/tokenizer.json"));
}
inline std::string tekken_text() {
  return read_text_file(conformance_path("text/tokenizers/tekken/tekken.json"));
}

inline TextCodec load(const Files& files, const TextOptions& options = {}) {
  const TemporaryFolder folder;
  for (const auto& [name, text] : files) folder.write(name, text);
  return load_text_codec(files_in(folder.path()), options);
}

inline TextCodec load_with_tokenizer(Files files, const TextOptions& options = {}) {
  files["tokenizer.json"] = tokenizer_text();
  return load(files, options);
}

inline TextCodec with_template(const std::string& source) {
  return load_with_tokenizer({{"chat_template.jinja", source}});
}

inline TextCodec tekken_of_version(const std::string& version) {
  Json file = parse_json(tekken_text(), "tekken.json");
  file["config"]["version"] = version;
  if (version != "v15") file.erase("model_settings_builder");
  return load({{"tekken.json", dump_json(file)}});
}

inline ChatPrompt encode(const TextCodec& codec, Json request,
                         std::optional<std::time_t> now = {}) {
  for (const char* key : {"messages", "tools", "documents", "chat_template_kwargs"}) request[key];
  ChatOptions options{.tools = &request["tools"],
                      .documents = &request["documents"],
                      .template_kwargs = &request["chat_template_kwargs"],
                      .add_generation_prompt = request.value("add_generation_prompt", true),
                      .continue_final_message = request.value("continue_final_message", false),
                      .now = now};
  if (request.contains("reasoning_effort"))
    options.reasoning_effort = request["reasoning_effort"].get<std::string>();
  return codec.chat->encode(request["messages"], options);
}

inline std::string prompt(const TextCodec& codec, std::string_view request = kHello) {
  return encode(codec, parse_json(request, "request")).text;
}

}  // namespace outrider::testing
