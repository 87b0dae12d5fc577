#include "cli/flags/argument_parser.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/error.h"

namespace outrider {
namespace {

constexpr std::size_t kHelpColumn = 36;
constexpr std::size_t kHelpWidth = 100;

std::string wrapped(const std::string& text) {
  std::string result = text;
  for (std::size_t line = 0; result.size() - line > kHelpWidth - kHelpColumn;) {
    const std::size_t space = result.rfind(' ', line + kHelpWidth - kHelpColumn);
    if (space == std::string::npos || space < line) break;
    result[space] = '\n';
    line = space + 1;
  }
  return result;
}

class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() { column_width(kHelpColumn); }

  std::string make_option_name(const CLI::Option* option, bool positional) const override {
    std::string names;
    for (const std::string& name : option->get_lnames()) {
      names += (names.empty() ? "--" : ", --") + name;
    }
    return positional ? option->get_name(true, false) : names;
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string type = option->get_type_name();
    return type.empty() ? "" : " " + type;
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    return wrapped(option->get_description());
  }
};

CLI::Option* add_reader(CLI::App& command, const std::string& name, const char* help,
                        FlagGroup::Reader read, Findings& verdicts) {
  CLI::callback_t read_all = [name, read = std::move(read), &verdicts](const CLI::results_t& all) {
    for (const std::string& value : all) {
      try {
        read(value);
      } catch (const Error& error) {
        verdicts.error("", name, error.what(), "");
      }
    }
    return true;
  };
  return command.add_option(name, std::move(read_all), help)->take_all();
}

}  // namespace

void FlagGroup::positional(const char* name, const char* help, Reader read) const {
  add_reader(*command_, name, help, std::move(read), *verdicts_);
}

void FlagGroup::add(const char* name, Takes takes, const char* type, const char* help,
                    Reader read) const {
  add_reader(*command_, name, help, std::move(read), *verdicts_)->type_name(type)->group(heading_);
  declared_->push_back({name, takes});
}

void FlagGroup::toggle(const char* names, const char* help, bool& on) const {
  const CLI::Option* option = command_->add_flag(names, on, help)->group(heading_);
  for (const std::string& name : option->get_lnames()) {
    declared_->push_back({"--" + name, Takes::kNothing});
  }
}

ArgumentParser::ArgumentParser(const std::string& summary, const std::string& footer,
                               std::string (*describe_version)(), Findings& verdicts)
    : app_(std::make_unique<CLI::App>(summary + "\n", "outrider")), verdicts_(verdicts) {
  app_->formatter(std::make_shared<HelpFormatter>());
  app_->footer(footer);
  app_->set_help_flag("-h,--help", "Show this help");
  app_->set_version_flag("--version", describe_version, "Show the version, kernel sets and GPUs");
  app_->require_subcommand(0, 1);
}

ArgumentParser::~ArgumentParser() = default;

FlagGroup ArgumentParser::add_command(const std::string& name, const std::string& summary,
                                      const std::string& examples) {
  CLI::App* command = app_->add_subcommand(name, summary)->footer("Examples:\n" + examples);
  return {*command, "Options", verdicts_, declared_};
}

ArgumentParser::Result ArgumentParser::parse(std::span<const std::string> arguments) {
  const std::string name = arguments.empty() ? "" : arguments.front();
  const auto commands = app_->get_subcommands([&](CLI::App* c) { return c->get_name() == name; });
  if (commands.empty() && !(name == "-h" || name == "--help" || name == "--version")) {
    verdicts_.error("", name, arguments.empty() ? "no command was given" : "unknown command",
                    "`outrider --help` lists the commands");
    return {};
  }

  try {
    app_->parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
    return {.complete = true};
  } catch (const CLI::CallForHelp&) {
    return {.help = app_->help()};
  } catch (const CLI::CallForVersion& version) {
    return {.help = fmt::format("{}\n", version.what())};
  } catch (const CLI::ExtrasError& error) {
    verdicts_.error("", "", error.what(), "put quotes around text that holds spaces");
  } catch (const CLI::ParseError& error) {
    verdicts_.error("", "", error.what(), "");
  }
  return {};
}

}  // namespace outrider
