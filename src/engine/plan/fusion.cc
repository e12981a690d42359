#include "engine/plan/fusion.h"

#include "engine/plan/fusion_rules.h"

namespace anygpu {
namespace {

using Kind = Operand::Kind;

// For each term, a number that depends on what it computes and not on where it stands.
std::vector<uint64_t> fingerprints(const std::vector<Fusion::Term>& terms) {
  std::vector<uint64_t> prints;
  for (const Fusion::Term& term : terms) {
    uint64_t print = mix(term.per_row, term.function ? term.function->structure().low : 1);
    for (const Fusion::Input& input : term.inputs) {
      print = mix(print, static_cast<int>(input.kind) * 256 + static_cast<int>(input.dtype));
      if (input.term) print = mix(print, prints[input.term.index] + input.term.result);
      if (input.kind == Kind::kLoad) print = mix(print, input.operand->view.layout.rank());
    }
    prints.push_back(print);
  }
  return prints;
}

}  // namespace

Fusion::Fusion(const Dataflow& flow, const NodeList& members) {
  for (const int index : members) {
    const Node& node = flow.nodes()[index];
    if (!anchor_ || (node.kind != Node::Kind::kMap && !anchor_->is_generator())) anchor_ = &node;
  }
  terms_.reserve(members.size() + 1);
  NodeList last_terms;
  const auto find_source = [&](const Operand& operand) -> Source {
    const int* member = std::find(members.begin(), members.end(), operand.source.index);
    if (member == members.end()) return {};
    return {last_terms[member - members.begin()], operand.source.result};
  };
  for (const int index : members) {
    const Node& node = flow.nodes()[index];
    last_terms.push_back(add_terms(node, find_source));
    for (int result = 0; result < node.outputs.size(); ++result) {
      if (node.kind == Node::Kind::kRun || is_stored(flow.facts(index).results[result], members)) {
        stores_.push_back({{last_terms.back(), result}, &node.outputs[result]});
      }
    }
  }
  normalize();
}

Fusion::Fusion(const Node& node) : anchor_(&node) {
  const int last = add_terms(node, [](const Operand&) { return Source(); });
  for (int result = 0; result < node.outputs.size(); ++result) {
    stores_.push_back({{last, result}, &node.outputs[result]});
  }
  normalize();
}

int Fusion::add_terms(const Node& node, FunctionRef<Source(const Operand&)> find_source) {
  const int first = static_cast<int>(terms_.size());
  for (const Step& step : node.steps) {
    Term term{&node, step.function.get(), {}, step.results, step.first_word};
    term.per_row = node.count != anchor_->count;
    for (const Operand& operand : step.operands) {
      Source source;
      if (operand.kind == Kind::kStep)
        source = {first + operand.source.index, operand.source.result};
      if (operand.kind == Kind::kLoad) source = find_source(operand);
      if (source) term.passes = std::max(term.passes, terms_[source.index].passes);
      term.inputs.push_back(
          {source ? Kind::kStep : operand.kind, operand.view.dtype, &operand, 0, source});
    }
    terms_.push_back(term);
  }
  if (node.kind == Node::Kind::kReduce) {
    Term term{.node = &node, .results = node.reducer.types, .per_row = true};
    term.passes = terms_.back().passes + 1;
    for (int part = 0; part < term.results.size(); ++part) {
      const Source state{static_cast<int>(terms_.size()) - 1, part};
      term.inputs.push_back({Kind::kStep, term.results[part], nullptr, 0, state});
    }
    terms_.push_back(term);
  }
  return static_cast<int>(terms_.size()) - 1;
}

// Terms, bindings and words are numbered as a walk from the stores meets them.
void Fusion::normalize() {
  if (stores_.size() > 1 && anchor_->kind != Node::Kind::kRun) {
    const std::vector<uint64_t> prints = fingerprints(terms_);
    std::stable_sort(stores_.begin(), stores_.end(), [&](const Store& a, const Store& b) {
      return prints[a.term.index] < prints[b.term.index];
    });
  }
  std::vector<Term> arrived;
  arrived.swap(terms_);
  terms_.reserve(arrived.size());
  std::vector<int> placed(arrived.size(), -1);
  for (int term = 0; term < arrived.size(); ++term) {
    if (arrived[term].node->is_generator()) place_term(term, arrived, placed);
  }
  for (Store& store : stores_) store.term.index = place_term(store.term.index, arrived, placed);
  for (Store& store : stores_) store.binding = bind(store.view->value);
  compute_key();
}

int Fusion::place_term(int index, const std::vector<Term>& arrived, std::vector<int>& placed) {
  if (placed[index] >= 0) return placed[index];
  Term term = arrived[index];
  for (Input& input : term.inputs) {
    if (input.kind == Kind::kStep) {
      input.term.index = place_term(input.term.index, arrived, placed);
    } else if (input.kind == Kind::kScalar) {
      input.place = words_.size();
      words_.push_back(input.operand->word);
      if (size_of(input.dtype) == 8) words_.push_back(input.operand->word + 1);
    } else if (input.kind != Kind::kCoordinate) {
      input.place = bind(input.operand->view.value);
    }
  }
  term.first_word = words_.size();
  const size_t arguments = term.function ? term.function->arguments().size() : 0;
  for (int i = 0; i < arguments; ++i) words_.push_back(term.graph_word + i);
  terms_.push_back(term);
  return placed[index] = static_cast<int>(terms_.size()) - 1;
}

int Fusion::bind(int value) {
  if (!bindings_.contains(value)) bindings_.push_back(value);
  return static_cast<int>(std::find(bindings_.begin(), bindings_.end(), value) - bindings_.begin());
}

void Fusion::compute_key() {
  Hasher hasher;
  hasher.add(anchor_->kind, anchor_->count, anchor_->plan, anchor_->generator.key, words_.size());
  for (const Term& term : terms_) {
    hasher.add(term.results, term.per_row, term.first_word, term.inputs.size());
    if (term.function) hasher.add(term.function->digest());
    if (term.is_reduction()) hasher.add(term.node->reducer);
    for (const Input& input : term.inputs) {
      hasher.add(input.kind, input.dtype, input.place, input.term);
      if (input.kind == Kind::kStep || input.kind == Kind::kScalar) continue;
      hasher.add(input.operand->view.layout, input.operand->wanted);
    }
  }
  for (const Store& store : stores_) {
    hasher.add(store.term, store.binding, store.view->dtype, store.view->layout);
  }
  key_ = hasher.finish();
}

}  // namespace anygpu
