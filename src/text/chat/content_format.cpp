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

// The parameters of `macro` to which some call passes one of `contents`.
Names parameters_given(const Node& macro, const Nodes& calls, const Names& contents) {
  Names parameters;
  for (const Node* call : calls) {
    if (call->children[0].kind != Kind::kVariable || call->children[0].name != macro.name) continue;
    for (std::size_t i = 1; i < call->children.size(); ++i) {
      const Node& argument = call->children[i];
      if (argument.kind == Kind::kNamed) {
        if (reads(argument.children[0], contents)) parameters.insert(argument.name);
      } else if (i < macro.children.size() && reads(argument, contents)) {
        parameters.insert(macro.children[i].name);
      }
    }
  }
  return parameters;
}

// Whether a loop goes over one of `contents`, or over one of the `variables` that hold one.
bool loops_over(const Node& node, const Nodes& calls, const Names& contents,
                const Names& variables) {
  if (node.kind == Kind::kMacro) {
    return loops_over(node.children[0], calls, contents, parameters_given(node, calls, contents));
  }
  if (node.kind == Kind::kFor &&
      (reads(node.children[1], contents) || variables.contains(path_of(node.children[1])))) {
    return true;
  }
  return std::any_of(node.children.begin(), node.children.end(), [&](const Node& child) {
    return loops_over(child, calls, contents, variables);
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
  return loops_over(root, all_of_kind(root, Kind::kCall), contents, {"content"})
             ? ContentFormat::kParts
             : ContentFormat::kString;
}

}  // namespace outrider::chat
