#include "engine/launch/codegen.h"

#include <numeric>

#include "base/error.h"
#include "engine/plan/fusion_rules.h"
#include "engine/plan/inlining.h"
#include "ir/elements.h"
#include "kernels/column_sums.h"
#include "kernels/map.h"

namespace anygpu {
namespace {

using Kind = Operand::Kind;
using Input = Fusion::Input;
using Term = Fusion::Term;

ir::Array array_of(int binding, DType dtype) {
  return ir::Array::global(binding, ir::stored_type(dtype));
}

// The element that these stored bits are, where they may be of another type or have spare bits.
Value from_bits(Value bits, DType dtype) {
  if (size_of(dtype) < 4) return ir::decode(bits & ((1 << (8 * size_of(dtype))) - 1), dtype);
  return bitcast(bits, compute_type(dtype));
}

// Exactly what storing `x` as one dtype and loading it as another would give.
Value hand_over(Value x, DType stored, DType loaded) {
  return stored == loaded ? ir::round_to(x, stored) : from_bits(ir::encode(x, stored), loaded);
}

Value scalar_argument(int first_word, DType dtype) {
  const auto word = [&](uint64_t index) {
    return ir::Builder::current().emit(
        {.op = ir::Op::kArgument, .type = DType::kUInt32, .immediate = index});
  };
  const Value low = word(first_word);
  if (size_of(dtype) < 8) return from_bits(low, dtype);
  const Value high = convert(word(first_word + 1), DType::kUInt64) << 32;
  return from_bits(convert(low, DType::kUInt64) | high, dtype);
}

// The terms' values at one index, each computed when it is first asked for.
class Evaluator {
 public:
  // `rows` has the per-row terms, where this one has those per element.
  Evaluator(const Fusion& fusion, ir::Index index, Evaluator* rows = nullptr)
      : fusion_(fusion), index_(std::move(index)), rows_(rows), values_(fusion.terms().size()) {}

  void set(int term, const Values& values) { values_[term] = values; }
  void set_loaded(const Input& input, Value bits) { loads_.emplace_back(&input, bits); }

  const Values& evaluate(int index) {
    const Term& term = fusion_.terms()[index];
    if (term.per_row && rows_) return rows_->evaluate(index);
    if (!values_[index].empty()) return values_[index];
    invariant(term.function != nullptr, "a fused kernel uses a result before it exists");
    SmallVector<ir::Array> tables;
    for (const Input& input : term.inputs) {
      if (input.kind == Kind::kTable) tables.push_back(array_of(input.place, input.dtype));
    }
    return values_[index] = term.function->replay(inputs(term), tables, term.first_word);
  }

  Values inputs(const Term& term) {
    Values values;
    for (const Input& input : term.inputs) {
      if (input.kind != Kind::kTable) values.push_back(value_of(input));
    }
    return values;
  }

  Value load_bits(const Input& input) {
    for (const auto& [other, bits] : loads_) {
      const bool same =
          other->dtype == input.dtype && same_elements(other->operand->view, input.operand->view);
      if (same) return bits;
    }
    const Value bits = array_of(input.place, input.dtype).load(address(input.operand->view.layout));
    set_loaded(input, bits);
    return bits;
  }

  // Loads everything before it stores anything, so that a tensor can be updated in place.
  void store(bool per_row) {
    std::vector<std::pair<const Fusion::Store*, Value>> results;
    for (const Fusion::Store& store : fusion_.stores()) {
      if (fusion_.terms()[store.term.index].per_row != per_row) continue;
      results.emplace_back(&store, evaluate(store.term.index)[store.term.result]);
    }
    for (const auto& [store, value] : results) {
      const View& view = *store->view;
      array_of(store->binding, view.dtype)
          .store(address(view.layout), ir::encode(value, view.dtype));
    }
  }

 private:
  Value value_of(const Input& input) {
    switch (input.kind) {
      case Kind::kLoad:
        return ir::decode(load_bits(input), input.dtype);
      case Kind::kCoordinate:
        if (input.dtype == DType::kInt64) ir::will_reach(ir::kWideReach);
        return ir::convert_index(address(input.operand->view.layout), input.dtype);
      case Kind::kScalar:
        return scalar_argument(input.place, input.dtype);
      default:
        return hand_over(evaluate(input.term.index)[input.term.result],
                         fusion_.terms()[input.term.index].results[input.term.result], input.dtype);
    }
  }

