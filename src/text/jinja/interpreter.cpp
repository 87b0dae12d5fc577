#include "text/jinja/interpreter.h"

#include <algorithm>
#include <span>

#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/loop.h"
#include "text/jinja/nesting.h"
#include "text/jinja/printing.h"

namespace outrider::jinja {
namespace {

using Kind = Node::Kind;

// Variables. A scope lives on the stack, and its names are borrowed.
class Scope {
 public:
  explicit Scope(const Scope* parent) : parent_(parent) {}

  Value get(std::string_view name) const {
    for (const auto& [key, value] : variables_) {
      if (key == name) return value;
    }
    return parent_ ? parent_->get(name) : Value();
  }

  void set(std::string_view name, const Value& value) {
    for (auto& [key, old] : variables_) {
      if (key == name) return void(old = value);
    }
    variables_.emplace_back(name, value);
  }

  void clear() { variables_.clear(); }

 private:
  const Scope* parent_;
  std::vector<std::pair<std::string_view, Value>> variables_;
};

enum class Flow { kNext, kBreak, kContinue };

class Output {
 public:
  void write(const PromptText& text) {
    check_text_size(text_.size() + text.size());
    charge_.set(2 * (text_.size() + text.size()));  // the bytes, and their marks
    text_.append(text);
  }
  PromptText take() { return std::move(text_); }

 private:
  PromptText text_;
  Budget::Charge charge_;
};

class Interpreter {
 public:
  int line() const { return line_; }

  // The output of `body`, whose variables go into `scope`.
  PromptText capture(const Node& body, Scope& scope) {
    Output out;
    execute(body, scope, out);
    return out.take();
  }

 private:
  Nesting enter(const Node& node) {
    line_ = node.line;
    Budget::check_time();
    return {depth_, kMaxRenderDepth};
  }

  Flow execute(const Node& node, Scope& scope, Output& out) {
    const Nesting level = enter(node);
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::kText:
        out.write(PromptText::markup(node.name));
        break;
      case Kind::kOutput:
        out.write(to_text(evaluate(parts[0], scope)));
        break;
      case Kind::kSet:
        bind(parts[0], evaluate(parts[1], scope), scope);
        break;
      case Kind::kIf:
        for (std::size_t i = 0; i < parts.size(); i += 2) {
          if (evaluate(parts[i], scope).truthy()) return execute(parts[i + 1], scope, out);
        }
        break;
      case Kind::kFor:
        return execute_loop(node, scope, out);
      case Kind::kBreak:
        return Flow::kBreak;
      case Kind::kContinue:
        return Flow::kContinue;
      case Kind::kWith:
        return execute_with(node, scope, out);
      default:
        OUTRIDER_ASSERT(node.kind == Kind::kBody);
        return execute_all(parts, scope, out);
    }
    return Flow::kNext;
  }

  Flow execute_all(const std::vector<Node>& statements, Scope& scope, Output& out) {
    for (const Node& statement : statements) {
      if (const Flow flow = execute(statement, scope, out); flow != Flow::kNext) return flow;
    }
    return Flow::kNext;
  }

  Flow execute_with(const Node& node, const Scope& scope, Output& out) {
    Scope inner(&scope);
    for (const Node& set : std::span(node.children).first(node.children.size() - 1)) {
      bind(set.children[0], evaluate(set.children[1], scope), inner);
    }
    return execute(node.children.back(), inner, out);
  }

  Flow execute_loop(const Node& node, const Scope& scope, Output& out) {
    const Value items = items_to_visit(node, scope);
    const auto loop = std::make_shared<Loop>(items);
    Scope iteration(&scope);
    for (std::size_t index = 0; index < items.length(); ++index) {
      loop->move_to(index);
      iteration.clear();  // a `set` lasts for one iteration
      iteration.set("loop", {loop});
      bind(node.children[0], items.list()[index], iteration);
      if (execute(node.children[3], iteration, out) == Flow::kBreak) break;
    }
    return items.truthy() ? Flow::kNext : execute(node.children[4], iteration, out);
  }

  Value items_to_visit(const Node& loop, const Scope& scope) {
    Value items = evaluate(loop.children[1], scope).iterated();
    const Node& condition = loop.children[2];
    if (condition.kind == Kind::kLiteral && condition.value.truthy()) return items;
    List kept;
    for (const Value& item : items.list()) {
      Scope trial(&scope);
      bind(loop.children[0], item, trial);
      if (evaluate(condition, trial).truthy()) kept.push_back(item);
    }
    return kept;
  }

  void bind(const Node& target, const Value& value, Scope& scope) {
    if (target.kind == Kind::kVariable) return scope.set(target.name, value);
    if (target.kind == Kind::kAttribute) {
      const Value owner = evaluate(target.children[0], scope);
      if (!owner.is_object()) fail("cannot set '{}' on {}", target.name, owner.type_name());
      return owner.object().set_attribute(target.name, value);
    }
    const Value items = value.iterated();
    if (items.length() != target.children.size()) {
      fail("cannot unpack {} values into {} names", items.length(), target.children.size());
    }
    for (std::size_t i = 0; i < items.length(); ++i)
      bind(target.children[i], items.list()[i], scope);
  }

