// The doubles of cuSOLVER and of cuBLAS's triangular solver. They check their arguments as the
// libraries' manuals state them, and compute with LAPACK.
#include <algorithm>
#include <cstring>
#include <tuple>
#include <vector>

#include "runtime/cpu/lapack.h"
#include "runtime/cuda/solver_libraries.h"
#include "tests/sim/doubles.h"
#include "tests/sim/handles.h"
#include "tests/sim/state.h"
#include "tests/sim/streams.h"

namespace weft::sim {
namespace {

struct Session {
  int device = 0;
  CUstream stream = nullptr;
};

template <typename Handle>
Handles<Handle, Session>& sessions() {
  static auto* const handles = new Handles<Handle, Session>("solver handle");
  return *handles;
}

template <typename Handle, typename Body>
auto call(const char* name, const Body& body) {
  if constexpr (std::is_same_v<Handle, cublasHandle_t>) {
    return library_call(name, CUBLAS_STATUS_INVALID_VALUE,
                        [&] { return body(), CUBLAS_STATUS_SUCCESS; });
  } else {
    return library_call(name, CUSOLVER_STATUS_INVALID_VALUE,
                        [&] { return body(), CUSOLVER_STATUS_SUCCESS; });
  }
}

// What every routine asks for, in elements.
int room_for(int n) { return 3 * n + 5; }

// The device's memory, while an operation runs.
struct Memory {
  const Actor& actor;

  template <typename T>
  T* operator()(T* pointer, std::int64_t count) const {
    const Access access = std::is_const_v<T> ? Access::Read : Access::Write;
    return static_cast<T*>(
        touch(actor, reinterpret_cast<Address>(pointer), count * sizeof(T), access));
  }
};

template <typename Handle, typename Run>
auto queue(const char* name, Handle handle, bool arguments_fit, Run run) {
  return call<Handle>(name, [&] {
    const Session& session = sessions<Handle>()[handle];
    require_current(session.device, "the handle");
    require(arguments_fit, "an argument is out of range, or not simulated");
    require(!is_capturing(session.stream), "it may wait, and so cannot be captured");
    submit(session.stream, {.kind = Operation::Kind::Factorization,
                            .name = name,
                            .run = [run](const Actor& actor) { run(Memory{actor}); }});
  });
}

template <typename T>
struct Routines {
  using Handle = cusolverDnHandle_t;

  static void use_workspace(const Memory& memory, T* work, int n) {
    std::memset(memory(work, room_for(n)), kPoison, room_for(n) * sizeof(T));
  }

  // More than any of LAPACK's routines needs.
  static std::vector<T> host_room(int m, int n) { return std::vector<T>(8 * (m + 8) * (n + 8)); }

  static cusolverStatus_t getrf(Handle handle, int m, int n, T* a, int lda, T* work, int* pivots,
                                int* info) {
    return queue("getrf", handle, m == n && lda == n, [=](const Memory& memory) {
      use_workspace(memory, work, n);
      *memory(info, 1) = Lapack<T>::getrf(n, memory(a, n * n), memory(pivots, n));
    });
  }

  static cusolverStatus_t potrf(Handle handle, cublasFillMode_t fill, int n, T* a, int lda, T* work,
                                int room, int* info) {
    return queue("potrf", handle, fill == CUBLAS_FILL_MODE_LOWER && lda == n && room >= room_for(n),
                 [=](const Memory& memory) {
                   use_workspace(memory, work, n);
                   *memory(info, 1) = Lapack<T>::potrf(n, memory(a, n * n));
                 });
  }

  static cusolverStatus_t geqrf(Handle handle, int m, int n, T* a, int lda, T* tau, T* work,
                                int room, int* info) {
    return queue(
        "geqrf", handle, m >= n && lda == m && room >= room_for(n), [=](const Memory& memory) {
          use_workspace(memory, work, n);
          std::vector<T> own = host_room(m, n);
          *memory(info, 1) =
              Lapack<T>::geqrf(m, n, memory(a, m * n), memory(tau, n), own.data(), int(own.size()));
        });
  }

  static cusolverStatus_t orgqr(Handle handle, int m, int n, int k, T* a, int lda, const T* tau,
                                T* work, int room, int* info) {
    return queue("orgqr", handle, m >= n && k == n && lda == m && room >= room_for(n),
                 [=](const Memory& memory) {
                   use_workspace(memory, work, n);
                   std::vector<T> own = host_room(m, n);
                   *memory(info, 1) = Lapack<T>::orgqr(m, n, memory(a, m * n), memory(tau, n),
                                                       own.data(), int(own.size()));
                 });
  }