  Value address(const Layout& layout) {
    for (const auto& [other, value] : addresses_) {
      if (*other == layout) return value;
    }
    return addresses_.emplace_back(&layout, ir::address(layout, index_)).second;
  }

  const Fusion& fusion_;
  ir::Index index_;
  Evaluator* rows_;
  std::vector<Values> values_;
  std::vector<std::pair<const Layout*, Value>> addresses_;
  std::vector<std::pair<const Input*, Value>> loads_;
};

// The widest vectors that no view's rows end in the middle of.
int map_lanes(const Fusion& fusion, const DeviceInfo& device) {
  int64_t common = fusion.anchor().count;
  const auto fit = [&](const Layout& layout) {
    if (layout.rank() > 0) common = std::gcd(common, layout.shape.back());
    return layout.rank() > 0 && layout.strides.back() != 0;
  };
  for (const Fusion::Store& store : fusion.stores()) fit(store.view->layout);
  for (const Term& term : fusion.terms()) {
    SmallVector<bool> varies;
    for (const Input& input : term.inputs) {
      if (input.kind == Kind::kTable) continue;
      const bool viewed = input.kind == Kind::kLoad || input.kind == Kind::kCoordinate;
      varies.push_back(viewed ? fit(input.operand->view.layout) : input.kind == Kind::kStep);
    }
    if (term.function->diverges(varies)) return 1;
  }
  return lanes_for(common, device);
}

const Input* transposed_input(const Fusion& fusion) {
  for (const Term& term : fusion.terms()) {
    for (const Input& input : term.inputs) {
      if (input.kind == Kind::kLoad && reads_across_lines(input.operand->view.layout))
        return &input;
    }
  }
  return nullptr;
}

Grid build_map(const Fusion& fusion, const DeviceInfo& device) {
  const Input* staged =
      device.architecture == Architecture::kCpu ? nullptr : transposed_input(fusion);
  if (!staged) {
    return emit_map(device, fusion.anchor().count, map_lanes(fusion, device),
                    [&](const ir::Index& index) { Evaluator(fusion, index).store(false); });
  }
  const std::optional<Transposition> space = find_transposition(staged->operand->view.layout);
  return emit_transposed_map(
      device, space.value(), compute_type(ir::stored_type(staged->dtype)),
      [&](const ir::Index& index) { return Evaluator(fusion, index).load_bits(*staged); },
      [&](const ir::Index& index, Value bits) {
        Evaluator elements(fusion, index);
        elements.set_loaded(*staged, bits);
        elements.store(false);
      });
}

Grid build_reduction(const Fusion& fusion, const DeviceInfo& device) {
  const std::vector<Term>& terms = fusion.terms();
  int last_pass = 0;
  for (const Term& term : terms) {
    if (!term.per_row) last_pass = std::max(last_pass, term.passes);
  }
  Reduction reduction(fusion.anchor().plan, device);
  Evaluator rows(fusion, reduction.row());
  for (int pass = 0; pass <= last_pass; ++pass) {
    std::vector<int> reductions;
    std::vector<const Reducer*> reducers;
    for (int index = 0; index < terms.size(); ++index) {
      const Term& term = terms[index];
      if (term.is_reduction() && term.passes == pass + 1) {
        reductions.push_back(index);
        reducers.push_back(&term.node->reducer);
      }
      // What the elements need of their row is computed ahead of the loop.
      for (const Input& input : term.inputs) {
        const bool spread = !term.per_row && input.term && terms[input.term.index].per_row;
        if (spread && term.passes == pass) rows.evaluate(input.term.index);
      }
    }
    const std::vector<Values> totals = reduction.pass(reducers, [&](const ir::Index& index) {
      Evaluator elements(fusion, index, &rows);
      std::vector<Values> states;
      states.reserve(reductions.size());
      for (const int term : reductions) states.push_back(elements.inputs(terms[term]));
      if (pass == last_pass) elements.store(false);
      return states;
    });
    for (int i = 0; i < reductions.size(); ++i) rows.set(reductions[i], totals[i]);
  }
  reduction.once([&] { rows.store(true); });
  return reduction.grid();
}

// Hands each result of the generator to the elementwise terms, and their values to the reductions.
Grid build_with_epilogue(const Fusion& fusion, Ports& ports) {
  const std::vector<Term>& terms = fusion.terms();
  std::vector<int> reductions;
  std::vector<const Reducer*> reducers;
  int cost = 0;
  for (int index = 0; index < terms.size(); ++index) {
    if (terms[index].function) cost += terms[index].function->cost();
    if (!terms[index].is_reduction()) continue;
    reductions.push_back(index);
    reducers.push_back(&terms[index].node->reducer);
  }
  std::optional<ColumnSums> sums;
  if (!reductions.empty()) {
    const ReducePlan& plan = terms[reductions[0]].node->plan;
    const auto store = [&](const ir::Index& index, const std::vector<Values>& states) {
      Evaluator partials(fusion, index);
      for (int i = 0; i < reductions.size(); ++i) partials.set(reductions[i], states[i]);
      partials.store(true);
    };
    ports.sums = &sums.emplace(reducers, ColumnPieces{plan.pieces(), plan.inner}, store);
  }
  ports.has_long_epilogue = cost > kMostUnrolledCost;
  ports.store = [&](const ir::Index& index, Value result) {
    Evaluator epilogue(fusion, index);
    epilogue.set(0, {result});
    std::vector<Values> states;
    states.reserve(reductions.size());
    for (const int term : reductions) states.push_back(epilogue.inputs(terms[term]));
    if (sums) sums->add(states);
    epilogue.store(false);
  };
  const Generator& generator = fusion.anchor().generator;
  const Grid grid = generator.build(ports);
  invariant(!sums || sums->is_finished(), "the kernel {} left out its sums", generator.name);
  return grid;
}

Grid build_generator(const Fusion& fusion, const DeviceInfo& device) {
  Ports ports{device};
  for (const Input& input : fusion.terms()[0].inputs) {
    // A generator's scalars are the kernel's first argument words, where it reads them itself.
    if (input.kind == Kind::kScalar) continue;
    ir::will_reach(input.operand->view.layout.limit());
    ports.inputs.emplace_back(array_of(input.place, input.dtype), input.dtype,
                              input.operand->wanted, input.operand->view.layout);
  }
  if (fusion.anchor().kind == Node::Kind::kCompute) return build_with_epilogue(fusion, ports);
  for (const Fusion::Store& store : fusion.stores()) {
    const View& view = *store.view;
    ir::will_reach(view.layout.limit());
    ports.outputs.emplace_back(array_of(store.binding, view.dtype), view.dtype, view.dtype,
                               view.layout);
  }
  return fusion.anchor().generator.build(ports);
}

GeneratedKernel build_kernel(ir::Builder& builder, const Fusion& fusion, const DeviceInfo& device) {
  builder.features() = device.features;
  const std::vector<uint32_t> unknown(fusion.words().size());
  builder.add_argument_words(unknown.data(), unknown.size());
  const Node& anchor = fusion.anchor();
  builder.will_reach(anchor.count);
  const bool reduces = anchor.kind == Node::Kind::kReduce;
  const Grid grid = anchor.is_generator() ? build_generator(fusion, device)
                    : reduces             ? build_reduction(fusion, device)
                                          : build_map(fusion, device);
  const char* name = anchor.kernel_name();
  builder.will_reach(grid.groups);
  if (grid.groups > UINT32_MAX) {
    fail(Code::kUnimplemented, "the kernel {} needs {} groups of threads, and a launch can have {}",
         name, grid.groups, UINT32_MAX);
  }
  ir::BuiltKernel built = builder.finish(name, grid.group_size);
  built.arguments.erase(built.arguments.begin(), built.arguments.begin() + fusion.words().size());
  return {std::move(built.program), std::move(built.arguments), grid.groups};
}

}  // namespace

GeneratedKernel generate_kernel(const Fusion& fusion, const DeviceInfo& device) {
  return ir::build_with_fitting_indices(fusion.anchor().narrow_reach, [&](ir::Builder& builder) {
    return build_kernel(builder, fusion, device);
  });
}

}  // namespace anygpu
