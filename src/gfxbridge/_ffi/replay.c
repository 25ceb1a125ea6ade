/* Makes a list of prepared calls, so that a hand-off crosses from Python to C once. call_list.py builds the list. */

#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif

typedef uint64_t word;

/* The list stops after a call whose result differs from `expected` in the bits of `mask`. */
struct step {
    word function, count, mask, expected, result, arguments[16];
};

/* Every argument is an integer or a pointer. The 64-bit ABIs that we run on give each of those a whole register or
   stack slot, and leave the stack to the caller, so a function may be given more of them than it takes. */
typedef word short_call(word, word, word, word, word, word);
typedef word long_call(word, word, word, word, word, word, word, word, word, word, word, word, word, word, word, word);

/* Returns 0, or the number of the step that stopped the list, counting from 1. */
EXPORT size_t gfxbridge_replay(struct step *steps, size_t count) {
    for (size_t n = 0; n < count; n++) {
        struct step *step = &steps[n];
        const word *a = step->arguments;
        word result = step->count <= 6
            ? ((short_call *)step->function)(a[0], a[1], a[2], a[3], a[4], a[5])
            : ((long_call *)step->function)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11],
                                            a[12], a[13], a[14], a[15]);
        if ((result & step->mask) != step->expected) {
            step->result = result & step->mask;
            return n + 1;
        }
    }
    return 0;
}