  Value evaluate(const Node& node, const Scope& scope) {
    const Nesting level = enter(node);
    const auto part = [&](std::size_t index) { return evaluate(node.children[index], scope); };
    switch (node.kind) {
      case Kind::kLiteral:
        return node.value;
      case Kind::kVariable:
        return scope.get(node.name);
      case Kind::kAttribute:
        return attribute(part(0), node.name);
      case Kind::kSubscript: {
        const Value subject = part(0);
        return subscript(subject, part(1));
      }
      case Kind::kBinary: {
        const Value left = part(0);
        return operate(node.op, left, part(1));
      }
      case Kind::kNot:
        return !part(0).truthy();
      case Kind::kAnd:
      case Kind::kOr: {
        Value left = part(0);
        return left.truthy() == (node.kind == Kind::kAnd) ? part(1) : left;
      }
      case Kind::kConditional:
        return part(part(1).truthy() ? 0 : 2);
      case Kind::kComparison:
        return compare(node, scope);
      case Kind::kCall:
        return call(node, scope);
      case Kind::kFilter:
      case Kind::kTest:
        return filter_or_test(node, scope);
      case Kind::kCapture: {
        Scope inner(&scope);
        return capture(node.children[0], inner);
      }
      case Kind::kMacro:
        return make_function(
            [this, &node, &scope](const Arguments& args) { return expand(node, scope, args); });
      default:
        return combine(node, scope);
    }
  }

  // For slices and the literals that hold other values.
  Value combine(const Node& node, const Scope& scope) {
    List parts;
    parts.reserve(node.children.size());
    for (const Node& child : node.children) parts.push_back(evaluate(child, scope));
    switch (node.kind) {
      case Kind::kSlice:
        return slice(parts[0], parts[1], parts[2], parts[3]);
      case Kind::kList:
        return parts;
      case Kind::kTuple:
        return Value::tuple(std::move(parts));
      default:
        OUTRIDER_ASSERT(node.kind == Kind::kDict);
    }
    Dict entries;
    for (std::size_t i = 0; i < parts.size(); i += 2) assign(entries, parts[i], parts[i + 1]);
    return entries;
  }

  bool compare(const Node& node, const Scope& scope) {
    Value left = evaluate(node.children[0], scope);
    for (std::size_t i = 1; i < node.children.size(); ++i) {
      const Operator op = node.children[i].op;
      Value right = evaluate(node.children[i].children[0], scope);
      if (!operate(op, left, right).truthy()) return false;
      left = std::move(right);
    }
    return true;
  }

  Arguments arguments_of(const Node& node, const Scope& scope) {
    Arguments arguments;
    for (std::size_t i = 1; i < node.children.size(); ++i) {
      const Node& argument = node.children[i];
      if (argument.kind == Kind::kNamed) {
        arguments.keywords.emplace_back(argument.name, evaluate(argument.children[0], scope));
      } else if (argument.kind == Kind::kSpread) {
        const Value items = evaluate(argument.children[0], scope).iterated();
        for (const Value& item : items.list()) arguments.positional.push_back(item);
      } else if (argument.kind == Kind::kSpreadNamed) {
        const Value entries = evaluate(argument.children[0], scope);
        for (const auto& [name, item] : entries.dict())
          arguments.keywords.emplace_back(name.text(), item);
      } else {
        arguments.positional.push_back(evaluate(argument, scope));
      }
      if (arguments.positional.size() + arguments.keywords.size() > kMaxSpreadArguments) {
        fail("more than {} arguments", kMaxSpreadArguments);
      }
    }
    return arguments;
  }

  Value filter_or_test(const Node& node, const Scope& scope) {
    const Value subject = evaluate(node.children[0], scope);
    const Arguments arguments = arguments_of(node, scope);
    if (node.kind == Kind::kTest) return apply_test(node.name, subject, arguments);
    return apply_filter(node.name, subject, arguments);
  }

  Value call(const Node& node, const Scope& scope) {
    const Node& callee = node.children[0];
    const bool is_method = callee.kind == Kind::kAttribute;
    const Value subject = evaluate(is_method ? callee.children[0] : callee, scope);
    const Value function = is_method ? attribute(subject, callee.name) : subject;
    if (!function.is_object()) {
      if (is_method) fail("{} has no method '{}'", subject.type_name(), callee.name);
      fail("cannot call '{}', which is {}", callee.name, function.type_name());
    }
    return function.object().call(arguments_of(node, scope));
  }

  Value expand(const Node& macro, const Scope& definition, const Arguments& args) {
    const std::size_t count = macro.children.size() - 1;
    Scope extras(&definition);
    Scope scope(&extras);
    Dict other_keywords = args.keywords;
    const auto bind_keyword = [&](std::string_view name) {
      const Value* value = find_named(args.keywords, name);
      if (value) scope.set(name, *value);
      std::erase_if(other_keywords,
                    [&](const auto& entry) { return entry.first.string() == name; });
      return value != nullptr;
    };
    bind_keyword("caller");
    for (std::size_t i = 0; i < count; ++i) {
      const Node& parameter = macro.children[i + 1];
      if (i < args.positional.size()) {
        scope.set(parameter.name, args.positional[i]);
      } else if (!bind_keyword(parameter.name)) {
        scope.set(parameter.name, evaluate(parameter.children[0], scope));
      }
    }
    const auto surplus = args.positional.begin() + std::min(count, args.positional.size());
    extras.set("varargs", List(surplus, args.positional.end()));
    extras.set("kwargs", other_keywords);
    return capture(macro.children[0], scope);
  }

  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

PromptText render(const Node& root, const Dict& variables, std::time_t now, double max_seconds) {
  const Budget budget(max_seconds);
  const Dict functions = global_functions(now);
  Scope scope(nullptr);
  for (const Dict* source : {&functions, &variables}) {
    for (const auto& [name, value] : *source) scope.set(name.string(), value);
  }
  Interpreter interpreter;
  try {
    return interpreter.capture(root, scope);
  } catch (const Rejection&) {
    throw;
  } catch (const Error& error) {
    fail("the chat template failed at line {}: {}", interpreter.line(), error.what());
  }
}

}  // namespace outrider::jinja
