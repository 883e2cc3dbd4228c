// Writing a Loop:
//
//   LoopBuilder loop(builder, steps);
//   const Value total = loop.carry(start);
//   loop.pass_on(total, total + loop.each_of(rows));
//   const Value sum = std::move(loop).finish().carries[0];
#pragma once

#include <map>
#include <vector>

#include "tracer/ir/loop.h"

namespace weft::ir {

// Its functions take values from around the loop and give values of the body, in any order.
class LoopBuilder {
 public:
  LoopBuilder(Builder& outer, Size steps, bool reverse = false)
      : outer_(outer), steps_(steps), reverse_(reverse) {}

  Builder& body() { return body_; }

  // A value that starts as `initial`. Each needs a pass_on().
  Value carry(Value initial);
  // The step's slice of `sequence`.
  Value each_of(Value sequence);
  Value constant(Value value);
  // The step's number, as an int64 scalar.
  Value step();

  void pass_on(Value carry, Value next);
  // Gives its place among the stacks.
  std::size_t stack(Value value);

  // Values around the loop, in the order in which they were asked for.
  struct Results {
    std::vector<Value> carries;
    std::vector<Value> stacks;
  };
  // The body may have checks. They become checks after the loop, on what it found at each step.
  Results finish() &&;

 private:
  struct Link {
    Value outside;
    Value inside;
  };

  Value link(std::vector<Link>& links, Value outside, const Type& type);

  Builder& outer_;
  Size steps_;
  bool reverse_;
  Builder body_;
  std::vector<Link> carries_;
  std::vector<Link> sequences_;
  std::vector<Link> constants_;
  std::map<ValueId, Value> next_;  // By carry.
  std::vector<Value> stacks_;
  Value step_;
};

}  // namespace weft::ir