  static cusolverStatus_t syevd(Handle handle, cusolverEigMode_t job, cublasFillMode_t fill, int n,
                                T* a, int lda, T* values, T* work, int room, int* info) {
    const bool fits = job == CUSOLVER_EIG_MODE_VECTOR && fill == CUBLAS_FILL_MODE_LOWER && lda == n;
    return queue("syevd", handle, fits && room >= room_for(n), [=](const Memory& memory) {
      use_workspace(memory, work, n);
      std::vector<T> own = host_room(n, n);
      std::vector<int> integers(5 * n + 3);
      *memory(info, 1) = Lapack<T>::syevd(n, memory(a, n * n), memory(values, n), own.data(),
                                          int(own.size()), integers.data(), int(integers.size()));
    });
  }

  // The real one takes no wide matrix either.
  static cusolverStatus_t gesvd(Handle handle, signed char job_u, signed char job_v, int m, int n,
                                T* a, int lda, T* values, T* u, int ldu, T* vh, int ldvh, T* work,
                                int room, T* unconverged, int* info) {
    const bool fits = job_u == 'S' && job_v == 'S' && m >= n && lda == m && ldu == m && ldvh == n;
    return queue("gesvd", handle, fits && room >= room_for(n), [=](const Memory& memory) {
      use_workspace(memory, work, n);
      if (n > 1) memory(unconverged, n - 1);
      std::vector<T> own = host_room(m, n);
      std::vector<int> integers(8 * std::size_t(n));
      *memory(info, 1) =
          Lapack<T>::gesdd(m, n, memory(a, m * n), memory(values, n), memory(u, m * n),
                           memory(vh, n * n), own.data(), int(own.size()), integers.data());
    });
  }

  static cublasStatus_t trsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill,
                             cublasOperation_t operation, cublasDiagType_t diagonal, int m, int n,
                             const T* alpha, const T* a, int lda, T* b, int ldb) {
    const bool fits =
        side == CUBLAS_SIDE_LEFT && operation == CUBLAS_OP_N && *alpha == 1 && lda == m && ldb == m;
    return queue("trsm", handle, fits, [=](const Memory& memory) {
      Lapack<T>::trsm(fill == CUBLAS_FILL_MODE_UPPER, diagonal == CUBLAS_DIAG_UNIT, m, n,
                      memory(a, m * m), memory(b, m * n));
    });
  }
};

template <typename Handle>
auto create(Handle* handle) {
  return call<Handle>("creating a solver handle", [&] {
    forbid_during_capture("the making of a handle");
    *handle = sessions<Handle>().add({current_device()});
  });
}

template <typename Handle>
auto set_stream(Handle handle, CUstream stream) {
  return call<Handle>("setting a solver's stream",
                      [&] { sessions<Handle>()[handle].stream = stream; });
}

// `Order` is the position of the matrix's last size among the arguments, whose last is the answer.
template <std::size_t Order>
constexpr auto kBufferSize = [](auto... arguments) {
  const std::tuple all(arguments...);
  *std::get<sizeof...(arguments) - 1>(all) = room_for(std::get<Order>(all));
  return CUSOLVER_STATUS_SUCCESS;
};

}  // namespace

void simulate_solvers() {
  cuda::Solvers table;
  table.cusolverDnCreate = create<cusolverDnHandle_t>;
  table.cusolverDnSetStream = set_stream<cusolverDnHandle_t>;
  table.cublasCreate_v2 = create<cublasHandle_t>;
  table.cublasSetStream_v2 = set_stream<cublasHandle_t>;
  table.cublasStrsm_v2 = Routines<float>::trsm;
  table.cublasDtrsm_v2 = Routines<double>::trsm;
#define WEFT_ROUTINE(name, order)                            \
  table.cusolverDnS##name = Routines<float>::name;           \
  table.cusolverDnD##name = Routines<double>::name;          \
  table.cusolverDnS##name##_bufferSize = kBufferSize<order>; \
  table.cusolverDnD##name##_bufferSize = kBufferSize<order>;
  WEFT_ROUTINE(getrf, 2)
  WEFT_ROUTINE(potrf, 2)
  WEFT_ROUTINE(geqrf, 2)
  WEFT_ROUTINE(orgqr, 2)
  WEFT_ROUTINE(syevd, 3)
  WEFT_ROUTINE(gesvd, 2)
#undef WEFT_ROUTINE
  cuda::override_solvers(table);
}

}  // namespace weft::sim
