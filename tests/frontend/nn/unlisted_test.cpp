#include <array>
#include <thread>

#include "tests/frontend/nn/expect.h"

namespace weft {
namespace {

// A listed layer, and then a member that is not listed.
template <typename T>
struct Forgetful : nn::Module {
  explicit Forgetful(const std::function<T()>& make = [] { return T(); }) : forgotten(make()) {}

  nn::Linear first{1, 1};
  T forgotten;
  WEFT_MEMBERS(first)
};

template <typename T>
Forgetful<T> forgetting(T value) {
  return Forgetful<T>([&] { return std::move(value); });
}

struct Blocks : nn::Module {
  Blocks() {
    for (int i = 0; i < 3; ++i) blocks.emplace_back(1, 1);
  }
  std::vector<nn::Linear> blocks;
};

TEST(UnlistedMembers, ALayerIsAnErrorThatNamesTheModuleWhereverMembersAreUsed) {
  auto net = forgetting(nn::Linear(1, 2));
  EXPECT_ERROR(net.parameters(),
               "Forgetful<weft::nn::Linear> has a member that is not in its WEFT_MEMBERS: a "
               "weft::nn::Linear, declared after 'first'");
  EXPECT_ERROR(net.state_dict(), "nn::left_out");
  EXPECT_ERROR(net.load_state_dict({}), "WEFT_MEMBERS");
  EXPECT_ERROR(net.to(DType::Float64), "WEFT_MEMBERS");
  EXPECT_ERROR(net.eval(), "WEFT_MEMBERS");
  EXPECT_TRUE(net.first.is_training());
}

TEST(UnlistedMembers, SoIsEveryOtherKindOfMember) {
  struct Pair {
    int number = 0;
    nn::Dropout drop;
  };
  EXPECT_ERROR(forgetting(nn::Parameter(ones({4}))).parameters(), "Buffer, float32[4]");
  EXPECT_ERROR(forgetting(nn::Buffer(ones({2}))).parameters(), "Buffer, float32[2]");
  EXPECT_ERROR(forgetting(Pair()).parameters(), "a weft::nn::Dropout");
  EXPECT_ERROR((Forgetful<std::array<nn::ReLU, 2>>().parameters()), "a weft::nn::ReLU");
  EXPECT_ERROR(Forgetful<std::vector<nn::Parameter>>([] {
                 return std::vector{nn::Parameter(ones({3}))};
               }).parameters(),
               "a std::vector of Parameter or Buffer, float32[3], declared after 'first'");

  Forgetful<std::optional<nn::Linear>> later;
  EXPECT_EQ(later.parameters().size(), 2U);
  later.forgotten.emplace(1, 1);
  EXPECT_ERROR(later.parameters(), "a weft::nn::Linear");
}

TEST(UnlistedMembers, SoIsOneThatIsAssignedLater) {
  struct Late : nn::Module {
    nn::Linear layer{1, 1};
    nn::Parameter position;
    WEFT_MEMBERS(layer)
  };
  Late net;
  net.eval();
  net.position = nn::Parameter(ones({2}));
  EXPECT_ERROR(net.parameters(), "Buffer, float32[2]");
}

TEST(UnlistedMembers, SoIsAMissingListOrAForgottenBase) {
  struct Bare : nn::Module {
    nn::Linear only{1, 1};
    Tensor operator()(const Tensor& x) const { return only(x); }
  };
  struct Extended : nn::Linear {
    using Linear::Linear;
    nn::Parameter gain{ones({1})};
    WEFT_MEMBERS(gain)
  };
  EXPECT_ERROR(Bare().parameters(), "::Bare has a member");
  EXPECT_ERROR(nn::Sequential(nn::ReLU(), Bare()).parameters(), "::Bare at '1' has a member");
  EXPECT_ERROR(Extended(1, 1).parameters(), "WEFT_MEMBERS_WITH_BASE");
  Blocks blocks;
  const auto moved = std::make_unique<Blocks>(std::move(blocks));
  EXPECT_ERROR(moved->parameters(), "a std::vector of weft::nn::Linear");
}

TEST(UnlistedMembers, OneThatIsLeftOutOnPurposeIsLeftAlone) {
  struct Distiller : Blocks {
    std::array<nn::Linear, 1> student{nn::Linear(1, 1)};
    nn::BatchNorm1d teacher{1};
    WEFT_MEMBERS(nn::left_out(teacher), student, nn::left_out(blocks))
  };
  struct ByHand : Distiller {
    nn::Buffer table = ones({1});
    void visit_members(nn::MemberVisitor& visitor) const override {
      Distiller::visit_members(visitor);
      visitor.leave_out(table);
    }
  } net;
  net.eval();
  EXPECT_TRUE(net.teacher.is_training());
  EXPECT_EQ(net.state_dict().size(), 2U);
  EXPECT_TRUE(net.state_dict().contains("student.0.bias"));
}

TEST(UnlistedMembers, WhatIsOwnedElsewhereOrListedUnderAnotherNameIsNoError) {
  struct Settings {
    nn::Linear listed{1, 1};
  };
  struct Net : Settings, nn::Module {
    explicit Net(const nn::Module& other) : reference(other) {
      tied.weight = alias = listed.weight;
    }
    const nn::Module& reference;
    const nn::Module* pointer = nullptr;
    std::span<nn::Linear> view;
    nn::Parameter alias;
    nn::Parameter undefined;
    nn::Linear tied{1, 1, {.bias = false}};
    nn::Sequential flattened{nn::Linear(1, 1)};
    Tensor constant = ones({1});

    void visit_members(nn::MemberVisitor& visitor) const override {
      visitor.visit("listed", listed);
      flattened.visit_members(visitor);
    }
  };
  struct Neighbours {
    nn::Linear before{1, 1};
    Net net{before};
    nn::Linear after{1, 1};
  } all;
  Blocks others;
  all.net.pointer = &all.after;
  all.net.view = others.blocks;
  EXPECT_EQ(all.net.parameters().size(), 4U);
  EXPECT_EQ(all.before.parameters().size(), 2U);
}

TEST(UnlistedMembers, AChildMayBeTiedToItsSibling) {
  struct Net : nn::Module {
    nn::Linear embedding{1, 1};
    Forgetful<nn::Parameter> head{[this] { return embedding.weight; }};
    WEFT_MEMBERS(embedding, head)
  } net;
  int modules = 0;
  net.apply([&](nn::Module&) { ++modules; });
  EXPECT_EQ(modules, 4);
}

TEST(UnlistedMembers, MovesAndThreadsRaiseNoFalseError) {
  const nn::TransformerEncoder shared(2, 1, 2, {.dim_feedforward = 2});
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      std::vector<nn::Sequential> nets;
      for (int j = 0; j < 20; ++j) {
        nets.insert(nets.begin(), nn::Sequential(nn::MaxPool2d(2), nn::Dropout()));
        for (const nn::Sequential& net : nets) EXPECT_EQ(net.modules().size(), 3U);
        EXPECT_EQ(shared.parameters().size(), 24U);
      }
    });
  }
}

}  // namespace
}  // namespace weft
