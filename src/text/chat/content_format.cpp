#include "text/chat/content_format.h"

#include <algorithm>
#include <set>

namespace outrider::chat {
namespace {

using jinja::Node;
using Kind = Node::Kind;
using Names = std::set<std::string>;
using Nodes = std::vector<const Node*>;

void collect(const Node& node, Kind kind, Nodes& found) {
  if (node.kind == kind) found.push_back(&node);
  for (const Node& child : node.children) collect(child, kind, found);
}

Nodes all_of_kind(const Node& root, Kind kind) {
  Nodes found;
  collect(root, kind, found);
  return found;
}

// The expression beneath any filters, tests and slices.
const Node& core_of(const Node& node) {
  const bool wraps =
      node.kind == Kind::kFilter || node.kind == Kind::kTest || node.kind == Kind::kSlice;
  return wraps ? core_of(node.children[0]) : node;
}

// "a" or "a.b", with a['b'] read as a.b; empty for other expressions.
std::string path_of(const Node& node) {
  if (node.kind == Kind::kVariable) return node.name;
  const bool has_key = node.kind == Kind::kSubscript && node.children[1].value.is_string();
  if ((node.kind != Kind::kAttribute && !has_key) || node.children[0].kind != Kind::kVariable)
    return {};
  return node.children[0].name + "." + (has_key ? node.children[1].value.string() : node.name);
}

bool reads(const Node& expression, const Names& names) {
  const std::string path = path_of(core_of(expression));
  return !path.empty() && names.contains(path);
}

// `messages`, and every variable or namespace attribute that is assigned some of it.
Names names_of_messages(const Node& root) {
  constexpr int kMaxAliasChain = 16;
  const Nodes assignments = all_of_kind(root, Kind::kSet);
  Names names = {"messages"};
  for (int round = 0; round < kMaxAliasChain; ++round) {
    for (const Node* assignment : assignments) {
      const std::string target = path_of(assignment->children[0]);
      const Node& value = assignment->children[1];
      if (reads(value, names)) names.insert(target);
      if (value.kind != Kind::kCall || path_of(value.children[0]) != "namespace") continue;
      for (const Node& argument : value.children) {
        if (argument.kind == Kind::kNamed && reads(argument.children[0], names)) {
          names.insert(target + "." + argument.name);
        }
      }
    }
  }
  return names;
}

// The arguments in which calls pass one of `contents`, as "function.1" or "function.keyword".
Names arguments_holding(const Names& contents, const Node& root) {
  Names arguments;
  for (const Node* call : all_of_kind(root, Kind::kCall)) {
    const Node& function = call->children[0];
    for (std::size_t i = 1; function.kind == Kind::kVariable && i < call->children.size(); ++i) {
      const Node& argument = call->children[i];
      const bool is_named = argument.kind == Kind::kNamed;
      if (!reads(is_named ? argument.children[0] : argument, contents)) continue;
      arguments.insert(function.name + "." + (is_named ? argument.name : std::to_string(i)));
    }
  }
  return arguments;
}

Names parameters_among(const Names& arguments, const Node& macro) {
  Names parameters;
  for (std::size_t i = 1; i < macro.children.size(); ++i) {
    const std::string& name = macro.children[i].name;
    if (arguments.contains(macro.name + "." + name) ||
        arguments.contains(macro.name + "." + std::to_string(i))) {
      parameters.insert(name);
    }
  }
  return parameters;
}

// Whether a loop goes over one of `contents`, or over one of the `variables` that hold one.
bool loops_over(const Node& node, const Names& arguments, const Names& contents,
                const Names& variables) {
  if (node.kind == Kind::kMacro) {
    return loops_over(node.children[0], arguments, contents, parameters_among(arguments, node));
  }
  if (node.kind == Kind::kFor &&
      (reads(node.children[1], contents) || variables.contains(path_of(node.children[1])))) {
    return true;
  }
  return std::any_of(node.children.begin(), node.children.end(), [&](const Node& child) {
    return loops_over(child, arguments, contents, variables);
  });
}

}  // namespace

ContentFormat content_format_of(const Node& root) {
  const Names messages = names_of_messages(root);
  Names contents;
  for (const Node* loop : all_of_kind(root, Kind::kFor)) {
    if (reads(loop->children[1], messages))
      contents.insert(path_of(loop->children[0]) + ".content");
  }
  return loops_over(root, arguments_holding(contents, root), contents, {"content"})
             ? ContentFormat::kParts
             : ContentFormat::kString;
}

}  // namespace outrider::chat
