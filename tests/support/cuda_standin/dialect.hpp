// As much of CUDA C++ as our kernels use, for the host's compiler. Threads share nothing, and never wait for each other.
#include "kernel.h"

#define __global__
#define __device__
#define __align__(n) alignas(n)

static Dim3 gridDim, blockDim, blockIdx, threadIdx;

#define UNARY(name) \
    inline float name(float a) { return __builtin_##name##f(a); } \
    inline double name(double a) { return __builtin_##name(a); }
#define BINARY(name) \
    inline float name(float a, float b) { return __builtin_##name##f(a, b); } \
    inline double name(double a, double b) { return __builtin_##name(a, b); }
namespace device {
UNARY(rint) UNARY(floor) UNARY(fabs) BINARY(fmin) BINARY(fmax)
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
}
using namespace device;
#undef UNARY
#undef BINARY

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

// Inline PTX becomes a call of the function that is named after its instruction.
inline float cvt_f32_f16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short cvt_rn_f16_f32(float value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }
inline unsigned short cvt_rn_f16_f64(double value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }

template <auto function> struct Exported;

template <class... Parameters, void (*function)(Parameters...)> struct Exported<function> {
    static_assert(sizeof...(Parameters) <= MOST_PARAMETERS && ((sizeof(Parameters) <= SLOT_BYTES) && ...));
    static constexpr unsigned sizes[] = {sizeof(Parameters)...};

    template <class T> static T next(const char *&slot) {
        T value;
        __builtin_memcpy(&value, slot, sizeof value);
        slot += SLOT_BYTES;
        return value;
    }

    // Braces fix the order in which the slots are taken.
    struct Call { Call(Parameters... arguments) { function(arguments...); } };

    static void run_thread(const char *slot, Dim3 grid, Dim3 block, Dim3 block_index, Dim3 thread_index) {
        gridDim = grid, blockDim = block, blockIdx = block_index, threadIdx = thread_index;
        Call{next<Parameters>(slot)...};
    }

    static constexpr Kernel kernel = {sizeof...(Parameters), sizes, run_thread};
};

#define EXPORT_KERNEL(name) \
    extern "C" __attribute__((visibility("default"))) const Kernel kernel_##name = Exported<name>::kernel;
